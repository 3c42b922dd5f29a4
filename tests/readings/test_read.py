import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowmend
from flowmend import InputError, inspect
from flowmend.readings import delimited, read_readings
from flowmend.units import Unit

HEADER = "x [µm],y [µm],u (m/s),v (m/s)\n"
ROWS = "0.5,1250.5,1.234,-0.5\n1.5,2,nan,0.001\n"
CLEAN = HEADER + ROWS
EXPECTED = {"x": [5e-7, 1.5e-6], "y": [1250.5e-6, 2e-6], "u": [1.234, np.nan], "v": [-0.5, 1e-3]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "grouped": GERMAN.replace("1250,5", "1.250,5"),
    "grouped and quoted": CLEAN.replace("1250.5", '"1,250.5"'),
    "tabs with decimal commas": GERMAN.replace(";", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and a comment": "% " + CLEAN.replace(",", " \t") + "% end\n\n",
    "savetxt": "# " + HEADER + ROWS.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "sep": "sep=;\n" + GERMAN,
    "capitals": "X [UM],Y [UM],U (M/S),V (M/S)\n" + ROWS,
    "aliases": "x_um,Position Y / um,Vx m s-1,uy_m_per_s\n" + ROWS,
    "wide brackets": CLEAN.replace("(", "（").replace(")", "）"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "quotes": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": HEADER + ROWS.replace("\n", ",,\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "titles": "Map of u v p in x and y\n2024,7\n\n" + HEADER + "# x and y from the inlet\n" + ROWS,
    "units row": "x,y,u,v\nµm,[µm],(m/s),m/s\n" + ROWS,
    "commented units row": "# x y u v\n# µm µm m/s m/s\n" + ROWS.replace(",", " "),
    "extra columns": "id,T [°C],u_rms," + HEADER + re.sub(r"(.+)", r'#7,"a,\nb",-,\1', ROWS),
    "fortran": CLEAN.replace("0.001", "1.0D-03"),
    **{gap: CLEAN.replace("nan", gap) for gap in ("", "NA", "#N/A", "-", "inf", "-1.#IND")},
}


def assert_read(readings, expected=EXPECTED, rejected=0):
    assert list(readings.columns) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(readings.columns[name], values, rtol=1e-12)
    assert readings.rejected == rejected


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_users_save_them(save, form):
    assert_read(read_readings(save(SAVED_AS[form])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(save, encoding):
    assert_read(read_readings(save(CLEAN, encoding=encoding)))


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3, st.text('a,"\n #', max_size=4)), min_size=1),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.integers(60, 200),
)
def test_what_pandas_writes_reads_back_exactly(tmp_path_factory, rows, marks, block):
    table, path = pd.DataFrame(rows, columns=[*"uyx", "note"]), tmp_path_factory.mktemp("r") / "a"
    table.to_csv(path, index=False, sep=marks[0], decimal=marks[1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK", block)
        columns = read_readings(path).columns
    assert {name: list(values) for name, values in columns.items()} == table[[*"xyu"]].to_dict(
        "list"
    )


def test_unusable_rows_are_counted(save):
    readings = read_readings(save("x,y,t,u,p\n0,1,,2\n,1,,2,\n0,1,,,\n"))
    assert_read(readings, {"x": [0], "y": [1], "u": [2]}, rejected=2)


def test_files_join_each_in_its_own_units(save, tmp_path):
    first = save("x [mm],y [mm],u [cm/s]\n1,2,3\n", "a.csv")
    save("p [kPa];y [m];x [m]\n4;5;6\n", "b.csv")
    readings = read_readings([tmp_path / "*.csv", first])
    expected = {"x": [1e-3, 6], "y": [2e-3, 5], "u": [0.03, np.nan], "p": [np.nan, 4000]}
    assert_read(readings, expected)
    assert readings.units["u"] == Unit("cm/s", 0.01)
    with pytest.raises(InputError, match=r"a\.csv: gives no t, but .*c\.csv does"):
        read_readings([first, save("x,y,t,u\n1,2,3,4\n", "c.csv")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("title\nx,u,v\n1,2,3", "line 2: the column y cannot be found"),
        ("1,2,3\n4,5,6", "Name the columns"),
        ("x,y,speed\n1,2,3", "no column u, v, w or p"),
        ("x,y,u\n1,2,\n", "no finite reading"),
        ("x,y,u\n\n1,2,3\n1,2,oops", "line 4, column 'u': 'oops' is not a number"),
        ("x,y,u\n" + "1,2,3\n" * 30000 + "1,?!,3", "line 30002, column 'y'"),
        ("x,y,u,vx\n1,2,3,4", "columns 3 ('u') and 4 ('vx') both give u"),
        ("x [px],y [px],u\n1,2,3", "column 'x [px]'"),
        ("x,y,u [mm]\n1,2,3", "'mm' is not a unit of velocity"),
        ("x [mm],y,u\n1,2,3", "column 'y': it has no unit"),
        ("x,y,u [mm/s],v\n1,2,3,4", "column 'v': it has no unit"),
        ("x,y,u,T\n1,2,3,20", "time or temperature"),
        ("x\ty\tu\n1,234\t2\t3", "'1,234' may stand for decimals or for thousands"),
        ("x;y;u\n0,5;0,5;1.234", "'1.234' may stand for decimals or for thousands"),
        ("x,y,u\n0,5,1,5,2,5", "line 2: has 6 cells, but the header has 3"),
        ("x y u v\n1 2 3 4\n1 2 4", "line 3: has 3 cells"),
        ('x,y,u,note\n1,2,3,"open\n1,2,3,a', "line 2: a quotation mark"),
        ("id,x,y,u\na,1,2,3\nb,1,2,3\nTotal,2,4,6", "line 4: 'Total' looks like a summary"),
        ("x,y,u\n1,2,3\ny,x,u\n1,2,3", "line 3, column 'x': 'y' is not a number"),
        ("x,y,u,t\n1,2,3,2024-02-01\n\n1,2,3,2024-02-31", "line 4: '2024-02-31' is not a time"),
        ("x,y,u,t\n1,2,3,2024-02-01\n1,2,3,5", "line 3: '5' is not a time"),
        ("x,y,u,t\n1,2,3,01/02/2024 10:00", "the day and the month cannot be told apart"),
        ("PK\3\4\0\0\0", "not a text file"),
    ],
    ids=lambda text: repr(text[:30]),
)
def test_errors_name_the_place(save, text, message):
    with pytest.raises(InputError, match=r"r\.csv.*" + re.escape(message)):
        read_readings(save(text))


@pytest.mark.parametrize("separator", ",; ")
def test_files_joined_end_to_end(save, separator):
    part = "\ufeffProbe log\nx,y,u\nmm,mm,m/s\n1,2,3\n".replace(",", separator)
    assert_read(read_readings(save(part * 2)), {"x": [1e-3] * 2, "y": [2e-3] * 2, "u": [3] * 2}, 0)


def test_dates_count_seconds_from_the_earliest_of_all_files(save):
    late = save("time (UTC),x,y,u\n2024-02-01T14:00:01.001+01:00,1,2,3\n,1,2,3\n", "a.csv")
    early = save("time,x,y,u\n2024-02-01T13:00:00.5Z,1,2,3\n2024-02-01 13:00Z,1,2,3\n", "b.csv")
    assert read_readings([late, early]).columns["t"].tolist() == [1.001, 0.5, 0]
    assert flowmend.inspect([late, early])["start"] == "2024-02-01T13:00:00+00:00"
    table = pd.read_csv(early)
    dates = pd.to_datetime(table["time"], format="ISO8601")
    for times in (table["time"], dates, dates.dt.tz_localize(None), dates.astype(object)):
        assert read_readings(table.assign(time=times)).columns["t"].tolist() == [0.5, 0]
    for time, kind in (("7", "numbers"), ("2024-02-01T13:00", "dates with no zone")):
        with pytest.raises(InputError, match=f"are {kind}. Write them alike"):
            read_readings([early, save(f"time,x,y,u\n{time},1,2,3\n")])


def test_missing_files(tmp_path):
    for source in (tmp_path / "*.csv", tmp_path, [], None, np.zeros((3, 4))):
        with pytest.raises(InputError):
            read_readings(source)


def test_dataframe_is_read_and_left_alone(save):
    table = pd.read_csv(save(CLEAN))
    before = table.copy()
    for form in (table, table.convert_dtypes(), table.astype(str), table.set_index("x [µm]")):
        assert_read(read_readings(form))
    pd.testing.assert_frame_equal(table, before)


def test_grids_quantities_masks_and_durations():
    x, y = pint.UnitRegistry().Quantity(np.meshgrid([1.0, 2.0], [3.0, 4.0]), "mm")
    u = np.ma.masked_equal([[1, 2], [3, -9]], -9)
    readings = read_readings({"x": x, "y": y, "t": np.timedelta64(500, "ms"), "u": u})
    expected = {"x": [1e-3, 2e-3, 1e-3], "y": [3e-3, 3e-3, 4e-3], "t": [0.5] * 3, "u": [1, 2, 3]}
    assert_read(readings, expected, rejected=1)
    with pytest.raises(InputError, match="shapes differ"):
        read_readings({"x": [1, 2], "y": [3, 4], "u": u})
    with pytest.raises(InputError, match="column 'u', row 2: 'a' is not a number"):
        read_readings({"x": [1, 2], "y": [3, 4], "u": [None, "a"]})


def test_text_in_common_units_loads_no_heavy_library(save):
    program = (
        "import sys; from flowmend.readings import read_readings; read_readings(sys.argv[1]);"
        "assert not {'pandas', 'pint', 'polars'} & set(sys.modules);"
        "assert not [name for name in sys.modules if 'readings.formats.' in name]"
    )
    subprocess.run([sys.executable, "-c", program, save(CLEAN)], check=True)


@pytest.mark.parametrize("form", SAVED_AS)
def test_large_files_read_as_small_ones_do(save, monkeypatch, form):
    monkeypatch.setattr(delimited, "LARGE", 0)
    assert_read(read_readings(save(SAVED_AS[form])))


@pytest.mark.parametrize("text", ["x,y,u\n1,2,3\n1,2,3,4\n", "x y u v\n1 2 3 4\n1 2  4\n"])
def test_large_files_are_checked_as_small_ones_are(save, monkeypatch, text):
    monkeypatch.setattr(delimited, "LARGE", 0)
    with pytest.raises(InputError, match="line 3: has"):
        read_readings(save(text))


@pytest.mark.parametrize(
    ("label", "name", "factor"),
    [
        ("time_sec", "t", 1),
        ("p_mmHg", "p", 133.322),
        ("Gauge Pressure [psig]", "p", 6894.76),
        ("v [mms⁻¹]", "v", 1e-3),
        ("Velocity[j] (cm/s)", "v", 1e-2),
        ("Z (mm)[mm]", "z", 1e-3),
    ],
)
def test_headings_as_laboratories_and_programs_write_them(label, name, factor):
    given = {"x [mm]": [1], "y [mm]": [1], "u [mm/s]": [1], label: [1]}
    assert read_readings(given).columns[name] == pytest.approx([factor], rel=1e-5)


def test_tabs_with_an_empty_first_cell(tmp_path):
    (tmp_path / "a.txt").write_text("x\ty\tu\tv\n\t1\t2\t3\n4\t5\t\t6\n")
    readings = read_readings(tmp_path / "a.txt")
    assert (readings.rejected, list(readings.columns["v"])) == (1, [6])


def test_inspect_names_the_columns_that_it_ignores(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,u,v_mean,isValid,\n1,2,3,4,1,\n")
    assert inspect(tmp_path / "a.csv")["ignored"] == ["v_mean"]


def test_a_folder_and_a_case_file_are_named_as_such(tmp_path):
    (tmp_path / "case.toml").touch()
    for path, words in ((tmp_path, "is a folder"), (tmp_path / "case.toml", "to fit alone")):
        with pytest.raises(InputError, match=words):
            read_readings(path)
