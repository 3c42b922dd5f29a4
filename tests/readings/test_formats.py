import json
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from flowmend import InputError, inspect
from flowmend.readings import read_readings

# Each text holds the vectors (1, -2) at (1, 4) mm and (3, 4) at (2, 4) mm, and perhaps rejects one.
EXPECTED = {"x": [1e-3, 2e-3], "y": [4e-3, 4e-3], "u": [1, 3], "v": [-2, 4]}
TECPLOT = 'TITLE = "a zone"\nVARIABLES = "x [mm]"\n"y [mm]" "u" "v"\n'
TEXTS = {
    "insight": (
        'TITLE="a" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", ZONE I=4, J=1, F=POINT\n'
        "1, 4, 1, -2, 1\n2, 4, 3, 4, 5\n3, 4, 7, 7, -1\n4, 4, 9.99e+009, 9.99e+009, 1\n",
        2,
    ),
    "insight from a spreadsheet": (
        '"TITLE=""a"" VARIABLES=""X mm""";" ""Y mm""";" ""U m/s""";" ""V m/s""";" ""CHC""";'
        ' ZONE I=3; J=1\n1;4;1;-2;1\n2;4;3;4;5\n"3";"4";"7";"7";"-1"\n',
        1,
    ),
    "davis": (
        '#DaVis 8.1.6 2D-vector 32 3 1 "position" "mm" "position" "mm" "velocity" "m/s"\n'
        "1,000\t4\t1\t-2\n2,000\t4\t3\t4\n3\t4\t0\t-0\n",
        1,
    ),
    "davis as tecplot": (
        'VARIABLES = "x [mm]", "y [mm]", "Vx", "Vy"\nZONE T="Frame 0", I=3, J=1\n'
        "1 4 1 -2\n2 4 3 4\n3 4 0 0\n",
        1,
    ),
    "pivlab": (
        "PIVlab, ASCII chart output\nFRAME: 1, filenames: a & b, conversion factor xy: 0.001\n"
        "x [m],y [m],u [m/s],v [m/s],Vector type [-],vorticity [1/s]\n"
        "0.001,0.004,1,-2,1,0\n0.002,0.004,3,4,3,0\n0.003,0.004,7,7,2,0\n0.004,0.004,7,7,0,0\n",
        2,
    ),
    "openpiv": (
        "# x\ty\tu\tv\tflags\tmask\n1e-3\t4e-3\t1\t-2\t0\t0\n2e-3\t4e-3\t3\t4\t0\t0\n"
        "3e-3\t4e-3\t7\t7\t1\t0\n4e-3\t4e-3\t7\t7\t0\t1\n",
        2,
    ),
    "tecplot blocks": (TECPLOT + "ZONE I=2\nDATAPACKING=BLOCK\n1 2 4 4\n# u\n1 3 -2\n4\n", 0),
    "tecplot zones": (TECPLOT + "ZONE I=1\n1 4 1 -2\nZONE I=1\n2 4 3 4\n", 0),
    "tecplot elements": (TECPLOT + "ZONE N=2, E=1, F=FEPOINT\n1 4 1 -2\n2 4 3 4\n1 2\n", 0),
    "comsol": (
        "% Version:   COMSOL 6.0\n% Length unit:   mm\n"
        "% x   y   u (m/s) @ Re=1   v (m/s) @ Re=1   spf.U (m/s) @ Re=1\n1 4 1 -2 9\n2 4 3 4 9\n",
        0,
    ),
    "comsol csv": (
        "% Version,COMSOL 6.0\n% Length unit,mm\n% X,Y,u (m/s),v (m/s)\n1,4,1,-2\n2,4,3,4\n",
        0,
    ),
    "fluent": (
        "nodenumber,  x-coordinate,  y-coordinate,  x-coordinate,  y-velocity,  x-velocity\n"
        "  1, 1.0E-03, 4.0E-03, 1.0E-03,-2.0E+00, 1.0E+00\n  2, 2E-03, 4E-03, 2E-03, 4, 3\n",
        0,
    ),
    "paraview": (
        '"U_0","U_1","UMean_0","UMean_1","vtkValidPointMask","Points_0","Points_1"\n'
        "1,-2,7,7,1,0.001,0.004\n3,4,7,7,1,0.002,0.004\n0,0,0,0,0,0.003,0.004\n",
        1,
    ),
    "openfoam": ("# Ub POINT_DATA 2\n# x y Ub_x Ub_y\n0.001 0.004 1 -2\n0.002 0.004 3 4\n", 0),
}


