"""The guard: a pure step from readings to trusted values and events."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from fastnumbers import try_array

from flowmend.errors import InputError
from flowmend.guarding.accounts import Outcome, Sample
from flowmend.guarding.calibration import Habits, Record
from flowmend.guarding.casebook import Casebook
from flowmend.guarding.contest import Contest
from flowmend.guarding.detection import REMEMBERED, Detector, pushed
from flowmend.guarding.diagnosis import Event
from flowmend.guarding.inquest import Inquest
from flowmend.guarding.plant import Belief, Plant
from flowmend.guarding.state import State

_QUALITIES = np.array(["measured", "substituted", "unavailable"])
_RECENT = 128  # errors of each sensor that a diagnosis looks at
_HUGE = 1e30  # a reading beyond this is a logger's mark for none


class Trusted(NamedTuple):
    """Arrays over the tags."""

    value: np.ndarray  # the reading itself where it is measured, and otherwise the estimate
    std: np.ndarray  # of the value, about the truth
    quality: np.ndarray  # "measured", "substituted" or "unavailable"


@dataclass(frozen=True, eq=False, repr=False)
class Guard:
    tags: tuple[str, ...]
    inputs: tuple[str, ...]
    contest: Contest | Inquest
    opening: State

    @classmethod
    def of(
        cls,
        tags: tuple[str, ...],
        inputs: tuple[str, ...],
        plant: Plant,
        habits: Habits,
        history: Record,
        belief: Belief,
        false_alarm_rate: float,
    ) -> "Guard":
        """A guard that goes on from `belief`, at the end of the history."""
        contest = Contest(plant, Detector.of(habits, false_alarm_rate))
        return cls.around(tags, inputs, contest, history, belief)

    @classmethod
    def around(
        cls,
        tags: tuple[str, ...],
        inputs: tuple[str, ...],
        contest: Contest | Inquest,
        history: Record,
        belief: Belief,
    ) -> "Guard":
        """The same, for a plant of either kind that has its tests already."""
        past = np.full((len(tags), REMEMBERED), np.nan)
        for row, column in zip(past, history.readings.T, strict=True):
            seen = column[np.isfinite(column)][::-1][:REMEMBERED]
            row[: len(seen)] = seen
        opening = State(
            time=float(history.times[-1]),
            steps=0,
            inputs=history.inputs[-1],
            accounts=(contest.opening(belief),),
            past=past,
            recent=np.full((4, len(tags), _RECENT), np.nan),
            silent=np.zeros(len(tags)),
            silent_since=np.zeros(len(tags)),
            cases=(),
            events=0,
        )
        return cls(tags, inputs, contest, opening)

    def __repr__(self) -> str:
        return f"<Guard of {', '.join(self.tags)}>"

    def start(self) -> State:
        """The state before the first step. That step may lie before the history's end."""
        return self.opening

    def step(
        self, state: State, time: float, readings: Any, inputs: Any = ()
    ) -> tuple[State, Trusted, tuple[Event, ...]]:
        """The next state, the trusted values, and the events that were raised, changed or closed.

        `readings` and `inputs` are in the order of `tags` and `inputs`. A reading that is not a
        finite number is lost, and such a command stays as it was.
        """
        time, detector = float(time), self.contest.detector
        if not math.isfinite(time) or (state.steps and time <= state.time):
            raise InputError(
                f"The time {time:.15g} does not come after {state.time:.15g}. "
                "Give each step a later time than the one before."
            )
        readings = _numbers(readings, self.tags, "readings")
        inputs = _numbers(inputs, self.inputs, "inputs")
        inputs = np.where(np.isnan(inputs), state.inputs, inputs)
        # A record that overlaps the history may be the history, which would seem a replay.
        past = state.past if time > state.time else np.full_like(state.past, np.nan)

        arrived = ~np.isnan(readings)
        present = arrived & ~(detector.habits.holds & (readings == past[:, 0]))
        past = pushed(past, readings, arrived)
        lags = self.contest.copies(past) * arrived
        present |= lags > 0
        away = state.silent >= detector.silences
        sample = Sample(time, np.where(present, readings, np.nan), inputs, lags > 0, away)
        outcomes, costs = self.contest.step(state.accounts, time - state.time, sample)

        leader, result = outcomes[0]
        wrong = (leader.accused > 0) | (leader.spiked > 0)
        newest = np.array(
            [np.full(len(readings), time), result.errors, result.spreads, result.values]
        )
        silent = (state.silent + 1) * ~arrived
        new = State(
            time,
            state.steps + 1,
            inputs,
            tuple(outcome.account for outcome in outcomes),
            past,
            pushed(state.recent, newest, present),
            silent,
            np.where(silent == 1, time, state.silent_since),
            state.cases,
            state.events,
        )
        dropped = silent >= detector.silences
        wrong &= (leader.accused > 0) | ~dropped
        events: tuple[Event, ...] = ()
        if state.cases or leader.change or leader.conditions or wrong.any() or dropped.any():
            plant = self.contest.plant
            book = Casebook(plant, self.tags, new, state.time, wrong, present, dropped, lags)
            new, events = book.settle()
        return new, self._trusted(readings, arrived & ~wrong, outcomes, costs), events

    def with_tolerances(self, tolerances: dict[str, float]) -> "Guard":
        """The same guard, with other limits on some tags' standard deviations."""
        detector = self.contest.detector
        usual = zip(self.tags, detector.habits.tolerance, strict=True)
        habits = replace(
            detector.habits, tolerance=np.array([tolerances.get(tag, t) for tag, t in usual])
        )
        return replace(
            self, contest=replace(self.contest, detector=replace(detector, habits=habits))
        )

    def _trusted(
        self, readings: np.ndarray, measured: np.ndarray, outcomes: list[Outcome], costs: np.ndarray
    ) -> Trusted:
        habits, leading = self.contest.detector.habits, outcomes[0].correction
        # Noise that lingers is, as far as anyone can tell, a part of the process.
        variance = leading.variances + habits.memory * habits.noise
        if len(outcomes) > 1:
            odds = np.exp(costs.min() - costs)
            gaps = np.array([outcome.correction.values for outcome in outcomes]) - leading.values
            variance = variance + odds @ gaps**2 / odds.sum()
        std = np.sqrt(np.where(measured, habits.noise, variance))
        quality = _QUALITIES[~measured * (2 - (std <= habits.tolerance))]
        return Trusted(np.where(measured, readings, leading.values), std, quality)


def _numbers(given: Any, names: tuple[str, ...], what: str) -> np.ndarray:
    if not (isinstance(given, np.ndarray) and given.dtype.kind == "f"):
        given = try_array(list(given), on_fail=np.nan, on_type_error=np.nan, on_overflow=np.nan)
    if given.shape != (len(names),):
        raise InputError(
            f"The step was given {given.size} {what}, but the guard has {len(names)}. "
            f"Give one for each of: {', '.join(names) or 'none'}."
        )
    return np.where(np.abs(given) < _HUGE, given.astype(float), np.nan)
