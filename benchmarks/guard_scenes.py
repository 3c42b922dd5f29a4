"""The flows, the sensors and the tampering that benchmarks/guard.py scores the guard on."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import flowmend
from flowmend.guarding import Event, Guard
from flowmend.plants import build_guard
from flowmend.plants.rhythm import Cycle, rhythm_of
from flowmend.studies.loop import rig, survey
from flowmend.studies.wake.matlab import read_wake

HALF, INTERVAL = 100, 0.1  # the snapshots that are fitted, and the time between two
FIT_NOISE, PROBE_NOISE = 0.1, 0.05  # of each field's standard deviation
VERDICTS = {
    "dropout": "fault",
    "stuck": "fault",
    "spike": "fault",
    "bias": "undetermined",
    "scaling": "undetermined",
    "drift": "undetermined",
    "replay": "attack",
    "replay with new noise": "attack",
    "several biased": "attack",
    "several scaled alike": "attack",
    "real change": "process",
}


@dataclass
class Run:
    value: np.ndarray
    std: np.ndarray
    quality: np.ndarray
    errors: np.ndarray  # each reading less the guard's prediction of it
    events: list[Event]

    @property
    def measured(self) -> np.ndarray:
        return self.quality == "measured"


@dataclass
class Site:
    """A guard, calibrated on noisy probes."""

    guard: Guard
    fields: np.ndarray
    noise: np.ndarray
    history: np.ndarray
    random: np.random.Generator

    @classmethod
    def of(cls, model, places, fields, true, noise, random, command=None) -> "Site":
        tags = [f"{field.upper()}{i}" for i, field in enumerate(fields)]
        history = true + noise * random.standard_normal(true.shape)
        table = pd.DataFrame(history, INTERVAL * np.arange(len(true)), tags).rename_axis("time")
        sensors = zip(tags, fields, places.tolist(), strict=True)
        config = {
            "plant": {"model": model, "history": table.assign(PUMP=command)},
            "sensors": {tag: {"measures": field, "at": at} for tag, field, at in sensors},
            "inputs": {} if command is None else {"pump": "PUMP"},
        }
        return cls(build_guard(config), np.array(list(fields)), noise, history, random)

    def noisy(self, true: np.ndarray) -> np.ndarray:
        return true + self.noise * self.random.standard_normal(true.shape)

    def time(self, row):
        return INTERVAL * (len(self.history) + row)

    def run(self, readings: np.ndarray, command=None) -> Run:
        """Go on from the end of the history."""
        state, rows, events = self.guard.start(), [], {}
        for row, reading in enumerate(readings):
            inputs = np.zeros(0) if command is None else command[[row]]
            state, trusted, news = self.guard.step(state, self.time(row), reading, inputs)
            rows.append((*trusted, state.recent[1, :, 0]))
            events |= {event.number: event for event in news}
        return Run(*map(np.array, zip(*rows, strict=True)), list(events.values()))


class Wake:
    """Raissi's wake, and the fit of its first half."""

    def __init__(self, path: Path, cache: Path) -> None:
        self.truth = truth = read_wake(path)

        def fit():
            first = truth.values[:HALF, :, :2]
            noise = np.random.default_rng(0).standard_normal(first.shape)
            u, v = (first + FIT_NOISE * first.std(axis=(0, 1)) * noise).reshape(-1, 2).T
            x, y = np.tile(truth.xy.T, HALF)
            t = np.repeat(truth.times[:HALF], len(truth.xy))
            return flowmend.fit({"x": x, "y": y, "t": t, "u": u, "v": v}, viscosity=0.01, density=1)

        self.model = _cached(cache / "raissi.flowmend", fit)
        cycle = rhythm_of(truth.times[1:], truth.values[1:, ::25, 1])[0]
        self._cycle = Cycle(cycle.frequency, 12)

    def probes(self, seed: int, fields="uv" * 4, noise=PROBE_NOISE, placed: bool = False):
        """A site at random places, what it truly reads in the second half, and a function that
        gives such readings for longer, as the flow's speed and density vary.

        If `placed`, the last four lie among the places of lowest and highest fitted pressure.
        """
        random, truth = np.random.default_rng(seed), self.truth
        places = random.choice(len(truth.xy), len(fields), replace=False)
        if placed:
            order = np.argsort(self._mean_pressure)
            places[-4:] = [
                *random.choice(order[:50], 2, False),
                *random.choice(order[-500:], 2, False),
            ]
        columns = np.array(["uvp".index(field) for field in fields])
        true, stds = truth.values[:, places, columns], truth.values.std(axis=(0, 1))[columns]
        site = Site.of(self.model, truth.xy[places], fields, true[:HALF], noise * stds, random)
        weights = np.linalg.lstsq(self._waves(truth.times[1:]), true[1:])[0]

        def continued(speed: np.ndarray, density=1.0, first: int = 0) -> np.ndarray:
            values = self._waves(INTERVAL * (HALF + first - 1 + np.cumsum(speed))) @ weights
            return values * np.where(columns == 2, (density * speed**2)[:, None], speed[:, None])

        return site, true[HALF:], continued

    @cached_property
    def _mean_pressure(self) -> np.ndarray:
        fitted = [self.model.at(self.truth.xy, t, std=False) for t in self.truth.times[20:80:5]]
        return np.mean([fields["p"] for fields in fitted], axis=0)

    def _waves(self, times: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(times)), self._cycle.course(times)])