def assert_columns(readings, expected):
    assert readings.columns.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(readings.columns[name], values, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_text_formats(save, form, ending):
    text, rejected = TEXTS[form]
    readings = read_readings(save(text.replace("\n", ending), "field.dat"))
    assert_columns(readings, EXPECTED)
    assert readings.rejected == rejected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TECPLOT + "ZONE I=2\n1 4 1 -2\n2 4 3\n", "has 7 numbers"),
        (TECPLOT + "ZONE I=2\n1 4 1 -2\n2 4 ? oops\n", "line 6: 'oops'"),
        (TECPLOT + "ZONE I=2 VARLOCATION=([3,4]=CELLCENTERED)\n1 4\n", "at the nodes"),
        ("% Version: COMSOL 6\n% x y u @ Re=1 u @ Re=2\n1 2 3 4\n", "Export one"),
        ("x,y,u,v,mask\n1,2,3,4,1\n", "good rows or the bad ones"),
        ("0.1 0.2 3 4 5\n0.2 0.2 3 4 5\n", "Name the columns"),
        ("# Probe 0 (0 0 0)\n1 (1 2 3)\n", "Name it U or p"),
    ],
)
def test_what_cannot_be_known_is_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        read_readings(save(text, "field.dat"))


OTHERS = {
    "probes": "# Probe 0 (1 2 0)\n# Probe 1 (2 2 0)\n# Time\n0.1 (1 2 0) (3 4 0)\n",
    "fda": "dataset-code 1\nplot-profile-axial-velocity-at-z 0.1 0\n2\n-1 2\n1 2\n"
    "plot-profile-radial-velocity-at-z 0.1 0\n2\n-1 -1\n1 1\n",
    "bare": "".join(f"{x} {y} {x}.5 1 0\n" for y in (8, 16, 24) for x in (8, 16, 24)),
    "table": "Title\nprobe;z;r;u_z;u_r;u_std;uv\n;mm;mm;m/s;m/s;;\na;1,5;2;3;4;1;1\nb;2;-2;3;;;\n",
}
PIECES = [*'\n\t ,;"#%=()[]-0x', "", "nan", "1e999", "99999999999", "ZONE", "\n\n", "\0"]


@pytest.mark.parametrize("form", [*TEXTS, *OTHERS])
@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES)), max_size=3)
)
def test_any_damage_gives_readings_or_a_clear_error(tmp_path_factory, form, changes):
    text = OTHERS.get(form) or TEXTS[form][0]
    for share, length, piece in changes:
        start = int(share * len(text))
        text = text[:start] + piece + text[start + length :]
    path = tmp_path_factory.getbasetemp() / "U"
    path.write_text(text)
    with suppress(InputError):
        json.dumps(inspect(path), allow_nan=False)
        assert np.isfinite(read_readings(path, axisymmetric=True).columns["x"]).all()


def test_davis_binary_vectors(tmp_path):
    lvpyio = pytest.importorskip("lvpyio", reason="LaVision does not build it for this processor")
    vectors = np.ma.array([[(1, 2), (3, -4), (9, 9)]], lvpyio.vec2c)
    vectors[0, 2] = np.ma.masked
    buffer = lvpyio.arrays_to_buffer(vectors)
    frame, scale = buffer[0], lvpyio.Scale
    frame.scales.x, frame.scales.y = scale(0.25, 0.5, "mm"), scale(-0.25, 4.5, "mm")
    frame.scales.i, frame.grid = scale(1, 0, "m/s"), lvpyio.Grid(4, 4, 1)
    frame.attributes["InterrogationWindowSize"] = "8"
    lvpyio.write_buffer(buffer, str(tmp_path / "B1.vc7"))
    readings = read_readings(tmp_path / "B1.vc7")
    assert_columns(readings, EXPECTED)
    assert (readings.rejected, readings.window) == (1, (2e-3, 2e-3))


