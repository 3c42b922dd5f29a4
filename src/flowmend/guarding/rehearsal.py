"""A switched plant's own forecast, linearised once, on which the audit tries the loss of sensors.

What the switches tell of a level that is lost is left out, so the stand-ins seem no better than
they are.
"""

import numpy as np

from flowmend.guarding.accounts import Sample
from flowmend.guarding.estimator import correct, predict
from flowmend.guarding.inquest import Inquest
from flowmend.guarding.plant import Motion, Outlook
from flowmend.guarding.state import State

_STEPS, _SHORTEST = 336, 900.0  # two weeks of hours; half a week where readings are frequent


class Rehearsal:
    def __init__(self, inquest: Inquest, state: State) -> None:
        plant, habits = inquest.plant, inquest.detector.habits
        span, nobody = max(habits.interval, _SHORTEST), np.zeros(len(plant.noise), bool)
        self.times = span * np.arange(1, _STEPS + 1)
        self._start = belief = state.accounts[0].belief
        self._noise, self._gates = plant.noise / (1 - habits.absence), np.full(len(nobody), np.inf)
        self._steps: list[tuple[Motion, Outlook]] = []
        for time in state.time + self.times:
            sample = Sample(time, np.full(len(nobody), np.nan), state.inputs, nobody, nobody)
            course = plant.course(belief, inquest.hearing(sample, span, nobody).scene)
            outlook = plant.observe(course, course.belief, course.belief.mean)
            # Again, with the tags reading what was foreseen, so that the switches count as seen.
            sample = sample._replace(readings=outlook.values)
            course = plant.course(belief, inquest.hearing(sample, span, nobody).scene)
            forecast, slopes = course.belief, course.slopes
            noise = forecast.covariance - slopes @ belief.covariance @ slopes.T
            self._steps.append((Motion(forecast.mean, slopes, noise), outlook))
            result = correct(forecast, outlook, outlook.values, self._noise, ~nobody, self._gates)
            belief = plant.settled(course, result.belief, forecast.mean, [], nobody)[0]

    def variances(self, kept: np.ndarray) -> np.ndarray:
        """(times, sensors) of each estimate, while only the `kept` sensors read."""
        belief, variances = self._start, []
        for motion, outlook in self._steps:
            forecast = predict(belief, motion)
            result = correct(forecast, outlook, outlook.values, self._noise, kept, self._gates)
            belief = result.belief
            variances.append(result.variances)
        return np.array(variances)

    def rows(self, count: int) -> np.ndarray:
        """(steps, sensors, states): the observability matrix over the first steps."""
        carried, rows = np.eye(len(self._start.mean)), []
        for motion, outlook in self._steps[:count]:
            carried = motion.slopes @ carried
            errors = self._noise + outlook.variance + np.diagonal(outlook.common)
            rows.append(outlook.slopes @ carried / np.sqrt(errors)[:, None])
        return np.array(rows)