class Channel:
    """The pumped channel, solved by finite elements, where a change of speed is a real one."""

    def __init__(self, cache: Path) -> None:
        random = np.random.default_rng(0)
        self.places = random.uniform([1.2, -1.9], [7.8, 1.9], (60, 2))
        self.model = _cached(
            cache / "channel.flowmend",
            lambda: survey.fitted(survey.surveyed(rig.channel()), flowmend.fit, random),
        )
        rows, steady = np.arange(200), np.ones(200)
        self.commands = {
            "history": np.repeat([1, 1.04, 0.96, 1.02, 1], 120),
            "set points": np.repeat([1, 0.95, 1.03, 1.07, 0.98], 120),
            "step": steady,
            "ramp": steady,
        }
        supplies = {"step": 0.08 * (rows >= 40), "ramp": -0.1 * np.clip((rows - 40) / 100, 0, 1)}
        if not (file := cache / "channel.npz").exists():
            records, channel = {}, rig.channel()
            for name, command in self.commands.items():
                branch = channel if name == "history" else copy(channel)
                records[name] = self._record(branch, command, supplies.get(name, 0 * command))
            np.savez(file, **records)
        self.records = dict(np.load(file))

    def _record(self, channel, commands: np.ndarray, supplies: np.ndarray) -> np.ndarray:
        probe, speed, rows = channel.probe(self.places), 1.0, []
        for command, supply in zip(commands, supplies, strict=True):
            speed += (command - speed) * -np.expm1(-INTERVAL / rig.LAG)
            channel.advance(INTERVAL, rig.delivery(speed, supply))
            rows.append(probe())
        return np.array(rows)

    def probes(self, seed: int, fields: str = "uv" * 4) -> tuple[Site, dict[str, np.ndarray]]:
        random = np.random.default_rng(seed)
        places = random.choice(len(self.places), len(fields), replace=False)
        columns = np.array(["uvp".index(field) for field in fields])
        true = {name: record[:, places, columns] for name, record in self.records.items()}
        noise = PROBE_NOISE * self.records["history"].std(axis=(0, 1))[columns]
        known = self.model, self.places[places], fields, true["history"]
        return Site.of(*known, noise, random, self.commands["history"]), true


def _cached(path: Path, fit: Callable):
    if not path.exists():
        fit().save(path)
    return flowmend.load(path)


def tampered(site: Site, true: np.ndarray, kind: str, start: int, count: int = 1):
    """Noisy readings that are falsified from a row on, and which sensors are."""
    random, readings = site.random, site.noisy(true)
    candidates, swings = np.arange(len(site.noise)), true.std(axis=0) / site.noise
    if kind == "several scaled alike":  # as if the flow were faster, on the sensors that tell most
        candidates = np.flatnonzero(site.fields == "u")
    elif kind in ("scaling", "replay with new noise"):  # without a signal they change nothing
        candidates = np.argsort(-swings)[:4]
    sensors = random.choice(candidates, count, replace=False)
    rows, sign = np.arange(start, len(true)), random.choice([-1, 1])
    lag, share = random.integers(15, 48), sign * random.uniform(0.05, 0.15)
    for sensor in sensors:
        column = readings[:, sensor]
        size = random.choice([-1, 1]) * random.uniform(4, 10) * site.noise[sensor]
        earlier = np.r_[site.history[:, sensor], column][len(site.history) + rows - lag]
        match kind:
            case "dropout":
                column[start:] = np.nan
            case "stuck":
                column[start:] = column[start - 1]
            case "spike":
                column[start] += 2 * size
            case "bias" | "several biased":
                column[start:] += size
            case "scaling":
                column[start:] *= 1 + 2 * share
            case "several scaled alike":
                column[start:] *= 1 + share
            case "drift":
                column[start:] += size * (rows - start) / 50
            case "replay":
                column[start:] = earlier
            case "replay with new noise":
                column[start:] = earlier + 0.3 * site.noise[sensor] * random.normal(size=len(rows))
    return readings, sensors
