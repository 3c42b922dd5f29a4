"""The tests on each sensor, with thresholds that follow from the stated rate of false alarms.

A spike is one error past a gate. A lasting error shows in a bank of Page's cumulative sums, each
of which holds the log-likelihood ratio of one kind of error against none. Stuck and replayed
readings give themselves away without a model, because noise never repeats.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from flowmend.guarding.calibration import Habits

REMEMBERED = 1024  # readings of each sensor, among which a replay's source is sought
# Shares of the false-alarm rate. A false lasting alarm stays on for some twenty steps.
_SPIKES, _LASTING, _COPIES = 0.7, 0.015, 0.001
_SHIFTS = np.array([3.0, -3.0, 1.0, -1.0, 1.3, -1.3])[:, None]  # two offsets and a gain, each way
_WEIGHTS = np.array([1.0, 1.0, 0.85, 0.85, 0.85, 0.85])[:, None]  # slow alarms last longer
_LOUDER = 6.0  # the ratio of variances that the last test looks for
_JOINT_SHIFTS = np.array([2.5, -2.5, 0.8, -0.8, 0.35, -0.35])[:, None]
TESTS, JOINT_TESTS = len(_SHIFTS) + 1, len(_JOINT_SHIFTS)


@dataclass(frozen=True, eq=False)
class Detector:
    habits: Habits
    gates: np.ndarray  # (sensors,) deviations at which one reading is a spike
    limit: float  # the sum at which an error is a lasting one
    caution: np.ndarray  # (sensors,) discounts errors for the doubt about the noise itself
    pace: np.ndarray  # (sensors,) the independent evidence in one reading, at most one
    runs: np.ndarray  # (sensors,) the equal readings that show a copy
    silences: np.ndarray  # (sensors,) the empty rows that show a dropout
    jumps: np.ndarray  # (sensors,) a step that neither the noise nor the signal's swing explains

    @classmethod
    def of(cls, habits: Habits, rate: float) -> "Detector":
        each = rate / len(habits.noise)
        tail = _SPIKES * each / 2
        gates = -stdtrit(habits.freedom, tail)
        # Such a sum passes h about once in 6 exp(h) steps, and the bank counts as three of them.
        limit = float(np.log(0.5 / (_LASTING * each)))

        slopes = habits.amplitude * np.pi / np.where(habits.swing > 0, habits.swing, np.inf)

        def rare(chance: np.ndarray, share: float) -> np.ndarray:
            return np.ceil(np.log(share * each) / np.log(np.clip(chance, 1e-300, 1 - 1e-9)))

        return cls(
            habits,
            gates,
            limit,
            -ndtri(tail) / gates,
            (1 - habits.memory) / (1 + habits.memory),
            rare(habits.repeats, _COPIES / REMEMBERED),
            np.minimum(rare(habits.absence, _COPIES), 2 * habits.longest_absence + 1),
            gates * np.sqrt(2 * habits.noise) + 2 * slopes,
        )

    def evidence(self, scores: np.ndarray, values: np.ndarray, model: np.ndarray) -> np.ndarray:
        """What these errors, in deviations, add to each sum, as (tests, sensors).

        `values` are the estimates, and `model` is the share of each error's variance that is the
        model's own. That part lasts, so a small offset of its size proves nothing.
        """
        habits = self.habits
        scores = np.clip(scores, -self.gates, self.gates) * self.caution
        shifts = np.repeat(_SHIFTS, len(scores), axis=1)
        swing = (values - habits.centre) / np.sqrt(habits.amplitude**2 + habits.noise)
        shifts[-2:] *= np.clip(swing, -2, 2)
        sizes = np.abs(shifts)
        bars = np.maximum(sizes / 2, sizes / 4 + 2.5 * np.sqrt(model))
        gains = np.empty((TESTS, len(scores)))
        gains[:-1] = _WEIGHTS * (shifts * scores - sizes * bars)
        gains[-1] = 0.4 * (scores**2 * (1 - 1 / _LOUDER) - np.log(_LOUDER) - 6 * model)
        return gains * self.pace

    def joint_evidence(self, scores: np.ndarray, model: np.ndarray) -> np.ndarray:
        """The same for errors that the sensors share in the pattern of a real change."""
        sizes = np.abs(_JOINT_SHIFTS)
        # Of a small error of the model, only a little lies in any one pattern.
        lasting = np.maximum(0.55 * np.sqrt(model), 3 * (np.sqrt(model) - 0.3))
        bars = np.maximum(sizes / 2, sizes / 4 + lasting)
        return (_JOINT_SHIFTS * scores - sizes * bars) * self.pace.mean()

    def loss(self, scores: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """Minus the log-likelihood of these errors, in which a spike counts as at the gate."""
        squares = np.minimum(scores**2, self.gates**2)
        return (squares + np.log(spreads**2 / self.habits.noise) - 1) * self.pace / 2

    def copies(self, past: np.ndarray) -> np.ndarray:
        """How many readings back each sensor's latest ones occurred before; zero if they did not.

        `past` is (sensors, REMEMBERED), newest first. A lag of one is a stuck value.
        """
        lags = np.zeros(len(past), int)
        again = past[:, 1:-1] == past[:, :1]
        if again.any():
            again &= past[:, 2:] == past[:, 1:2]
            for sensor in np.flatnonzero(again.any(axis=1) & (self.runs < REMEMBERED / 2)):
                row, run = past[sensor], int(self.runs[sensor])
                found = np.flatnonzero(again[sensor, : REMEMBERED - run]) + 1
                found = found[(row[found[:, None] + np.arange(run)] == row[:run]).all(axis=1)]
                # A value that only stays the same is not yet a replay of its own start.
                if len(found) and (found[0] == 1 or np.ptp(row[:run])):
                    lags[sensor] = found[0]
        return lags


def pushed(past: np.ndarray, newest: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(..., sensors, length) with one more item in front, for those sensors that have one."""
    result = np.empty_like(past)
    result[..., 0], result[..., 1:] = newest, past[..., :-1]
    if not present.all():
        result[..., ~present, :] = past[..., ~present, :]
    return result
