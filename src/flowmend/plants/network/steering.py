"""The ways in which a network may have switched in a step, and the odds of each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr

from flowmend.guarding.plant import Belief
from flowmend.guarding.switching import Course, Scene
from flowmend.plants.network.model import HOUR, Leg, Model, Tide
from flowmend.plants.network.rules import CLOSED, Urge
from flowmend.plants.network.stride import (
    AFTER_SAMPLE,
    AT_ONCE,
    Start,
    Stride,
    rates_of,
    stride,
    urges_of,
)
from flowmend.plants.network.witnesses import Witnesses

_FREE, _UNSEEN, _STILL = 3.0, 5.0, 2.0  # costs: a switch by hand; one not seen; disobeying still
_LOOSE, _SLOWING = 5.0, 0.1
_SLACK = 0.005  # of a tank's depth, the least doubt about the level at which a rule acts
_OPEN_QUESTION = 3.5  # deviations within which a switch that no tag shows is tried both ways
_SURE = 0.1  # a margin that a rule on a disbelieved level does not reach
_MOST_VARIANTS = 8


class Choices(NamedTuple):
    """What sets one course of a step apart from the others, mostly as `stride` takes it."""

    forced: dict[int, float]
    brimming: dict[int, float]
    detours: dict[int, float]
    loose: tuple[int, ...] = ()  # tanks that may have moved in some way that the model lacks
    slack: tuple[int, ...] = ()  # pumps that may have changed their speed


class Way(NamedTuple):
    """A course's detail."""

    step: "Step"
    choices: Choices
    stride: Stride
    leg: Leg
    ruled: np.ndarray  # the commands as the rules would now have them


