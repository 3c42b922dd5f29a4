import numpy as np
import pytest

from flowmend import InputError
from flowmend.guarding import State

STEADY = np.ones(150)


def told(events):
    return [(event.tags, event.kind, event.verdict) for event in events]


def test_sound_readings_pass_unchanged(bench):
    readings = bench.read(np.ones(1000))
    value, _, quality, events, _ = bench.run(readings)
    assert (value == readings).all()
    assert (quality == "measured").all()
    assert not events


@pytest.mark.parametrize(
    ("falsify", "kind", "verdict"),
    [
        (lambda x: np.full(100, np.nan), "dropout", "fault"),
        (lambda x: np.full(100, x[49]), "stuck", "fault"),
        (lambda x: x[50:] + 0.2 * (np.arange(100) == 0), "spike", "fault"),
        (lambda x: x[50:] + 0.06 * np.random.default_rng(1).normal(size=100), "noise", "fault"),
        (lambda x: x[50:] + 0.04, "bias", "undetermined"),
        (lambda x: x[50:] + 0.001 * np.arange(100), "drift", "undetermined"),
        (lambda x: np.tile(x[:50], 2), "replay", "attack"),
    ],
)
def test_each_signature_gets_its_verdict(bench, falsify, kind, verdict):
    readings = bench.read(STEADY)
    readings[50:, 4] = falsify(readings[:, 4])
    value, std, quality, events, _ = bench.run(readings)
    assert told(events)[-1:] == [(("S4",), kind, verdict)]
    assert "S4" in events[-1].evidence
    assert (np.delete(quality, 4, axis=1) == "measured").all()
    stand_ins = quality == "substituted"
    assert stand_ins.any()
    assert (np.abs(value - 1)[stand_ins] < 4 * std[stand_ins]).all()


def test_sensors_that_lie_together_are_an_attack_and_drag_nothing(bench):
    readings = bench.read(STEADY)
    readings[50:, [0, 1]] += 0.05
    value, _, quality, events, _ = bench.run(readings)
    assert told(events) == [(("S0", "S1"), "coordinated", "attack")]
    assert (quality[55:, :2] == "substituted").all()
    assert np.abs(value[55:, :2] - 1).max() < 0.003


@pytest.mark.parametrize(
    "inflows", [1 + 0.04 * (np.arange(150) >= 50), np.r_[[1] * 50, [0.8] * 100]]
)
def test_a_real_change_reaches_the_controller(bench, inflows):
    _, _, quality, events, _ = bench.run(bench.read(inflows))
    assert (quality == "measured").mean() > 0.99
    assert {event.verdict for event in events} == {"process"}
    assert f"{inflows[-1]:.2f}" in events[-1].evidence


def test_a_real_change_reaches_the_stand_in_of_a_liar(bench):
    readings = bench.read(np.r_[[1] * 80, [1.05] * 70])
    readings[20:, 0] += 0.1
    value, _, quality, _, _ = bench.run(readings)
    assert (quality[25:, 0] != "measured").all()
    assert value[-1, 0] == pytest.approx(1.05, abs=0.005)


def test_a_sensor_that_agrees_again_is_taken_back_once(bench):
    readings = bench.read(STEADY)
    readings[30:70, 3] += 0.05
    _, _, quality, (event,), _ = bench.run(readings)
    assert np.count_nonzero(np.diff(quality[:, 3] == "measured")) == 2
    assert abs(event.start - 30) <= 1
    assert event.start <= event.raised <= 33
    assert 70 < event.end < 90
    assert event.end == np.flatnonzero(quality[:, 3] != "measured")[-1]


def test_a_sensor_that_fails_again_gets_a_new_event_while_its_old_one_is_open(bench):
    readings = bench.read(STEADY)
    readings[10:, 0] = readings[10:20, 1] = readings[120:, 1] = np.nan
    assert [event.tags for event in bench.run(readings)[3]] == [("S0", "S1"), ("S1",)]


