"""Decide, for a switched plant, how it has switched, which sensors lie and what has really changed.

A fitted flow has two or three upsets, and `Contest` runs a rival filter for each. A network has
dozens, and its pumps switch. So here the rivals are traced along one filter, and are tried in full
only when their evidence nears the limit. The cheapest story is taken, and later steps may undo it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowmend.guarding.accounts import Account, Outcome, Sample
from flowmend.guarding.appeal import appealed
from flowmend.guarding.detection import Detector
from flowmend.guarding.estimator import Correction, correct, widened
from flowmend.guarding.plant import Belief, Upset
from flowmend.guarding.probation import judged
from flowmend.guarding.stories import Assumed, Hearing, Story, likeliest
from flowmend.guarding.switching import Scene, SwitchedPlant
from flowmend.guarding.tracing import LIVES, Faults, Trace

_LEAD, _PLAIN = 3.0, 12.0  # a faint fault waits for this lead over others, or this over the limit
_LASTING = 0.35  # of a sensor's noise, the error of the model that may not average out
_WATCHED = 0.3  # by which the gate is narrower for a sensor that was accused of late
_MOST_TRIED = 3


@dataclass(frozen=True, eq=False)
class Inquest:
    plant: SwitchedPlant
    detector: Detector
    price: float  # of one sensor going wrong, in log-likelihood
    spreads: np.ndarray  # (onsets, faults) how far the history's scores ran, over chance

    @cached_property
    def faults(self) -> Faults:
        return Faults.of(self.plant)

    @cached_property
    def floors(self) -> np.ndarray:
        """For each fault, the size that errors of the model may feign for good."""
        noise = np.sqrt(self.detector.habits.noise)[self.faults.sensors]
        return np.where(self.faults.sensors < 0, 0.02, _LASTING * noise)

    @cached_property
    def _harmless(self) -> np.ndarray:
        """An error of a stock that is too small to keep its sensor out for."""
        stocks = self.plant.stocks
        return 0.25 * (self.plant.scales @ (stocks != 0)) / np.maximum(stocks.sum(axis=0), 1e-12)

    def opening(self, belief: Belief) -> Account:
        """Its `sums` are fading counts of each sensor's slight errors and of its spells accused."""
        clean = Account.clean(belief, len(self.detector.gates), 0)
        return replace(clean, sums=clean.sums[:2], trace=self.faults.blank())

    def copies(self, past: np.ndarray) -> np.ndarray:
        """Only stuck readings. Days of a network may be alike, so older ones are not searched."""
        suspects = (past[:, 0] == past[:, 1]) & ~self.plant.resting(past[:, 0])
        lags = np.zeros(len(past), int)
        for sensor in np.flatnonzero(suspects & (self.detector.runs < past.shape[1])):
            lags[sensor] = (
                past[sensor, : int(self.detector.runs[sensor]) + 1] == past[sensor, 0]
            ).all()
        return lags

    def hearing(
        self, sample: Sample, span: float, doubted: np.ndarray, watched: np.ndarray | bool = False
    ) -> Hearing:
        readings = np.where(self.plant.binary, np.minimum(sample.readings, 1), sample.readings)
        trusted = np.where(doubted, np.nan, readings)
        scene = Scene(sample.time, span, trusted, doubted, sample.inputs, self.price)
        return Hearing(self.plant, scene, readings, self.detector.gates * (1 - _WATCHED * watched))

    def step(
        self, accounts: tuple[Account, ...], span: float, sample: Sample
    ) -> tuple[list[Outcome], np.ndarray]:
        """The account after a sample, in the form that `Contest.step` gives."""
        account, faults = accounts[0], self.faults
        doubted, (lapses, spells) = (account.accused > 0) | sample.copied, account.sums[:2]
        hearing = self.hearing(sample, span, doubted, spells > 1)
        first = self.plant.course(account.belief, hearing.scene)
        stories = likeliest(hearing, first)
        story = stories[0]
        before = account.trace if account.trace and span >= 0 else faults.blank()
        trace = faults.moved(before, story.course.slopes)
        heard, scores = self._heard(trace, story, story.result)
        for _ in range(2):
            suspected = self._suspected(story, trace, heard, scores)
            tried = [hearing.tried(story.course, (*story.assumed, *each)) for each in suspected]
            for plain in (s for s in stories[1:] if s.course is first and s.refused.any()):
                # The best course may have been bent to suit the fault.
                faulty = self._suspected(plain, trace, heard, scores)
                tried += [hearing.tried(first, each) for each in faulty]
            # A real change that leaves several sensors to be called liars has explained nothing.
            tried = [each for each in tried if each.assumed[-1].upset < 0 or each.refused.sum() < 2]
            if not tried or (best := min(tried, key=lambda s: s.cost)).cost >= story.cost:
                break
            story, stories, trace = best, [best], faults.blank()
            heard, scores = self._heard(trace, story, story.result)
        appeal = None
        if (doubted & ~sample.copied).any():
            appeal = appealed(self.hearing(sample, span, sample.copied), *accounts)
        if appeal and appeal.is_upheld(account, story.result):
            retrial: Story | None = appeal.story
        else:
            retrial = self._retried(account.belief, sample, story)
        if retrial:
            story, stories = retrial, [retrial]
            heard, scores = self._heard(faults.blank(), story, story.result)
            account = replace(account, accused=account.accused * ~story.result.used)

        result = _hedged(stories)
        was_accused = account.accused > 0
        # A slight error of a stock is let pass, unless there has just been one.
        slight = story.refused & story.allowed & (np.abs(result.errors) < self._harmless)
        slight &= lapses < 0.1
        account = replace(account, sums=np.array([lapses / 2 + slight, 0.9 * spells + was_accused]))
        account = judged(account, sample, result, story.refused & ~slight, self._harmless)
        if (freed := (was_accused | slight) & (account.accused == 0)).any():  # stocks may be astray
            jumps = self.plant.stocks[:, freed] * result.errors[freed]
            result = result._replace(belief=widened(result.belief, Upset("freed", jumps)))
        wrong, upsets = account.accused > 0, [f.upset for f in story.assumed if f.upset >= 0]
        belief, conditions = self.plant.settled(
            story.course, result.belief, story.about, upsets, wrong
        )
        trace = faults.renewed(heard, scores, wrong[faults.sensors] & (faults.sensors >= 0))
        account = replace(account, belief=belief, trace=trace, conditions=conditions)
        if appeal and wrong.any() and not retrial:
            rival = Outcome(appeal.account, appeal.story.result)
            return [Outcome(account, result), rival], np.array([0, np.inf])
        return [Outcome(account, result)], np.zeros(1)

    def _heard(self, trace: Trace, story: Story, result: Correction) -> tuple[Trace, np.ndarray]:
        heard = self.faults.heard(trace, story.forecast, story.outlook, result)
        return heard, self.faults.scores(heard, self.floors)

    def _retried(self, belief: Belief, sample: Sample, story: Story) -> Story | None:
        """A story that forgets all earlier verdicts, if it needs far fewer liars.

        One wrong verdict leads the estimate astray, and then others follow that keep it there.
        """
        scene, result = story.hearing.scene, story.result
        blamed = (np.abs(result.errors) > 4 * result.spreads) & ~result.used & ~sample.copied
        if blamed.sum() < 2 or not scene.doubted.any():
            return None
        hearing = self.hearing(sample, scene.span, sample.copied)
        belief = self.plant.pardoned(belief, sample.time, blamed)
        retrial = likeliest(hearing, self.plant.course(belief, hearing.scene), 2)[0]
        # A stock that is now believed only for want of a witness is as doubtful as before.
        unproved = self.plant.stocks.any(axis=0) & (
            np.abs(result.errors) < 4 * retrial.result.spreads
        )
        return (
            retrial if (retrial.refused | (blamed & unproved)).sum() <= blamed.sum() - 2 else None
        )

    def _suspected(
        self, story: Story, trace: Trace, heard: Trace, scores: np.ndarray
    ) -> list[tuple[Assumed, ...]]:
        """The few faults whose evidence has passed the limit, if it is time to choose."""
        faults, hearing, sudden = self.faults, story.hearing, (story.refused & story.allowed).any()
        if sudden:  # the readings that were left out have their say
            gates, noise = np.full(len(hearing.gates), np.inf), self.plant.noise
            allowed = story.allowed & ~self.plant.binary
            result = correct(story.forecast, story.outlook, hearing.readings, noise, allowed, gates)
            heard, scores = self._heard(trace, story, result)
        spreads = self.spreads.copy()
        spreads[1:] = np.where(heard.ages[1:] > LIVES[2], self.spreads[3], self.spreads[2])
        prices = np.where(trace.ages > 0, self.detector.limit, self.price) + faults.surcharges
        watched = (hearing.gates < self.detector.gates)[faults.sensors] & (faults.sensors >= 0)
        prices -= watched * self.price / 2
        gains = (scores / np.where(trace.ages > 0, spreads, spreads[0])) ** 2 / 2 - prices
        if gains.max() <= 0:
            return []
        # Which fault it is goes by the plain likelihood, which is the same for all.
        fits = heard.pulls**2 / (2 * heard.weights + 1e-12) - prices
        fits[gains < -self.price] = -np.inf
        onsets, fits, found = fits.argmax(axis=0), fits.max(axis=0), dict[tuple, int]()
        for fault in np.argsort(-fits)[: np.isfinite(fits).sum()].tolist():
            found.setdefault((faults.sensors[fault], faults.upsets[fault]), fault)
        first, *others = list(found.values())[:_MOST_TRIED]
        close = [fault for fault in others if fits[first] - fits[fault] < _LEAD]
        twins = [fault for fault in close if faults.sensors[fault] >= 0]
        is_clear = (
            not (close if faults.sensors[first] >= 0 else twins) and gains[:, first].max() > 0
        )
        if not (sudden or is_clear or gains.max() > _PLAIN):
            return []
        choices = [
            (self._assumed(story, trace, heard, onsets[f], f, prices),) for f in (first, *others)
        ]
        if faults.sensors[first] >= 0 and twins:
            # Where it is one sensor or another, neither is believed until later readings tell.
            none = np.zeros((len(faults.jumps), 1))
            also = [Assumed(faults.sensors[twin], -1, none[:, 0], none, -_LEAD) for twin in twins]
            return [(*choices[0], *also)]
        return [
            choice
            for choice, fault in zip(choices, (first, *others), strict=True)
            if (
                choice[0].upset >= 0 or trace.ages[onsets[fault], fault]
            )  # the gates saw to the rest
            and fits[fault] > min(0.7 * fits[first], fits[first] - self.price)
        ]

    def _assumed(
        self, story: Story, trace: Trace, heard: Trace, onset: int, fault: int, prices: np.ndarray
    ) -> Assumed:
        at, upset = (onset, fault), int(self.faults.upsets[fault])
        size = heard.pulls[at] / (heard.weights[at] + 1e-12)
        weight = trace.weights[at] + 1 / (size**2 + 1e-12)
        errors, earlier = trace.errors[:, onset, fault], trace.pulls[at] / weight
        doubts = errors[:, None] / np.sqrt(weight)
        if upset >= 0:
            jumps = self.plant.upsets[upset].jumps
            early = story.course.slopes @ jumps[:, 0] - jumps[:, 0]  # if it began within the step
            doubts = np.column_stack([doubts, size * early, size * jumps[:, 1:]])
        cost = prices[at] - earlier * trace.pulls[at] / 2
        cost += self.plant.odds(upset, size, story.course) if upset >= 0 else 0
        return Assumed(int(self.faults.sensors[fault]), upset, errors * earlier, doubts, cost)


def _hedged(stories: list[Story]) -> Correction:
    """The best story's correction, with its error bars widened by those that are nearly as good."""
    result = stories[0].result
    if len(stories) == 1:
        return result
    odds = np.exp([stories[0].cost - story.cost for story in stories])
    odds /= odds.sum()
    values = np.array([story.result.values for story in stories]) - result.values
    means = np.array([story.result.belief.mean for story in stories]) - result.belief.mean
    covariance = result.belief.covariance + means.T * odds @ means
    return result._replace(
        belief=replace(result.belief, covariance=covariance),
        variances=result.variances + odds @ values**2,
    )
