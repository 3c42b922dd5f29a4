"""Derived results and exports, against exact flows."""

from contextlib import suppress
from dataclasses import replace

import meshio
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import flowmend
from flowmend import InputError
from flowmend.case import load_case
from flowmend.flow.detail import Detail
from flowmend.flow.surfaces import Surfaces

ENDS = {"left": "unknown", "right": "unknown"}


def fitted(fields, bounds, axes="xy", count=800, noise=0.01, **keys):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(*np.transpose(bounds), (count, len(axes))), columns=[*axes])
    for name, values in zip("uvw", fields(*table.to_numpy().T), strict=False):
        table[name] = values + random.normal(0, noise, count)
    return flowmend.fit(table, effort="quick", **keys)


def agrees(estimate, truth, within):
    """The truth lies within the error bar, and that is no wider than it need be."""
    value, std = estimate
    size = within * np.abs(truth).max()
    assert np.all(np.abs(value - np.asarray(truth)) <= np.minimum(4 * std + 1e-3 * size, size))
    assert np.all(std < size)


@pytest.fixture(scope="module")
def channel():
    """40 × 10 mm, 0.1 m/s at the centre: a shear of 4 Pa, and 800 Pa/m."""
    return fitted(
        lambda x, y: (40 * y * (1 - 100 * y), 0),
        [[0, 0.04], [0, 0.01]],
        noise=0.002,
        viscosity="0.1 Pa s",
        density=1000,
        domain={"box": [[0, 0.04], [0, 0.01]]},
        boundary={"left": "unknown", "right": "outflow", "top": "wall", "bottom": "wall"},
    )


def test_plane_poiseuille_flow(channel):
    agrees(channel.pressure_drop("10, 5 mm", ("3 cm", 0.002)), 16, 0.02)
    agrees(channel.pressure_drop("left", "RIGHT"), 32, 0.05)
    agrees(channel.flow_rate((0.02, -1), (0.02, 1)), 2e-3 / 3, 0.01)
    agrees(channel.flow_rate((0.02, 1), (0.02, -1)), -2e-3 / 3, 0.01)
    agrees(channel.force("top"), [0.16, 0.64], 0.03)
    agrees(channel.vorticity([[0.02, 0.0025], [0.02, 0.01]]), [-20, 40], 0.03)
    assert np.isnan(channel.vorticity([1, 1]).value).all()
    wall = channel.wall_shear("top").query("0.01 < x < 0.03")
    agrees((wall.shear_x, wall.shear_std), 4, 0.03)
    assert channel.summary["flow_rates"].keys() == {"left", "right"}
    assert channel.summary["flow_rates"]["right"]["value"] == pytest.approx(-2e-3 / 3, rel=0.01)


def test_a_drop_between_neighbours_is_surer_than_either_pressure(channel):
    places = np.array([[0.01, 0.005], [0.0101, 0.005]])
    assert channel.pressure_drop(*places).std < 0.1 * channel.at(places)["p_std"].min()


def test_a_round_pipe():
    flow = fitted(
        lambda x, y: (1 - y**2, 0),
        [[0, 3], [0, 1]],
        axisymmetric=True,
        viscosity=0.1,
        domain={"box": [[0, 3], [0, 1]]},
        boundary=ENDS | {"top": "wall"},
    )
    agrees(flow.flow_rate("left"), np.pi / 2, 0.01)
    agrees(flow.force("top"), [1.2 * np.pi, 0], 0.03)
    agrees(flow.pressure_drop((1, 0), (2, -1)), 0.4, 0.02)
    agrees(flow.vorticity([[1, 0], [1, 0.5], [1, -0.5]]), [0, 1, -1], 0.03)


def test_a_block_of_3d_flow():
    """u = y² + z, v = 0 and w = 0, so that p = 2 ν x."""
    box = [[0, 1], [0, 1], [0, 2]]
    flow = fitted(
        lambda x, y, z: (y**2 + z, 0, 0),
        box,
        "xyz",
        1500,
        0.003,
        viscosity=0.5,
        domain={"box": box},
    )
    agrees(flow.flow_rate((0.5, 0), (0.5, 1)), 2 / 3 + 2, 0.01)
    agrees(flow.vorticity([0.5, 0.5, 1]), [[0, 1, -1]], 0.03)
    agrees(flow.pressure_drop("right", "left"), 1, 0.05)
    agrees(flow.force("top"), [-2, 0, 0], 0.05)
    agrees(flow.force("back"), [0.5, 0, 0], 0.1)
    assert flowmend.export(flow, grid=5).vorticity_y.mean() == pytest.approx(1, rel=0.03)


@pytest.fixture(scope="module")
def swinging():
    """Potential flow at the speed sin t pushes a cylinder with 2 π R² cos t."""
    x, y, t = np.mgrid[-1.5:1.5:20j, -1.5:1.5:20j, 0:2:9j]
    velocity = np.sin(t) * (1 - 0.25 / (x + 1j * y) ** 2)
    u, v = np.random.default_rng(0).normal([velocity.real, -velocity.imag], 0.003)
    domain = {"box": [[-1.5, 1.5]] * 2, "holes": {"rod": {"disc": [0, 0, 0.5]}}}
    readings = {"x": x, "y": y, "t": t, "u": u, "v": v}
    return flowmend.fit(readings, effort="quick", viscosity=1e-3, domain=domain)


