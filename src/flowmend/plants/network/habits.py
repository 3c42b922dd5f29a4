"""Set a network's tests by how its history behaves under the calibrated plant."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from flowmend.guarding.calibration import Habits, Record, absences, tolerances
from flowmend.guarding.detection import Detector
from flowmend.guarding.inquest import Inquest
from flowmend.guarding.plant import Belief
from flowmend.guarding.tracing import LIVES
from flowmend.plants.network.passage import stories
from flowmend.plants.network.plant import NetworkPlant
from flowmend.plants.network.tuning import resolutions

_BEYOND = 1.1  # on errors after the history, since the model was fitted to it
_WILD = 12.0  # deviations, beyond which a row of the history is taken for a bad one


def inquest_of(plant: NetworkPlant, habits: Habits, spreads: np.ndarray, rate: float) -> Inquest:
    """`spreads` is as `learned` gives it."""
    detector = Detector.of(habits, rate)
    inquest = Inquest(plant, detector, float(detector.gates.mean() ** 2 / 2), spreads)
    faults, gates = inquest.faults, np.sqrt(detector.gates**2 + 2 * plant.credit)
    gates[faults.sensors[faults.steady]] *= spreads[0, faults.steady]
    return replace(inquest, detector=replace(detector, gates=gates))


def habits_of(plant: NetworkPlant, history: Record, on_change: np.ndarray) -> Habits:
    tuning, count = plant.model.tuning, len(plant.noise)
    noise = plant.noise + tuning.variances[plant.model.kinds["gain"]] * tuning.centres**2
    resting = np.array([plant.resting(row) for row in history.readings])
    repeats, zeros = np.ones(count), np.zeros(count)
    finest = np.minimum(1.5 * resolutions(plant.model), np.sqrt(noise))
    for sensor in np.flatnonzero(~(on_change | plant.binary)):
        present = np.isfinite(history.readings[:, sensor])
        seen = np.where(resting[present, sensor], np.nan, history.readings[present, sensor])
        steps = np.diff(seen)
        steps *= np.abs(steps) > finest[sensor]  # a later record may be rounded more coarsely
        if np.isfinite(steps).sum() >= 20:
            longest = np.diff(np.flatnonzero(np.r_[True, steps != 0, True])).max() - 1
            # Repeats come in runs, while a signal is calm. One over twice the longest is rare.
            rare = 1e-12 ** (1 / (2.5 * longest + 3))
            chance = min(finest[sensor] / (np.nanmedian(np.abs(steps)) + 1e-300), 0.5)
            repeats[sensor] = max(np.mean(steps[np.isfinite(steps)] == 0), rare, chance)
    spread = np.nanstd(history.readings, axis=0)
    return Habits(
        float(np.median(np.diff(history.times))),
        noise,
        np.full(count, 1e4),
        zeros,
        repeats,
        zeros > 0,
        *absences(history.readings),
        zeros,
        tuning.centres,
        spread,
        tolerances(spread, noise),
    )


def learned(plant: NetworkPlant, habits: Habits, history: Record) -> tuple[np.ndarray, Belief]:
    """(onsets, faults) how much wider than chance each test's scores run, in their bulk or in
    their tails; and the belief at the history's end."""
    inquest = Inquest(plant, Detector.of(habits, 1e-4), 0.0, np.zeros(0))
    faults, trace, scores = inquest.faults, inquest.faults.blank(), []
    for story, belief in stories(plant, history, _WILD):  # noqa: B007, the last belief is wanted
        trace = faults.moved(trace, story.course.slopes)
        trace = faults.heard(trace, story.forecast, story.outlook, story.result)
        scores.append(np.where(trace.weights > 1e-9, faults.scores(trace, inquest.floors), 0))
        trace = faults.renewed(trace, 0 * scores[-1], np.zeros(len(faults.sensors), bool))
    ranked = np.sort(scores[1:], axis=0)
    counts = np.maximum(np.count_nonzero(ranked, axis=0), 1)
    bulk = np.sqrt((ranked**2).sum(axis=0) / counts)
    # The tail is where the score is passed at a few rows, or in a few lives of an onset.
    spared = min(1 + len(ranked) // 1000, len(ranked) - 1)
    draws = np.maximum(counts / np.sqrt(LIVES) / (spared + 1), 30)
    spreads = np.maximum(np.maximum(bulk, ranked[-1 - spared] / -ndtri(0.25 / draws)), 1)
    return _BEYOND * np.maximum.accumulate(spreads), belief
