from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open

import flowmend
from flowmend import InputError
from flowmend.plants import build_guard
from flowmend.plants.network import Network, build, open_network, saved
from flowmend.plants.network.hydraulics import Hydraulics
from flowmend.plants.network.rules import CLOSED
from flowmend.plants.network.units import tag_unit
from flowmend.studies.network.runs import MODEL


def solved(text):
    """The hydraulics, a point, and a snapshot at any point, with every pump running."""
    network = Network("town.inp", text)
    wanted = [("pressure", "J24"), ("pressure", "J35"), ("pressure", "J12"), ("flow", "PU1")]
    places = [(what, network.locate(what, at)) for what, at in [*wanted, ("flow", "V1")]]
    hydraulics = Hydraulics(network, places, [], 24, leaky=True)
    drivers, leaks = hydraulics.zones.shapes[:, 8], np.zeros(len(hydraulics.leaks))
    point = np.r_[3.0, 2.0, drivers, np.ones(3), leaks]
    return hydraulics, point, lambda at: hydraulics.snapshot(at, np.ones(3), np.zeros(2))


def in_units(folder, flow, pressure):
    network = Network("town.inp", MODEL)
    network.call("setflowunits", getattr(network.toolkit, flow))
    network.call("setoption", network.toolkit.PRESS_UNITS, getattr(network.toolkit, pressure))
    network.call("saveinpfile", str(folder / "other.inp"))
    return (folder / "other.inp").read_text()


def test_slopes_are_those_of_epanets_own_solutions():
    _, point, snapshot = solved(MODEL)
    for change in 1e-3 * np.eye(len(point)):
        moved = snapshot(point + change).values - snapshot(point - change).values
        assert moved / 2e-3 == pytest.approx(snapshot(point).slopes @ change / 1e-3, 0.03, 0.01)


@pytest.mark.parametrize(("flow", "pressure"), [("GPM", "PSI"), ("CMH", "KPA"), ("MGD", "FEET")])
def test_every_unit_system_gives_the_same_network(tmp_path, flow, pressure):
    (usual, point, snapshot), (other, _, its) = (
        solved(MODEL),
        solved(in_units(tmp_path, flow, pressure)),
    )
    assert its(point).values == pytest.approx(snapshot(point).values, rel=3e-3, abs=0.02)
    marks = [[t.clauses[0][0].threshold for t in each.rules.triggers] for each in (usual, other)]
    assert marks[1] == pytest.approx(marks[0], abs=1e-3)


def test_a_rule_keeps_the_fraction_of_its_setting():
    rule = "RULE SLOW\nIF TANK T2 LEVEL BELOW 2\nTHEN PUMP PU3 SETTING IS 0.85\n"
    text = MODEL[: MODEL.index("RULE FILL")] + rule + MODEL[MODEL.index("[TIMES]") :]
    assert 0.85 in [trigger.command for trigger in solved(text)[0].rules.triggers]


def test_a_full_tank_takes_no_more():
    hydraulics, point, _ = solved(MODEL)
    full = hydraulics.snapshot(point, np.ones(3), np.array([0.0, 1.0]))
    assert full.values[hydraulics.inflows][1] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("level", "hour", "wanted"),
    [(1.0, 23, 1.0), (1.0, 12, CLOSED), (3.0, 23, CLOSED), (1.0, 3, 1.0)],
)
def test_rules_join_their_premises_as_epanet_does(level, hour, wanted):
    rule = """RULE NIGHT
IF SYSTEM CLOCKTIME >= 10 PM
OR SYSTEM CLOCKTIME < 6 AM
AND TANK T2 LEVEL BELOW 2
THEN PUMP PU3 STATUS IS OPEN
ELSE PUMP PU3 STATUS IS CLOSED
"""
    hydraulics = solved(MODEL[: MODEL.index("RULE FILL")] + rule + MODEL[MODEL.index("[TIMES]") :])[
        0
    ]
    levels, stds = [level] * len(hydraulics.places), [0.01] * len(hydraulics.places)
    for now in (1.0, CLOSED):
        urge = hydraulics.rules.urges([1.0, 1.0, now], levels, levels, stds, hour * 3600, 60)[2]
        assert (urge.command if urge.margin > 0 else now) == wanted


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("PU3      J23", "PU3      J99", r"line \d+ \(PU3 J99 .*undefined node J99"),
        ("J3       14.3", "J3       high", r"line \d+ .*illegal numeric value high"),
        ("[JUNCTIONS]", "[JUNCTIONS]\nALONE 3 1", "unconnected node with ID: ALONE"),
        ("[JUNCTIONS]", "", "not an EPANET input file"),
    ],
)
def test_a_malformed_model_is_refused_with_its_line(tmp_path, old, new, words):
    (tmp_path / "bad.inp").write_text(MODEL.replace(old, new))
    with pytest.raises(InputError, match=words):
        open_network(tmp_path / "bad.inp")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_model_opens_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "Zürich.inp"
    path.write_text(MODEL.replace("T2", "Höhe"), encoding, newline="\r\n")
    network = open_network(path)
    assert network.nodes[network.locate("level", "Höhe")] == "Höhe"


