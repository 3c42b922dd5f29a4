"""Uncertainties, stresses, sensors, windows and cylindrical headers."""

import numpy as np
import pytest

from flowmend import InputError
from flowmend.readings import read_points, read_readings


def lists(readings):
    return {name: pytest.approx(values.tolist()) for name, values in readings.columns.items()}


def test_qualifiers_take_the_unit_of_their_field(save):
    header = "probe,x,y,u [mm/s],v [mm/s],u_std,sigma_v [cm/s],u'v',w_err [%]"
    first = save(f"{header}\n#2,0,0,1,2,3,4,5,6\nA,1,0,1,2,3,4,5,6\n")
    second = save("x,y,u,Lab\n2,0,1,A\n", "b.csv")
    readings = read_readings([first, second])
    assert [readings.sensors[int(n)] for n in readings.columns["sensor"]] == ["#2", "A", "A"]
    found = [readings.columns[name][0] for name in ("u_std", "v_std", "uv")]
    assert found == pytest.approx([3e-3, 4e-2, 5e-6])
    assert "w_std" not in readings.columns


def test_an_ensemble_gives_stresses_and_ignores_spikes():
    random = np.random.default_rng(0)
    u = random.normal(1, 0.2, (2, 4000))
    v = (u - 1) / 2
    u[0, :100] = 300
    mean = read_readings({"x": np.indices(u.shape)[0], "y": 0, "u": u, "v": v}, average=True)
    found = [mean.columns[name][0] for name in ("u", "uu", "uv", "vv", "u_std")]
    assert found == pytest.approx([1, 0.04, 0.02, 0.01, 0.2 / 3900**0.5], rel=0.06)


@pytest.mark.parametrize(
    "text",
    [
        "z,r,u_z,u_r\n1,2,3,4",
        "r [mm];z [mm];V_r;V_z\n2000;1000;4;3",
        "z r u v\n1 2 3 4",
        "r,z,u,w\n2,1,4,3",
        "x,r,u,v\n1,2,3,4",
        "x,y,axial-velocity,radial-velocity\n1,2,3,4",
    ],
)
def test_cylindrical_headers(save, text):
    path = save(text)
    assert lists(read_readings(path, axisymmetric=True)) == {"x": [1], "y": [2], "u": [3], "v": [4]}
    assert read_points(path).columns["y"] == pytest.approx([2])
    with pytest.raises(InputError, match="--axisymmetric"):
        read_readings(path)


def test_doubtful_components_are_asked_for(save):
    with pytest.raises(InputError, match="u_z and u_r"):
        read_readings(save("r,z,u,v\n2,1,4,3"), axisymmetric=True)


@pytest.mark.parametrize("below", [0.1, -0.1])
def test_both_radial_conventions_agree(below):
    table = {"z": [0, 0], "r": [-1, 1], "u_r": [below, 0.1]}
    assert read_readings(table, axisymmetric=True).columns["v"].tolist() == [-0.1, 0.1]


def test_the_window_is_a_length(save):
    pixels = {"x [px]": [1], "y [px]": [1], "u [m/s]": [1]}
    for window, sides in [("32 px", (32, 32)), ("32x16 pixels", (32, 16)), ("2 cm", (20, 20))]:
        readings = read_readings(pixels, scale="1 mm/px", window=window)
        assert readings.window == pytest.approx(np.multiply(sides, 1e-3))
    rows = "".join(f"{x}\t0\t1\t1\n" for x in (0, 2, 4))
    davis = save(f'#DaVis 8 2D-vector 16 3 1 "" "mm" "" "mm" "" "m/s"\n{rows}')
    assert read_readings(davis, window="32 px").window == pytest.approx((4e-3, 4e-3))
    assert read_readings(davis).gridded
    with pytest.raises(InputError, match="how long a pixel is"):
        read_readings({"x": [1], "y": [1], "u": [1]}, window="32 px")


def test_points_of_a_3d_flow():
    assert list(read_points([[1, 2, 3]], depth=True).columns) == ["x", "y", "z"]
    with pytest.raises(InputError, match="no column z"):
        read_points({"x": [1], "y": [1]}, depth=True)


def test_the_fda_nozzle_is_five_sensors_in_one_convention(flow_data):
    readings = read_readings(flow_data / "fda_nozzle" / "*.txt", axisymmetric=True)
    assert readings.sensors == ("243", "297", "468", "763", "999")
    x, y, v, sensor = (readings.columns[name] for name in ("x", "y", "v", "sensor"))
    assert np.bincount(sensor.astype(int)).tolist() == [634, 1104, 417, 632, 1100]
    assert "p" not in readings.columns
    for number in range(5):  # in the cone, both halves flow towards the axis
        cone = (sensor == number) & (x == -0.048)
        assert np.nanmean(v[cone & (y > 0)]) < 0 < np.nanmean(v[cone & (y < 0)])
