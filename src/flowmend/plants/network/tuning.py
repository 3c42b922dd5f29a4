"""Calibrate a network on its history.

In each round EPANET linearises the history. Then the parameters, the variances and the profiles
take turns on those rows. The first rounds are short, since the model is still far out.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from flowmend.guarding.calibration import Record
from flowmend.guarding.stories import Story
from flowmend.plants.network.adjustment import Adjustment, Slopes
from flowmend.plants.network.hydraulics import Hydraulics
from flowmend.plants.network.model import HOUR, KINDS, Model, Tags, Tuning, variance_kinds
from flowmend.plants.network.passage import Row, linearised, smoothed, stories, surprise
from flowmend.plants.network.plant import NetworkPlant
from flowmend.plants.network.profiles import profile_of
from flowmend.plants.network.rules import CLOSED
from flowmend.plants.network.zones import DAY

_WORK = 2.5e6  # rows times the size of a network, which bounds a calibration's time
_SHORT = 240  # rows of a first round, and of a trial
_MOST_TELLING = 6
_WIDEST = 75.0  # dead band over the least noise: 0.3 m of level, 0.6 m of pressure, 4% of a flow
_MEMORIES = (0.25 * HOUR, HOUR, 3 * HOUR, 9 * HOUR)
_UNTRIED, _TRIED = 0.04, 0.003  # the doubt about the speed of a pump that never ran, and that did


def slots_for(interval: float) -> int:
    """Of a day, for a profile."""
    return next((n for n in (288, 144, 96, 48) if DAY / n >= 0.99 * interval), 24)


def rows_for(hydraulics: Hydraulics, tags: int, interval: float) -> int:
    """How many of the history's last rows to use: two weeks or more, where that is quick."""
    size = len(hydraulics.network.nodes) + 0.3 * tags**2
    return int(np.clip(_WORK / size, max(340, min(7 * DAY / interval, 2016)), 4032))


def untuned(hydraulics: Hydraulics, tags: Tags, history: Record) -> Tuning:
    """The model as it is, with loose variances."""
    readings, is_flow = history.readings, tags.measures == "flow"
    sizes = np.abs(readings)
    flowing = np.where(
        is_flow & (sizes < 0.1 * np.nanquantile(sizes, 0.99, axis=0)), np.nan, readings
    )
    centres, swings = np.nanmedian(flowing, axis=0), np.nanstd(flowing, axis=0)
    use = np.abs(hydraulics.loads).sum() * tags.factors
    centres = np.where(is_flow & (np.abs(centres) < 0.002 * use), 0.02 * use, centres)
    swings = np.maximum(swings, np.where(is_flow, 0.02 * np.abs(centres), 0.1 * tags.factors))
    limits = hydraulics.limits.copy()
    for sensor in np.flatnonzero(tags.measures == "level"):
        tank = np.searchsorted(hydraulics.tanks, tags.at[sensor])
        low, high = np.nanquantile(readings[:, sensor], [0.01, 0.99]) / tags.factors[sensor]
        slack = 0.06 * np.ptp(limits[:, tank])
        limits[0, tank] = max(low - slack, 0) if low < limits[0, tank] - slack else limits[0, tank]
        limits[1, tank] = high + slack if high > limits[1, tank] + slack else limits[1, tank]

    kinds = variance_kinds(hydraulics, len(tags.names))
    interval, stds = float(np.median(np.diff(history.times))), np.empty(kinds["shared"].stop)
    noise = {"level": 0.04, "pressure": 0.4, "status": 0.05, "flow": 0.0}
    for name, std in {
        "quick": 0.08 * min(interval / HOUR, 1) ** 0.5,
        "slow": 0.006,
        "speed": 0.0005,
        "level": 0.03,
        "stride": (0.3, 0.05, 0.05),
        "noise": [noise[m] for m in tags.measures] * tags.factors
        + 0.01 * np.abs(centres) * is_flow,
        "gain": 0.03 * is_flow,
        "shared": (0.2, 0.05, 0.02, 0.1),
    }.items():
        stds[kinds[name]] = std
    network, rules = hydraulics.network, hydraulics.rules
    return Tuning(
        interval,
        np.zeros(len(network.links) + len(network.nodes) + len(hydraulics.pumps.links)),
        limits,
        np.zeros(len(hydraulics.tanks)),
        np.tile(hydraulics.zones.shapes.T, (7, 1)),
        HOUR,
        0.5,
        0,
        0.0,
        ~np.isin(np.arange(len(rules.switches)), list(rules.obscure)),
        stds**2,
        centres,
        swings,
        np.zeros(0, int),
        np.zeros((len(tags.names), 2)),
        np.full(len(network.links), 1e9),
        np.zeros(len(hydraulics.pumps.links)),
    )