def test_matlab_7_3(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as saved:
        for name, values in {
            "x": [[1e-3, 2e-3]],
            "y": [[4e-3]],
            "u": [[1, 3]],
            "v": [[-2, 4]],
        }.items():
            saved[f"piv/{name}"] = np.transpose(values)
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_columns(read_readings(tmp_path / "a.mat"), EXPECTED)


def test_times_of_comsol_and_tecplot(save):
    comsol = "% Version: COMSOL 6\n% x y u (m/s) @ t=0 u (m/s) @ t=0.5\n1 2 3 4\n"
    tecplot = "VARIABLES=x,y,u\nZONE SOLUTIONTIME=0\n1 2 3\nZONE SOLUTIONTIME=0.5\n1 2 4\n"
    for text in (comsol, tecplot):
        expected = {"x": [1, 1], "y": [2, 2], "t": [0, 0.5], "u": [3, 4]}
        assert_columns(read_readings(save(text)), expected)
    with pytest.raises(InputError, match="frames with no times"):  # 0 and 1 may count frames
        read_readings(save(tecplot.replace("0.5", "1")))


def test_openfoam_probes_with_a_restart(save, tmp_path):
    head = "# Probe 0 (1 2 0)\n# Probe 1 (9 9 0)  # Not Found\n# Time\n"
    outside = " (-1e+300 -1e+300 -1e+300)\n"
    save(f"{head}0.1 (1 2 0){outside}0.2 (7 7 7){outside}", "probes/0/U")
    save(f"{head}0.2 (3 4 0){outside}", "probes/0.15/U")
    readings = read_readings(tmp_path / "probes/*/U")
    rows = sorted(zip(*(readings.columns[name] for name in "txyuv"), strict=True))
    assert rows == [(0.1, 1, 2, 1, 2), (0.2, 1, 2, 3, 4)]


def test_openfoam_pressure_may_be_kinematic(save):
    path = save("1 2 0 5 3 4 0\n", "line_p_U.xy")
    with pytest.raises(InputError, match="pressure over density"):
        read_readings(path, density=1000)
    for units, pressure in (("m^2/s^2", 5000), ("Pa", 5)):
        columns = read_readings(path, density=1000, units=units).columns
        assert (columns["p"], columns["u"]) == (pressure, 3)


def test_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "r.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="Notes")
        table = {"x [mm]": [1, 2], "y [mm]": [4, 4], "u": [1, 3], "v": [-2, 4]}
        pd.DataFrame(table).to_excel(book, sheet_name="Run", startrow=2, startcol=1, index=False)
    assert_columns(read_readings(tmp_path / "r.xlsx"), EXPECTED)


def vortices(x, y):
    return {"u": np.sin(x) * np.cos(2 * y), "v": -np.cos(x) * np.sin(2 * y) / 2}


def assert_vortices(readings, rows):
    columns = readings.columns
    assert len(columns["x"]) == rows
    for name, values in vortices(columns["x"], columns["y"]).items():
        np.testing.assert_allclose(columns[name], values * (1 + columns.get("t", 0)), atol=1e-12)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("rows", [12, 15])
def test_saved_grids_in_either_order(tmp_path, suffix, indexing, rows):
    path, x, y = tmp_path / f"r{suffix}", np.linspace(0, 2, 12), np.linspace(0, 2, rows)
    t = np.array([0, 0.5, 1])
    field = vortices(*np.meshgrid(x, y, indexing=indexing))
    series = {name: values[..., None] * (1 + t) for name, values in field.items()}
    for arrays, times, told in (
        (field, 1, {}),
        (series | {"t": t}, 3, {}),
        (series, 3, {"frame_rate": 2}),
    ):
        arrays = arrays | {"x": x, "y": y, "note": "text"}
        savemat(path, arrays) if suffix == ".mat" else np.savez(path, **arrays)
        assert_vortices(read_readings(path, **told), 12 * rows * times)


def test_square_grid_that_shows_no_order(tmp_path):
    x, y = np.meshgrid(*[np.arange(9.0)] * 2)
    np.savez(tmp_path / "r.npz", x=x[0], y=x[0], u=-y, v=x)  # its transpose conserves mass too
    with pytest.raises(InputError, match="which index runs along x"):
        read_readings(tmp_path / "r.npz")


def test_pivlab_matlab_export(tmp_path):
    def cells(*values):
        column = np.empty((2, 1), dtype=object)
        column[0, 0] = column[1, 0] = np.array([values], dtype=float)
        return column

    saved = {"x": cells(1, 2, 3), "y": cells(4, 4, 4), "units": "[px] respectively [px/frame]"}
    saved |= {"u_original": cells(9, 9, 9), "v_original": cells(9, 9, 9)}
    saved |= {"u_filtered": cells(1, 3, 7), "v_filtered": cells(-2, 4, 7)}
    saved |= {"typevector_original": cells(1, 1, 1), "typevector_filtered": cells(1, 1, 2)}
    savemat(tmp_path / "r.mat", saved)
    readings = read_readings(tmp_path / "r.mat", scale="1 mm", pulse_interval="1 ms", average=True)
    assert_columns(readings, EXPECTED)


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_netcdf_and_xarray(tmp_path):
    x, y = (xr.DataArray(np.linspace(0, 2, 5), dims=axis) for axis in "xy")
    t = xr.DataArray([0, 0.5], dims="time")
    dates = np.datetime64("2024-01-01") + np.array([0, 500], "m8[ms]")
    field = {name: 100 * values * (1 + t) for name, values in vortices(x, y).items()}
    dataset = xr.Dataset(
        {
            "U": field["u"].T.assign_attrs(units="cm s-1"),
            "V": field["v"].assign_attrs(units="cm/s"),
        },
        {"x": x, "y": y, "time": dates},
    )
    dataset["U"][0, 0, 0] = dataset["V"][0, 0, 0] = np.nan
    dataset.to_netcdf(tmp_path / "r.nc", encoding={name: {"_FillValue": -999} for name in "UV"})
    for source in (dataset, tmp_path / "r.nc"):
        assert_vortices(read_readings(source), 49)
    assert_vortices(read_readings(dataset.drop_vars("time"), frame_rate="2 Hz"), 49)


@pytest.mark.parametrize("suffix", [".zip", ".xlsx", ".mat", ".npz", ".nc", ".vc7"])
def test_damaged_binary_files(save, suffix):
    with pytest.raises(InputError, match="cannot be read as"):
        read_readings(save("x,y,u\n1,2,3\n" * 20, f"r{suffix}"))


@pytest.mark.parametrize(
    ("name", "rows", "valid"),
    [
        ("piv/insight/Run*", 3969, 3616),
        ("piv/insight/day2a005000*", 1763, 1500),
        ("piv/insight/day2a005001*", 1763, 1515),
        ("piv/insight/0630*", 1764, 1764),
        ("piv/insight/*.v3d", 16171, 5678),
        ("piv/davis/B00001.txt", 4096, 1566),
        ("piv/davis/SOV2*.txt", 9204, 8325),
        ("piv/davis/SOV2*.dat", 9204, 8325),
        ("piv/openpiv/exp1*", 660, 660),
        ("piv/openpiv/OpenPIV*", 4977, 2511),
        ("piv/openpiv/interTest.txt", 1280, 565),
        ("piv/openpiv/test_masked.txt", 924, 509),
        ("piv/tecplot/*", 61846, 61846),
        ("piv_series/*.zip", 684000, 684000),
        ("cfd_exports/*.csv", 1001, 1001),
        ("cfd_exports/*.raw", 10000, 10000),
        ("cfd_exports/openfoam_probes/*/U", 64, 52),
        ("step/ns_0*", 12910, 12910),
        ("step/ns_4*", 21651, 21651),
        ("cavity/lid_driven_a4.dat", 10201, 10201),
        ("stenosis/*.npz", 4500, 4500),
        ("cylinder_wake/*.mat", 10**6, 10**6),
    ],
)
def test_public_files(flow_data, name, rows, valid):
    found = inspect(flow_data / name)
    assert (found["rows"], found["valid"]) == (rows, valid)


def test_public_square_grid_has_its_lid_on_top(flow_data):
    columns = read_readings(flow_data / "cavity/ldc_Re100.mat").columns
    assert np.median(columns["u"][columns["y"] == 1]) == pytest.approx(1)


@pytest.mark.parametrize("size", ["I=1e999", "N=-3"])
def test_a_zone_of_impossible_size_is_refused(tmp_path, size):
    (tmp_path / "a.dat").write_text(f'VARIABLES = "x", "y", "u"\nZONE {size}\n1 2 3\n')
    with pytest.raises(InputError, match="ZONE line"):
        inspect(tmp_path / "a.dat")
