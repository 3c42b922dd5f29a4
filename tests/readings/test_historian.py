from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend import InputError
from flowmend.readings.historian import tables
from flowmend.readings.historian.settings import Historian
from flowmend.readings.wide import read_wide

NOON = pd.Timestamp("2024-01-13 12:00").timestamp()


@pytest.fixture
def read(tmp_path):
    def read(*texts, wanted=("A", "B"), like=None, **settings):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_wide(paths, wanted, Historian.of(settings), like)

    return read


@pytest.fixture(params=["carefully", "quickly"])
def either_way(request, monkeypatch):
    if request.param == "quickly":
        monkeypatch.setattr(tables, "LARGE", 0)
        monkeypatch.setattr(tables, "_CHUNK", 200)


def station(start="2024-01-13", rows=600, freq="5min", zone=None):
    """A tank's level, and the status and the flow of the pump that fills it."""
    random, phase = np.random.default_rng(0), np.arange(rows) / 47 % 2
    on = (phase < 1).astype(float)
    table = {
        "L": 3 - np.abs(phase - 1) + random.normal(0, 0.02, rows),
        "S": on,
        "F": on * random.normal(40, 0.3, rows),
        "spare": np.zeros(rows),
    }
    times = pd.date_range(start, periods=rows, freq=freq, tz=zone, name="time")
    return pd.DataFrame(table, times).round(2)


