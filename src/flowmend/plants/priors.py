"""The flow plant as the fit alone describes it, and its state at the start of a history."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flowmend.guarding.calibration import Record
from flowmend.guarding.plant import Belief
from flowmend.plants import flow as state
from flowmend.plants.flow import FlowPlant, Wander
from flowmend.plants.rhythm import Cycle
from flowmend.plants.survey import POWERS, Survey, known_powers, trend

TERMS = POWERS + 2  # the powers, the speed not yet settled to, and the pump's acceleration
_OPENING = 150  # rows from which the first speed and phase are sought


class Prior(NamedTuple):
    plant: FlowPlant
    variances: np.ndarray  # (sensors, features) of the table
    start: Belief
    noise: np.ndarray  # (sensors,) a variance that covers the model's error too
    least_noise: np.ndarray  # (sensors,) so that exact readings do not make every ripple an alarm


def prior_of(
    survey: Survey,
    is_tap: np.ndarray,
    factors: np.ndarray,
    history: Record,
    runs: Sequence[Mapping[str, float]],
    names: Sequence[str],
) -> Prior:
    """`factors` turn each tag into SI. `runs` has a family's inputs, and `names` the guard's."""
    table = np.pad(survey.table, ((0, 0), (0, TERMS - POWERS), (0, 0))) / factors[:, None, None]
    variances = table_variances(survey, is_tap).reshape(len(table), -1) / factors[:, None] ** 2
    cyclic = np.isfinite(survey.pitches)
    pitches = trend(survey.speeds[cyclic], survey.pitches[cyclic]) if cyclic.any() else [1.0]
    commands, response, doubt = _response(survey, history, runs, names)
    plant = FlowPlant(
        survey.rhythm,
        table.reshape(len(table), -1),
        variances[:, :, None] * np.eye(variances.shape[1]),
        upheaval_of(survey, is_tap) / factors**2,
        is_tap * survey.units / factors,
        survey.passage,
        pitches[2] if len(pitches) > 2 else 0.0,
        commands,
        response[0],
        0.01,
        Wander(slack=0.25 if len(runs) > 1 else 0.7),  # unless the history shows the response
    )
    mean, stds = np.zeros((2, len(plant.scales)))
    lagged, gains, curvatures, _, rhythm = plant.parts
    mean[lagged] = (history.inputs[0] - commands[0]) / commands[1]
    mean[gains], mean[curvatures] = response
    mean[state.ORDER_SETTLED] = plant.nominal @ mean[lagged]
    mean[state.DENSITY], stds[state.LEVEL] = 1, is_tap.any()
    stds[rhythm] = 0.1 if isinstance(survey.rhythm, Cycle) else 1
    if survey.rhythm.size:
        mean[state.PITCH_SLOPE] = pitches[1] if len(pitches) > 1 else 0.15
        stds[state.PITCH_SLOPE] = 0.03 if len(pitches) > 1 else 0.12
        stds[[state.PITCH, state.SWING]] = 0.02
    mean, noise = _opening(plant, mean, history.rows(slice(_OPENING)))

    covariance = np.diag(stds**2)
    together = [state.EXTRA, state.EXTRA_SETTLED, state.SETTLED]
    covariance[np.ix_(together, together)] = 0.03**2
    covariance[gains.start : curvatures.stop, gains.start : curvatures.stop] = doubt
    # The first speed says nothing of the gains: the extra makes up for whatever they are.
    making_up = np.eye(len(mean))
    making_up[together[:2], 1:] -= plant.speed(mean)[1][1:]
    covariance = making_up @ covariance @ making_up.T
    least = (1e-4 * survey.units / factors) ** 2
    return Prior(plant, variances, Belief(mean, covariance), noise + least, least)


def upheaval_of(survey: Survey, is_tap: np.ndarray) -> np.ndarray:
    """The variance, in SI, of what a change of one in the speed does besides scaling the flow.

    It shifts the pattern, which tells most where the flow is steep.
    """
    return survey.steepness**2 + (np.where(is_tap, 0.15, 0.06) * survey.units) ** 2


def table_variances(survey: Survey, is_tap: np.ndarray) -> np.ndarray:
    """How far each entry of the table may be out, as (sensors, terms, shapes) in SI."""
    swings, units = survey.table[:, 0, 1:] ** 2, survey.units**2
    power = 0.5 if isinstance(survey.rhythm, Cycle) else 1.0  # of each shape
    if isinstance(survey.rhythm, Cycle):  # a harmonic's error may have any phase
        swings = ((swings[:, ::2] + swings[:, 1::2]) / 2).repeat(2, axis=1)
    lively = power * swings.sum(axis=1)
    shares = np.sqrt(swings) + 0.02 * np.sqrt(lively)[:, None] + 1e-30
    shares /= power * shares.sum(axis=1, keepdims=True)
    fit = survey.errors[:, None] * np.column_stack([np.full(len(shares), 0.4), 0.6 * shares])
    if not shares.size:
        fit = survey.errors[:, None]

    pattern = 0.7 * upheaval_of(survey, is_tap)[:, None] * np.insert(shares, 0, 1, axis=1) / 2
    pattern[:, 0] *= 1 + (not shares.size)
    push = np.zeros_like(pattern)
    push[:, 0] = 4 * units * is_tap
    known, reach = known_powers(survey.speeds), np.abs(survey.speeds - 1).max()
    powers = [
        np.minimum(fit / reach ** (2 * p), pattern * p**2) if p < known else pattern * p**2
        for p in range(1, POWERS)
    ]
    unsettled = pattern * np.r_[1, np.full(shares.shape[1], 0.1)]
    return np.stack([fit, *powers, unsettled, push], axis=1)


def _response(
    survey: Survey, history: Record, runs: Sequence[Mapping[str, float]], names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each input's reference and unit, its gain and curvature, and the covariance of those two.

    A lone input is first taken to be proportional to the speed. A family's runs correct that.
    """
    given = np.array([[run.get(name, np.nan) for name in names] for run in runs])
    reference = np.where(
        np.isnan(given[survey.reference]),
        np.median(history.inputs, axis=0),
        given[survey.reference],
    )
    unit = np.maximum(np.abs(reference), np.ptp(history.inputs, axis=0))
    unit[unit == 0] = 1
    scaled = np.nan_to_num((given - reference) / unit)
    design = np.hstack([scaled, scaled**2]) / 2e-3  # over the error of a run's speed
    guess = np.repeat([float(len(names) == 1), 0.0], len(names))
    weights = np.r_[np.where(scaled.any(axis=0), 0.02, 2.0), np.full(len(names), 4.0)]
    covariance = np.linalg.inv(design.T @ design + np.diag(weights))
    guess += covariance @ design.T @ ((survey.speeds - 1) / 2e-3 - design @ guess)
    return np.array([reference, unit]), guess.reshape(2, -1), covariance