def test_the_force_on_a_cylinder_in_a_swinging_stream(swinging):
    times = np.array([0.5, 1.0])
    agrees(swinging.force("rod", times), np.outer(np.cos(times), [np.pi / 2, 0]), 0.08)
    mean = swinging.summary["forces"]["rod"]["value"]
    assert mean == pytest.approx([np.pi / 4 * np.sin(2), 0], abs=0.02)
    assert swinging.wall_shear("rod", times).t.unique().tolist() == [0.5, 1]
    assert flowmend.derive(swinging, time="0.5, 1").t.tolist() == [0.5, 1] * 2
    with pytest.raises(InputError, match="was read from t = 0 to 2"):
        swinging.force("rod", 5)


def test_eddies_beyond_the_network_count_in_the_vorticity(swinging):
    x, y = np.mgrid[-1:1:9j, -1:1:5j]
    rotation = np.array([[-y] * 2, [2 * x] * 2])
    detail = Detail(np.array([[-1, 1]] * 2), np.array([0, 9]), rotation, 0 * rotation)
    stirred = replace(swinging, network=replace(swinging.network, detail=detail))
    before, after = (flow.vorticity([1, 0.3], 1).value for flow in (swinging, stirred))
    assert after - before == pytest.approx(3 * swinging.scales.speed / swinging.scales.length)


def test_an_unsteady_flow_is_exported_at_each_time(swinging, tmp_path):
    table = flowmend.export(swinging, [tmp_path / "a.nc", tmp_path / "a.pvd"], grid=21)
    with xr.open_dataset(tmp_path / "a.nc") as saved:
        assert dict(saved.u.sizes) == {"t": 9, "y": 21, "x": 21}
        assert saved.u.isel(t=4, y=10, x=10).isnull()
        assert saved.u.isel(t=4, y=20, x=10) == pytest.approx(np.sin(1) * 10 / 9, abs=0.01)
    last = meshio.read(tmp_path / "a_vtu" / "0008.vtu")
    assert last.point_data["pressure"].tolist() == table.query("t > 1.9").p.tolist()
    with pytest.raises(InputError, match="one time only"):
        flowmend.export(swinging, tmp_path / "a.vtu", grid=5)


def test_an_export_has_units_and_can_be_read_again(channel, tmp_path):
    files = [tmp_path / f"a.{ending}" for ending in ("csv", "nc", "vtu")]
    flowmend.export(channel, files, grid=41)
    table = pd.read_csv(files[0])
    assert table["vorticity [1/s]"].to_numpy() == pytest.approx(8e3 * table["y [m]"] - 40, abs=3)
    with xr.open_dataset(files[1]) as saved:
        assert (saved.p_std.units, saved.density) == ("Pa", 1000)
        assert saved.p.values.ravel() == pytest.approx(table["p [Pa]"])
    mesh = meshio.read(files[2])
    assert mesh.point_data["velocity [m/s]"][:, 0] == pytest.approx(table["u [m/s]"])
    areas = shapely.area(shapely.polygons(mesh.points[mesh.cells_dict["quad"]]))
    assert areas.sum() == pytest.approx(4e-4)
    assert flowmend.inspect(files[1])["columns"]["u"]["max"] == pytest.approx(0.1, rel=0.01)


SPOTS = st.tuples(*[st.integers(0, 20).map(lambda n: n / 10)] * 2, st.sampled_from([0.1, 0.3, 0.6]))


@given(st.lists(SPOTS, min_size=1, max_size=3), st.sampled_from(["plane", "round", "3D"]))
@settings(max_examples=20)
def test_control_volumes_close_in_any_geometry(spots, space):
    holes = [
        {"box": [[x, x + r], [y, y + r / 2]]} if number % 2 else {"disc": [x, y, r]}
        for number, (x, y, r) in enumerate(spots)
    ]
    keys = {"domain": {"box": [[0, 2]] * (3 if space == "3D" else 2), "holes": holes}}
    with suppress(InputError):  # the holes may cut the fluid in two
        case = load_case(keys | {"axisymmetric": space == "round", "boundary": {"hole1": "wall"}})
        surfaces, parts = Surfaces(case.domain, case.axisymmetric), case.boundaries(case.domain)
        side = surfaces.side(list(parts))
        for shell in surfaces.shells(list(parts)):
            gap = shell.normals @ shell.areas + side.normals @ side.areas
            assert abs(gap[: 1 if case.axisymmetric else 3]).max() < 1e-6 * side.areas.sum()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"force": "topp"}, "--force 'topp': no side is named 'topp'. Did you mean 'top'"),
        ({"pressure_drop": "10, 5 to 30, 5"}, "not in the fluid.*give its unit"),
        ({"pressure_drop": "left"}, "needs two ends"),
        ({"flow_rate": "1, 0 to 1, 1"}, "misses the fluid"),
        ({"vorticity": "0.01, 0, 0"}, "has the coordinates x, y"),
        ({"run": 2}, "has runs 1 to 1"),
    ],
)
def test_mistakes_are_named(channel, asked, message):
    with pytest.raises(InputError, match=message):
        flowmend.derive(channel, **asked)


def test_wall_shear_is_refused_while_the_viscosity_is_unknown():
    flow = fitted(lambda x, y: (4 * y * (1 - y), 0 * x), [[0, 2], [0, 1]])
    with pytest.raises(InputError, match="again with --viscosity"):
        flow.wall_shear("top")


WORDS = st.sampled_from(["0", "0.01", "5", "1e400", "-", ",", ", ", " to ", "mm", "s", "top", "("])


@given(st.sampled_from(["flow_rate", "pressure_drop", "vorticity", "time"]), st.lists(WORDS))
def test_any_text_gives_results_or_a_clear_error(channel, option, words):
    with suppress(InputError):
        assert np.isfinite(flowmend.derive(channel, **{option: "".join(words)}).value).all()
