"""An EPANET network as a plant that switches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from flowmend.guarding.plant import Belief, Outlook, Upset
from flowmend.guarding.switching import Condition, Course, Scene
from flowmend.plants.network.hydraulics import Snapshot
from flowmend.plants.network.model import HOUR, Model, Sight
from flowmend.plants.network.rules import CLOSED
from flowmend.plants.network.steering import Step, Way
from flowmend.plants.network.troubles import OFF_SPEED, troubles
from flowmend.plants.network.upsets import FASTEST, odds_of, upsets_of
from flowmend.plants.network.witnesses import Witnesses
from flowmend.plants.network.zones import DAY
from flowmend.readings.historian.clocks import Clock

_BREAK = 2 * DAY  # a gap after which the levels are taken to be unknown
_ADRIFT = 0.15  # the slow departure that such a gap may bring
_UNTRIED = 0.15  # the error of a loss of head beyond the greatest in the history
_SURGE, _SETTLING = 0.03, 900.0  # the share of a switch's jump that is left unsettled, and how long
_ROUGH = 0.02  # of a reading's swing
_ASTRAY = 0.005
_OVERSHOOT = 0.03  # of a tank's depth or a pump's speed, by which a linearisation may pass it
_SPEEDS = (0.6, 1.04)  # between which a pump is likely to turn
_CREDIT = 6.0
_LEARNING = 0.1  # the share of a day's departure that the profile takes up
_CALMING = 12 * HOUR  # the memory of the demands' unrest


@dataclass(frozen=True, eq=False)
class NetworkPlant:
    model: Model
    clock: Clock
    start: float  # the time of day at a time of zero
    driven: list[int]  # the link that each input commands

    @cached_property
    def witnesses(self) -> Witnesses:
        return Witnesses(self.model)

    @property
    def noise(self) -> np.ndarray:
        return self.model.noise

    @cached_property
    def binary(self) -> np.ndarray:
        return self.model.tags.measures == "status"

    @cached_property
    def stocks(self) -> np.ndarray:
        tanks = self.witnesses.tanks / self.model.tags.factors
        return np.vstack([tanks, np.zeros((len(self.scales) - len(tanks), tanks.shape[1]))])

    @cached_property
    def scales(self) -> np.ndarray:
        levels, *_, slow = self.model.parts
        scales = np.zeros(slow.stop)
        scales[levels] = 0.1 * np.ptp(self.model.tuning.limits, axis=0)
        scales[slow][: self.model.hydraulics.loads.shape[1]] = 0.1
        return scales

    @cached_property
    def upsets(self) -> tuple[Upset, ...]:
        return upsets_of(self.model)

    @property
    def kin(self) -> np.ndarray:
        return self.witnesses.kin

    @cached_property
    def credit(self) -> np.ndarray:
        """A meter on a pipe or a valve has no curve to check it, and every leak moves it."""
        on_pump = self.witnesses.links[: len(self.model.hydraulics.pumps.links)].any(axis=0)
        return _CREDIT * (self._corrected[0] & ~on_pump)

    @cached_property
    def _ruleless(self) -> np.ndarray:
        rules = self.model.hydraulics.rules
        return ~np.isin(np.arange(len(rules.switches)), [each.switch for each in rules.triggers])

    def odds(self, upset: int, size: float, course: Course) -> float:
        lying = self.witnesses.homes[course.detail.step.scene.doubted]
        return odds_of(self.model, self.upsets[upset], size, course.belief.mean, lying)

    def absurdity(self, course: Course, mean: np.ndarray) -> float:
        """Levels beyond a brim or well short of one that holds them, and very odd speeds."""
        (levels, _, speeds, *_), (low, high) = self.model.parts, self.model.tuning.limits
        shares, brims = (mean[levels] - low) / (high - low), course.detail.stride.brims
        over = np.maximum(np.abs(shares - 0.5) - 0.5, 0.4 * np.abs(brims) - brims * (shares - 0.5))
        off = np.maximum(mean[speeds] - _SPEEDS[1], _SPEEDS[0] - mean[speeds])
        over, off = (np.maximum(each, 0) / _OVERSHOOT for each in (over, off))
        return float(4 * np.log1p(over**2 / 8).sum() + off @ off / 2)

    def resting(self, readings: np.ndarray) -> np.ndarray:
        return self.witnesses.resting(readings)

    def doubt(self, wrong: np.ndarray, sound: np.ndarray) -> str:
        if (self.model.tags.measures[wrong] != "pressure").any() or wrong.sum() < 2:
            return ""
        return "A pipe or a valve that was closed nearby would look much the same."

    def local(self, time: float) -> float:
        """The time on the wall."""
        if self.clock.zone is None:
            return time + self.start
        ahead = datetime.fromtimestamp(time - self.clock.shift, self.clock.zone).utcoffset()
        return time - self.clock.shift + (ahead or timedelta()).total_seconds()

    def afresh(self, time: float, known: Belief | None = None) -> Belief:
        """A belief with the levels and the switches unknown, and the rest as was `known`."""
        model, (levels, quick, speeds, leaks, slow) = self.model, self.model.parts
        tuning, rules = model.tuning, model.hydraulics.rules
        mean, stds, switches = np.zeros(slow.stop), np.zeros(slow.stop), len(rules.switches)
        mean[levels], stds[levels] = tuning.limits.mean(axis=0), np.ptp(tuning.limits, axis=0) / 2
        mean[speeds], stds[speeds], stds[slow], stds[quick] = 1, tuning.speeds, _ADRIFT, _ADRIFT
        habits = np.zeros((len(tuning.profile) // 7, tuning.profile.shape[1]))
        memo = {
            "anchor": model.point(mean, model.tide(self.local(time))),
            "commands": rules.initial,
            "ruled": rules.initial,
            # Of a link that has no rule: how it has stood ever since it was first seen.
            "homes": known.memo["homes"] if known else np.full(switches, np.nan),
            "brims": np.zeros(levels.stop),
            "blind": np.ones(switches, bool),  # whether a link's state is a guess
            "since": np.zeros(switches),  # steps since it switched unseen
            "ahead": stds[levels] ** 2,  # the variance of the last forecast of each level
            "habits": known.memo["habits"] if known else habits,
            "unrest": np.ones(model.kinds["quick"].stop),  # a factor on each quick variance
            "leaked": np.full(leaks.stop - leaks.start, -1e300),  # when each site was last raised
            "strain": np.zeros(2),  # how long the model has fitted ill, and when to say so again
        }
        return Belief(mean, np.diag(stds**2), memo)

    def pardoned(self, belief: Belief, time: float, blamed: np.ndarray) -> Belief:
        (levels, _, speeds, leaks, _), mean = self.model.parts, belief.mean.copy()
        mean[levels.stop :], mean[speeds] = 0, 1
        stds = belief.mean - mean
        stds[speeds] = np.minimum(stds[speeds], 0)
        stds[leaks] *= belief.memo["leaked"].max() < time - _BREAK  # older ones may be real
        shares = np.where(self.witnesses.of_tanks(blamed), 0.5, 0.015)  # neighbours stray a little
        stds[levels] = shares * np.ptp(self.model.tuning.limits, axis=0)
        memo = belief.memo | {
            "ruled": belief.memo["commands"],
            "blind": belief.memo["blind"] | True,
        }
        return Belief(mean, belief.covariance + np.diag(stds**2), memo)

    def course(self, belief: Belief, scene: Scene) -> Course:
        longest = max(self.model.tuning.interval, HOUR)
        if not 0 <= scene.span <= max(_BREAK, 3 * longest):
            belief, scene = self.afresh(scene.time, belief), scene._replace(span=0.0)
        slopes, count = None, max(round(scene.span / longest), 1)
        scene = scene._replace(span=scene.span / count)
        for left in range(count - 1, 0, -1):  # through a gap
            unread = np.full(len(scene.readings), np.nan)
            part = scene._replace(time=scene.time - left * scene.span, readings=unread)
            course = self._step(belief, part).first()
            belief = self.settled(course, course.belief, course.belief.mean, [], scene.doubted)[0]
            slopes = course.slopes if slopes is None else course.slopes @ slopes
        course = self._step(belief, scene).first()
        return course if slopes is None else course._replace(slopes=course.slopes @ slopes)

    def _step(self, belief: Belief, scene: Scene) -> Step:
        model, rules = self.model, self.model.hydraulics.rules
        clocks = self.local(scene.time - scene.span), self.local(scene.time)
        before, after = (model.tide(clock, belief.memo["habits"]) for clock in clocks)
        driven = {
            rules.switches.index(link): rules.command(link, float(value))
            for link, value in zip(self.driven, scene.inputs, strict=True)
        }
        return Step(model, self.witnesses, scene, belief, before, after, clocks[0], driven)

    def variants(self, course: Course, troubled: np.ndarray | None) -> Iterator[Course]:
        return course.detail.step.variants(course.detail, troubled)

    def snapshot(self, way: Way, about: np.ndarray | None) -> Snapshot:
        point = way.stride.anchor if about is None else self.model.point(about, way.step.after)
        return self.model.hydraulics.snapshot(point, way.stride.commands, way.stride.brims)

    def features(self, way: Way, snapshot: Snapshot) -> np.ndarray:
        """(sensors, features) of the correction: metres for a pressure, and 3% of a flow."""
        tags, tuning = self.model.tags, self.model.tuning
        values, features = (
            snapshot.values[: len(tags.names)] * tags.factors,
            np.ones(tuning.bends.shape),
        )
        features[:, 1] = np.minimum(np.maximum((values - tuning.centres) / tuning.swings, -2), 2)
        features[:, 2:] = (way.stride.commands[tuning.telling] != CLOSED) - 0.5
        is_flow, is_tap = self._corrected
        return features * (0.03 * values * is_flow + is_tap * tags.factors)[:, None]

    @cached_property
    def _corrected(self) -> list[np.ndarray]:
        return [self.model.tags.measures == kind for kind in ("flow", "pressure")]

    def sight(self, way: Way, about: np.ndarray | None) -> Sight:
        hydraulics, tags, tuning = self.model.hydraulics, self.model.tags, self.model.tuning
        count = len(tags.names)
        snapshot, factors, pumps = self.snapshot(way, about), tags.factors, hydraulics.pumps.links
        values, commands = snapshot.values[:count] * factors, way.stride.commands
        slopes, features = snapshot.slopes[:count] * factors[:, None], self.features(way, snapshot)
        if about is None:  # the linearisation's own error outweighs the rest
            rough = (_ROUGH * tuning.swings + 1e3 * snapshot.unsure[:count]) ** 2
            none = np.zeros((5, count, count))
            return Sight(snapshot.point, values, slopes, rough, none[0], none[1:], features)
        jumps = (way.stride.legs[0].snapshot.values - snapshot.values)[:count] * ~self.binary
        live, losses = (
            snapshot.live[snapshot.live < count],
            np.abs(snapshot.losses) * hydraulics.pipes,
        )
        untried = np.flatnonzero(losses > 1.2 * tuning.seen + 0.01)
        by_link, shared = snapshot.linked[:, : len(live)], np.zeros((5, count, count))
        errors = (
            snapshot.nodal[:, : len(live)] * snapshot.demands[:, None],
            by_link * losses[:, None],
            by_link[pumps] * snapshot.losses[pumps, None],
            by_link[untried] * (_UNTRIED * (losses - tuning.seen)[untried, None]),
        )
        for total, error in zip((*shared[:3], shared[4]), errors, strict=True):
            total[live[:, None], live] = error.T @ error
        shared[3] = jumps * jumps[:, None] * np.isfinite(way.stride.calm)
        shared *= factors * factors[:, None]
        unsure = snapshot.unsure[:count] * (np.abs(tuning.centres) + 10 * tuning.swings) ** 2
        # A pump that cannot lift its water is shut in EPANET, though it may be shown as running.
        unsure += self.binary & (values == 0) & ((commands != CLOSED) @ self.witnesses.links)
        surges = _SURGE * np.exp(-way.stride.calm / _SETTLING) * jumps * factors
        unsure += surges**2 * (self._corrected[0] | self._corrected[1])
        return Sight(snapshot.point, values, slopes, unsure, shared[4], shared[:4], features)

    def observe(self, course: Course, belief: Belief, about: np.ndarray | None) -> Outlook:
        way = course.detail
        return Outlook(*self.model.outlook(self.sight(way, about), belief.mean, way.step.after))

    def settled(
        self,
        course: Course,
        belief: Belief,
        about: np.ndarray,
        upsets: list[int],
        wrong: np.ndarray,
    ) -> tuple[Belief, tuple[Condition, ...]]:
        model, way, old = self.model, course.detail, belief.memo
        (levels, quick, speeds, *_), scene, made = model.parts, way.step.scene, way.stride
        mean, covariance, (low, high) = belief.mean.copy(), belief.covariance, model.tuning.limits
        mean[levels] = np.minimum(np.maximum(mean[levels], low), high)
        mean[speeds] = np.minimum(mean[speeds], 1 + FASTEST + 3 * model.tuning.speeds)
        if (excess := covariance.diagonal()[levels] * (2.5 / (high - low)) ** 2).max(initial=0) > 1:
            shrink = np.ones(len(mean))
            shrink[levels] = np.maximum(excess, 1) ** -0.5
            covariance = covariance * shrink * shrink[:, None]

        if not (is_calm := not (upsets or wrong.any())):  # demands may be led astray meanwhile
            drift = np.zeros(len(mean))
            drift[model.parts[-1]] = _ASTRAY**2 * scene.span / HOUR
            covariance = covariance + np.diag(drift)

        # A pump that has stopped may start again at its old speed, or at the right one.
        index = np.arange(speeds.start, speeds.stop)[made.commands[: len(mean[speeds])] == CLOSED]
        doubts = np.zeros(len(mean))
        index = index[np.abs(mean[index] - 1) > OFF_SPEED]
        doubts[index] = (mean[index] - 1) ** 2
        covariance, mean[index] = covariance + np.diag(doubts), 1

        # The profile follows the seasons, and the error bars follow days of unrest.
        habits, slots = old["habits"].copy(), len(old["habits"])
        learned = _LEARNING * min(scene.span * slots / DAY, 1) * np.clip(mean[quick], -0.3, 0.3)
        learned *= is_calm
        habits[model.slot(self.local(scene.time)) % slots] += learned
        mean[quick] -= learned
        forecast = course.belief.covariance.diagonal()
        expected = np.maximum(forecast[quick] - belief.covariance.diagonal()[quick], 0)
        news = (belief.mean - course.belief.mean)[quick] ** 2
        surprise = (np.minimum(news, 16 * expected) - expected) / forecast[quick]
        surprise = np.r_[surprise, np.full(len(old["unrest"]) - len(news), surprise.mean())]
        pace = min(max(scene.span / _CALMING, 0.03), 0.2)
        unrest = np.clip(old["unrest"] * (1 + pace * surprise) ** is_calm, 1, 100)

        seen = self.witnesses.links @ np.isfinite(scene.readings)
        tagged = self.witnesses.links.any(axis=1)
        switched = made.commands != old["commands"]
        memo = old | {
            "anchor": model.point(about, way.step.after),
            "commands": made.commands,
            "ruled": way.step.ruled(way, model.point(mean, way.step.after)),
            "homes": np.where(
                np.isnan(old["homes"]) & seen & self._ruleless, made.commands, old["homes"]
            ),
            "brims": made.brims,
            "blind": ~seen & (tagged | ~np.isfinite(scene.readings).any()),
            "since": np.where(seen, 9, (old["since"] + 1) * ~switched),
            "ahead": forecast[levels],
            "habits": habits,
            "unrest": unrest,
        }
        return troubles(
            model,
            self.witnesses,
            replace(belief, mean=mean, covariance=covariance, memo=memo),
            scene,
            upsets,
            wrong,
        )