@given(st.integers(0, len(MODEL)), st.integers(0, 200), st.text(" \n;[]-.0129ATP", max_size=6))
def test_any_damage_gives_a_network_or_a_message(start, length, text):
    try:
        assert Network("town.inp", MODEL[:start] + text + MODEL[start + length :]).nodes
    except InputError as error:
        assert "town.inp" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("measures", "symbol", "factor"),
    [
        ("pressure", "bar", 10.2),
        ("pressure", "mH2O", 1),
        ("flow", "m³/h", 1 / 3600),
        ("level", "%", 0.05),
    ],
)
def test_units_as_engineers_write_them(measures, symbol, factor):
    network = Network("town.inp", MODEL)
    unit = tag_unit(network, measures, network.nodes.index("T1"), symbol)
    assert unit.factor == pytest.approx(factor, rel=1e-3)


@pytest.mark.parametrize(
    ("at", "words"), [("T11", "no 'T11' .*Did you mean 'T1'"), ("PU1", "'PU1' is a pump in")]
)
def test_a_tag_at_an_unknown_element(site, at, words):
    sensors = site.config["sensors"] | {"L_T1": {"measures": "level", "at": at}}
    with pytest.raises(InputError, match=f"sensors.L_T1: .*{words}"):
        build_guard(site.config | {"sensors": sensors})


@pytest.mark.parametrize(
    ("letter", "factor", "words"),
    [("F", 3.6, r"m\^3/h"), ("P", 1.422, "psi"), ("P", 0.0981, "bar"), ("L", 3.281, "ft")],
)
def test_a_history_in_other_units_is_refused_with_the_unit_that_fits(site, letter, factor, words):
    history = site.history * [factor if tag[0] == letter else 1 for tag in site.history]
    with pytest.raises(
        InputError, match=f'units do not fit the model: {letter}_.*unit = "{words}"'
    ):
        build_guard(site.config | {"plant": site.config["plant"] | {"history": history}})


def test_a_replay_must_share_the_historys_clock(site):
    dated = site.history[-5:].assign(time=lambda t: pd.to_datetime(t["time"] + 1.7e9, unit="s"))
    with pytest.raises(InputError, match=r"those of the history are numbers.*Export them alike"):
        flowmend.guard(site.config, dated)


class Calibrating(Exception):
    pass


def test_a_calibration_is_used_again_only_while_nothing_has_changed(site, tmp_path, monkeypatch):
    def tuned(*_):
        raise Calibrating

    monkeypatch.setattr(build, "tuned", tuned)
    plant, sensors = site.config["plant"], site.config["sensors"]
    build_guard(site.config | {"detection": {"false_alarm_rate": 1e-5}})
    (tmp_path / "town.inp").write_text(MODEL.replace("BELOW 2.6", "BELOW 2.7"))
    (tmp_path / "cut").write_bytes(plant["calibration"].read_bytes()[:-100])
    for changed in (
        {"plant": plant | {"history": site.history[1:]}},
        {"plant": plant | {"network": tmp_path / "town.inp"}},
        {"plant": plant | {"calibration": tmp_path / "cut"}},
        {"sensors": dict(list(sensors.items())[:-1])},
    ):
        with pytest.raises(Calibrating):
            build_guard(site.config | changed)


def test_a_calibration_of_format_1_still_opens():
    path = Path(__file__).with_name("town-format-1.calibration")
    with safe_open(path, "np") as file:
        mark = file.metadata()["fingerprint"]
    tuning = saved.load(path, mark).tuning
    assert tuning.interval == 3600
    assert tuning.limits[1] == pytest.approx([5, 4])
