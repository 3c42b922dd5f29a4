import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend import InputError
from flowmend.readings import read_points, write_table


def test_points_keep_their_rows_and_other_columns(tmp_path):
    (tmp_path / "p.csv").write_text(
        "id;Y [mm];note;x [mm];note;\n007;0,5;NA;2;1,50;\n#8;;a,b;3;;\n"
    )
    points = read_points(tmp_path / "p.csv")
    np.testing.assert_allclose(points.columns["y"], [5e-4, np.nan])
    write_table(points.table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "id,Y [mm],note,x [mm],note",
        '007,0.5,NA,2.0,"1,50"',
        '#8,,"a,b",3.0,',
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na,1,2\nb,1,2\nTotal,2,4\n", "line 4: 'Total' looks like a summary"),
        ("x,y,time\n1,2,2024-02-01T13:45:00\n", "holds dates.*seconds since its first reading"),
    ],
)
def test_points_that_would_mislead_are_refused(save, text, message):
    with pytest.raises(InputError, match=message):
        read_points(save(text))


def test_points_in_memory():
    assert read_points([[1, 2, 3]]).table.to_dict("list") == {"x": [1], "y": [2], "t": [3]}
    assert read_points(np.ones((5, 2))).columns["y"].tolist() == [1] * 5
    table = pd.DataFrame({"x [cm]": [1, 2], "id": ["a", "b"], "y [cm]": [3, 4]}, index=[9, 5])
    points = read_points(table)
    pd.testing.assert_frame_equal(points.table, table)
    assert points.columns["x"].tolist() == [0.01, 0.02]
    assert read_points(dict(table.items())).table["id"].tolist() == ["a", "b"]
    with pytest.raises(InputError, match=r"shape \(2, 5\)"):
        read_points(np.ones((2, 5)))


def test_text_never_becomes_a_formula(tmp_path):
    formulas, plain = (
        ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1"],
        ["-0.5", "-1e-3", "-0,5", "-", "a"],
    )
    write_table(pd.DataFrame({"=A1": formulas, "b": plain, "c": -1.5}), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["'=A1", "b", "c"]
    assert rows == [["'" + a, b, "-1.5"] for a, b in zip(formulas, plain, strict=True)]


def test_dates_and_gaps(tmp_path):
    dates = pd.to_datetime(["2024-05-06 07:08:09", None])
    write_table(pd.DataFrame({"at": dates, "n": pd.array([None, -3])}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "at,n\n2024-05-06T07:08:09,\n,-3\n"


@given(st.lists(st.floats(allow_infinity=False)))
def test_written_numbers_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("w") / "out.csv"
    write_table(pd.DataFrame({"x": values, "y": 1.0}), path)
    np.testing.assert_array_equal(read_points(path).columns["x"], values)


def test_written_points_are_the_table_that_python_returns(tmp_path):
    (tmp_path / "p.csv").write_text("id,x,y,u\n=1,1,2,slow\n,3,,\n")
    points, added = read_points(tmp_path / "p.csv"), {"u": np.array([0.1, np.nan])}
    points.write_beside(added, tmp_path / "a.csv")
    write_table(points.beside(added), tmp_path / "b.csv")
    expected = "id,x,y,given u,u\n'=1,1.0,2.0,slow,0.1\n,3.0,,,\n"
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text() == expected


def test_points_may_be_in_a_workbook(tmp_path):
    table = pd.DataFrame({"x [mm]": [None, 2.5], "y [mm]": [1, 3], "id": ["007", 8]})
    table.to_excel(tmp_path / "p.xlsx", index=False)
    points = read_points(tmp_path / "p.xlsx")
    np.testing.assert_allclose(points.columns["x"], [np.nan, 2.5e-3])
    assert list(points.table["id"]) == ["007", "8"]
