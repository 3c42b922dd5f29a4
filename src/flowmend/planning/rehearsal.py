"""Try a layout: read the model's flow with its sensors, fit those readings alone, and score it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from flowmend.errors import RunError
from flowmend.planning.aim import Aim
from flowmend.planning.catalogue import Kind
from flowmend.planning.trial import Trials, sampled

MOST_TRIALS, SCORED_TIMES = 10, 23
_WORK = 0.7  # for all the trials of a layout, where a steady fit of 1,000 weights is one
_MANY = 200  # sensors; the error of fewer scatters more, which earns them up to twice the work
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

    def _trial(self, seed: int) -> tuple[float, float]:
        try:
            fitted, state = self._trials.fit(
                self._places, self._noises, self._times, seed, self._types
            )
        except RunError:
            return np.inf, np.inf
        found = self._aim.parts(sampled(fitted, self._aim.places, self._scored))
        unknowns = state.unknowns
        work = unknowns.modes * (len(unknowns.heads) * unknowns.units / 1000) ** 3
        return float(np.mean((found - self._true) ** 2)), 0.04 + work
