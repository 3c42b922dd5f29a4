import numpy as np
import pandas as pd
import pytest

import flowmend
from flowmend.flow.family import Family
from flowmend.guarding.observability import Audit
from flowmend.guarding.plant import Belief
from flowmend.plants import build_guard
from flowmend.plants.rhythm import Cycle, Modes, rhythm_of

ONES = np.ones(200)


def lagged(commands, lag=0.8):
    speeds = [commands[0]]
    for command in commands[1:]:
        speeds.append(speeds[-1] + (command - speeds[-1]) * -np.expm1(-0.1 / lag))
    return np.array(speeds)


def test_a_cycle_is_found_in_little_over_one_period():
    times = np.linspace(0, 1.5 * 2 * np.pi / 1.7, 200)
    waves = [np.cos(1.7 * k * times + shift) / k**2 for k in (1, 2, 3) for shift in (0, 1)]
    rhythm = rhythm_of(times, 1 + np.column_stack(waves))[0]
    assert rhythm.frequency == pytest.approx(1.7, rel=1e-5)


@pytest.mark.parametrize("growth", [0, 0.2])
def test_what_does_not_repeat_gets_a_model_that_cannot_blow_up(growth):
    times = np.linspace(0, 20, 400)
    waves = np.exp(np.outer(times, [growth + 1j, 1.618j])).view(float)
    rhythm, amplitudes = rhythm_of(times, waves)
    assert isinstance(rhythm, Modes)
    soon, slopes, _, noise = rhythm.advance(amplitudes[100], times[20])
    assert np.abs(soon - amplitudes[120]).max() < 3 * np.sqrt(noise.diagonal().max())
    assert slopes @ slopes.T + noise == pytest.approx(np.eye(4))
    assert np.abs(rhythm.advance(amplitudes[-1], 1e6)[0]).max() < 1e-6


def test_the_slopes_are_those_of_the_model(make_scene):
    scene = make_scene(fields="uvuvppp")
    history = scene.record(ONES[:60])[0].assign(PUMP=1.0)
    guard = build_guard(scene.config(history, inputs={"pump": "PUMP"}))
    plant, mean = guard.contest.plant, guard.start().accounts[0].belief.mean
    assert isinstance(plant.rhythm, Cycle)
    mean, command = mean + 0.02 * scene.random.normal(size=len(mean)), np.array([1.0])
    mean[plant.parts[0]] = 0

    def outlook(state):
        return plant.observe(Belief(state, np.zeros((len(mean),) * 2)), 0, command)

    def motion(state):
        return plant.advance(state, 0, 0.01, command)

    observed = plant.scales > 0
    for function in (outlook, motion):
        nudges = 1e-6 * np.eye(len(mean))[observed]
        slopes = np.array([function(mean + d)[0] - function(mean - d)[0] for d in nudges]).T / 2e-6
        rows = observed if function is motion else ...
        assert function(mean).slopes[rows][:, observed] == pytest.approx(slopes[rows], abs=1e-4)


def test_with_every_sensor_cut_the_error_bars_hold_and_end_in_the_mean_flow(scene):
    guard = scene.guard()
    table, true = scene.record(np.ones(400), np.r_[ONES * 0.1, np.geomspace(0.1, 1e5, 200)])
    table[scene.tags] = np.nan
    value, std, quality, _ = scene.run(guard, table)
    assert np.abs(value - true)[:200].max() < 0.005
    assert (np.abs(value - true) < 3 * std).mean() > 0.98
    assert (quality[:200] == "substituted").all()
    assert (quality[-1] == "unavailable").all()
    assert value[-1] == pytest.approx(true[-150:].mean(axis=0), abs=0.1)


@pytest.mark.parametrize("shift", [-100.0, 0.0, 1.7e9])
@pytest.mark.parametrize("fields", ["uvuvuvuu", "v"])
def test_a_record_need_not_go_on_from_the_history(make_scene, fields, shift):
    scene = make_scene(fields=fields)
    guard = scene.guard()
    scene.travel += 1.3
    table, true = scene.record(ONES, scene.random.uniform(0.02, 0.2, 200))
    table["time"] += shift
    table.iloc[150:, 1] = np.nan
    value, _, quality, events = scene.run(guard, table)
    assert (quality[:150] == "measured").mean() > (0.99 if len(fields) > 1 else 0.9)
    assert events[-1].kind == "dropout"
    assert np.abs(value - true)[150:, 0].max() < 0.015


