"""One way to tell a switched plant's step: its course, the faults assumed, and what that costs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowmend.guarding.estimator import Correction, correct
from flowmend.guarding.plant import Belief, Outlook
from flowmend.guarding.switching import Course, Scene, SwitchedPlant

_STRAIGHT = 10.0  # deviations of noise, over which a linearisation is good
_PASSES = 5
_TOGETHER = 0.6  # of the price of a liar, for one that joins others
_PLEA = 3.0  # the most that a sensor which is not trusted can say for a story


@dataclass(frozen=True, eq=False)
class Hearing:
    """The readings of one step, on which stories are tried."""

    plant: SwitchedPlant
    scene: Scene
    readings: np.ndarray  # those that are not trusted too
    gates: np.ndarray

    def tried(
        self, course: Course, like: "Story | None" = None, fault: "Assumed | None" = None
    ) -> "Story":
        """A course with the faults that `like` assumes, and perhaps one more."""
        assumed = (*(like.assumed if like else ()), *([fault] if fault else ()))
        belief, allowed = course.belief, ~self.scene.doubted
        for each in assumed:
            covariance = belief.covariance + each.doubts @ each.doubts.T
            belief = replace(belief, mean=belief.mean + each.shift, covariance=covariance)
            allowed[each.sensor] &= each.sensor < 0
        plant, about = self.plant, belief.mean
        outlook = plant.observe(course, belief, about)
        for turn in range(_PASSES):
            # At first the linearisation may itself be far out.
            gates = self.gates * (1 + 2 * (not turn))
            result = correct(belief, outlook, self.readings, plant.noise, allowed, gates)
            moves = outlook.slopes @ (result.belief.mean - about)
            own = plant.noise + outlook.variance + np.diagonal(outlook.common)
            if (moves**2 < _STRAIGHT**2 * own).all() or turn == _PASSES - 1:
                break
            about = result.belief.mean
            outlook = plant.observe(course, belief, about)
        scores = np.abs(result.errors) / result.spreads
        if not turn and (allowed & (scores > self.gates)).any():
            result = correct(belief, outlook, self.readings, plant.noise, allowed, self.gates)
        return Story(self, course, assumed, belief, about, outlook, allowed, result)

    def better(self, best: "Story", troubled: np.ndarray | None) -> list["Story"]:
        """The plant's variants of a story's course, tried."""
        return [self.tried(course, best) for course in self.plant.variants(best.course, troubled)]


@dataclass(frozen=True, eq=False)
class Assumed:
    """A lasting error of a sensor, or an upset, and what it has done to the estimate."""

    sensor: int  # or -1
    upset: int  # or -1
    shift: np.ndarray  # (states,)
    doubts: np.ndarray  # (states, ways)
    cost: float  # its price, less the evidence of earlier steps


@dataclass(frozen=True, eq=False)
class Story:
    hearing: Hearing
    course: Course
    assumed: tuple[Assumed, ...]
    forecast: Belief
    about: np.ndarray  # the state at which the outlook was linearised
    outlook: Outlook
    allowed: np.ndarray
    result: Correction

    @cached_property
    def refused(self) -> np.ndarray:
        """The trusted readings that it leaves out."""
        return np.isfinite(self.hearing.scene.readings) & ~self.result.used

    @cached_property
    def cost(self) -> float:
        """Minus the log of its odds, and of the likelihood of the readings."""
        result, scene, used = self.result, self.hearing.scene, self.result.used
        scores = np.abs(result.errors) / result.spreads
        fit = result.innovations @ result.precision @ result.innovations
        fit -= np.linalg.slogdet(result.precision[used][:, used])[1]
        # A lie may be of any size, so its cost grows only as the logarithm.
        sizes = result.spreads * np.maximum(scores / self.hearing.gates, 1)
        liars = np.count_nonzero(self.refused & self.allowed)
        alone = liars > 0 and not scene.doubted.any()
        return float(
            self.course.cost
            + sum(fault.cost for fault in self.assumed)
            + fit / 2
            + (np.log(sizes[self.refused]) + 0.5).sum()
            + scene.price * (_TOGETHER * liars + (1 - _TOGETHER) * alone)
            + np.minimum(scores[scene.doubted] ** 2 / 2, _PLEA).sum()
        )


def likeliest(hearing: Hearing, course: Course) -> list[Story]:
    """The courses that were worth a look, the cheapest first."""
    stories, best = [hearing.tried(course)], None
    for _ in range(4):
        if stories[0] is best:
            break
        best = stories[0]
        troubled = best.refused if best.refused.any() or best.course.cost > 6 else None
        if others := hearing.better(best, troubled):
            stories = sorted(stories + others, key=lambda story: story.cost)
    return stories
