from xml.etree import ElementTree

import meshio
import numpy as np
import pandas as pd
import pytest
import typer
from scipy.io import netcdf_file
from typer.testing import CliRunner

from flowmend.cli.simulate import simulate as command
from flowmend.errors import InputError
from flowmend.jobs.simulate import simulate
from flowmend.readings import read_readings

RIG = """
readings = "sensors.csv"

[fluid]
viscosity = "1.0 cSt"
density = "998 kg/m^3"

[domain]
unit = "mm"
box = [[0, 30], [0, 10]]
holes = [{ disc = [8, 5, 2] }]

[boundary]
left = { velocity = ["5 mm/s", 0], profile = "parabolic" }
right = "outflow"
rest = "wall"

[simulate]
refine = 0.4
spin_up = "1 s"
snapshots = 3
interval = "100 ms"
grid = 30
"""
SQUARE = {"fluid": {"viscosity": 0.1}, "domain": {"box": [[0, 1], [0, 1]]}}
LID = {"top": {"velocity": [1, 0]}, "rest": "wall"}
INFLOW = {"left": {"velocity": [1, 0]}}


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.toml").write_text(RIG)
    return tmp_path / "rig.toml"


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_command_writes_the_cavity_at_cell_centres(tmp_path):
    result = run("cavity", "--grid", 4, "--refine", 0.25, "--out", tmp_path / "truth.csv")
    table = pd.read_csv(tmp_path / "truth.csv")
    assert (result.exit_code, result.stdout) == (0, "")
    assert list(table) == ["x", "y", "u", "v", "p"]
    assert table.x.tolist() == [0.125, 0.375, 0.625, 0.875] * 4
    assert table.y[:5].tolist() == [0.125] * 4 + [0.375]


def test_the_three_formats_hold_the_same_flow(rig, tmp_path):
    flow = simulate(rig, [tmp_path / f"flow.{suffix}" for suffix in ("csv", "nc", "pvd")])
    readings = read_readings(tmp_path / "flow.csv")
    assert readings.units["p"].symbol == "Pa"
    assert np.unique(readings.columns["t"]).tolist() == [0, 0.1, 0.2]

    with netcdf_file(tmp_path / "flow.nc", mmap=False) as file:
        u = file.variables["u"]
        assert (u.dimensions, u.shape, u.units) == (("t", "y", "x"), (3, 10, 30), b"m/s")
        assert np.isnan(u[:, 5, 8]).all()  # in the disc
        assert u[:][np.isfinite(u[:])] == pytest.approx(readings.columns["u"], abs=1e-15)

    *_, last = ElementTree.parse(tmp_path / "flow.pvd").iter("DataSet")
    mesh = meshio.read(tmp_path / last.get("file"))
    assert last.get("timestep") == "0.2"
    expected = flow.sample(mesh.points[:, :2])[-1]
    assert mesh.point_data["velocity"][:, :2] == pytest.approx(expected[:, :2], abs=1e-12)
    assert mesh.point_data["pressure"] == pytest.approx(expected[:, 2])


def test_sensors_are_read_in_their_own_order_and_units(rig, tmp_path):
    (tmp_path / "places.csv").write_text("x [mm],y [mm]\n20,5\n0,2.5\n")
    run(rig, "--sensors", tmp_path / "places.csv", "--out", tmp_path / "sensors.csv")
    columns = read_readings(tmp_path / "sensors.csv").columns
    assert columns["x"] == pytest.approx([0.02, 0] * 3)
    assert columns["u"][1::2] == pytest.approx(0.75 * 0.005)


def test_noise_is_seeded_and_scaled_by_each_field(tmp_path):
    def noisy(seed, out=()):
        return simulate("cavity", out, refine=0.25, sensors=4000, noise=0.2, seed=seed)

    flow = noisy(1, tmp_path / "sensors.nc")
    added = flow.values - flow.sample(flow.places.xy)
    spread = simulate("cavity", refine=0.25).values.std(axis=1)
    assert added.std(axis=1) == pytest.approx(0.2 * spread, rel=0.05)
    assert flow.table.equals(noisy(1).table)
    assert not flow.table.equals(noisy(2).table)
    with netcdf_file(tmp_path / "sensors.nc", mmap=False) as file:
        assert np.array_equal(file.variables["v"][:], flow.table.v)


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        ("cavty", {}, "Did you mean 'cavity'"),
        ("cavity", {"reynolds": -1}, "above zero"),
        ("cavity", {"reynolds": 1e6}, "laminar"),
        ("cavity", {"walls": True}, "cylinder"),
        ("cavity", {"grid": 0}, "simulate.grid"),
        ("cavity", {"gird": 5}, "Did you mean 'grid'"),
        ("cavity", {"noise": -1}, "noise"),
        ("cavity", {"out": "flow.xlsx"}, r"\.csv"),
        ("cavity", {"sensors": 0}, "sensors cannot be placed"),
        ("cavity", {"steady": True, "snapshots": 5}, "steady flow has no"),
        ("cavity", {"window": [[0, 20], [0, 1]]}, "beyond the domain"),
        ("cylinder", {"sensors": [[2, 0], [0, 0.1]]}, r"sensor 2, at \(0, 0.1\)"),
        ("cylinder", {"grid": 4000}, "rows"),
        ("cylinder", {"interval": 1e9}, "Shorten"),
        ("cylinder", {"refine": 8}, "triangles"),
        ({"fluid": {"viscosity": 1}}, {}, r"needs a \[domain\]"),
        (SQUARE | {"fluid": {}, "boundary": LID}, {}, "fluid.viscosity"),
        (SQUARE | {"boundary": LID}, {"reynolds": 10}, "presets"),
        (SQUARE | {"boundary": {"rest": "wall"}}, {}, "nothing drives"),
        (SQUARE | {"boundary": LID | {"left": "unknown"}}, {}, r"at \(0, .*not fully known"),
        (SQUARE | {"boundary": INFLOW | {"rest": "wall"}}, {}, "let in a flow rate of 1 "),
    ],
)
def test_bad_input_is_refused_with_a_remedy(case, options, message):
    with pytest.raises(InputError, match=message):
        simulate(case, **options)
