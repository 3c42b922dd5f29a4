"""Pixels, frames and units that the files do not state, and `inspect`, which needs none."""

import json
import zipfile

import numpy as np
import pytest
from typer.testing import CliRunner

import flowmend
from flowmend import InputError
from flowmend.case import load_case
from flowmend.cli import app
from flowmend.readings import read_points, read_readings
from flowmend.readings.formats import archive, binary

PIXELS = "x [px],y [px],u [px/frame],v [px/frame]\n100,200,3,-4\n"
INSIGHT = (
    'VARIABLES="X pixel", "Y pixel", "U pixel", "V pixel", "CHC", '
    'DATASETAUXDATA MicrosecondsPerDeltaT="2000.000000" ZONE I=2, J=1, F=POINT\n'
    "100, 200, {u}, -4, 1\n132, 200, 50, 50, {chc}\n"
)


def stagnation(sign=1, header="# x y u v mask\n"):
    """OpenPIV's text for u = x, v = -y, on a grid of pixels."""
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.arange(16, 200, 16)] * 2))
    return header + "".join(
        f"{a} {b} {a / 50} {-sign * b / 50} 0\n" for a, b in zip(x, y, strict=True)
    )


def first_row(readings):
    return [values[0] for values in readings.columns.values()]


@pytest.mark.parametrize("scale", ["0.05 mm/px", "50 µm per pixel", "20 px/mm", "0.05 mm", 5e-5])
def test_pixels_become_lengths(save, scale):
    for text, told in (
        (PIXELS, {"pulse_interval": "2 ms"}),
        ("x,y,u,v\n100,200,3,-4\n", {"pulse_interval": 0.002}),
        ("x_px,y_px,u [px/s],v [px/s]\n100,200,1500,-2000\n", {}),
        (INSIGHT.format(u=3, chc=-1), {}),
    ):
        readings = read_readings(save(text), scale=scale, **told)
        assert first_row(readings) == pytest.approx([0.005, 0.01, 0.075, -0.1])