def melted(table):
    return table.melt(ignore_index=False, var_name="tag").dropna().reset_index()


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("time,A,B\n0,1.5,\n1,inf,2\n", [0, 1]),
        ("Logger 3\n\nTime [ms];b;a;note\n0;Bad;1,5;x\n;;;\n500;2;#N/A;y\n", [0, 0.5]),
        ("t\tA\tB\nmin\tm/s\tm/s\n1\t1.5\t\n# paused\n2\t\t2\n", [60, 120]),
        (",time,A,B\n0,7,1.5,\n1,8,,2\n", [7, 8]),
        ("hours,A,B\n1,1.5,-9999\n2,I/O Timeout,2\n", [3600, 7200]),
        ("time,A,B\n45304.5,1.5,\n45304.6,,2\n", [45304.5, 45304.6]),
        ("when,A,B\n13.01.1970 00:00,1.5,\n13.01.1970 00:01,,2\n", [1036800, 1036860]),
        ("when,A,B\n1970-01-01T01:00+01:00,1.5,\n1970-01-01T02:01+02:00,,2\n", [0, 60]),
        ("when,A,B\n00:00:01,1.5,\n00:00:01.5,,2\n", [1, 1.5]),
    ],
)
def test_wide_files_as_they_come(read, text, times):
    wide = read(text)
    assert wide.times.tolist() == times
    np.testing.assert_array_equal(wide.values, [[1.5, np.nan], [np.nan, 2]])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("13/01/24 12", "13/01/24 13"),
        ("1/13/2024 12:00:00 PM", "1/13/2024 1:00:00 PM"),
        ("13-Jan-24 12:00:00", "13-Jan-24 13:00:00"),
        ('"Saturday, January 13, 2024 12:00"', '"Saturday, January 13, 2024 13:00"'),
        ("13 January 2024 12:00", "13 January 2024 13:00"),
        ("2024/01/13 12:00:00.000", "2024/01/13 13:00:00.000"),
        ("20240113T120000Z", "20240113T130000Z"),
        ("Sat Jan 13 12:00:00 2024", "Sat Jan 13 13:00:00 2024"),
        ("12:00 13.01.2024", "13:00 13.01.2024"),
        ("13JAN2024:12:00:00", "13JAN2024:13:00:00"),
        ("202401131200", "202401131300"),
        ("2024-01-13 13:00 CET", "2024-01-13 14:00 CET"),
        ("45304.5", "45304.54167"),
        ("1705147200000", "1705150800000"),
    ],
)
def test_spellings_of_a_time(read, first, second):
    wide = read(f"Time,A,B\n{first},1,2\n{second},3,4\n")
    assert wide.times.tolist() == [NOON, NOON + 3600]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    "texts",
    [
        ["Date,Time,A,B\n13/01/2024,12:00,1.5,ON\n13/01/2024,13:00,2.5,off\n"],
        ["Uhrzeit;Datum;A;B\n12:00;13.01.2024;1,5;Open\n13:00;13.01.2024;2,5;CLOSED\n"],
        ["Date,Time,A,B\n45304,0.5,1.5,1\n45304,0.541666667,2.5,0\n"],
        ["From,{0}\nTags: A B\n\nTime,A,B\n,Level of the tank,Pump\n,m,-\n{0},1.5,1\n{1},2.5,0\n"],
        ["t,A,B\n{1},2.5,0\n{0},1.5,1\n{0},1.5,1\nt,A,B\n{0},Bad,1\nTotal,4,1\n"],
        ["Year,Month,Day,Hour,Minute,A,B\n2024,1,13,12,0,1.5,1\n2024,1,13,13,0,2.5,0\n2 rows\n"],
        ["Day,Time,A,B\n2024-01-13 00:00:00,12:00,1.5,1\n2024-01-13 00:00:00,13:00,2.5,0\n"],
        ["t,A,t,B\n{0},1.5,{1},0\n{1},2.5,{0},1\n"],
        ["t,A\n{0},1.5\n{1},2.5\n", "t;C;B\n{0};7;1\n{1};7;0\n"],
        ["t,A,B\n{1},2.5,0\n", "t,B,A\n{0},1,1.5\n{1},0,2.5\n"],
        ["Timestamp,TagName,Value\n{0},A,1.5\n{0},B,Running\n{0},C,3\n{1},B,0\n{1},A,2.5\n"],
        ["Punto;Quando;Misura\nA;{0};1,5\nA;{1};2,5\nB;{0};1\nB;{1};0\n"],
        ["id,tag,time,value\n1,A,{0},1.5\n2,A,{1},2.5\n", "t,B\n{0},1\n{1},0\n"],
    ],
)
@pytest.mark.parametrize("wanted", [["A", "B"], None])
def test_shapes_of_a_table(read, texts, wanted):
    wide = read(*(t.format("2024-01-13 12:00", "2024-01-13 13:00") for t in texts), wanted=wanted)
    assert wide.stamps.tolist() == ["2024-01-13T12:00:00", "2024-01-13T13:00:00"]
    assert wide.values[:, [wide.tags.index(tag) for tag in "AB"]].tolist() == [[1.5, 1], [2.5, 0]]


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("Quality", "Good", "Bad - Comm Failure"),
        ("Quality", "192", "0"),
        ("StatusCode", "0", "2147483648"),
        ("Status", "OK", "Uncertain"),
        ("Questionable", "False", "True"),
        ("Flag", "", "Suspect"),
    ],
)
def test_a_value_of_bad_quality_is_lost(read, heading, good, bad):
    rows = f"A,0,1,m,{good}\nA,1,9,m,{bad}\nA,2,3,m,{good}\n"
    wide = read(f"Tag,Time,Value,Unit,{heading}\n{rows}", wanted=["A"])
    np.testing.assert_array_equal(wide.values[:, 0], [1, np.nan, 3])
    assert wide.symbols == ("m",)


def test_a_wide_file_may_give_each_tag_a_quality(read):
    wide = read("t,A.Value,A.Quality,B,Quality\n0,1,Bad,2,Good\n1,3,Good,4,Bad\n", wanted=None)
    assert wide.tags == ("A", "B")
    np.testing.assert_array_equal(wide.values, [[np.nan, 2], [3, np.nan]])


