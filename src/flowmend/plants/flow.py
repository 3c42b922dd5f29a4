"""A fitted flow as a plant: its rhythm, run faster or slower as the speed of the flow changes.

At s times the fitted speed, velocity scales with s, pressure with density times s², and frequency
with s. What viscosity adds to that is in the table, as powers of the speed that the wake has had
time to settle to. The speed is what the commands give, after a lag, plus an extra that only the
sensors can tell.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowmend.guarding.plant import Belief, Finding, Motion, Outlook, Upset
from flowmend.plants.rhythm import Cycle, Rhythm

# The state, all over its value in the fit. After these come each input's lagged command, gain and
# curvature, then what passing eddies add at each sensor, and last the rhythm's own.
EXTRA, TREND = 0, 1  # the speed that no command explains, and its change in a passage
EXTRA_SETTLED, SETTLED, ORDER_SETTLED = 2, 3, 4  # the extra, the speed and the commands, lagged
STIR, UNREST = 5, 6  # the latest change not yet settled to, and the size of its eddies
PITCH, PITCH_SLOPE, SWING = 7, 8, 9  # errors of the frequency, its rise with speed, the amplitude
DENSITY, LEVEL, SURGE = 10, 11, 12  # the last two are pressures that all taps share
RAMP = 13  # like the trend, but as steep and as lasting as the history's ramps were
_COMMON = RAMP + 1
TAPS_FOR_DENSITY = 3  # two independent differences
_EDDIES = 3  # that go by a sensor in one passage
_LINGERS = 0.25  # of the eddies' variance, once more, for the pattern's slow return
_GROWTH = 2.6  # keeps the eddies at their peak for a passage and a half, as in a solved wake
_INERTIA = 32.0  # the variance of the surge, for an acceleration of one in a passage
_PHASES = 12  # guesses round a cycle
_FURTHEST = 0.4  # from the reference speed, beyond which the pattern is taken to stay the same


class Wander(NamedTuple):
    """How the flow strays from the model. The history decides each of these."""

    speed: float = 0.0  # the extra's drift in one passage
    rhythm: float = 1.0  # a factor on the drift of the phase, the frequency and the amplitude
    level: float = 0.0  # the drift of the pressure's level in one passage
    slack: float = 0.3  # the error of the response to a command, over that response
    lag: float = 0.3  # of the speed behind the commands, in passages
    ramp: float = 0.0  # the extra's typical change in one passage of a ramp
    spell: float = 1.0  # how long a ramp lasts, in passages


class _Step(NamedTuple):
    """A motion while it is being filled in."""

    old: np.ndarray
    new: np.ndarray
    slopes: np.ndarray
    drift: np.ndarray  # the variance that each state gains
    passages: float


@dataclass(frozen=True, eq=False)
class FlowPlant:
    rhythm: Rhythm
    table: np.ndarray  # (sensors, features) in the tags' units
    doubts: np.ndarray  # (sensors, features, features) the covariance of each row
    upheaval: np.ndarray  # (sensors,) the variance that an unrest of one adds
    taps: np.ndarray  # (sensors,) the pressure in a level of one; zero for a velocity
    passage: float  # the time that the flow takes to cross its domain, and so to settle
    pitch_curve: float  # the frequency over the speed, by the square of the settled speed
    commands: np.ndarray  # (2, inputs) the reference of each, and its unit
    nominal: np.ndarray  # (inputs,) their gains, as first thought
    hush: float  # a change in the extra that noise alone could feign
    wander: Wander

    @cached_property
    def parts(self) -> tuple[slice, ...]:
        """Of the state: the lagged commands, their gains, their curvatures, eddies, the rhythm."""
        sizes = [_COMMON, *[self.commands.shape[1]] * 3, len(self.taps), self.rhythm.size]
        return tuple(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes))))

    @cached_property
    def scales(self) -> np.ndarray:
        scales = np.zeros(self.parts[-1].stop)
        scales[EXTRA], scales[self.parts[-1]] = 0.05, 0.3
        if self.rhythm.size:
            scales[[PITCH, SWING]] = 0.05
        scales[LEVEL] = 0.05 * self.taps.any()
        scales[DENSITY] = 0.05 * (np.count_nonzero(self.taps) >= TAPS_FOR_DENSITY)
        return scales

    @cached_property
    def upsets(self) -> tuple[Upset, ...]:
        def jumps(sizes: dict[int, float]) -> np.ndarray:
            return np.eye(len(self.scales))[:, list(sizes)] * list(sizes.values())

        speed, pressure = {EXTRA: 0.05, TREND: 0.03}, {DENSITY: 0.05, LEVEL: 0.3}
        if isinstance(self.rhythm, Cycle):
            speed |= {PITCH: 0.01, SWING: 0.01, self.parts[-1].start: 0.02}
        upsets = [Upset("speed", jumps(speed)), Upset("density", jumps(pressure))]
        return tuple(upsets[: 1 + (np.count_nonzero(self.taps) > 1)])

    def speed(self, mean: np.ndarray) -> tuple[float, np.ndarray]:
        """The speed over the reference's, and its slopes by the state."""
        slopes = np.zeros(len(mean))
        slopes[EXTRA] = 1
        if not self.commands.size:
            return float(mean[EXTRA]), slopes
        lagged, gains, curvatures, *_ = self.parts
        slopes[gains], slopes[curvatures] = mean[lagged], mean[lagged] ** 2
        return float(slopes @ mean), slopes

    def advance(self, mean: np.ndarray, time: float, span: float, inputs: np.ndarray) -> Motion:
        step = _Step(mean, mean.copy(), np.eye(len(mean)), np.zeros(len(mean)), span / self.passage)
        speed, by_speed = self._drive(step, inputs)
        self._settle(step, speed, by_speed)
        ramps = self._ramp(step)
        renewal = self._turn(step, span, speed, by_speed)

        _, new, slopes, drift, passages = step
        noise = (slopes * (drift / 2)) @ slopes.T  # half before the step, and half after it
        noise.flat[:: len(mean) + 1] += drift / 2
        *_, eddies, rhythm = self.parts
        noise[rhythm, rhythm] += renewal
        kept, index = math.exp(-_EDDIES * passages), np.arange(eddies.start, eddies.stop)
        new[eddies] *= kept
        slopes[index, index] = kept
        noise[index, index] = (1 - kept**2) * new[UNREST] ** 2
        return Motion(new, slopes, noise, ramps)

    def _drive(self, step: _Step, inputs: np.ndarray) -> tuple[float, np.ndarray]:
        """Follow the commands. Returns the mean speed during the step, and its slopes."""
        (old, new, slopes, drift, passages), lagged = step, self.parts[0]
        speed, by_speed = self.speed(old)
        # Speeding up all the fluid downstream takes a pressure that every tap feels alike.
        new[SURGE] = slopes[SURGE, SURGE] = 0
        drift[SURGE] = _INERTIA * (old[TREND] ** 2 + old[STIR] ** 2)
        if not self.commands.size:
            return speed, by_speed
        lags = passages / self.wander.lag
        new[lagged] += -math.expm1(-lags) * (self._scaled(inputs) - old[lagged])
        after, by_after = self.speed(new)
        drift[SURGE] += _INERTIA * ((after - speed) / max(passages, 1e-9)) ** 2
        drift[EXTRA] = (self.wander.slack * (after - speed)) ** 2 / min(max(lags, 1e-9), 1) / 2
        late = 1 / -math.expm1(-lags) - 1 / lags if lags > 1e-6 else 0.5
        return speed + late * (after - speed), by_speed + late * (by_after - by_speed)

    def _settle(self, step: _Step, speed: float, by_speed: np.ndarray) -> None:
        """Let the wake catch up with the speed, which takes about one passage."""
        (old, new, slopes, drift, passages), wander = step, self.wander
        share, unsettled = -math.expm1(-passages), speed - old[SETTLED]
        moving = old[EXTRA] - old[EXTRA_SETTLED]
        order = self.nominal @ new[self.parts[0]]  # so that a wrong gain cannot hide a command
        new[EXTRA] += share * old[TREND]
        new[TREND] *= 1 - share
        new[SETTLED] += share * unsettled
        new[EXTRA_SETTLED] += share * moving
        new[ORDER_SETTLED] += share * (order - old[ORDER_SETTLED])
        slopes[SETTLED] = share * by_speed
        slopes[EXTRA, TREND] = slopes[EXTRA_SETTLED, EXTRA] = share
        for lagging in (TREND, SETTLED, EXTRA_SETTLED):
            slopes[lagging, lagging] = 1 - share

        stirs = abs(speed - new[SETTLED]), abs(order - new[ORDER_SETTLED])
        new[STIR] = max(old[STIR] * (1 - share), *stirs)
        # What a change stirs up grows on its way out of the domain, so it outlasts the change.
        new[UNREST] = max(new[STIR], old[UNREST] + share * (_GROWTH * new[STIR] - old[UNREST]))

        # A speed that has been changing may go on changing, so the filter follows a ramp.
        drift[TREND] = (max(moving**2 - self.hush**2, 0) / 2 + 2 * old[TREND] ** 2) * share
        drift[EXTRA] += wander.speed**2 * passages
        drift[EXTRA] += (wander.slack * (unsettled - moving)) ** 2 * share / 2
        drift[LEVEL] = wander.level**2 * passages + unsettled**2 * share
        if isinstance(self.rhythm, Cycle):
            calm, stirred = wander.rhythm**2 * passages, unsettled**2 * share
            turn = self.rhythm.frequency * self.passage
            drift[self.parts[-1]] = 1e-6 * calm + (0.15 * turn) ** 2 * stirred
            drift[PITCH] = 1e-10 * calm + 0.06**2 * stirred
            drift[SWING] = 1e-8 * calm + 0.7**2 * stirred

    def _ramp(self, step: _Step) -> np.ndarray | float:
        """The covariance that ramps add while nobody watches. Otherwise the trend follows them,
        and allowing for them all the time would let a drifting sensor go on for longer."""
        (old, new, slopes, _, passages), wander = step, self.wander
        share = -math.expm1(-passages / wander.spell)
        slopes[EXTRA, RAMP], slopes[RAMP, RAMP] = share * wander.spell, 1 - share
        new[EXTRA] += share * wander.spell * old[RAMP]
        new[RAMP] *= 1 - share
        if not wander.ramp:
            return 0.0
        ways = np.array([slopes[:, RAMP], np.arange(len(old)) == RAMP])  # before it, and after
        return wander.ramp**2 * share * (2 - share) / 2 * ways.T @ ways

    def _turn(self, step: _Step, span: float, speed: float, by_speed: np.ndarray) -> np.ndarray:
        """Run the rhythm at the flow's speed. Returns the covariance that this adds to it."""
        (old, new, slopes, *_), rhythm, away = step, self.parts[-1], _departure(step.old)
        pitch = 1 + old[PITCH] + away * (old[PITCH_SLOPE] + away * self.pitch_curve)
        moved = self.rhythm.advance(old[rhythm], max(speed * pitch, 0.0) * span)
        new[rhythm], slopes[rhythm, rhythm], rates, renewal = moved
        by_time = by_speed * pitch
        by_time[PITCH], by_time[PITCH_SLOPE] = speed, speed * away
        slopes[rhythm] += rates[:, None] * (by_time * span)
        return renewal

    def features(self, belief: Belief, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the table weighs, and the factor on each sensor's sum."""
        terms, shapes, factors = self._terms(belief, inputs)[:3]
        return np.outer(terms, shapes).ravel(), factors

    def observe(self, belief: Belief, time: float, inputs: np.ndarray) -> Outlook:
        mean, (*_, eddies, rhythm), is_tap = belief.mean, self.parts, self.taps > 0
        terms, shapes, factors, by_rhythm, missed, speed, by_speed = self._terms(belief, inputs)
        table = self.table.reshape(len(is_tap), len(terms), -1)
        weights, by_term, features = terms @ table, table @ shapes, np.outer(terms, shapes).ravel()
        sums = by_term @ terms + np.sqrt(self.upheaval) * mean[eddies]

        by_factor = np.where(is_tap, 2 * mean[DENSITY] * speed, 1.0)
        slopes = (by_factor * sums + factors * by_term[:, 3])[:, None] * by_speed
        slopes[:, SETTLED] = factors * (
            by_term[:, 1] + 2 * terms[1] * by_term[:, 2] - by_term[:, 3]
        )
        slopes[:, rhythm] = factors[:, None] * (weights[:, 1:] @ by_rhythm)
        slopes[:, SWING] = factors * (weights[:, 1:] @ shapes[1:]) / max(1 + mean[SWING], 0.01)
        slopes[:, DENSITY] = is_tap * speed**2 * sums
        slopes[:, LEVEL] = slopes[:, SURGE] = self.taps
        np.fill_diagonal(slopes[:, eddies], factors * np.sqrt(self.upheaval))
        variance = self.doubts @ features @ features + weights[:, 1:] ** 2 @ missed
        variance += _LINGERS * self.upheaval * mean[UNREST] ** 2
        variance += (0.1 * terms[4] * self.taps) ** 2
        values = factors * sums + self.taps * (mean[LEVEL] + mean[SURGE])
        return Outlook(values, slopes, factors**2 * variance)

    def _terms(self, belief: Belief, inputs: np.ndarray) -> tuple:
        mean, (lagged, gains, *_, rhythm) = belief.mean, self.parts
        speed, by_speed = self.speed(mean)
        shapes, by_rhythm, missed = self.rhythm.shapes(
            mean[rhythm], belief.covariance[rhythm, rhythm]
        )
        away, swing, push = _departure(mean), max(1 + mean[SWING], 0.01), 0.0
        if self.commands.size:
            push = mean[gains] @ (self._scaled(inputs) - mean[lagged]) / max(self.wander.lag, 0.1)
        terms = np.array([1, away, away**2, speed - mean[SETTLED], push])
        factors = np.where(self.taps > 0, mean[DENSITY] * speed**2, speed)
        shapes = np.concatenate([[1.0], swing * shapes])
        return terms, shapes, factors, swing * by_rhythm, missed, speed, by_speed

    def _scaled(self, inputs: np.ndarray) -> np.ndarray:
        return np.clip((inputs - self.commands[0]) / self.commands[1], -100, 100)

    def guesses(self, belief: Belief, afresh: bool) -> list[Belief]:
        rhythm, cyclic = self.parts[-1], isinstance(self.rhythm, Cycle)
        if not (afresh or (cyclic and belief.covariance[-1, -1] > 0.5**2)):
            return []
        mean, covariance = belief.mean.copy(), belief.covariance.copy()
        mean[rhythm] = covariance[rhythm] = covariance[:, rhythm] = 0
        covariance[rhythm, rhythm] = np.eye(self.rhythm.size) * (0.3**2 if cyclic else 1)
        if not cyclic:
            return [Belief(mean, covariance)]
        phases = 2 * np.pi * np.arange(_PHASES) / _PHASES
        return [Belief(np.r_[mean[:-1], phase], covariance) for phase in phases]

    def describe(self, upset: int, before: np.ndarray, after: Belief, sound: np.ndarray) -> Finding:
        change, stds = after.mean - before, np.sqrt(np.abs(after.covariance.diagonal()))
        if not upset:
            speed = max(abs(self.speed(before)[0]), 1e-3)
            size = f"{change[EXTRA] / speed:+.1%} ± {stds[EXTRA] / speed:.1%}"
            return Finding(
                "speed",
                "process",
                f"The flow has changed with no command behind it: its speed by {size}. "
                "The sound sensors agree on that, as the physics requires.",
            )
        size = f"{change[DENSITY] / before[DENSITY]:+.1%} ± {stds[DENSITY] / before[DENSITY]:.1%}"
        if abs(change[DENSITY]) < 2 * stds[DENSITY]:
            return Finding(
                "pressure",
                "process",
                "The pressure has moved at the sound taps, but not clearly its differences.",
            )
        if doubt := self.doubt(np.zeros_like(sound), sound):
            return Finding("density", "undetermined", f"Pressure differences are {size}. {doubt}")
        return Finding(
            "density",
            "process",
            f"The density has changed by {size}: every sound pressure difference has changed by "
            "that much, and the velocity has not.",
        )

    def doubt(self, wrong: np.ndarray, sound: np.ndarray) -> str:
        is_tap = self.taps > 0
        if (wrong & ~is_tap).any() or not is_tap.any():
            return ""
        if np.count_nonzero(is_tap & (sound | wrong)) >= TAPS_FOR_DENSITY and sound[~is_tap].any():
            return ""
        return (
            "A change of density cannot be told from a sensor's gain without a trusted velocity "
            "and two independent pressure differences."
        )


def _departure(mean: np.ndarray) -> float:
    return min(max(mean[SETTLED] - 1, -_FURTHEST), _FURTHEST)
