"""Follow a plant through its history, and learn how each sensor behaves when nothing is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from flowmend.guarding.estimator import correct, predict, widened
from flowmend.guarding.plant import Belief, Plant

_GATE = 4.5  # deviations, beyond which a row of the history is taken for a bad one
_ASTRAY = 4  # rows in which most sensors disagree, after which the process must have changed


class Record(NamedTuple):
    times: np.ndarray  # (rows,) rising
    readings: np.ndarray  # (rows, sensors), NaN where lost
    inputs: np.ndarray  # (rows, inputs), finite

    def rows(self, which: slice) -> "Record":
        return Record(*(column[which] for column in self))

    def without(self, bad: np.ndarray) -> "Record":
        return self._replace(readings=np.where(bad, np.nan, self.readings))


class Passage(NamedTuple):
    """A run of the filter through a record."""

    beliefs: list[Belief]  # at each row
    scores: np.ndarray  # (rows, sensors) errors in deviations; NaN where lost or left out
    values: np.ndarray  # (rows, sensors) the estimates
    shares: np.ndarray  # (rows, sensors) of each error's variance that is the model's own
    surprise: float  # minus the log-likelihood, with bad rows capped


def follow(
    plant: Plant, belief: Belief, record: Record, noise: np.ndarray, *, smooth: bool = False
) -> Passage:
    """Filter a record from a belief about its first row; with `smooth`, use later rows too."""
    beliefs, forecasts, slopes = [], [], []
    scores, values, shares = np.empty((3, *record.readings.shape))
    gates, surprise, astray = np.full(len(noise), _GATE), 0.0, 0
    spans, presence = np.diff(record.times, prepend=record.times[0]), np.isfinite(record.readings)
    for row, (time, readings, inputs) in enumerate(zip(*record, strict=True)):
        motion, present = plant.advance(belief.mean, time, spans[row], inputs), presence[row]
        forecast = predict(belief, motion)
        if astray >= _ASTRAY:
            forecast = reduce(widened, plant.upsets, forecast)
        outlook = plant.observe(forecast, time, inputs)
        result = correct(forecast, outlook, readings, noise, present, gates)
        belief, values[row], score = result.belief, result.values, result.errors / result.spreads
        scores[row] = np.where(result.used, score, np.nan)
        shares[row] = outlook.variance / result.spreads**2

        left_out = present & ~result.used
        astray = astray + 1 if left_out.any() and left_out.sum() >= present.sum() / 2 else 0
        weights = result.precision + np.diag(np.where(result.used, 0, present / noise + ~present))
        surprise += result.innovations @ result.precision @ result.innovations
        surprise += _GATE**2 * left_out.sum() - np.linalg.slogdet(weights)[1]
        beliefs.append(belief)
        if smooth:
            forecasts.append(forecast)
            slopes.append(motion.slopes)
    for row in reversed(range(len(forecasts) - 1)):
        beliefs[row] = _smoothed(
            beliefs[row], slopes[row + 1], forecasts[row + 1], beliefs[row + 1]
        )
    return Passage(beliefs, scores, values, shares, surprise / 2)


def _smoothed(now: Belief, slopes: np.ndarray, forecast: Belief, later: Belief) -> Belief:
    """A step of Rauch, Tung and Striebel's smoother, which bears states that are known exactly."""
    sizes = np.sqrt(np.abs(forecast.covariance.diagonal())) + 1e-100
    scaled = forecast.covariance / sizes / sizes[:, None] + 1e-9 * np.eye(len(sizes))
    gain = np.linalg.solve(scaled, slopes @ now.covariance / sizes[:, None]).T / sizes
    return Belief(
        now.mean + gain @ (later.mean - forecast.mean),
        now.covariance + gain @ (later.covariance - forecast.covariance) @ gain.T,
    )


@dataclass(frozen=True, eq=False)
class Habits:
    """How each sensor behaves in normal operation. The arrays are over the sensors."""

    interval: float  # from one row to the next, typically
    noise: np.ndarray  # variance
    freedom: np.ndarray  # the number of independent readings behind that
    memory: np.ndarray  # the correlation of one error with the next
    repeats: np.ndarray  # the chance that a reading equals the one before
    holds: np.ndarray  # whether a repeat is the old reading logged again
    absence: np.ndarray  # the share of the rows that have no reading
    longest_absence: np.ndarray  # in rows
    swing: np.ndarray  # readings in half a cycle of the signal; zero if it has none
    centre: np.ndarray  # of the estimate
    amplitude: np.ndarray  # the estimate's standard deviation
    tolerance: np.ndarray  # the standard deviation past which a stand-in is unavailable