def test_a_workbook_with_a_page_of_notes_and_a_sheet_a_station(tmp_path):
    table = station()
    with pd.ExcelWriter(path := tmp_path / "export.xlsx") as book:
        pd.DataFrame({"Exported by": ["the night shift"]}).to_excel(book, sheet_name="Notes")
        table[["S", "F"]].to_excel(book, sheet_name="Pump", startrow=2, startcol=1)
        table["L"].rename("Value").to_excel(book, sheet_name="L")
    wide = read_wide(path, ["L", "S", "F"])
    np.testing.assert_array_equal(wide.values, table[["L", "S", "F"]])
    assert wide.times.tolist() == [time.timestamp() for time in table.index]


def test_a_day_that_may_be_a_month_is_asked_about_unless_the_history_showed(read):
    text = "when,A,B\n01/02/2024 10:00,1,1\n01/03/2024 10:00,2,2\n"
    with pytest.raises(InputError, match=r"line 2: .* Add --day-first"):
        read(text)
    history = read("when,A,B\n13/01/2024 10:00,1,1\n")
    said = text.replace("when", "when (dd/mm/yyyy)")
    for wide in (read(text, day_first=True), read(text, like=history.manner), read(said)):
        assert wide.stamps[1] == "2024-03-01T10:00:00"
    assert read(text, day_first=False).stamps[1] == "2024-01-03T10:00:00"


@pytest.mark.parametrize("shape", ["wide", "newest first", "long", "long by time"])
@pytest.mark.parametrize(
    ("zone", "start", "freq"),
    [
        ("Europe/Rome", "2024-10-26", "1h"),
        ("Europe/London", "2024-10-26", "15min"),
        ("America/Denver", "2024-03-09", "5min"),
        ("Australia/Melbourne", "2024-04-06", "10min"),
    ],
)
def test_daylight_saving_is_found_and_undone(read, zone, start, freq, shape):
    table = station(start, freq=freq, zone=zone)
    local = table.tz_localize(None)
    text = {
        "wide": local.reset_index(),
        "newest first": local[::-1].reset_index(),
        "long": melted(local),
        "long by time": local.stack().rename_axis(["time", "tag"]).reset_index(name="value"),
    }[shape].to_csv(index=False)
    true = np.array([time.timestamp() for time in table.index])
    found, told = read(text, wanted=None), read(text, wanted=None, time_zone=zone)
    np.testing.assert_array_equal(told.times, true)
    np.testing.assert_array_equal(found.times, true - true[0] + local.index[0].timestamp())
    for wide in (found, told):
        np.testing.assert_array_equal(wide.values, table)
        assert wide.stamps.tolist() == [time.isoformat() for time in local.index]


def test_a_clock_that_never_changes_is_left_alone(read):
    table = station("2024-03-30")
    table = table.drop(table.index[100:112])
    wide = read(table.to_csv(), wanted=None)
    assert wide.times.tolist() == [time.timestamp() for time in table.index]
    with pytest.raises(InputError, match="line 302: clocks in Europe/Rome skip 2024-03-31 02:00"):
        read(table.to_csv(), wanted=None, time_zone="Europe/Rome")


@pytest.mark.parametrize("shape", [lambda table: table.reset_index(), melted])
def test_values_logged_on_a_change_are_carried_forward_and_into_the_replay(shape):
    table = station()
    table["L"] = (table["L"] / 0.1).round() * 0.1
    sparse = table.where(table.diff() != 0).astype(object)
    sparse.iloc[50, 1] = "Bad"
    history = read_wide(shape(sparse[:500]), list(table))
    replay = read_wide(shape(sparse[500:]), list(table), like=history.manner)
    table.iloc[50:94, 1] = np.nan  # until it next changes
    for wide in (history, replay):
        assert wide.on_change.all()
        np.testing.assert_array_equal(wide.values, table.loc[pd.to_datetime(wide.stamps)])