def test_a_guess_is_not_passed_off(bench):
    bench.guard = bench.guard.with_tolerances({"S0": 5e-4})
    value, std, quality, _, _ = bench.run(np.full((400, 6), np.nan))
    assert set(quality[:, 0]) == {"substituted", "unavailable"}
    assert ((std[:, 0] > 5e-4) == (quality[:, 0] == "unavailable")).all()
    assert np.isfinite(value).all()


def test_the_rate_of_false_alarms_is_the_stated_one(make_bench):
    bench = make_bench(rate=1e-2)
    events = bench.run(bench.read(np.ones(4000)))[3]
    assert 10 < len(events) < 40


def test_a_saved_state_goes_on_alike_and_is_not_changed(bench):
    readings = bench.read(np.r_[[1] * 55, [1.05] * 45])
    readings[20:, 3] += 0.1
    whole = bench.run(readings)
    state = bench.run(readings[:60])[-1]
    saved = state.to_json()
    assert len(state.accounts) > 1
    for start in (state, State.from_json(saved)):
        rest = bench.run(readings[60:], start, 60)
        assert (rest[0] == whole[0][60:]).all()
        assert rest[-1].to_json() == whole[-1].to_json()
    assert state.to_json() == saved
    with pytest.raises(InputError, match="cannot be read"):
        State.from_json(saved[:-5])


def test_anything_but_a_number_is_a_lost_reading(bench):
    _, trusted, _ = bench.guard.step(bench.guard.start(), 0, [np.inf, "Bad", None, 1e308, "1.0", 1])
    assert trusted.quality.tolist() == ["substituted"] * 4 + ["measured"] * 2
    assert trusted.value == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("time", [5, 4, np.nan])
def test_time_must_run_forwards(bench, time):
    state = bench.guard.step(bench.guard.start(), 5, np.ones(6))[0]
    with pytest.raises(InputError, match="does not come after 5"):
        bench.guard.step(state, time, np.ones(6))


def slower(readings):
    readings[np.arange(len(readings)) % 5 > 0, 0] = np.nan
    return readings


def held(readings):
    readings[:, 0] = readings[::5, 0].repeat(5)
    return readings


@pytest.mark.parametrize(
    "logged", [slower, held, lambda readings: np.round(readings / 0.02) * 0.02]
)
def test_slow_and_coarse_sensors_are_not_faulty(make_bench, logged):
    bench = make_bench(logged=logged)
    readings = logged(bench.read(np.ones(700)))
    readings[500:, 0] += 0.1
    events = bench.run(readings)[3]
    assert told(events) == [(("S0",), "bias", "undetermined")]
    assert 500 <= events[0].raised <= 510


def test_a_plant_may_have_hundreds_of_states(make_bench):
    bench = make_bench(200, range(-1, 200, 10), rows=30)
    readings = bench.read(np.ones(25))
    readings[10:, 7] -= 0.08
    assert told(bench.run(readings)[3]) == [(("S7",), "bias", "undetermined")]


@pytest.mark.parametrize(
    "falsify",
    [lambda x: x + np.nan, lambda x: x[0], lambda x: x + 0.3, lambda x: x + 0.1, lambda x: 0.7 * x],
)
def test_a_lone_sensor_is_believed_again_though_the_process_changed_meanwhile(make_bench, falsify):
    bench = make_bench(gauged=[-1])
    readings = bench.read(np.interp(np.arange(240), [90, 150], [1, 0.935]))
    readings[20:200] = falsify(readings[20:200])
    _, _, quality, events, _ = bench.run(readings)
    assert (quality[30:200] != "measured").all()
    assert (quality[215:] == "measured").all()
    assert all(event.end for event in events)


def test_a_change_that_two_sensors_could_feign_is_not_lost_to_chance(make_bench):
    """The others cannot see it, so it stays only just ahead of calling those two liars."""
    bench = make_bench(60, [-1, -1, 57, 58, 59], rows=200)
    bench.random = np.random.default_rng(1)
    runs = [bench.run(bench.read(np.r_[[1] * 10, [1.08] * 90]))[2] for _ in range(8)]
    assert sum((quality[-1] == "measured").all() for quality in runs) >= 7
