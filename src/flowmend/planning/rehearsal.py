"""Try a layout: read the model's flow with its sensors, fit those readings alone, and score it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from flowmend.errors import RunError
from flowmend.flow.expectation import Expectation
from flowmend.flow.model import Flow
from flowmend.flow.training import EFFORTS
from flowmend.planning.aim import Aim
from flowmend.planning.catalogue import Kind
from flowmend.planning.trial import Trials, sampled

MOST_TRIALS, SCORED_TIMES = 10, 23
TAUGHT = 4  # trials whose priors are kept; those of fewer would follow their noise
_WORK = 0.7  # for all the trials of a layout, where a steady fit of 1,000 weights is one
# The error of fewer sensors than this scatters more, which earns them up to twice the work, and
# their fits tune a prior that is unlike the pilot's.
_MANY = 200
_MOST_TIMES = 2000  # more readings than this are stood in for by quieter ones


class Rehearsal:
    def __init__(self, trials: Trials, aim: Aim, kinds: Sequence[Kind], places: np.ndarray) -> None:
        self._trials, self._aim, self._places = trials, aim, places
        self._times, self._scored = trials.times(_MOST_TIMES), trials.times(SCORED_TIMES)
        calm = np.sqrt(len(self._times) / trials.samples)
        self._noises = {
            field: calm * np.array([kind.noise.get(field, np.nan) for kind in kinds])
            for field in sorted({field for kind in kinds for field in kind.noise})
        }
        self._types = [kind.name for kind in kinds]
        self._true = aim.parts(sampled(trials.flow, aim.places, self._scored))
        self._work = _WORK * float(np.clip(np.sqrt(_MANY / len(places)), 1, 2))
        self._done: list[tuple[float, float]] = []  # each trial's error and work
        self.priors: dict[int, Expectation] = {}  # by the seed of their trial
        self.unseen = 0.0  # a mean square error that the trials may share with the model

    def errors(self, briefly: bool) -> list[float]:
        """Each trial's mean square error, which is infinite if it diverged.

        Their number follows from the size of their networks, and not from the clock, so that a
        plan can be repeated. A steady flow's run in pairs.
        """
        done, step = self._done, min(1 + self._trials.flow.steady, MOST_TRIALS)
        with ThreadPoolExecutor(step) as pool:
            while not done or self._affords(len(done) + step, briefly):
                done += pool.map(self._trial, range(len(done), len(done) + step))
        return [error for error, _ in done]

    def _affords(self, count: int, briefly: bool) -> bool:
        each = float(np.mean([work for _, work in self._done]))
        return count * (1 + briefly) <= min(MOST_TRIALS, self._work / each)

    def _unseen(self, fitted: Flow) -> float:
        """What a fit's error bars own to, up to the error that it does not refine away."""
        field, places = self._aim.fields[0], self._aim.places[:: len(self._aim.places) // 500 + 1]
        stds = sampled(fitted, places, self._scored[:1], std=True).get(f"{field}_std", np.zeros(1))
        tolerated = EFFORTS["normal"].tolerance * fitted.scales.unit(field)
        return float(np.fmin(np.mean(stds**2), tolerated**2))

    def _trial(self, seed: int) -> tuple[float, float]:
        try:
            fitted, state = self._trials.fit(
                self._places, self._noises, self._times, seed, self._types
            )
        except RunError:
            return np.inf, np.inf
        values = sampled(fitted, self._aim.places, self._scored)
        found = self._aim.parts({"w": 0 * values["u"]} | values)  # w is not fitted unless read
        if not seed:
            self.unseen = self._unseen(fitted)
        unknowns = state.unknowns
        work = 0.04 + unknowns.modes * (len(unknowns.heads) * unknowns.units / 1000) ** 3
        if seed < TAUGHT and work < self._work and len(self._places) < _MANY:
            self.priors[seed] = Expectation(state, fitted.scales)
        return float(np.mean((found - self._true) ** 2)), work