@pytest.mark.parametrize(
    ("text", "told", "message"),
    [
        (PIXELS, {}, "--scale.*--pulse-interval"),
        (PIXELS, {"scale": "1 mm"}, "Give the pulse interval"),
        (INSIGHT.format(u=3, chc=1), {}, "scale[^,]*,[^,]*,[^,]*$"),
        (stagnation(), {}, "--scale"),
        (stagnation(header=""), {}, "--scale"),
        ("x [m],y [m],u [m/frame]\n1,2,3", {}, "Give the pulse interval"),
        ("x [m],y [m],u [m/s]\n1,2,3", {"scale": "1 mm"}, "no use for scale"),
        ("# x y u v mask\n0.5 0.5 1 1 0", {"dimensional": True}, "states no unit"),
        ("x,y,u\n1,2,3", {"units": "mm"}, "column 'u': the file states no unit"),
        ("x,y,t,u\n1,2,3,4", {"frame_rate": 5}, "times of its own"),
        (PIXELS, {"scale": "0 px/mm"}, "scale: .* not positive"),
        (PIXELS, {"pulse_interval": "2 mm"}, "pulse_interval: .* not a unit of time"),
        (PIXELS, {"frame_rate": 5, "average": True}, "frame_rate or average"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_missing_is_asked_for(save, text, told, message):
    with pytest.raises(InputError, match=message):
        read_readings(save(text), **told)


def test_points_cannot_be_pixels(save):
    with pytest.raises(InputError, match="cannot be in pixels"):
        read_points(save(PIXELS))


def test_v_against_y_is_noticed(save):
    right = read_readings(save(stagnation()), units="mm, m/s")
    assert first_row(right) == pytest.approx([0.016, 0.016, 0.32, -0.32])
    path = save(stagnation(sign=-1))
    with pytest.raises(InputError, match="--flip-v"):
        read_readings(path, units="mm, m/s")
    assert first_row(read_readings(path, units="mm, m/s", flip_v=True)) == first_row(right)
    assert read_readings(path, units="mm, m/s", flip_v=False).columns["v"][0] == 0.32


@pytest.fixture(params=["glob", "zip"])
def frames(request, save, tmp_path):
    """Frames 8, 9 and 11, in which u is the frame's number."""
    paths = [save(INSIGHT.format(u=n, chc=n - 10), f"run2/f{n}.vec") for n in (8, 9, 11)]
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as packed:
        packed.writestr("README.txt", "Notes")
        packed.writestr("__MACOSX/._f8.vec", "\0")
        for path in paths:
            packed.write(path, f"run2/{path.name}")
    return tmp_path / ("a.zip" if request.param == "zip" else "run2/*.vec")


def test_frames_are_a_series_or_an_ensemble(frames):
    with pytest.raises(InputError, match=r"--frame-rate.*--average"):
        read_readings(frames, scale="2 mm")
    series = read_readings(frames, scale="2 mm", frame_rate="2 kHz").columns
    rows = np.array(sorted(zip(series["t"] * 1000, series["u"], strict=True)))
    np.testing.assert_allclose(rows, [[0, 8], [0.5, 9], [1.5, 11], [1.5, 50]])
    mean = read_readings(frames, scale="2 mm", average=True).columns
    assert mean["u"] == pytest.approx([28 / 3, 50])
    assert len(read_readings(frames, scale="2 mm", average=False).columns["u"]) == 4


def test_plain_csv_files_join_unless_told_otherwise(save, tmp_path):
    for number in (1, 2, 50):
        for suffix in ("csv", "dat"):
            save(f"x,y,u\n1,2,{number}\n", f"{number}.{suffix}")
    assert list(read_readings(tmp_path / "*.csv").columns["u"]) == [1, 2, 50]
    assert list(read_readings(tmp_path / "?.csv", frame_rate=4).columns["t"]) == [0, 0.25]
    with pytest.raises(InputError, match="go up unevenly"):
        read_readings(tmp_path / "*.csv", frame_rate=4)
    with pytest.raises(InputError, match="frames with no times"):
        read_readings(tmp_path / "*.dat")


def test_limits_of_an_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as packed:
        packed.writestr("1.csv", "x,y,u\n1,2,oops\n")
        packed.writestr("2.csv", "x,y,u\n1,2,3\n")
    with pytest.raises(InputError, match=r"a\.zip/1\.csv, line 2"):
        read_readings(tmp_path / "a.zip")
    monkeypatch.setattr(binary, "MOST_BYTES", 20)
    with pytest.raises(InputError, match="unpacks to"):
        read_readings(tmp_path / "a.zip")
    monkeypatch.setattr(archive, "MOST_FILES", 1)
    with pytest.raises(InputError, match="holds 2 files"):
        read_readings(tmp_path / "a.zip")


def test_arguments_override_the_case_file(save):
    case = save('scale = "1 mm/px"\nframe_rate = "2 kHz"\n', "case.toml")
    told = load_case(case, average=True).recording
    assert (told["scale"], told["frame_rate"], told["average"]) == ("1 mm/px", None, True)


def test_fit_takes_the_scale(save, tmp_path):
    options = "--scale 1mm/px --pulse-interval 20ms --viscosity 1e-4 --effort quick --no-report"
    arguments = ["fit", str(save(stagnation())), "--out", str(tmp_path), *options.split()]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    values = flowmend.load(tmp_path / "model.flowmend").predict([[0.1, 0.05]])
    assert [values["u [m/s]"][0], values["v [m/s]"][0]] == pytest.approx([0.1, -0.05], rel=0.01)


def test_inspect_reports_the_files_own_units(save):
    path = str(save(INSIGHT.format(u=3, chc=-1)))
    found = json.loads(CliRunner().invoke(app, ["inspect", path, "--json"]).stdout)
    assert found == flowmend.inspect(path)
    assert (found["rows"], found["valid"], found["pulse_interval"]) == (2, 1, 0.002)
    assert found["columns"]["v"] == {"unit": "pixel", "min": -4, "max": -4, "mean": -4}
    assert "1 of 2 rows are valid" in CliRunner().invoke(app, ["inspect", path]).stdout


def test_inspect_joins_files_in_the_first_ones_unit(save):
    files = [save("x [mm],y [mm],u\n1,2,3\n", "a.csv"), save("x [m],y [m],u\n1,2,3\n", "b.csv")]
    x = flowmend.inspect(files)["columns"]["x"]
    assert (x["unit"], x["min"], x["max"]) == ("mm", 1, 1000)
