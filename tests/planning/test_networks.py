"""Plans for the bundled network."""

import re
from importlib.resources import files

import numpy as np
import pytest

import flowmend
from flowmend import InputError
from flowmend.plants.network import open_network

TOWN = files("flowmend") / "examples" / "town.inp"
LEVEL = {"name": "level", "measures": "level", "noise": "2 cm", "cost": 1}
TAP = {"name": "tap", "measures": "pressure", "noise": "0.005 bar", "cost": 2}
NETWORK = open_network(TOWN)
TANKS = [NETWORK.nodes[tank] for tank in np.flatnonzero(NETWORK.node_kinds == "tank")]


def test_levels_alone_are_known_to_their_sensors_noise(tmp_path):
    catalogue = {"sensor": [LEVEL, TAP], "target": {"measures": "level"}}
    plan = flowmend.plan(TOWN, catalogue, len(TANKS), tmp_path)
    assert list(plan.table) == ["sensor", "x", "y", "measures", "at"]
    assert sorted(plan.table["at"]) == sorted(TANKS)
    assert (plan.expected_rmse, plan.summary["unit"]) == (pytest.approx(0.02, rel=0.01), "m")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 2


@pytest.mark.filterwarnings("error:Glyph")
def test_names_that_the_font_lacks_stand_in_the_caption(tmp_path):
    flowmend.plan(TOWN, {"sensor": [LEVEL | {"name": "水位計"}, TAP]}, 9, tmp_path)
    assert (tmp_path / "report.html").read_text("utf-8").count("[1] is 水位計.") == 2


def test_a_plan_beats_sensors_at_random_and_keeps_off_forbidden_places():
    def installed(ids):
        return flowmend.plan(TOWN, {"sensor": TAP, "installed": {"sensor": "tap", "at": ids}}, 0)

    plan = flowmend.plan(TOWN, {"sensor": TAP}, 12)
    junctions, ids = (
        np.array(NETWORK.nodes)[NETWORK.node_kinds == "junction"],
        list(plan.table["at"]),
    )
    assert installed(ids).expected_rmse == pytest.approx(plan.expected_rmse, rel=0.02)
    for seed in range(3):
        chance = np.random.default_rng(seed).choice(junctions, 6, replace=False).tolist()
        assert plan.expected_rmse < installed(chance).expected_rmse
    other = flowmend.plan(TOWN, {"sensor": TAP, "forbidden": {"at": ids}}, 12)
    assert not set(other.table["at"]) & set(ids)


def test_surviving_takes_several_witnesses_of_each_tank():
    with pytest.raises(InputError, match="least budget") as refusal:
        flowmend.plan(TOWN, {"sensor": [LEVEL, TAP]}, 4, survive=1)
    least = float(re.search(r"does is (\d+)", str(refusal.value))[1])
    plan = flowmend.plan(TOWN, {"sensor": [LEVEL, TAP]}, least, survive=1)
    assert len(plan.table) >= 3 * len(TANKS)
    assert plan.summary["survive"]["margin"] >= 3
    with pytest.raises(InputError, match=r"No budget.*the level of tank"):
        flowmend.plan(TOWN, {"sensor": LEVEL}, 100, survive=1)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"sensor": TAP | {"measures": "u"}}, "level, pressure, flow"),
        ({"sensor": TAP | {"measures": ["pressure", "level"], "noise": 1}}, "a sensor for each"),
        ({"installed": {"sensor": "tap", "at": "nowhere"}}, r"installed\[1\]: there is no"),
        ({"target": {"box": [[-9e9, -8e9], [0, 1]]}}, "has no pressure there"),
    ],
)
def test_bad_input_gets_a_clear_message(change, words):
    with pytest.raises(InputError, match=words):
        flowmend.plan(TOWN, {"sensor": TAP} | change, 10)
