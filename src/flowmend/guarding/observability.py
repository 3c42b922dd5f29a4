"""What the sensors can tell of the state, and so which of them can be done without.

For x' = Ax and y = Cx, the state can be told while [C; CA; CA²; …] has full rank. Here A and C are
the plant's slopes along its own forecast, so they vary from step to step, and the rows run on over
a horizon. Rows are in units of each sensor's noise, and columns in those of the plant's `scales`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from flowmend.errors import InputError
from flowmend.guarding.contest import LIFETIME
from flowmend.guarding.estimator import correct, predict
from flowmend.guarding.guard import Guard
from flowmend.guarding.inquest import Inquest
from flowmend.guarding.plant import Belief, Motion, Outlook, Plant
from flowmend.guarding.rehearsal import Rehearsal

_NEGLIGIBLE = 1e-6  # a singular value, in deviations of noise for a notable change
_SETTLING = 100  # steps that are taken one by one, before a forecast goes on in leaps
_DECADES = 5  # of steps, over which a forecast is followed


class Observability(NamedTuple):
    rank: int
    states: int
    condition: float  # infinite without full rank


@dataclass(frozen=True, eq=False)
class Audit:
    """Questions about a guard's sensors, answered from the end of its history."""

    guard: Guard

    @property
    def reach(self) -> float:
        """The time over which a stand-in is followed."""
        usual = self.guard.contest.detector.habits.interval * 10**_DECADES
        return float(self._rehearsal.times[-1]) if self._rehearsal else usual

    @cached_property
    def _rehearsal(self) -> Rehearsal | None:
        contest = self.guard.contest
        return Rehearsal(contest, self.guard.start()) if isinstance(contest, Inquest) else None

    @property
    def _smooth(self) -> Plant:
        return cast(Plant, self.guard.contest.plant)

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
        if self._rehearsal:
            times, variances = self._rehearsal.times, self._rehearsal.variances(kept)
        else:
            # The other sensors would have read on through a leap, and a few steps make up for that.
            leaps, recovery = (25, 12) if kept.any() else (300, 0)
            times = (
                np.r_[1:_SETTLING, np.geomspace(_SETTLING, 10**_DECADES, leaps)] * habits.interval
            )
            variances = np.array(list(self._variances(kept, times, recovery)))
        stds = np.sqrt(variances + habits.memory * habits.noise)
        beyond = stds > habits.tolerance
        lasts = np.where(beyond.any(axis=0), np.r_[0, times][beyond.argmax(axis=0)], np.inf)
        return np.sqrt(np.mean(stds[:LIFETIME] ** 2, axis=0)), lasts

    def unseen(self) -> list[dict[str, Any]]:
        """For each kind of real change, the fewest sensors that can feign one of a typical size
        without the others objecting in time. More than half of all the sensors always can."""
        guard, found = self.guard, []
        for upset in guard.contest.plant.upsets:
            evidence = ((self._rows @ upset.jumps[:, 0]) ** 2).sum(axis=0) / 2
            order = np.argsort(-evidence)
            left = evidence.sum() - np.cumsum(evidence[order])
            needed = 1 + int(np.count_nonzero(left > guard.contest.detector.limit))
            if self._rehearsal and evidence.sum() < guard.contest.detector.limit:
                continue  # no sensor would feel it, as with a pump that stands
            count = min(needed, len(order) if self._rehearsal else len(order) // 2 + 1)
            tags = [guard.tags[sensor] for sensor in sorted(order[:count])]
            found.append({"change": upset.name, "tags": tags, "outvotes": bool(needed > count)})
        return found

    def _kept(self, lost: Collection[str]) -> np.ndarray:
        for tag in set(lost) - set(self.guard.tags):
            raise InputError(f"The tag {tag!r} is unknown. Use: {', '.join(self.guard.tags)}.")
        return ~np.isin(self.guard.tags, list(lost))

    def _forecast(
        self, belief: Belief, time: float, span: float, watched: bool = True
    ) -> tuple[Belief, Motion, Outlook]:
        plant, inputs = self._smooth, self.guard.start().inputs
        motion = plant.advance(belief.mean, time, span, inputs)
        belief = predict(belief, motion, watched)
        return belief, motion, plant.observe(belief, time, inputs)

    @cached_property
    def _rows(self) -> np.ndarray:
        """(steps, sensors, states): the matrix, over as many steps as a decision stays open, or
        as the state has entries if those are more."""
        if self._rehearsal:
            return self._rehearsal.rows(LIFETIME)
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

    def _variances(
        self, kept: np.ndarray, times: np.ndarray, recovery: int
    ) -> Iterator[np.ndarray]:
        """Of each estimate at these times from the start, each reached by some ordinary steps."""
        plant, habits = self._smooth, self.guard.contest.detector.habits
        state, gates = self.guard.start(), np.full(len(kept), np.inf)
        belief, now, noise = state.accounts[0].belief, 0.0, habits.noise / (1 - habits.absence)
        sharp = belief.covariance
        for time in times:
            steps = time - habits.interval * np.arange(recovery, -1, -1)
            for step in steps[steps > now + habits.interval / 2]:
                belief, _, outlook = self._forecast(
                    belief, state.time + step, step - now, bool(kept.any())
                )
                if recovery:
                    outlook = plant.observe(
                        Belief(belief.mean, sharp), state.time + step, state.inputs
                    )
                result = correct(belief, outlook, outlook.values, noise, kept, gates)
                belief, now = result.belief, step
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
        "reach": auditor.reach,
        "sensors": sensors,
        "unseen": auditor.unseen(),
    }