@pytest.mark.parametrize("shape", [lambda table: table.reset_index(), melted])
@pytest.mark.parametrize("share", [0.02, 0.3, 0.7])
def test_lost_readings_and_slow_sensors_are_not_carried_forward(shape, share):
    table = station().mask(np.random.default_rng(1).random((600, 4)) < share)
    table["slow"] = station()["L"][::3]
    table["sawtooth"] = np.where(table["L"].isna(), np.nan, np.arange(600) % 50)
    table["always"] = np.sin(np.arange(600))
    wide = read_wide(shape(table), list(table))
    assert not wide.on_change.any()
    np.testing.assert_array_equal(wide.values, table)
    told = read_wide(shape(table), list(table), Historian(on_change=("slow",)))
    np.testing.assert_array_equal(told.values[:, 4], table["slow"].ffill())


def test_tags_logged_at_times_of_their_own_share_rows_that_hold_nothing_later():
    table, random = station(), np.random.default_rng(2)
    long = melted(table)
    long["time"] += pd.to_timedelta(random.integers(-4, 5, len(long)), "s")
    wide = read_wide(long, list(table))
    np.testing.assert_array_equal(wide.values, table)
    latest = long["time"].to_numpy().reshape(4, -1).max(axis=0)
    assert (pd.to_datetime(wide.stamps) == latest).all()


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        (["t,A,B\n2024-01-01,1,2\n2024-13-45,1,2\n"], {}, "line 3: '2024-13-45' is not a time"),
        (["t,A,B\n2024-01-01,1,2\n,1,2\n2024-01-03,1,2\n"], {}, "line 3: has no time"),
        (["t,A,B\n2024-01-01 00:00Z,1,2\n2024-01-01 01:00,1,2\n"], {}, "line 3: some times have"),
        (["t,A,B\n13/01/2024,1,2\n"], {"day_first": False}, "only be read with the day first"),
        (["t,A,B\n" + "".join(f"{n // 6},{n},2\n" for n in range(60))], {}, "A has different"),
        (["t,A [m],B\n0,1,2\n", "t,A [ft],B\n1,1,2\n"], {}, "The unit of A is m in .* and ft in"),
        (["t,A\n0,1\n", "t,B\n2024-01-01,1\n"], {}, "its times are dates, but"),
        (["t,tag,value\n0,A,1\n0,BB,1\n"], {}, "'B' is unknown here.* Is it 'BB'"),
        (["2024-01-01 00:00,A,1\n2024-01-01 00:00,B,1\n"], {}, "line 1: is no header"),
        (["t,A,B\n"], {}, "has no rows"),
        (["t,A,B\n0,1,2\n"], {"time_zone": "Rome"}, 'such as "Europe/Rome"'),
        (["t,A,B\n0,1,2\n"], {"dayfrist": True}, "historian.dayfrist: is not a key"),
    ],
)
def test_what_cannot_be_read_is_named(read, texts, settings, message):
    with pytest.raises(InputError, match=message):
        read(*texts, **settings)


CELLS = ["A", "B", "time", "Date", "tag", "value", "quality", "unit", "", " ", "1", "2,5", "ON"]
CELLS += ["Bad", '"', "01/02/03", "2024-10-27 02:00", "2024-01-01T00:00Z", "12:00", "45304", "1e99"]


@given(
    st.sampled_from(["", "time;A;B\n", "Date;time;A\n", "time;tag;value;quality\n"]),
    st.lists(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4), max_size=6),
    st.sampled_from([None, ["A"]]),
)
def test_any_table_is_read_or_refused_clearly(tmp_path_factory, header, rows, wanted):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(header + "\n".join(map(";".join, rows)))
    with suppress(InputError):
        wide = read_wide(path, wanted)
        assert (np.diff(wide.times) > 0).all()
        assert wide.values.shape == (len(wide.stamps), len(wide.tags))


