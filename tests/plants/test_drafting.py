import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import flowmend
from flowmend import InputError
from flowmend.cli import app
from flowmend.plants.config import load_config
from flowmend.plants.naming import FAINT, Names
from flowmend.plants.network import Network

MODEL = """[JUNCTIONS]\nJ1 0 1\nJ-11 0 1\n10 0 1\n101 0 1\nMillLane 0 1\n[RESERVOIRS]\nLake 50
[TANKS]\nT1 30 1 0 5 10 0\nTANK-HILL 30 1 0 5 10 0\n2 30 1 0 5 10 0
[PIPES]\nP1 J-11 T1 9 99 99\n10 10 2 9 99 99\n1 101 TANK-HILL 9 99 99\nP7 Lake J1 9 99 99
P8 MillLane 101 9 99 99\n[PUMPS]\nPU1 J1 J-11 POWER 5\n335 J1 10 POWER 5
[VALVES]\nV2 J1 101 99 TCV 1\n"""


@pytest.fixture(scope="module")
def names():
    return Names(Network("town.inp", MODEL))


@pytest.mark.parametrize(
    ("tag", "meaning", "is_plain"),
    [
        ("L_T1", "level T1", True),
        ("Site3/T-01/Level.PV", "level T1", True),
        ("t1lvl", "level T1", True),
        ("LT1", "level T1", True),
        ("T1", "level T1", False),
        ("Tank 1 Level", "level T1", False),
        ("LIT-002", "level 2", False),
        ("Tank_2_Level", "level 2", True),
        ("Hill Reservoir Depth", "level TANK-HILL", False),
        ("T1_level_ft", "level T1 ft", True),
        ("T1_LEVEL_PCT", "level T1 %", True),
        ("PU1_FT", "flow PU1", True),
        ("P_J1", "pressure J1", True),
        ("P_J11", "pressure J-11", True),
        ("MILL_LANE_PRESS_BAR", "pressure MillLane bar", True),
        ("pressure_10", "pressure 10", False),
        ("flow_10", "flow 10", False),
        ("PU1.DischargePressure", "pressure J-11", False),
        ("V2_US_PT", "pressure J1", False),
        ("FPU1", "flow PU1", True),
        ("Pump 1 Flow", "flow PU1", False),
        ("PU1_Q_l/s", "flow PU1 L/s", True),
        ("Q_P1", "flow P1", True),
        ("P1", "flow P1", False),
        ("Pump335_Running", "status 335", True),
        ("S_V2", "status V2", True),
    ],
)
def test_tags_as_utilities_name_them(names, tag, meaning, is_plain):
    (match,), _ = names.matches(tag, "", False)
    assert f"{match.measures} {match.at} {match.unit}".strip() == meaning
    assert match.rank[0] > FAINT
    assert bool(match.assumed) != is_plain


@pytest.mark.parametrize(
    "tag",
    [
        "PU1_SPEED",
        "T1.Level.SP",
        "PU1_FLOW_PCT",
        "PU1_RUN_CMD",
        "PU1_PRESS",
        "PU10_FLOW",
        "FIT-7",
        "10",
        "Zone 2",
    ],
)
def test_what_would_be_a_guess_is_not_matched(names, tag):
    matches, _ = names.matches(tag, "", False)
    assert len(matches) != 1 or matches[0].rank[0] == FAINT


def test_a_draft_lists_what_it_left_out_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("town.inp").write_text(MODEL)
    Path("a.csv").write_text("time,T1 [ft],PU1,ATT_FLAG\n01/02/2024 10:00,3.2,ON,0\n")
    Path("b.csv").write_text("time,tag,value\n01/02/2024 10:00,P.J1,30\n")
    arguments = ["guard", "--init", "town.inp", "a.csv", "b.csv", "--out", "site"]
    assert "--day-first" in str(CliRunner().invoke(app, arguments).exception)
    said = CliRunner().invoke(app, [*arguments, "--month-first"], catch_exceptions=False).stdout
    assert "PU1: assumed that it is a status" in said
    assert "ATT_FLAG: no id" in said

    config = load_config(path := Path("site/guard.toml"))
    assert [file.name for file in config.located(config.table.plant.history)] == ["a.csv", "b.csv"]
    assert config.located(config.table.plant.network).exists()
    assert config.historian.day_first is False
    assert {tag: s.at for tag, s in config.table.sensors.items()} == {
        "T1": "T1",
        "PU1": "PU1",
        "P.J1": "J1",
    }
    path.write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        flowmend.guard(init="town.inp", history="a.csv", out="site", day_first=True)
    assert path.read_text() == "mine"


@given(st.text(st.sampled_from("T1_LPU\"'\\#=[\n\x7fé"), max_size=8))
def test_any_tag_stays_text_in_the_draft(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("draft")
    (folder / "town.inp").write_text(MODEL)
    cell = f"x {text} x".replace('"', '""')
    rows = f'time,tag,value\n0,L_T1,1\n0,"{cell}",2\n0,"{cell} P_J1",2\n'
    (folder / "h.csv").write_text(rows, encoding="utf-8")
    draft = flowmend.guard(init=folder / "town.inp", history=folder / "h.csv", out=folder).draft
    assert len(draft.sensors) + len(draft.unmatched) == 3
    assert tomllib.loads(draft.path.read_text("utf-8"))["sensors"] == draft.sensors


def test_every_tag_of_c_town_is_matched(water_data, tmp_path):
    folder = water_data / "batadal"
    history = folder / "BATADAL_dataset04.csv"
    draft = flowmend.guard(init=folder / "CTOWN.INP", history=history, out=tmp_path).draft
    assert (list(draft.unmatched), draft.assumed) == (["ATT_FLAG"], {})
    assert all(tag == f"{s['measures'][0].upper()}_{s['at']}" for tag, s in draft.sensors.items())