def _opening(plant: FlowPlant, mean: np.ndarray, first: Record) -> tuple[np.ndarray, np.ndarray]:
    """The state that suits the first rows best, and the variance that it leaves at each sensor."""
    rhythm, is_tap = plant.rhythm, plant.taps > 0
    table = plant.table.reshape(len(is_tap), TERMS, -1)[:, 0]
    seen = np.isfinite(first.readings).any(axis=0)
    readings = np.where(seen, first.readings, table[:, 0])
    middles, size = np.nanmean(readings, axis=0), np.sqrt((table[~is_tap] ** 2).sum()) + 1e-30
    weights = table[:, 0] * ~is_tap * seen / size
    speed = 1 + weights @ (middles - table[:, 0]) / size / (weights @ weights + 0.05)
    speed = float(np.clip(speed, 0.2, 5))
    mean = mean.copy()
    mean[state.SETTLED] = speed
    mean[[state.EXTRA, state.EXTRA_SETTLED]] = speed - plant.speed(mean)[0]

    table = table * np.where(is_tap, speed**2, speed)[:, None]
    errors = readings - table[:, 0]
    if is_tap.any():
        mean[state.LEVEL] = np.nanmedian(errors[:, is_tap] / plant.taps[is_tap])
        errors -= plant.taps * mean[state.LEVEL]
    if isinstance(rhythm, Cycle):
        times = (first.times - first.times[0]) * speed
        near = np.arange(len(times)) < max(np.sum(times * rhythm.frequency < 4 * np.pi), 8)
        phases = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        present = np.isfinite(errors[near])
        counts = np.maximum(present.sum(axis=0), 1)

        def left(pitch: float) -> np.ndarray:  # (phases, rows, sensors)
            when = times[near] * (1 + pitch) + phases[:, None] / rhythm.frequency
            waves = rhythm.course(when.ravel()).reshape(*when.shape, -1) @ table[:, 1:].T
            return np.where(present, errors[near] - waves, 0)

        def misfits(pitch: float) -> np.ndarray:
            gaps = left(pitch)
            gaps = present * (gaps - gaps.sum(axis=1, keepdims=True) / counts)
            return np.log(np.abs(gaps).sum(axis=1) + 1e-30) @ counts + (pitch / 0.05) ** 2 / 2

        pitches = np.linspace(-0.25, 0.25, 51)
        grid = np.array([misfits(pitch) for pitch in pitches])
        row, column = np.unravel_index(grid.argmin(), grid.shape)
        mean[state.PITCH], mean[-1] = pitches[row], phases[column]
        errors[near] = np.where(present, left(pitches[row])[column], np.nan)
        errors[np.ix_(~near, present.sum(axis=0) > 5)] = np.nan
    return mean, 4 * np.nanmedian(errors**2, axis=0) + ~seen * (table**2).sum(axis=1)