def test_the_history_itself_is_no_replay_and_bad_rows_in_it_do_no_harm(scene):
    history = scene.record(ONES)[0]
    spoilt = history.astype(object)
    spoilt.iloc[0, 1:], spoilt.iloc[40:43, 1:], spoilt.iloc[90, 2] = -9999, 0.0, "Bad"
    spoilt.iloc[-1, 3] += 0.3
    guard = build_guard(scene.config(spoilt))
    assert np.sqrt(guard.contest.detector.habits.noise) == pytest.approx(0.005, rel=0.15)
    assert not scene.run(guard, history)[3]


def test_a_sensor_is_learned_as_it_is_and_without_noise_too(make_scene):
    scene = make_scene(noise=0)
    history, table = scene.record(ONES)[0], scene.record(ONES)[0]
    for record in (history, table):
        record["U0"] += 0.05
        record["V1"] *= 1.1
    expected = table[["U0", "V1"]].to_numpy()[100:].copy()
    table.loc[100:, ["U0", "V1"]] = np.nan
    value, _, _, events = scene.run(build_guard(scene.config(history)), table)
    assert [event.kind for event in events] == ["dropout"]
    assert np.abs(value[100:, :2] - expected).max() < 1e-3


@pytest.mark.parametrize("flow", ["eddies", "channel"])
def test_a_change_of_speed_passes_and_its_imitation_does_not(make_scene, flow):
    scene = make_scene(flow, "uvuuuuuv")
    guard, speeds = scene.guard(), np.r_[ONES[:50], 1.04 * ONES[:100]]
    _, _, quality, events = scene.run(guard, scene.record(speeds)[0])
    assert (quality == "measured").mean() > 0.99
    assert (events[-1].kind, events[-1].verdict) == ("speed", "process")

    guard = scene.guard()
    table, true = scene.record(ONES[:150])
    table[["U0", "U2", "U3"]] *= speeds[:, None]
    value, _, _, events = scene.run(guard, table)
    assert (events[-1].tags, events[-1].verdict) == (("U0", "U2", "U3"), "attack")
    assert np.abs(value - true)[60:, [0, 2, 3]].max() < 0.004


def test_half_of_the_sensors_cannot_feign_a_slow_change(scene):
    guard = scene.guard()
    table = scene.record(np.ones(300))[0]
    table[["U0", "U2", "U4", "U6"]] *= 1 + 1e-4 * np.arange(300)[:, None]
    quality = scene.run(guard, table)[2]
    assert (quality[-1] == "measured").tolist() == [False, True] * 4


def test_a_replay_with_new_noise_is_still_a_replay(scene):
    guard = scene.guard()
    table = scene.record(ONES)[0]
    table.loc[100:, "V3"] = table["V3"].to_numpy()[25:125] + 0.002 * scene.random.normal(size=100)
    (event,) = scene.run(guard, table)[3]
    assert (event.tags, event.kind, event.end) == (("V3",), "replay", None)


def test_the_pump_is_learned_from_the_history(scene):
    commands = np.repeat([50, 52, 48, 51, 50, 47, 53], 80)
    table, true = scene.record(lagged(1 + 1.3 * (commands / 50 - 1)))
    table["PUMP"] = commands
    guard = build_guard(scene.config(table[:400], inputs={"pump": "PUMP"}))
    assert not scene.run(guard, table[400:])[3]
    table[scene.tags] = np.nan
    value, std, _, _ = scene.run(guard, table[400:])
    assert np.sqrt(np.mean((value - true[400:]) ** 2)) < 0.01
    assert (np.abs(value - true[400:]) < 2 * std).mean() > 0.9


