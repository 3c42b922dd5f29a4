from dataclasses import replace

import numpy as np
import pytest

from flowmend.guarding import State
from flowmend.guarding.observability import audit
from flowmend.plants import build_guard
from flowmend.plants.network import hydraulics

DAY = 96  # rows


def replaced(result):
    return set(result.quality.columns[(result.quality != "measured").any()])


def test_normal_operation_raises_nothing(run):
    result = run(2 * DAY)
    assert not result.events
    assert not replaced(result)


@pytest.mark.parametrize(("tag", "size"), [("L_T1", 0.6), ("P_J24", -2.0), ("F_PU1", 8.0)])
def test_a_bias_is_named_replaced_and_forgiven(run, tag, size):
    def lie(readings, row):
        readings[tag] += size * (10 <= row < 50)

    result = run(60, lie=lie)
    assert replaced(result) == {tag}
    assert (result.quality[tag][10:50] != "measured").all()
    assert (result.quality[tag][53:] == "measured").all()
    assert (result.value - result.true)[tag][10:50].abs().max() < abs(size) / 3
    assert [event.tags for event in result.events] == [(tag,)]


def test_a_drifting_level_is_blamed_and_not_the_taps_that_show_it(run):
    def lie(readings, row):
        readings["L_T2"] += 0.012 * row

    result = run(DAY, lie=lie)
    assert replaced(result) == {"L_T2"}
    assert abs((result.value - result.true)["L_T2"].iloc[-1]) < 0.2


def test_a_station_that_is_falsified_together(run, site):
    tags, old = ["L_T2", "F_PU3", "S_PU3"], site.history[-DAY - 30 :].reset_index()

    def lie(readings, row):
        if row >= 8:
            readings[tags] = old.loc[row, tags].to_numpy(float)

    result = run(72, lie=lie)  # through three switches that the tags hide
    assert replaced(result) == set(tags)
    assert "attack" in {event.verdict for event in result.events}
    assert (result.value - result.true)["L_T2"][12:].abs().max() < 0.3
    assert (result.value == result.true)["S_PU3"].mean() > 0.95
    assert set(result.value["S_PU3"]) == {0, 1}


@pytest.mark.parametrize("lag", [10, 30])
def test_the_alarm_ends_with_the_lie_of_a_station(run, site, lag):
    tags, old = ["L_T2", "F_PU3", "S_PU3"], site.history[-DAY - lag :].reset_index()

    def lie(readings, row):
        if 8 <= row < 60:
            readings[tags] = old.loc[row, tags].to_numpy(float)

    result = run(68, lie=lie)
    assert (result.quality["L_T2"][10:60] != "measured").mean() > 0.8
    assert (result.quality[62:] == "measured").all(axis=None)
    assert all(event.end for event in result.events)


def test_a_level_that_is_lost_has_honest_error_bars(run):
    def lie(readings, row):
        readings["L_T1"] = np.nan

    result = run(2 * DAY, lie=lie)
    errors = (result.value - result.true)["L_T1"].abs()
    assert errors.max() < 0.2
    assert (errors < 2.5 * result.std["L_T1"]).mean() > 0.9
    assert [event.kind for event in result.events] == ["dropout"]


def slowed(town, row):
    network, pump = town.network, town.network.links.index("PU3")
    if network.link_values(network.toolkit.STATUS)[pump]:
        network.call("setlinkvalue", pump + 1, network.toolkit.SETTING, 0.93)


def leaking(town, row):
    if row == 5:
        town.network.call("adddemand", town.network.nodes.index("J12") + 1, 20.0, "", "")


def disobeying(town, row):
    town.seen[0] = 0.5 if 5 <= row < 12 else town.seen[0]


@pytest.mark.parametrize(
    ("meddle", "kind", "words"),
    [
        (slowed, "speed", "Pump PU3 works as if at"),
        (leaking, "leak", "more than usual"),
        (disobeying, "control", "Pump PU2 is running against its rules"),
    ],
)
def test_real_changes_are_raised_and_nothing_is_replaced(run, meddle, kind, words):
    result = run(DAY, meddle)
    assert not replaced(result)
    assert {event.verdict for event in result.events} == {"process"}
    assert any(event.kind == kind and words in event.evidence for event in result.events)


def test_a_speed_event_is_open_only_while_its_pump_runs(run):
    result = run(2 * DAY, slowed)
    running, times = result.true["S_PU3"].to_numpy() > 0, result.times
    alarm = sum((times >= e.raised) & (times <= (e.end or np.inf)) for e in result.events) > 0
    assert {event.kind for event in result.events} == {"speed"}
    assert not (alarm & ~running).any()
    assert alarm[running].mean() > 0.9
    assert not replaced(result)


