from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skfem

from flowmend.case import Domain
from flowmend.errors import RunError
from flowmend.jobs.simulate import simulate
from flowmend.reference import Problem
from flowmend.reference.equations import Equations
from flowmend.reference.steady import solve_steady

PARABOLA = {"velocity": [1, 0], "profile": "parabolic"}


def channel(boundary, density=1, **domain):
    domain = domain or {"box": [[0, 2], [0, 1]]}
    fluid = {"viscosity": 0.05, "density": density}
    return {"fluid": fluid, "domain": domain, "boundary": boundary}


def solved(case):
    return simulate(case, steady=True, refine=0.5, grid=20).table


def test_errors_fall_at_the_elements_order_on_kovasznays_flow():
    k = 10 - np.hypot(10, 2 * np.pi)  # Re 20

    def velocity(xy):
        wave = np.exp(k * xy[:, 0] + 2j * np.pi * xy[:, 1])
        return np.column_stack([1 - wave.real, k / (2 * np.pi) * wave.imag])

    ring = Domain.box([[0, 1], [0, 1]]).rings[0]
    edge = [SimpleNamespace(name="edge", path=ring, kind="velocity", values=velocity)]
    xy = np.random.default_rng(1).random((5000, 2))

    def errors(level):
        equations = Equations(skfem.MeshTri.init_symmetric().refined(level), edge, 1 / 20)
        found = equations.probe(xy)(solve_steady(equations, 20, print))
        pressure = found[:, 2] + np.exp(2 * k * xy[:, 0]) / 2
        return np.array([np.linalg.norm(found[:, :2] - velocity(xy)), pressure.std()])

    assert np.log2(errors(3) / errors(4)) == pytest.approx([3, 2], abs=0.25)


def test_the_cavity_meets_botella_and_peyret(flow_data):
    flow = simulate("cavity", reynolds=1000)
    for index, name in enumerate("uv"):
        table = pd.read_csv(flow_data / "benchmarks" / f"botella1998_{name}.csv")
        xy = table.reindex(columns=["x", "y"], fill_value=0.5).to_numpy()
        values = flow.sample(xy)[0]
        assert values[:, index] == pytest.approx(table[name], abs=1e-3)
        assert values[:, 2] - flow.sample([[0.5, 0.5]])[0, 0, 2] == pytest.approx(table.p, abs=1e-3)


def test_the_lid_does_not_leak():
    flow = simulate("cavity", refine=0.5)
    near_lid = 1 - np.geomspace(1e-7, 1, 50)
    for x in (0, 1):
        assert np.abs(flow.sample([[x, y] for y in near_lid])[0, :, :2]).max() < 1e-9


@pytest.mark.parametrize(
    ("left", "right", "level"),
    [
        (PARABOLA, "outflow", 0),
        (PARABOLA, {"pressure": 101_325}, 101_325),
        (PARABOLA, {"normal_gradient": [0, 0]}, 0),
        (PARABOLA, {"pressure": 5, "normal_gradient": [0, 0]}, 5),
        (PARABOLA, PARABOLA, -1.2),  # closed, so the mean is zero
        ({"pressure": 2.4}, "outflow", 0),
        ({"pressure": 3.4, "velocity": ["unknown", 0]}, {"pressure": 1}, 1),
    ],
)
def test_poiseuille_flow_is_exact_whatever_drives_it(left, right, level):
    flow = solved(channel({"left": left, "right": right, "rest": "wall"}, density=3))
    assert flow.u.to_numpy() == pytest.approx(4 * flow.y * (1 - flow.y), abs=1e-7)
    assert flow.v.to_numpy() == pytest.approx(0, abs=1e-7)
    assert flow.p.to_numpy() == pytest.approx(level + 1.2 * (2 - flow.x), abs=1e-6)


