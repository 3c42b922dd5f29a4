import builtins
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmend.errors import RunError
from flowmend.jobs.simulate import simulate
from flowmend.reference import Problem
from flowmend.reference.meshing import gmsh_mesh


def problem(*holes, scale=1.0, shift=0.0):
    domain = {"box": (scale * np.array([[0, 3], [0, 1]]) + shift).tolist(), "holes": holes}
    sides = {"left": {"velocity": [1, 0]}, "right": "outflow", "rest": "wall"}
    case = {"fluid": {"viscosity": 0.1 * scale}, "domain": domain, "boundary": sides}
    return Problem(case, refine=0.5)


def area(problem):
    return problem.equations.space.areas.sum()


@settings(max_examples=8)
@given(st.floats(0.6, 2.4), st.floats(0.31, 0.69), st.floats(0.01, 0.3), st.integers(-5, 3))
def test_a_disc_is_true_to_its_circle_at_any_scale(x, y, radius, power):
    scale = 10.0**power
    disc = [scale * (x + 50), scale * (y + 50), scale * radius]
    case = problem({"disc": disc}, scale=scale, shift=50 * scale)
    assert 3 - area(case) / scale**2 == pytest.approx(np.pi * radius**2, rel=1e-5)


@pytest.mark.parametrize(
    "holes",
    [
        [{"disc": [1, 0, 0.4]}],
        [{"disc": [1, -0.13, 0.4]}],
        [{"disc": [1, 0.5, 0.2]}, {"disc": [1.27, 0.53, 0.15]}],
        [{"disc": [1, 0.21, 0.2]}],
        [{"disc": [1, 0.2, 0.2]}],
        [{"box": [[1, 3], [0.5, 1]]}, {"polygon": [[0.4, 0.3], [0.8, 0.4], [0.4, 0.5]]}],
    ],
    ids=["half disc", "bump", "overlap", "narrow gap", "touching", "step and wedge"],
)
def test_awkward_domains_are_meshed_and_carry_their_flow(holes):
    case = problem(*holes)
    assert area(case) == pytest.approx(case.domain.shape.area, rel=1e-4)
    y = (np.arange(1000) + 0.5) / 1000
    outlet = np.column_stack([np.full(1000, 3), y])
    u = case.equations.probe(outlet[case.domain.contains(outlet)])(case.steady())[:, 0]
    assert u.sum() / 1000 == pytest.approx(1, abs=1e-4)


def test_a_jet_from_part_of_a_wall_has_its_own_flow_rate():
    jet = {"from": [0, 0.313], "to": [0, 0.513], "velocity": [1, 0], "profile": "parabolic"}
    sides = {"jet": jet, "right": "outflow", "rest": "wall"}
    case = {"fluid": {"viscosity": 0.1}, "domain": {"box": [[0, 1], [0, 1]]}, "boundary": sides}
    outlet = np.column_stack([np.ones(1000), (np.arange(1000) + 0.5) / 1000])
    u = simulate(case, refine=0.5).sample(outlet)[0, :, 0]
    assert u.mean() == pytest.approx(0.2 * 2 / 3, rel=1e-4)


def test_sampling_is_exact_in_curved_triangles():
    space = problem({"disc": [1, 0.5, 0.2]}).equations.space
    angle = np.linspace(0, 2 * np.pi, 200)
    xy = [1, 0.5] + 0.2001 * np.column_stack([np.cos(angle), np.sin(angle)])
    state = np.zeros(space.size)
    space.velocity(state)[:] = space.nodes.T
    assert (space.sampler(xy) @ state)[:400] == pytest.approx(xy.T.ravel(), abs=1e-12)


def test_threads_mesh_side_by_side_and_get_the_same_mesh():
    def nodes(_):
        return problem({"disc": [1, 0.5, 0.2]}).equations.space.nodes

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(nodes, range(3))
    assert all(np.array_equal(first, other) for other in others)


def test_a_mesh_that_fails_says_so_and_gmsh_still_works():
    case = problem()
    with pytest.raises(RunError, match="could not be meshed"):
        gmsh_mesh(case.domain, case.boundaries, lambda x, y: 0.0)
    assert area(case) == pytest.approx(3)


def test_missing_system_libraries_are_named_and_the_cavity_needs_none(monkeypatch):
    def without_libglu(name, *rest, real=builtins.__import__, **options):
        if name == "gmsh":
            raise OSError("libGLU.so.1: cannot open shared object file")
        return real(name, *rest, **options)

    monkeypatch.setattr(builtins, "__import__", without_libglu)
    assert len(simulate("cavity", refine=0.25, grid=3).table) == 9
    with pytest.raises(RunError, match=r"libGLU.*apt-get install libglu1-mesa"):
        area(problem())


def test_a_missing_gmsh_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gmsh", None)
    with pytest.raises(RunError, match=r"pip install.*simulate"):
        area(problem())