def retuned(plant: NetworkPlant, tuning: Tuning) -> NetworkPlant:
    """The plant with another tuning. The old one is no longer to be used, as they share EPANET."""
    plant.model.hydraulics.adjust(tuning.changes, tuning.limits, tuning.areas)
    return replace(plant, model=replace(plant.model, tuning=tuning))


def tuned(plant: NetworkPlant, history: Record, on_change: np.ndarray) -> NetworkPlant:
    interval = plant.model.tuning.interval
    # The first rounds cover some days at least, to see the pumps in their usual combinations.
    short = history.rows(slice(-max(_SHORT, min(int(2 * DAY / interval), 3 * _SHORT)), None))
    floors = _floors(plant.model, history, on_change)
    plant, adjustment = _surveyed(plant, short.rows(slice(-len(short.times) // 2, None)))
    longer = history.rows(slice(-max(4 * _SHORT, int(5 * DAY / interval)), None))
    for turn, (record, gate) in enumerate([(short, 40), (short, 12), (longer, 8), (history, 6)]):
        if turn == 1:
            plant = _timed(plant, short)
        tally = _Tally(plant, adjustment)
        model, rows = plant.model, linearised(_lenient(plant), record, gate, tally.add)
        for lap in range(3 if turn < 3 else 2):
            if turn < 3 or not lap:
                adjustment, rows = adjustment.stepped(model, rows)
                model = replace(model, tuning=adjustment.applied(model))
            model, means = _reweighed(model, rows, floors, len(record.times) * interval > 2 * DAY)
            if turn in (1, 2) and lap == 1:
                model = _tried(model, rows[-2 * _SHORT :])
        tuning = tally.learned(model, means) if turn else model.tuning
        # While the curves are being fitted, the speeds must not stand in for them.
        plant = retuned(plant, replace(tuning, speeds=model.tuning.speeds))
    return retuned(plant, tuning)


def _surveyed(plant: NetworkPlant, record: Record) -> tuple[NetworkPlant, Adjustment]:
    """Find the switches that are on about half of the time, and what is worth adjusting."""
    every = max(len(record.times) * len(plant.model.hydraulics.places) // 1200, 1)
    running, snapshots = np.zeros(len(plant.model.tuning.obeys)), []
    for row, (story, _) in enumerate(stories(plant, record, 40, rounds=0), 1):
        running += (story.course.detail.stride.commands != CLOSED) / len(record.times)
        if row % every == 0:
            snapshots.append(plant.snapshot(story.course.detail, story.about))
    lopsided = np.abs(running - 0.5)
    telling = np.argsort(lopsided)[: min(_MOST_TELLING, np.count_nonzero(lopsided < 0.45))]
    bends = np.zeros((len(plant.noise), 2 + len(telling)))
    plant = retuned(plant, replace(plant.model.tuning, telling=telling, bends=bends))
    return plant, Adjustment.of(plant.model, snapshots)


def _lenient(plant: NetworkPlant) -> NetworkPlant:
    """With room for what the last linearisation missed, so that sound rows are not left out."""
    model, variances = plant.model, plant.model.tuning.variances.copy()
    variances[model.kinds["shared"]][:3] += 0.01**2
    variances[model.kinds["noise"]] *= np.where(model.tags.measures == "level", 1, 3)
    variances[model.kinds["noise"]] = np.where(
        plant.binary, model.noise, variances[model.kinds["noise"]]
    )
    return replace(plant, model=replace(model, tuning=replace(model.tuning, variances=variances)))


class _Tally:
    """What a round shows besides its rows: who obeys, which pumps run, how hard pipes are used."""

    def __init__(self, plant: NetworkPlant, adjustment: Adjustment) -> None:
        self._plant, self._adjustment = plant, adjustment
        self._seen = np.zeros(len(plant.model.tuning.seen))
        self._running, self._switched, self._defied, self._astray = np.zeros(
            (4, len(plant.model.tuning.obeys))
        )

    def add(self, story: Story) -> Slopes:
        way, old = story.course.detail, story.forecast.memo
        commands, losses = way.stride.commands, self._plant.snapshot(way, story.about).losses
        self._seen = np.maximum(self._seen, np.abs(losses))
        self._running += commands != CLOSED
        self._switched += commands != old["commands"]
        self._defied += (way.ruled != commands) & (old["ruled"] == old["commands"])
        self._astray += way.ruled != commands
        return self._adjustment.slopes(self._plant, story)

    def learned(self, model: Model, means: np.ndarray) -> Tuning:
        speeds, pumps = means[:, model.parts[2]], len(model.tuning.speeds)
        doubts = np.hypot(np.sqrt(np.mean((speeds - 1) ** 2, axis=0)), _TRIED)
        return replace(
            model.tuning,
            obeys=model.tuning.obeys
            & ((self._defied <= 0.04 * self._switched) | (self._astray < 2)),
            seen=self._seen,
            speeds=np.where(self._running[:pumps] > 5, doubts, _UNTRIED),
        )


def resolutions(model: Model) -> np.ndarray:
    """The least noise that any instrument is taken to have."""
    tags, least = model.tags, {"level": 0.004, "pressure": 0.008, "status": 0.05, "flow": 0.0}
    of_flows = 5e-4 * np.abs(model.tuning.centres) * (tags.measures == "flow")
    return tags.factors * [least[measures] for measures in tags.measures] + of_flows


def _floors(model: Model, history: Record, on_change: np.ndarray) -> np.ndarray:
    """The least variances. No sensor is better than its rounding or its dead band, or than
    instruments are, and demands will drift more in a year than they did in the history."""
    tags, kinds, tuning = model.tags, model.kinds, model.tuning
    floors = 1e-6 * tuning.variances
    floors[kinds["slow"]], floors[kinds["speed"]] = 0.002**2, 0.0002**2
    floors[kinds["quick"]], floors[kinds["level"]] = 0.003**2, 0.002**2
    floors[kinds["stride"]], floors[kinds["shared"]] = (
        0.01**2,
        np.square([0.02, 0.003, 0.001, 1e-4]),
    )
    stds = resolutions(model)
    for sensor in np.flatnonzero(tags.measures != "status"):
        steps = np.diff(np.unique(history.readings[:, sensor]))
        if np.count_nonzero(steps > 0) > 2:
            stds[sensor] = max(stds[sensor], np.nanmin(steps) / 3)
    # A dead band is no wider than the least step, and a tag that only leaps does not show it.
    steps = np.abs(np.diff(history.readings, axis=0))
    bands = np.minimum(np.where(steps > 0, steps, np.inf).min(axis=0), _WIDEST * resolutions(model))
    bands *= on_change & (tags.measures != "status")
    floors[kinds["noise"]] = np.maximum(stds**2, bands**2 / 3)
    return floors


def _reweighed(
    model: Model, rows: list[Row], floors: np.ndarray, is_long: bool
) -> tuple[Model, np.ndarray]:
    """Variances that suit the smoothed disturbances better, the profiles, and the states."""
    means, squares, expected = smoothed(model, rows)
    old, pooled = model.tuning.variances, model.tuning.variances.copy()
    # What the history says little about is held to be like the others of its kind.
    for name in ("quick", "slow"):
        zones = slice(model.kinds[name].start, model.kinds[name].stop - KINDS)
        pooled[zones] = np.exp(np.average(np.log(old[zones]), weights=expected[zones] + 1e-9))
    ratios = (squares + 2 * pooled / (old + 1e-300)) / (expected + 2)
    ratios = np.where(ratios < 1, ratios**1.5, ratios)  # they come down from far above
    tuning = replace(model.tuning, variances=np.maximum(old * np.clip(ratios, 0.03, 30), floors))
    if is_long:
        tuning = replace(tuning, profile=profile_of(model, [row.clock for row in rows], means))
    return replace(model, tuning=tuning), means


def _tried(model: Model, rows: list[Row]) -> Model:
    """With the likeliest blend and memory."""
    trials: dict[str, Any] = {"blend": (0.0, 0.25, 0.5), "memory": _MEMORIES}
    for name, choices in trials.items():
        models = [replace(model, tuning=replace(model.tuning, **{name: c})) for c in choices]
        model = min(models, key=lambda each: surprise(each, rows))
    return model


def _timed(plant: NetworkPlant, record: Record) -> NetworkPlant:
    """With the controllers' likeliest timing. They race, and one that falls far behind is out."""
    if not plant.model.hydraulics.rules.triggers:
        return plant
    tunings = [replace(plant.model.tuning, timing=timing) for timing in range(3)]
    plants = [replace(plant, model=replace(plant.model, tuning=tuning)) for tuning in tunings]
    runs = {each: stories(_lenient(each), record, 30, rounds=0) for each in plants}
    costs = dict.fromkeys(plants, 0.0)
    for _ in record.times:
        costs = {each: cost + next(runs[each])[0].cost for each, cost in costs.items()}
        costs = {each: cost for each, cost in costs.items() if cost < min(costs.values()) + 100}
        if len(costs) == 1:
            break
    return min(costs, key=costs.__getitem__)