@pytest.mark.parametrize(
    ("files", "shape", "interval", "start", "lost"),
    [
        ("batadal/BATADAL_dataset03.csv", (8761, 44), 3600, "2014-01-06", 0),
        ("batadal/BATADAL_dataset04.csv", (4177, 44), 3600, "2016-07-04", 3958),  # flags of -999
        ("ltown/2019_SCADA_*.csv", (105_120, 4), 300, "2019-01-01", 0),
        ("bwdf/InflowData.xlsx", (19_679, 10), 3600, "2021-01-01", 10_171),
        ("bwdf/WeatherData.xlsx", (19_679, 4), 3600, "2021-01-01", 830),
    ],
)
def test_public_records_need_no_options(water_data, files, shape, interval, start, lost):
    wide = read_wide(water_data / files, None)
    assert wide.values.shape == shape
    assert (np.diff(wide.times) == interval).all()
    assert wide.stamps[0] == f"{start}T00:00:00"
    assert np.isnan(wide.values).sum() == lost


@pytest.mark.parametrize(
    "text",
    [
        "name,time,A,B\nx,1741946400000000001,1,2\nx,1741946460000000001,3,4\n",
        "time,A,B\n1741946400000000,1,2\n1741946460000000,3,4\n",
        "index,time_s,A,B\n0,0,1,2\n1,60,3,4\n",
        "Sample,Elapsed time (min),A,B\n1,0,1,2\n2,1,3,4\n",
        "time_mins,A,B\n0,1,2\n1,3,4\n",
        "time,A,B\n2025年3月14日 10:00,1,2\n2025年3月14日 10:01,3,4\n",
        '"Title: x"\n"#","Date Time, GMT+01:00",A,B\n1,3/14/25 10:00,1,2\n2,3/14/25 10:01,3,4\n',
        "A Time;A ValueY;B Time;B ValueY\n"
        "14.03.2025 10:00;1;14.03.2025 10:00;2\n14.03.2025 10:01;3;14.03.2025 10:01;4\n",
        "VarName;TimeString;VarValue;Validity;Time_ms\n"
        "A;14.03.2025 10:00;1;1;7\nB;14.03.2025 10:00;2;1;7\n"
        "A;14.03.2025 10:01;3;1;8\nB;14.03.2025 10:01;4;1;8\n",
    ],
)
def test_exports_of_loggers_and_databases(read, text):
    wide = read(text)
    assert np.diff(wide.times) == pytest.approx([60])
    assert wide.values.tolist() == [[1, 2], [3, 4]]
    assert str(wide.stamps[0]) in text or "T10:00" in wide.stamps[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,A,B\n23:30,1,2\n23:45,1,2\n00:00,1,2\n00:15,1,2\n", "line 4: .*which day"),
        ("time\tA\tB\n0\t900\t1\n1\t1,200\t2\n", "line 3, column 'A': the mark in '1,200'"),
        ("time;A;B\n0;1,5;3.1\n1;1,5;3.2\n2;1,5;3.3\n3;1,5;\n", "line 2, column 'B': the mark"),
        ("time,A,B\n0,1,3.1 m\n1,1,3.2 m\n2,1,3.3 m\n", "line 2, column 'B': '3.1 m'"),
    ],
)
def test_what_would_be_misread_or_lost_unseen_is_refused(read, either_way, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("first", ["O,3,4", ",3,4", "#VALUE!,3,4", "0x,1,1"])
def test_a_spoilt_time_in_the_first_row_is_refused(read, first):
    with pytest.raises(InputError, match=r"line 3: .*(is not a|has no) time"):
        read(f"time,A,B\ns,m,1\n{first}\n60,3,4\n120,3,4\n")


def test_a_misspelt_tag_is_named(read):
    rows = "".join(f"{time},{tag},1\n" for time in range(3) for tag in "ABC")
    wide = read("time,tag,value\n" + rows.replace("1,B", "1,8"))
    assert wide.notes == ("Rows left out, since no sensor has their tag: 1 of '8', 3 of 'C'.",)
