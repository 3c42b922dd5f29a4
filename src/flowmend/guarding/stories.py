"""One way to tell a switched plant's step: its course, the faults assumed, and what that costs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowmend.guarding.estimator import Correction, correct
from flowmend.guarding.plant import Belief, Outlook
from flowmend.guarding.switching import Course, Scene, SwitchedPlant

_STRAIGHT = 40.0  # deviations of noise over which a linearisation is good, if nothing is amiss
_ROUGH, _PASSES = 8.0, 4
_SHARES = (1.0, 0.35, 0.1)  # of a liar's price, for one that joins others, by its nearest kin
_PLEA = 3.0  # the most that a sensor which is not trusted can say for a story


@dataclass(frozen=True, eq=False)
class Hearing:
    """The readings of one step, on which stories are tried."""

    plant: SwitchedPlant
    scene: Scene
    readings: np.ndarray  # those that are not trusted too
    gates: np.ndarray
    watched: np.ndarray  # the sensors that were accused of late

    def tried(
        self, course: Course, assumed: tuple["Assumed", ...] = (), rival: "Story | None" = None
    ) -> "Story":
        """A course with some faults. It is not refined if it stands no chance against a `rival`."""
        belief, allowed = course.belief, ~self.scene.doubted
        for each in assumed:
            covariance = belief.covariance + each.doubts @ each.doubts.T
            belief = replace(belief, mean=belief.mean + each.shift, covariance=covariance)
            allowed[each.sensor] &= each.sensor < 0
        plant, readings = self.plant, self.readings
        # The first linearisation is one that the plant has at hand, and it may be far out.
        outlook = plant.observe(course, belief, None)
        result = correct(belief, outlook, readings, plant.noise, allowed, _ROUGH * self.gates)
        for _ in range(_PASSES):
            about = result.belief.mean
            outlook = plant.observe(course, belief, about)
            result = correct(belief, outlook, readings, plant.noise, allowed, self.gates)
            moves = outlook.slopes @ (result.belief.mean - about)
            own = plant.noise + outlook.variance + np.diagonal(outlook.common)
            left_out = np.count_nonzero(allowed & ~result.used)
            near = _STRAIGHT / (1 + 7 * (result.used != allowed & np.isfinite(readings)).any())
            if (moves**2 < near**2 * own).all() or (rival and left_out > rival.left_out):
                break
        return Story(self, course, assumed, belief, about, outlook, allowed, result)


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

    @property
    def left_out(self) -> int:
        return int(np.count_nonzero(self.allowed & ~self.result.used))

    @property
    def pleas(self) -> np.ndarray:
        """What each sensor that is not trusted costs for disagreeing."""
        scores = self.result.errors / self.result.spreads
        return np.minimum(scores**2 / 2, _PLEA) * self.hearing.scene.doubted

    @cached_property
    def cost(self) -> float:
        """Minus the log of its odds, and of the likelihood of the readings."""
        result, scene, used = self.result, self.hearing.scene, self.result.used
        scores = np.abs(result.errors) / result.spreads
        fit = result.innovations @ result.precision @ result.innovations
        fit -= np.linalg.slogdet(result.precision[used][:, used])[1]
        # A lie may be of any size, so its cost grows only as the logarithm.
        sizes = result.spreads * np.maximum(scores / self.hearing.gates, 1)
        # But a zero or a status is as likely from a liar as from a sound sensor.
        plant = self.hearing.plant
        if self.refused.any():
            sizes = np.where(plant.resting(self.hearing.readings), np.sqrt(plant.noise), sizes)
        liars, known = 0.0, scene.doubted | ~self.allowed | self.hearing.watched
        for sensor in np.flatnonzero(self.refused & self.allowed):
            liars += _SHARES[plant.kin[sensor, known].max()] if known.any() else 1
            known[sensor] = True
        return float(
            self.course.cost
            + sum(fault.cost for fault in self.assumed)
            + fit / 2
            + plant.absurdity(self.course, result.belief.mean)
            + (np.log(sizes[self.refused]) + 0.5).sum()
            + scene.price * liars
            + plant.credit @ (self.refused & self.allowed)
            + self.pleas.sum()
        )


def likeliest(hearing: Hearing, course: Course, rounds: int = 3) -> list[Story]:
    """The courses that were worth a look, the cheapest first."""
    stories, best = [hearing.tried(course)], None
    for _ in range(rounds):
        if stories[0] is best:
            break
        best = stories[0]
        troubled = best.refused if best.refused.any() or best.course.cost > 6 else None
        variants = hearing.plant.variants(best.course, troubled)
        if others := [hearing.tried(course, rival=best) for course in variants]:
            stories = sorted(stories + others, key=lambda story: story.cost)
    return stories
