"""Domains from mesh files and from the readings' own masks."""

import json

import meshio
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import flowmend
from flowmend import InputError
from flowmend.case import Domain, load_case
from flowmend.readings import read_readings
from flowmend.reference.meshing import _gmsh

NAMED = {"Inlet": {"velocity": [1, 0]}, "outlet": "outflow", "walls": "wall", "cylinder": "wall"}


def channel(path, version=4.1, order=1, quadrangles=0, binary=0, solid=False):
    """40 × 20 with a disc of radius 3, as a user would mesh it."""
    with _gmsh() as gmsh:
        occ = gmsh.model.occ
        fluid, _ = occ.cut(
            [(2, occ.addRectangle(0, 0, 0, 40, 20))], [(2, occ.addDisk(10, 9, 0, 3, 3))]
        )
        volumes = [tag for dim, tag in occ.extrude(fluid, 0, 0, 2) if dim == 3] if solid else []
        occ.synchronize()
        names = {0: "Inlet", 40: "outlet", 20: "walls", 10: "cylinder"}
        for x, name in names.items():
            curves = [
                tag for _, tag in occ.getEntities(1) if abs(occ.getCenterOfMass(1, tag)[0] - x) < 1
            ]
            gmsh.model.addPhysicalGroup(1, curves, name=name)
        gmsh.model.addPhysicalGroup(2 + solid, volumes or [fluid[0][1]], name="water")
        options = {"MshFileVersion": version, "ElementOrder": order, "RecombineAll": quadrangles}
        for key, value in (options | {"MeshSizeMax": 1, "Binary": binary}).items():
            gmsh.option.setNumber(f"Mesh.{key}", value)
        gmsh.model.mesh.generate(2 + solid)
        gmsh.write(str(path))
    return {"domain": {"mesh": path, "unit": "mm"}, "boundary": NAMED}


@pytest.mark.parametrize("way", [{}, {"version": 2.2, "order": 2}, {"quadrangles": 1, "binary": 1}])
def test_a_gmsh_mesh_gives_the_domain_and_its_names(tmp_path, way):
    case = load_case(channel(tmp_path / "rig.msh", **way))
    domain = Domain.from_json(json.loads(json.dumps(case.domain.to_json())))
    assert domain.discs == (pytest.approx((0.01, 0.009, 0.003)),)
    assert domain.solid([[0.01, 0.009], [0.02, 0.01]]).tolist() == [True, False]
    lengths = [(b.name, shapely.LineString(b.path).length * 1e3) for b in case.boundaries(domain)]
    assert [name for name, _ in lengths] == ["inlet", "outlet", "walls", "walls", "cylinder"]
    assert [length for _, length in lengths] == pytest.approx([20, 20, 40, 40, 6 * np.pi], 1e-4)


def test_other_formats_and_mistakes(tmp_path):
    keys = channel(tmp_path / "rig.msh")
    mesh = meshio.gmsh.read(tmp_path / "rig.msh")
    meshio.write(tmp_path / "rig.vtu", meshio.Mesh(mesh.points, mesh.cells))
    assert set(load_case({"domain": {"mesh": tmp_path / "rig.vtu"}}).domain.sides) > {
        "hole1",
        "top",
    }
    with pytest.raises(InputError, match="Did you mean 'walls'"):
        load_case(keys | {"boundary": {"wall": "wall"}})
    with pytest.raises(InputError, match="is a 3D mesh"):
        load_case(channel(tmp_path / "block.msh", solid=True))
    for name in ("absent.msh", "absent.vtu", "rig.msh/.."):
        with pytest.raises(InputError, match="cannot be read as a mesh"):
            load_case({"domain": {"mesh": tmp_path / name}})


SQUARE = (
    "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n4\n1 0 0 0\n2 1 0 0\n3 1 1 0\n4 0 1 0\n"
    "$EndNodes\n$Elements\n3\n1 1 2 7 1 1 2\n2 2 2 8 1 1 2 3\n3 2 2 8 1 1 3 4\n$EndElements\n"
)


