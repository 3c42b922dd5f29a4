"""What the sensors can tell of the state, and so which of them can be done without.

For x' = Ax and y = Cx, the state can be told while [C; CA; CA²; …] has full rank. Here A and C are
the plant's slopes along its own forecast, so they vary from step to step, and the rows run on over
a horizon. Rows are in units of each sensor's noise, and columns in those of the plant's `scales`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from flowmend.errors import InputError
from flowmend.guarding.contest import LIFETIME
from flowmend.guarding.estimator import correct, predict
from flowmend.guarding.guard import Guard
from flowmend.guarding.plant import Belief, Motion, Outlook

_NEGLIGIBLE = 1e-6  # a singular value, in deviations of noise for a notable change
_SETTLING = 300  # steps after which a stand-in that rests on other sensors has settled
_DECADES = 5  # of steps, over which a forecast is followed


class Observability(NamedTuple):
    rank: int
    states: int
    condition: float  # infinite without full rank


@dataclass(frozen=True, eq=False)
class Audit:
    """Questions about a guard's sensors, answered from the end of its history."""

    guard: Guard

    def observability(self, lost: Collection[str] = ()) -> Observability:
        """The rank and the conditioning that are left when these tags are lost."""
        scales = self.guard.contest.plant.scales
        rows = self._rows[:, self._kept(lost)].reshape(-1, len(scales))
        sizes = np.linalg.svd((rows * scales)[:, scales > 0], compute_uv=False)
        rank, states = np.count_nonzero(sizes > _NEGLIGIBLE), np.count_nonzero(scales)
        condition = sizes[0] / sizes[-1] if rank == states else np.inf
        return Observability(int(rank), int(states), float(condition))

    def stand_ins(self, lost: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """With these tags lost: each stand-in's typical standard deviation at first, and the time
        until it passes its tolerance, which is infinite if it does not within the audit's reach."""
        habits, kept = self.guard.contest.detector.habits, self._kept(lost)
        spans = np.full(_SETTLING, habits.interval)
        spans = np.r_[spans, habits.interval * np.diff(np.geomspace(_SETTLING, 10**_DECADES, 200))]
        stds = np.sqrt(np.array(list(self._variances(kept, spans))) + habits.memory * habits.noise)
        beyond = stds > habits.tolerance
        lasts = np.where(
            beyond.any(axis=0), (np.cumsum(spans) - spans)[beyond.argmax(axis=0)], np.inf
        )
        return np.sqrt(np.mean(stds[:LIFETIME] ** 2, axis=0)), lasts

    def unseen(self) -> list[dict[str, Any]]:
        """For each kind of real change, the fewest sensors that can feign one of a typical size
        without the others objecting in time. More than half of all the sensors always can."""
        guard, found = self.guard, []
        for upset in guard.contest.plant.upsets:
            evidence = ((self._rows @ upset.jumps[:, 0]) ** 2).sum(axis=0) / 2
            order = np.argsort(-evidence)
            left = evidence.sum() - np.cumsum(evidence[order])
            needed = 1 + np.count_nonzero(left > guard.contest.detector.limit)
            count = min(needed, len(order) // 2 + 1)
            tags = [guard.tags[sensor] for sensor in sorted(order[:count])]
            found.append({"change": upset.name, "tags": tags, "outvotes": bool(needed > count)})
        return found

    def _kept(self, lost: Collection[str]) -> np.ndarray:
        for tag in set(lost) - set(self.guard.tags):
            raise InputError(f"The tag {tag!r} is unknown. Use: {', '.join(self.guard.tags)}.")
        return ~np.isin(self.guard.tags, list(lost))

    def _forecast(self, belief: Belief, time: float, span: float) -> tuple[Belief, Motion, Outlook]:
        plant, inputs = self.guard.contest.plant, self.guard.start().inputs
        motion = plant.advance(belief.mean, time, span, inputs)
        belief = predict(belief, motion)
        return belief, motion, plant.observe(belief, time, inputs)

    @cached_property
    def _rows(self) -> np.ndarray:
        """(steps, sensors, states): the matrix, over as many steps as a decision stays open, or
        as the state has entries if those are more."""
        state, detector = self.guard.start(), self.guard.contest.detector
        belief, habits = state.accounts[0].belief, detector.habits
        carried, rows = np.eye(len(belief.mean)), []
        for step in range(1, max(LIFETIME, len(belief.mean)) + 1):
            time = state.time + step * habits.interval
            belief, motion, outlook = self._forecast(belief, time, habits.interval)
            carried = motion.slopes @ carried
            weights = detector.pace * (1 - habits.absence) / (habits.noise + outlook.variance)
            rows.append(np.sqrt(weights)[:, None] * outlook.slopes @ carried)
        return np.array(rows)

    def _variances(self, kept: np.ndarray, spans: np.ndarray) -> Iterator[np.ndarray]:
        """Of each estimate after each span. A long span's reading counts as all those within it."""
        state, habits = self.guard.start(), self.guard.contest.detector.habits
        belief, gates = state.accounts[0].belief, np.full(len(kept), np.inf)
        for time, span in zip(state.time + np.cumsum(spans), spans, strict=True):
            belief, _, outlook = self._forecast(belief, time, span)
            noise = habits.noise / (1 - habits.absence)
            result = correct(belief, outlook, outlook.values, noise, kept, gates)
            belief = result.belief
            yield result.variances


def audit(guard: Guard) -> dict[str, Any]:
    """For each sensor whether it can be replaced, how well and for how long; and what goes unseen.

    A time or a condition that is infinite is None.
    """

    def finite(value: float) -> float | None:
        return float(value) if np.isfinite(value) else None

    auditor, habits = Audit(guard), guard.contest.detector.habits
    whole, blind = auditor.observability(), auditor.stand_ins(guard.tags)[1]
    sensors = {}
    for index, tag in enumerate(guard.tags):
        left, (stds, lasts) = auditor.observability([tag]), auditor.stand_ins([tag])
        sensors[tag] = {
            "replaceable": bool(lasts[index] > 0),
            "noise": float(np.sqrt(habits.noise[index])),
            "std": float(stds[index]),
            "tolerance": float(habits.tolerance[index]),
            "lasts": finite(lasts[index]),
            "lasts_with_all_lost": finite(blind[index]),
            "rank": left.rank,
            "condition": finite(left.condition),
        }
    return {
        "states": whole.states,
        "rank": whole.rank,
        "condition": finite(whole.condition),
        "reach": habits.interval * 10**_DECADES,
        "sensors": sensors,
        "unseen": auditor.unseen(),
    }