def test_pumps_that_slow_together_behind_a_false_level(run):
    def meddle(town, row):
        network, town.seen[0] = town.network, 0.5 if row < 4 else np.nan  # both start, and run on
        for pump in ("PU1", "PU2") * (row == 8):
            network.call(
                "setlinkvalue", network.links.index(pump) + 1, network.toolkit.SETTING, 0.88
            )

    def lie(readings, row):
        readings["L_T1"] -= 0.8

    result = run(24, meddle, lie)
    assert replaced(result) == {"L_T1"}
    assert sum(event.kind == "speed" for event in result.events) == 2


@pytest.mark.parametrize("tag", ["L_T1", "L_T2"])
def test_a_lie_that_pauses_and_creeps_back_does_not_drag_the_estimate(run, tag):
    def lie(readings, row):
        readings[readings.index.str.startswith("P")] = np.nan  # so that it has few witnesses
        readings[tag] += 0.8 * (4 <= row < 30) - 0.015 * (row - 36) * (36 <= row < 86)

    result = run(96, lie=lie)
    assert (result.quality[tag][32:36] == "measured").all()
    assert (result.value - result.true)[tag].abs().max() < 0.5  # of a lie that reaches 0.74
    assert (result.quality[tag][87:] == "measured").all()


def test_a_pipe_that_is_closed_for_good_makes_the_calibration_stale(run):
    def closed(town, row):
        network = town.network
        if not row:
            link = int(np.flatnonzero((network.ends == network.nodes.index("J24")).any(axis=1))[0])
            network.call("setlinkvalue", link + 1, network.toolkit.MINORLOSS, 3000)

    stale = [event for event in run(6 * DAY, closed).events if event.kind == "stale"]
    assert len(stale) == 1
    assert "calibrate on a history from after the change" in stale[0].evidence


def test_lies_that_come_and_go_do_not_make_it_stale(run):
    def lie(readings, row):
        readings["P_J24"] += 3 * (row % (4 * DAY) < 2 * DAY + 24)

    assert "stale" not in {event.kind for event in run(6 * DAY + 24, lie=lie).events}


def test_a_step_is_pure_and_survives_a_restart(run, site):
    def lie(readings, row):
        readings["L_T1"] += row > 5

    state, guard = run(12, lie=lie).state, site.guard
    readings, time = site.history.iloc[-1, 1:].to_numpy(float), state.time + 900
    first = guard.step(state, time, readings)[0].to_json()
    assert guard.step(state, time, readings)[0].to_json() == first
    restarted = build_guard(site.config)
    assert restarted.step(State.from_json(state.to_json()), time, readings)[0].to_json() == first


@pytest.mark.parametrize("gap", [5 * 3600, 30 * 86400, -2 * 86400])
def test_a_record_may_go_on_after_any_gap(site, gap):
    guard, rows = site.guard, site.history[-DAY:].to_numpy(float)
    state = replace(guard.start(), time=rows[0, 0] - gap)
    if 0 < gap < 86400:  # from the readings that really came before
        state = replace(guard.start(), time=1e9)
        for row in site.history[-2 * DAY : -DAY - 19].to_numpy(float):
            state = guard.step(state, row[0], row[1:])[0]
    for time, *readings in rows:
        state, _, events = guard.step(state, time, np.array(readings))
        assert not events


def test_hydraulics_that_fail_widen_the_error_bars(run, site, monkeypatch):
    def lie(readings, row):
        readings["P_J24"] = np.nan
        if row == 6:
            monkeypatch.setattr(hydraulics, "_ACCURACY", 0.0)  # nothing counts as converged
        if row == 7:
            monkeypatch.undo()

    result = run(20, lie=lie, guard=build_guard(site.config))
    assert result.std["P_J24"][6] > 10 * result.std["P_J24"][5]
    assert result.quality["P_J24"][6] == "unavailable"
    assert result.std["P_J24"][19] < 2 * result.std["P_J24"][5]
    assert replaced(result) == {"P_J24"}


def test_levels_alone_are_enough_to_see_one_freeze(run, site):
    sensors = {tag: site.config["sensors"][tag] for tag in ("L_T1", "L_T2")}
    plant = site.config["plant"] | {"calibration": False}
    guard = build_guard({"plant": plant, "sensors": sensors})

    def lie(readings, row):
        readings["L_T2"] = readings["L_T2"] if row < DAY else 2.0

    result = run(DAY + 12, lie=lie, guard=guard)
    assert (result.quality[:DAY] != "measured").to_numpy().mean() < 0.01
    assert (result.quality["L_T2"][DAY + 8 :] != "measured").all()


def test_the_audit_says_what_can_be_replaced(site):
    found = audit(site.guard)
    level = found["sensors"]["L_T1"]
    assert level["replaceable"]
    assert level["lasts"] is None
    assert 0 < level["lasts_with_all_lost"] < found["reach"]
    assert any(unseen["change"] == "speed of PU1" for unseen in found["unseen"])