def test_a_pipe_is_fitted_on_a_mesh_that_names_its_axis(tmp_path):
    lines = "3\n1 1 2 7 1 1 2\n", "5\n1 1 2 7 1 1 2\n4 1 2 5 2 2 3\n5 1 2 6 3 3 4\n"
    (tmp_path / "pipe.msh").write_text(SQUARE.replace(*lines))
    x, y = np.random.default_rng(0).random((2, 200))
    keys = {"domain": {"mesh": tmp_path / "pipe.msh"}, "boundary": {"6": "wall"}, "viscosity": 1}
    flow = flowmend.fit(
        {"z": x, "r": y, "u_z": 1 - y**2, "u_r": 0}, axisymmetric=True, effort="quick", **keys
    )
    assert {name: rate["value"] for name, rate in flow.summary["flow_rates"].items()} == {
        "5": pytest.approx(-np.pi / 2, rel=0.01)
    }


@given(
    st.lists(st.tuples(st.integers(30, len(SQUARE) - 1), st.sampled_from("01239 -")), max_size=3)
)
def test_any_mesh_gives_a_domain_or_a_clear_error(tmp_path_factory, changes):
    text = list(SQUARE)
    for place, character in changes:
        text[place] = character
    path = tmp_path_factory.getbasetemp() / "changed.msh"
    path.write_text("".join(text))
    try:
        assert load_case({"domain": {"mesh": path}}).domain.shape.area > 0
    except InputError:
        assert changes


def field():
    """A disc, a floor that leaves the window, a reflection and some lost vectors."""
    x, y = np.mgrid[0:4:81j, 0:2:41j]
    hidden = (np.hypot(x - 1.01, y - 1.12) < 0.3) | (y < 0.17) | (np.hypot(x - 3, y - 1) < 0.1)
    hidden |= np.random.default_rng(0).random(x.shape) < 0.03
    return {"x": x, "y": y, "u": np.where(hidden, np.nan, 1.0)}


def test_only_the_masks_that_the_case_names_are_solid():
    floor, body, glare = flowmend.inspect(field())["masks"]
    assert (floor["x"], body["mask"], glare["nodes"] < 20) == ([0, 4], 2, True)
    holes = {"floor": {"mask": 1}, "body": {"mask": 2}}
    masks = read_readings(field()).masks()
    domain = load_case({"domain": {"holes": holes}}).from_masks(masks)
    radii = np.hypot(*(domain.sides["body"][0] - [1.01, 1.12]).T)
    assert radii == pytest.approx(0.3, abs=0.025)  # half a spacing
    assert domain.bounds == pytest.approx(np.array([[0, 4], [0.175, 2]]), abs=0.01)
    assert domain.contains([[3, 1]]).all()
    with pytest.raises(InputError, match="no mask 4"):
        flowmend.fit(field(), domain={"holes": [{"mask": 4}]})


def test_a_fit_says_that_it_took_a_large_mask_for_fluid():
    x, y = np.mgrid[-1:1:15j, -1:1:15j]
    gap = np.where(np.hypot(x, y) < 0.3, np.nan, 1)
    flow = flowmend.fit({"x": x, "y": y, "u": gap * y, "v": gap * 0}, viscosity=1, effort="quick")
    assert "holes.body = { mask = 1 }" in flow.summary["verdict"][-1]


def test_a_mask_may_enclose_the_fluid():
    x, y = np.mgrid[-1:1:41j, -1:1:41j]
    masks = read_readings({"x": x, "y": y, "u": np.where(np.hypot(x, y) < 0.8, 1, np.nan)}).masks()
    domain = load_case({"domain": {"holes": {"tube": {"mask": 1}}}}).from_masks(masks)
    for version in (domain, Domain.from_json(domain.to_json())):
        assert version.shape.area == pytest.approx(np.pi * 0.64, rel=0.02)
        assert version.solid([[0, 0], [0.9, 0.9]]).tolist() == [False, True]
