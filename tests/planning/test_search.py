"""The linear model, the search and survival, on problems small enough to solve by brute force."""

from itertools import combinations

import numpy as np
import pytest

from flowmend.planning.catalogue import Kind
from flowmend.planning.ground import Room, Watch
from flowmend.planning.search import Search, cost_of
from flowmend.planning.survival import Survival
from flowmend.planning.worth import Layout, Part, Sensor

PLACES = np.linspace(0, 1, 14)[:, None]
SHAPES = np.cos(np.pi * np.arange(8) * PLACES)  # (places, unknowns)
ROOT = np.diag(0.6 ** np.arange(8))
CHEAP, GOOD = Kind("cheap", {"u": 0.3}, 1), Kind("good", {"u": 0.03}, 3)


def base():
    target = SHAPES.T / np.sqrt(len(SHAPES))
    part = Part.of(ROOT, lambda at: {"u": SHAPES[at].T}, len(SHAPES), target, {"u": 1e-3})
    return Layout([part], [], 0)


def room(spacing=0.0):
    return Room(PLACES, dict.fromkeys([CHEAP, GOOD], np.ones(len(PLACES), bool)), spacing)


def variance(sensors):
    rows = np.reshape([SHAPES[at] / kind.noise["u"] for kind, at in sensors], (-1, 8))
    covariance = np.linalg.inv(np.linalg.inv(ROOT @ ROOT) + rows.T @ rows)
    return np.trace(SHAPES @ covariance @ SHAPES.T) / len(SHAPES)


def test_gains_and_losses_are_those_of_the_exact_posterior():
    layout, sensors = base(), [Sensor(CHEAP, 2), Sensor(GOOD, 9), Sensor(CHEAP, 5)]
    for sensor in sensors:
        layout.add(sensor)
    now = variance(sensors)
    assert layout.variance == pytest.approx(now)
    assert layout.gains(GOOD, np.array([0])) == pytest.approx(now - variance([*sensors, (GOOD, 0)]))
    without = [variance([other for other in sensors if other != each]) for each in sensors]
    assert layout.losses() == pytest.approx(np.array(without) - now)


def test_the_search_comes_close_to_the_best_of_all_layouts():
    found = Search(room(), ()).contenders(base(), {CHEAP: 1, GOOD: 3}, 7)
    best = min(
        variance([(GOOD, at) for at in good] + [(CHEAP, at) for at in cheap])
        for good in combinations(range(14), 2)
        for cheap in combinations(set(range(14)) - set(good), 1)
    )
    assert [cost_of(layout.sensors) for layout in found[:2]] == [7, 6]
    assert min(layout.variance for layout in found) < 1.03 * best


def test_spacing_limits_what_is_bought():
    (layout,) = Search(room(0.3), ()).contenders(base(), {CHEAP: 1}, 100)
    places = np.sort(PLACES[[sensor.place for sensor in layout.sensors], 0])
    assert len(places) >= 3
    assert np.diff(places).min() >= 0.3


def survival(losses):
    """The first six places see one state, and the rest another."""
    rows = np.repeat(np.eye(2), [6, 8], axis=0)[:, None]
    return Survival(
        Watch(["a", "b"], np.arange(14), {"u": rows}, {"u": np.zeros((14, 1))}, {}), losses, "u"
    )


def test_a_core_has_a_witness_of_each_state_beyond_the_lost_and_the_liar():
    core = survival(2).core([], {CHEAP: 1, GOOD: 3}, room())
    assert sorted(sensor.place < 6 for sensor in core) == [False] * 4 + [True] * 4
    assert cost_of(core) == 8
    assert not survival(2).holds(core[1:])
    assert survival(5).core([], {CHEAP: 1}, room()) == "a"


def test_the_beam_search_finds_the_loss_that_trying_all_does():
    sensors = [Sensor(GOOD, at) for at in range(3, 14)]
    every, beam = survival(2).worst(sensors, 3), survival(2).worst(sensors, 3, most=30)
    assert (every.exhaustive, beam.exhaustive) == (True, False)
    assert every.lost == beam.lost == sensors[:3]