@pytest.mark.parametrize("flow", ["eddies", "channel"])
def test_a_family_serves_between_its_runs(make_scene, flow):
    scene = make_scene(flow)
    runs = {"pump": 40.0}, {"pump": 60.0}
    family = Family((scene.model(), scene.model(1.2)), runs)
    history = scene.record(1.05 * ONES)[0].assign(PUMP=45.0)
    guard = build_guard(scene.config(history, family, inputs={"pump": "PUMP"}))
    table, true = scene.record(lagged(np.r_[1.05, 1.15 * ONES]))
    table["PUMP"] = np.r_[45, 55 * ONES]
    assert not scene.run(guard, table)[3]
    table[scene.tags] = np.nan
    value = scene.run(guard, table)[0]
    assert value[-82:].mean(axis=0) == pytest.approx(true[-82:].mean(axis=0), abs=0.015)


@pytest.mark.parametrize("fields", ["uvuvpppp", "uvuvuvup"])
def test_density_takes_two_pressure_differences(make_scene, fields):
    scene = make_scene(fields=fields, noise=5e-4)
    guard = scene.guard()
    table = scene.record(ONES, density=np.r_[ONES[:50], 1.02 * ONES[:150]])[0]
    _, _, quality, events = scene.run(guard, table)
    if fields.count("p") > 2:
        assert (events[-1].kind, events[-1].verdict) == ("density", "process")
        assert float(events[-1].evidence.split(" by ")[1][:4]) == pytest.approx(2, abs=0.3)
        assert (quality == "measured").mean() > 0.99
    else:
        assert events[-1].verdict == "undetermined"
        assert "cannot be told from a sensor's gain" in events[-1].evidence


@pytest.mark.parametrize("fields", ["u", "uvuu"])
@pytest.mark.parametrize("wander", [0, 0.04])
def test_an_unwatched_speed_is_as_doubtful_as_the_history_showed(make_scene, fields, wander):
    scene = make_scene("channel", fields)
    speeds = 1 + wander * np.interp(np.arange(900), np.arange(6) * 150, [0, 1, -1, -1, 1, 0])
    guard = build_guard(scene.config(scene.record(speeds)[0]))
    table, true = scene.record(1 - wander * np.linspace(0, 2, 300))
    table[scene.tags] = np.nan
    value, std, quality, _ = scene.run(guard, table)
    assert (np.abs(value - true) < 2.5 * std)[100:, 0].all()
    assert quality[-1, 0] == ("unavailable" if wander else "substituted")
    assert wander or std[-1, 0] < 0.002
    assert (Audit(guard).stand_ins(guard.tags)[1][0] < 30) == bool(wander)


def test_slow_changes_in_the_history_do_not_delay_taking_a_sensor_back(make_scene):
    scene = make_scene("channel", "uuuu")
    speeds = 1 + 0.04 * np.sin(np.linspace(0, 4 * np.pi, 600))
    guard = build_guard(scene.config(scene.record(speeds)[0]))
    table = scene.record(ONES[:100])[0]
    table.loc[30:59, "U0"] += 0.1
    quality = scene.run(guard, table)[2][:, 0]
    assert (quality[30:60] != "measured").all()
    assert (quality[85:] == "measured").all()


def test_a_sensor_of_w_in_a_3d_flow_is_stood_in_for():
    def spiral(x, y, z):
        return {"u": 1 + 0 * x, "v": 0.5 - z, "w": y - 0.5}

    random = np.random.default_rng(0)
    points = dict(zip("xyz", random.random((3, 500)), strict=True))
    readings = {name: random.normal(values, 0.01) for name, values in spiral(**points).items()}
    flow = flowmend.fit(points | readings, viscosity=0.01, effort="quick")
    places = random.uniform(0.1, 0.9, (6, 3))
    sensors = {
        f"S{i}": {"measures": "uvw"[i % 3], "at": list(place)} for i, place in enumerate(places)
    }
    true = np.array([spiral(*s["at"])[s["measures"]] for s in sensors.values()])
    rows = random.normal(true, 0.005, (200, 6))
    history = pd.DataFrame(rows[:150], columns=[*sensors]).rename_axis("time").reset_index()
    guard = build_guard({"plant": {"model": flow, "history": history}, "sensors": sensors})
    state, rows[170:, 2] = guard.start(), rows[170:, 2] + 0.2
    for time in range(150, 200):
        state, trusted, _ = guard.step(state, time, rows[time], np.zeros(0))
    assert list(trusted.quality).index("substituted") == 2
    assert trusted.value[2] == pytest.approx(true[2], abs=0.01)