def test_a_given_gradient_shears_the_flow():
    top = {"normal_gradient": [2, "unknown"], "velocity": ["unknown", 0]}
    ends = {"left": {"pressure": 0.8}, "right": "outflow"}
    flow = solved(channel({**ends, "top": top, "bottom": "wall"}))
    assert flow.u.to_numpy() == pytest.approx(10 * flow.y - 4 * flow.y**2, abs=1e-6)


def test_a_uniform_stream_slips_along_slanted_walls():
    sides = {
        "in": {"from": [0, 0], "to": [-3, 4], "velocity": [0.08, 0.06]},
        "out": {"from": [8, 6], "to": [5, 10], "condition": "outflow"},
        "rest": "slip",
    }
    flow = solved(channel(sides, polygon=[[0, 0], [8, 6], [5, 10], [-3, 4]]))
    assert np.abs(flow[["u", "v", "p"]] - [0.08, 0.06, 0]).max(axis=None) < 1e-9


def test_a_slipping_disc_feels_no_shear_stress():
    sides = {"left": PARABOLA, "right": "outflow", "hole1": "slip", "rest": "wall"}
    case = channel(sides, box=[[0, 2], [0, 1]], holes=[{"disc": [0.7, 0.5, 0.2]}])
    flow = simulate(case, steady=True)
    radii = np.array([0.2, 0.2001])
    on_top, above = flow.sample([[0.7, 0.5 + r] for r in radii])[0]
    turning = np.array([on_top[0], above[0]]) / radii
    assert on_top[0] > 1
    assert abs(on_top[1]) < 1e-3
    assert abs(0.2 * np.diff(turning)[0] / 1e-4) < 0.05 * turning[0]


def test_the_forces_on_a_cylinder_are_schaefer_and_tureks():
    sides = {"left": PARABOLA | {"velocity": [0.3, 0]}, "right": "outflow"}
    case = channel(
        sides | {"hole1": "wall", "rest": "wall"},
        box=[[0, 2.2], [0, 0.41]],
        holes=[{"disc": [0.2, 0.2, 0.05]}],
    )
    flow = simulate(case | {"fluid": {"viscosity": 1e-3, "density": 1000}})
    assert flow.times is None
    drag, lift = flow.problem.equations.force("hole1", flow.states[0]) / 2
    front, back = flow.sample([[0.15, 0.2], [0.25, 0.2]])[0, :, 2] / 1000
    assert 5.57 < drag < 5.59
    assert 0.0104 < lift < 0.0110
    assert 0.1172 < front - back < 0.1176


def test_a_solve_that_diverges_says_what_to_do():
    problem = Problem("cavity", reynolds=10_000, refine=0.25)
    problem.equations = Equations(skfem.MeshTri().refined(2), problem.boundaries, 1e-7)
    with pytest.raises(RunError, match=r"cavity: the steady solve diverged.*refine"):
        problem.steady()


@pytest.mark.parametrize("inlet", [{"flow_rate": np.pi / 2}, {"pressure": 0.8}])
def test_a_round_pipe_has_hagen_and_poiseuilles_flow(inlet):
    pipe = channel({"left": inlet, "right": "outflow", "top": "wall"}, density=2)
    flow = solved(pipe | {"axisymmetric": True})
    exact = np.column_stack([1 - flow.y**2, 0 * flow.y, 0.4 * (2 - flow.x)])
    assert flow[["u", "v", "p"]].to_numpy() == pytest.approx(exact, abs=1e-7)


def test_a_sphere_in_a_tube_feels_haberman_and_sayres_drag():
    stream = {"velocity": [1, 0]}
    boundary = {"left": stream, "top": stream, "right": "outflow", "sphere": "wall"}
    tube = channel(boundary, box=[[-15, 15], [0, 5]], holes={"sphere": {"disc": [0, 0, 1]}})
    problem = Problem(tube | {"axisymmetric": True, "fluid": {"viscosity": 1e3}}, refine=0.5)
    force = problem.equations.force("sphere", problem.steady())
    assert force / (6e3 * np.pi) == pytest.approx([1.680, 0], rel=2e-3)