def fresh(record: Record) -> tuple[Record, np.ndarray]:
    """The record without the repeats of sensors that are logged faster than they read, and which
    sensors those are. They repeat often, though their readings are not coarsely rounded."""
    readings, holds = record.readings.copy(), np.zeros(record.readings.shape[1], bool)
    for sensor, column in enumerate(readings.T):
        rows = np.flatnonzero(np.isfinite(column))
        steps = np.abs(np.diff(column[rows]))
        if np.mean(steps == 0) > 0.3 and np.count_nonzero(steps) >= 10:
            holds[sensor] = np.median(steps[steps > 0]) > 4 * steps[steps > 0].min()
        if holds[sensor]:
            column[rows[1:][steps == 0]] = np.nan
    return record._replace(readings=readings), holds


def learn_habits(
    plant: Plant,
    start: Belief,
    record: Record,
    noise: np.ndarray,
    kinds: Sequence[str],
    bad: np.ndarray,
) -> tuple[Habits, Belief]:
    """The sensors' habits, and the belief at the history's end.

    Sensors of one kind may share their noise, which a short history then tells much better.
    `bad` marks the readings that the plant's own calibration has ruled out.
    """
    new, holds = fresh(record)
    passage = follow(plant, start, new.without(bad), noise)
    columns = []
    for sensor, readings in enumerate(record.readings.T):
        good, present = np.isfinite(passage.scores[:, sensor]), np.isfinite(readings)
        signal, seen = passage.values[good, sensor], readings[present]
        quantum = np.diff(np.unique(seen)).min(initial=np.inf)
        chance = min(quantum / np.sqrt(4 * np.pi * noise[sensor]), 1.0)
        columns.append(
            (
                ((1 - passage.shares[good, sensor]) ** 2).sum(),
                memory_of(passage.scores[good, sensor], passage.shares[good, sensor]),
                max(np.mean(np.diff(seen) == 0), chance, 1e-4),
                _swing(signal, noise[sensor]),
                signal.mean(),
                signal.std(),
                readings[good].std(),
            )
        )
    count, memory, repeats, swing, centre, amplitude, spread = np.array(columns).T
    noise, freedom = _pooled(noise, 0.9 * count * (1 - memory**2) / (1 + memory**2), kinds)
    habits = Habits(
        float(np.median(np.diff(record.times))),
        noise,
        freedom,
        memory,
        repeats,
        holds,
        *absences(record.readings),
        swing,
        centre,
        amplitude,
        tolerances(spread, noise),
    )
    return habits, passage.beliefs[-1]


def absences(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sensor, the share of the rows that have no reading, and the longest run of them."""
    presence = np.isfinite(readings).T
    longest = [
        np.diff(np.flatnonzero(np.r_[True, present, True])).max() - 1 for present in presence
    ]
    return 1 - presence.mean(axis=1), np.array(longest, float)


def tolerances(spread: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.maximum(spread / 2, 3 * np.sqrt(noise))


def memory_of(errors: np.ndarray, shares: np.ndarray) -> float:
    """The correlation from one error to the next, less what the model's share of each explains.

    It is zero if chance could explain it.
    """
    weights = (1 - shares[1:]) ** 4 + 1e-12
    weights /= weights.sum()
    correlation = weights @ (errors[1:] * errors[:-1]) / (weights @ errors[1:] ** 2 + 1e-300)
    correlation -= (weights @ shares[1:]) * (1 - correlation)
    return float(min(correlation, 0.97)) if correlation > 2.5 * np.linalg.norm(weights) else 0.0


def _swing(signal: np.ndarray, noise: float) -> float:
    offsets = signal - signal.mean()
    crossings = np.count_nonzero(np.diff(np.sign(offsets[np.abs(offsets) > offsets.std() / 2])))
    return len(signal) / crossings if crossings > 1 and offsets.var() > noise else 0.0


def _pooled(
    noise: np.ndarray, freedom: np.ndarray, kinds: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Shrink each kind's variances together, as far as their scatter is that of chance."""
    noise, freedom = noise.copy(), np.maximum(freedom, 8.0)
    for kind in set(kinds):
        members = np.flatnonzero(np.array(kinds) == kind)
        if len(members) < 3:
            continue
        logs, chance = np.log(noise[members]), 2 / freedom[members]
        between = max(logs.var(ddof=1) - 1.5 * chance.mean(), 0.0)
        own = between / (between + chance)
        common = np.average(noise[members], weights=1 / (between + chance))
        noise[members] = noise[members] ** own * common ** (1 - own)
        freedom[members] = 2 / (own * chance + (1 - own) ** 2 / (1 / (between + chance)).sum())
    return noise, freedom
