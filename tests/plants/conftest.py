"""Exact flows, their fits, and guards on them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import flowmend
from flowmend.plants import build_guard

NOISE, STEP = 0.005, 0.1
PLACES = np.random.default_rng(3).uniform(0.3, 2.7, (8, 2))


def eddies(x, y, travel, speed=1.0):
    """Taylor and Green's vortices, carried along by a stream. The period is π in `travel`."""
    u = 1 + 0.3 * np.sin(2 * (x - travel)) * np.cos(y)
    v = -0.6 * np.cos(2 * (x - travel)) * np.sin(y)
    p = 0.0225 * np.cos(4 * (x - travel)) + 0.09 * np.cos(2 * y)
    return {"u": speed * u, "v": speed * v, "p": speed**2 * p}


def channel(x, y, travel, speed=1.0):
    shape = y * (3 - y) / 2 + 0 * travel
    return {"u": speed * shape, "v": 0 * shape, "p": -0.01 * speed * x + 0 * shape}


@cache
def fitted(flow, speed=1.0):
    random = np.random.default_rng(0)
    x, y = np.tile(random.uniform(0, 3, (2, 300)), 40 if flow is eddies else 1)
    t = np.arange(len(x)) // 300 * 0.17
    true = flow(x, y, speed * t + 5 * (speed - 1), speed)
    readings = {name: true[name] + 0.003 * random.normal(size=len(x)) for name in "uv"}
    viscosity = 1e-5 if flow is eddies else 0.01
    return flowmend.fit(
        {"x": x, "y": y, "t": t} | readings,
        viscosity=viscosity,
        density=1,
        domain={"box": [[0, 3], [0, 3]]},
        effort="quick",
    )


class Scene:
    """Sensors in an exact flow. Each record goes on from the one before."""

    flows = {"eddies": eddies, "channel": channel}  # noqa: RUF012

    def __init__(self, flow="eddies", fields="uvuvuvuu", noise=NOISE):
        self.flow, self.fields, self.noise = self.flows[flow], fields, noise
        self.tags = [f"{field.upper()}{i}" for i, field in enumerate(fields)]
        self.time, self.travel, self.random = 0.0, 1.0, np.random.default_rng(1)

    def model(self, speed=1.0):
        return fitted(self.flow, speed)

    def record(self, speeds, steps=STEP, density=1.0):
        """A table of readings, and the truth."""
        steps = np.broadcast_to(steps, len(speeds))
        times, travel = self.time + np.cumsum(steps), self.travel + np.cumsum(steps * speeds)
        self.time, self.travel = times[-1], travel[-1]
        true = np.column_stack(
            [
                self.flow(x, y, travel, speeds)[field] * (density if field == "p" else 1)
                for field, (x, y) in zip(self.fields, PLACES, strict=False)
            ]
        )
        table = pd.DataFrame(
            true + self.noise * self.random.normal(size=true.shape), None, self.tags
        )
        table.insert(0, "time", times)
        return table, true

    def config(self, history, model=None, **more):
        sensors = zip(self.tags, self.fields, PLACES.tolist(), strict=False)
        return {
            "plant": {"model": model or self.model(), "history": history},
            "sensors": {tag: {"measures": field, "at": at} for tag, field, at in sensors},
        } | more

    def guard(self, rows=150):
        return build_guard(self.config(self.record(np.ones(rows))[0]))

    def run(self, guard, table):
        state, rows, events = guard.start(), [], {}
        for cells in table.to_numpy():
            count = len(guard.tags) + 1
            state, trusted, news = guard.step(state, cells[0], cells[1:count], cells[count:])
            rows.append(trusted)
            events |= {event.number: event for event in news}
        return *map(np.array, zip(*rows, strict=True)), list(events.values())


@pytest.fixture
def make_scene():
    return Scene


@pytest.fixture
def scene():
    return Scene()
