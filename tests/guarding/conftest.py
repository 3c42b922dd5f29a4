"""A plant that knows nothing of flows: tanks in a row, which drain into each other."""

from dataclasses import dataclass

import numpy as np
import pytest

from flowmend.guarding import Guard
from flowmend.guarding.calibration import Record, learn_habits
from flowmend.guarding.plant import Belief, Finding, Motion, Outlook, Upset

NOISE = 0.01


@dataclass
class Tanks:
    """The state is the inflow, then the levels. Each outflow goes with the root of its level."""

    count: int
    gauged: list  # the tank of each sensor; -1 is the inflow

    @property
    def scales(self):
        return np.full(self.count + 1, 0.1)

    @property
    def upsets(self):
        return (Upset("inflow", 0.1 * np.eye(self.count + 1)[:, :1]),)

    def advance(self, mean, time, span, inputs):
        flows = np.r_[mean[0], np.sqrt(mean[1:])]
        rates = np.diag(np.r_[1, 0.5 / flows[1:]])
        slopes = np.eye(len(mean))
        slopes[1:] -= span * np.diff(rates, axis=0)
        return Motion(
            mean - span * np.r_[0, np.diff(flows)], slopes, 1e-9 * span * np.eye(len(mean))
        )

    def observe(self, belief, time, inputs):
        slopes = np.eye(self.count + 1)[np.add(self.gauged, 1)]
        return Outlook(slopes @ belief.mean, slopes, np.zeros(len(slopes)))

    def guesses(self, belief, afresh):
        return []

    def describe(self, upset, before, after, sound):
        return Finding("inflow", "process", f"The inflow is {after.mean[0]:.2f}.")

    def doubt(self, wrong, sound):
        return ""


class Bench:
    """A calibrated guard, and the true plant that it watches."""

    def __init__(self, count=4, gauged=(-1, -1, -1, 0, 1, 2), rate=1e-4, logged=np.copy, rows=400):
        self.plant, self.random = Tanks(count, list(gauged)), np.random.default_rng(0)
        tags = tuple(f"S{i}" for i in range(len(gauged)))
        history = Record(
            np.arange(-rows, 0.0), logged(self.read(np.ones(rows))), np.zeros((rows, 0))
        )
        start = Belief(np.ones(count + 1), 1e-4 * np.eye(count + 1))
        noise = np.full(len(tags), NOISE**2)
        habits, belief = learn_habits(
            self.plant, start, history, noise, ["level"] * len(tags), np.False_
        )
        self.guard = Guard.of(tags, (), self.plant, habits, history, belief, rate)

    def true(self, inflows):
        state, rows = np.ones(self.plant.count + 1), []
        for inflow in inflows:
            state = self.plant.advance(np.r_[inflow, state[1:]], 0, 1, ()).mean
            rows.append(state[np.add(self.plant.gauged, 1)])
        return np.array(rows)

    def read(self, inflows):
        true = self.true(inflows)
        return true + NOISE * self.random.standard_normal(true.shape)

    def run(self, readings, state=None, first=0):
        """Values, standard deviations, qualities, the events as they ended up, and the state."""
        state, rows, events = state or self.guard.start(), [], {}
        for time, reading in enumerate(readings, first):
            state, trusted, news = self.guard.step(state, time, reading)
            rows.append(trusted)
            events |= {event.number: event for event in news}
        return *map(np.array, zip(*rows, strict=True)), list(events.values()), state


@pytest.fixture
def make_bench():
    return Bench


@pytest.fixture
def bench():
    return Bench()