@dataclass(frozen=True, eq=False)
class Step:
    """What all the courses of one step have in common."""

    model: Model
    witnesses: Witnesses
    scene: Scene
    prior: Belief
    before: Tide
    after: Tide
    clock: float  # at the start
    driven: dict[int, float]  # the commands of the links that follow inputs

    @cached_property
    def _shown(self) -> dict[int, bool]:
        return self.witnesses.running(self.scene.readings)

    @cached_property
    def _unread(self) -> np.ndarray:
        return ~self.witnesses.of_tanks(np.isfinite(self.scene.readings))

    @cached_property
    def _belief(self) -> Belief:
        """The prior, and what the switches that are seen tell of levels that are not."""
        belief, start = self.prior, self._start_of(self.prior)
        hydraulics, silent = self.model.hydraulics, self._unread & ~self._doubted
        if not (silent.any() and self._shown and start.span):
            return belief
        snapshot = hydraulics.snapshot(start.anchor, start.commands, start.brims)
        rise = rates_of(hydraulics, snapshot, start.point, start.span)[0] * start.span
        for switch, urge in urges_of(hydraulics, start, snapshot, start.point, rise).items():
            tank = self.witnesses.tank_of(urge.premise)
            if tank is None or not silent[tank] or switch not in self._shown:
                continue
            was_on, (_, sign, mark) = start.commands[switch] != CLOSED, urge.premise or (0, 0, 0)
            if belief.memo["blind"][switch] or was_on == (urge.command != CLOSED):
                continue
            ahead = max(sign * rise[tank], 0)
            edge = sign * mark - ahead * (start.timing != AFTER_SAMPLE)
            bounds = (edge, edge + ahead) if self._shown[switch] != was_on else (-np.inf, edge)
            belief = _within(belief, tank, sign, bounds, self._slack[tank] + 0.15 * ahead)
        return belief

    @cached_property
    def _doubted(self) -> np.ndarray:
        return self.witnesses.of_tanks(self.scene.doubted) & self._unread

    @cached_property
    def _slack(self) -> np.ndarray:
        return np.hypot(_SLACK * np.ptp(self.model.tuning.limits, axis=0), self.witnesses.blur)

    def _start_of(self, belief: Belief) -> Start:
        model, memo, levels = self.model, belief.memo, self.model.parts[0]
        variances = np.maximum(belief.covariance.diagonal()[levels], memo["ahead"] * ~self._unread)
        # A controller may be acting on a false level, and then its rules say nothing.
        stds = np.where(self._doubted, 1e3, np.sqrt(variances + self._slack**2))
        return Start(
            model.between(belief.mean, self.scene.span, self.before, self.after),
            memo["anchor"],
            memo["commands"],
            memo["ruled"],
            memo["brims"],
            self.witnesses.deviations(stds),
            model.tuning.obeys,
            self.clock,
            self.scene.span,
            model.tuning.timing,
            model.tuning.lag,
        )

    @cached_property
    def _start(self) -> Start:
        return self._start_of(self._belief) if self._unread.any() else self._start_of(self.prior)

    def first(self) -> Course:
        """As the tags show it, and as the rules have it for the rest."""
        start, rules = self._start, self.model.hydraulics.rules
        forced, brimming = dict(self.driven), self.witnesses.brims(self.scene.readings)
        vague: dict[int, float] = {}
        for switch, is_on in self._shown.items():
            ons = [command for command in rules.commands[switch] if command != CLOSED]
            now = start.commands[switch]
            command = CLOSED if not is_on else now if now != CLOSED else ons[0]
            # Which of several settings a link has is for its rules to say.
            (vague if is_on and len(ons) > 1 else forced).setdefault(switch, command)
        course = self.course(Choices(forced, brimming, {}))
        shut = {s: c for s, c in vague.items() if course.detail.stride.commands[s] == CLOSED}
        return self.course(Choices(shut | forced, brimming, {})) if shut else course

    def course(self, choices: Choices) -> Course:
        model, start, loose = self.model, self._start, choices.loose
        belief = self._belief if self._unread.any() else self.prior
        made = stride(model.hydraulics, start, *choices[:3])
        levels, _, speeds, leaks, _ = model.parts
        jolts = np.array(made.jolts).reshape(len(made.jolts), levels.stop).T
        if self._doubted.any():  # its controller may do anything, and more than once
            wild = np.hypot(0.5 * np.linalg.norm(jolts, axis=1), 0.3 * made.kicks[0])
            jolts = np.hstack([jolts, np.diag(wild)[:, self._doubted]])
        if (unsure := made.legs[0].snapshot.unsure[model.hydraulics.inflows]).any():
            wild = np.ptp(model.tuning.limits, axis=0) * min(start.span / HOUR / 8, 0.5)
            jolts = np.hstack([jolts, np.diag(wild * unsure)])
        if (filled := made.brims != start.brims).any():  # or perhaps not quite
            stds = np.sqrt(belief.covariance.diagonal()[levels])
            short = filled * made.brims * stds / 2 * np.exp(-np.abs(made.excess) / (stds + 1e-9))
            jolts = np.hstack([jolts, np.diag(short)])
        if loose:
            jolts = np.hstack([jolts, np.diag(self._looseness(made))[:, loose]])
        leg = Leg(start.span, made.levels, start.point, made.reach, jolts, made.kicks)
        mean, slopes, sources, which = model.motion(leg, belief.mean, self.before, self.after)
        variances = model.tuning.variances[which]
        variances[: len(belief.memo["unrest"])] *= belief.memo["unrest"]
        covariance = slopes @ belief.covariance @ slopes.T + sources * variances @ sources.T
        covariance[levels, levels] += jolts @ jolts.T
        if choices.slack:  # each by itself, or all together
            jumps = _SLOWING * slopes[:, speeds][:, choices.slack]
            jumps = np.c_[jumps, jumps.sum(axis=1)]
            covariance += jumps @ jumps.T
        index = np.arange(leaks.start, leaks.stop)
        covariance[index, index] += (0.05 * mean[leaks]) ** 2 * start.span / HOUR
        cost, ruled = self._cost(made, covariance.diagonal()[levels])
        for switch in choices.detours:  # unless a rule called it back
            margin = made.urges.get(switch, Urge()).margin
            cost += _FREE * (margin < _SURE) + self.scene.price * (margin < -2)
        cost += _LOOSE * bool(loose) + self.scene.price * bool(choices.slack)
        way = Way(self, choices, made, leg, ruled)
        return Course(
            cost,
            Belief(mean, (covariance + covariance.T) / 2, belief.memo),
            slopes,
            way,
        )

    def _looseness(self, made: Stride) -> np.ndarray:
        """A switch may have been at any moment, and a level that nobody sees may be astray. A tank
        at its brim opens and shuts by turns, which its neighbours feel."""
        hydraulics, depths = self.model.hydraulics, np.ptp(self.model.tuning.limits, axis=0)
        districts = hydraulics.zones.districts[hydraulics.tanks]
        beside = np.isin(districts, districts[(self._start.brims != 0) | (made.brims != 0)])
        return 0.25 * made.kicks[1] + depths * (0.15 * self._unread + 0.06 * beside + 0.012)

    def _cost(self, made: Stride, variances: np.ndarray) -> tuple[float, np.ndarray]:
        start, memo, price = self._start, self.prior.memo, self.scene.price + 1
        ruled, total = made.commands.copy(), 0.0
        stirred = {s for s, urge in made.urges.items() if urge.margin > -4}
        changed = (made.commands != start.commands) | (start.ruled != start.commands)
        changed |= np.abs(made.commands - memo["homes"]) > 0
        for switch in stirred.union(np.flatnonzero(changed).tolist()).difference(self.driven):
            command, urge = made.commands[switch], made.urges.get(switch, Urge())
            if not start.obeys[switch]:
                total += _FREE * (command != start.commands[switch])
                continue
            margins = {start.ruled[switch]: -urge.margin, urge.command: urge.margin}
            cost = -float(log_ndtr(margins.get(command, -np.inf)))
            watched = self.witnesses.watched[switch]
            if not np.isnan(home := memo["homes"][switch]):
                ruled[switch] = home
                total += (command != home) * (
                    _STILL if command == start.commands[switch] else price
                )
            elif memo["blind"][switch] or self._doubted[watched].any():
                total += min(cost, _FREE)
            elif memo["since"][switch] < 3 or self._unread[watched].any():
                total += min(cost, _UNSEEN)
            else:
                is_again = command == start.commands[switch] != start.ruled[switch]
                total += min(cost, _STILL if is_again else price)
                if cost > (_STILL if is_again else price):
                    ruled[switch] = urge.command if urge.margin > 0 else start.ruled[switch]
        margins = np.where(made.brims, 1, -1) * made.excess / np.sqrt(variances + self._slack**2)
        return total + np.minimum(-log_ndtr(margins[margins < -1]), _UNSEEN).sum(), ruled

    def ruled(self, way: Way, point: np.ndarray) -> np.ndarray:
        """The way's own, less the faults that are none at the point where the step has ended."""
        made, hydraulics, ruled = way.stride, self.model.hydraulics, way.ruled.copy()
        if (ruled != made.commands).any():
            end = self._start._replace(ruled=way.ruled, clock=self.clock + self.scene.span, span=0)
            snapshot, still = made.legs[-1].snapshot, np.zeros(len(made.levels))
            for switch, urge in urges_of(hydraulics, end, snapshot, point, still).items():
                if urge.command == made.commands[switch] and urge.margin > 0:
                    ruled[switch] = urge.command
        return ruled

    def variants(self, way: Way, troubled: np.ndarray | None) -> Iterator[Course]:
        """Each course is offered once, though several may lead to it."""
        for choices in self._departures(way, troubled):
            key = *(frozenset(each.items()) for each in choices[:3]), *choices[3:]
            if key not in self._offered:
                self._offered.add(key)
                yield self.course(choices)

    @cached_property
    def _offered(self) -> set[tuple]:
        return set()

    def _departures(self, way: Way, troubled: np.ndarray | None) -> Iterator[Choices]:
        made, start, memo, old = way.stride, self._start, self.prior.memo, way.choices
        rules, witnesses, ranks = self.model.hydraulics.rules, self.witnesses, {}
        unseen = set(range(len(rules.switches))).difference(self._shown, self.driven)
        for switch in unseen:
            margin = abs(made.urges.get(switch, Urge()).margin)
            if margin < _OPEN_QUESTION or not start.obeys[switch] or memo["since"][switch] < 2:
                ranks[switch] = min(margin, _OPEN_QUESTION)
        own, nearby = ([], []) if troubled is None else witnesses.bearing(troubled)
        if troubled is not None:
            odd = np.flatnonzero(way.ruled != made.commands).tolist()
            odd += [
                s
                for s, u in made.urges.items()
                if (u.margin > 0) != (u.command == made.commands[s])
            ]
            ranks = dict.fromkeys(unseen.intersection(nearby), 5.0) | ranks
            if troubled.sum() > 1:  # then the link's own tags may be the ones that lie
                ranks = dict.fromkeys(nearby, 6.0) | ranks
            suspects = (witnesses.kin > 0) @ (
                self.scene.doubted | (troubled * (troubled.sum() > 1))
            )
            ranks |= dict.fromkeys(witnesses.bearing(suspects)[0], 0.0)
            ranks |= dict.fromkeys([*own, *odd], -1.0)
        if not np.isfinite(self.scene.readings).any():
            ranks = {switch: rank for switch, rank in ranks.items() if rank < 2}
        for switch in sorted(ranks.keys() - self.driven.keys(), key=ranks.__getitem__)[
            :_MOST_VARIANTS
        ]:
            for command in [c for c in rules.commands[switch] if c != made.commands[switch]][:3]:
                yield old._replace(forced=old.forced | {switch: command})
        if start.timing == AT_ONCE:
            for switch, urge in made.urges.items():  # there and back, between two rows
                stays = (
                    made.commands[switch] == start.commands[switch] and switch not in self.driven
                )
                if stays and urge.margin > _SURE * (-1 if switch in nearby else 1):
                    yield old._replace(detours=old.detours | {switch: urge.command})
        if troubled is not None and troubled.sum() > 1 and not old.slack:
            running = np.flatnonzero(made.commands[: len(self.model.tuning.speeds)] != CLOSED)
            if pumps := tuple(sorted({*running.tolist()} & {*own})):
                yield old._replace(slack=pumps)
        if troubled is not None and not old.loose:
            for tanks in (witnesses.of_tanks(troubled), self._unread):
                if tanks.any():
                    yield old._replace(loose=tuple(np.flatnonzero(tanks).tolist()))
        low, high = self.model.tuning.limits
        stds = np.sqrt(memo["ahead"] + self._slack**2)
        near = np.abs(made.excess) < 2 * stds
        if troubled is not None:
            near = made.excess > -6 * stds - 0.15 * (high - low) * self._unread
        nearest = np.argsort(np.abs(made.excess) / stds)
        for tank in nearest[near[nearest]][: _MOST_VARIANTS // 2].tolist():
            if troubled is not None or tank not in old.brimming:
                side = 1.0 if 2 * made.levels[tank] > low[tank] + high[tank] else -1.0
                yield old._replace(brimming=old.brimming | {tank: side * (not made.brims[tank])})


def _within(
    belief: Belief, state: int, sign: float, bounds: tuple[float, float], slack: float
) -> Belief:
    """The belief, given that `sign` times a state lies within bounds that are a little vague."""
    variance = belief.covariance[state, state] + slack**2
    std = math.sqrt(variance)
    low, high = (np.clip((bound - sign * belief.mean[state]) / std, -40, 40) for bound in bounds)
    low, high = low - 1e-3, high + 1e-3
    if low > 6 or high < -6 or (low < -3 and high > 3):
        return belief
    mass = ndtr(high) - ndtr(low)
    first, last = (math.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) / mass for z in (low, high))
    shift = first - last
    shrunk = min(max(shift**2 - low * first + high * last, 0), 1)
    column = belief.covariance[state] / std
    covariance = belief.covariance - shrunk * np.outer(column, column)
    return replace(belief, mean=belief.mean + sign * shift * column, covariance=covariance)
