"""The guard's step with what a live plant adds to it. Like that step, it is pure."""

import logging
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flowmend.guarding import Event, Guard, State, Trusted

log = logging.getLogger("flowmend")


class Progress(NamedTuple):
    state: State
    measured: np.ndarray  # (tags,) when each was last measured; NaN before the first step


@dataclass(frozen=True, eq=False)
class Watch:
    guard: Guard
    names: tuple[str, ...]  # the tags, and then the inputs' columns
    limits: np.ndarray  # (tags,) how long a stand-in may last

    def start(self) -> Progress:
        return Progress(self.guard.start(), np.full(len(self.guard.tags), np.nan))

    def step(
        self,
        progress: Progress,
        time: float,
        values: Mapping[str, float | None],
        withheld: Collection[str],
    ) -> tuple[Progress, Trusted, tuple[Event, ...]]:
        (state, measured), count = progress, len(self.guard.tags)
        cells = np.array([None if n in withheld else values.get(n) for n in self.names], float)
        if not state.steps:
            measured = np.full(count, time)
        elif time <= state.time:  # the clock has gone back, so the record starts anew
            state, measured = replace(state, steps=0), measured + (time - state.time)
        state, trusted, events = self._stepped(state, time, cells[:count], cells[count:])
        measured = np.where(trusted.quality == "measured", time, measured)
        if (expired := time - measured > self.limits).any():
            trusted = trusted._replace(quality=np.where(expired, "unavailable", trusted.quality))
        return Progress(state, measured), trusted, events

    def _stepped(
        self, state: State, time: float, readings: np.ndarray, inputs: np.ndarray
    ) -> tuple[State, Trusted, tuple[Event, ...]]:
        """A sample on which the step fails must not stop the service, now or at each restart."""
        try:
            result = self.guard.step(state, time, readings, inputs)
            if math.isfinite(result[1].value.sum()):
                return result
            reason = "its estimate is not finite"
        except Exception as error:
            reason = repr(error)
        log.error("The guard failed at the time %.15g (%s), and starts anew.", time, reason)
        nothing = np.full(len(readings), np.nan)
        anew = replace(
            self.guard.start(), time=time + 1e-3 * max(abs(time), 1), events=state.events
        )
        return anew, Trusted(nothing, nothing, np.full(len(nothing), "unavailable")), ()
