"""Decide, for a switched plant, how it has switched, which sensors lie and what has really changed.

A fitted flow has two or three upsets, and `Contest` runs a rival filter for each. A network has
dozens, and its pumps switch. So here the rivals are traced along one filter, and are tried in full
only when their evidence nears the limit. The cheapest story is taken, and later steps may undo it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowmend.guarding.accounts import Account, Outcome, Sample
from flowmend.guarding.appeal import Appeal, appealed
from flowmend.guarding.detection import Detector
from flowmend.guarding.estimator import Correction, correct, widened
from flowmend.guarding.parole import paroled, reviewed
from flowmend.guarding.plant import Belief, Upset
from flowmend.guarding.probation import judged
from flowmend.guarding.stories import Assumed, Hearing, Story, likeliest
from flowmend.guarding.switching import Scene, SwitchedPlant
from flowmend.guarding.tracing import LIVES, Faults, Trace

_LEAD, _PLAIN = 3.0, 12.0  # a faint fault waits for this lead over others, or this over the limit
_LASTING = 0.35  # of a sensor's noise, the error of the model that may not average out
_WATCHED = 0.3  # by which the gate is narrower for a sensor that was accused of late
_SHARED = (
    0.12,
    0.35,
)  # of a stock's error, the estimate's part: alone, and while another is doubted
_MOST_TRIED = 3
_RETRIED = 3  # readings between retrials, while no further sensor is refused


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
    def _stocked(self) -> np.ndarray:
        return np.asarray(self.plant.stocks.any(axis=0))

    @cached_property
    def _harmless(self) -> np.ndarray:
        """An error of a stock that is too small to keep its sensor out for."""
        stocks = self.plant.stocks
        return 0.25 * (self.plant.scales @ (stocks != 0)) / np.maximum(stocks.sum(axis=0), 1e-12)

    def opening(self, belief: Belief) -> Account:
        """Its `sums` all fade: of each sensor's slight errors, of its readings while accused, and
        of the errors by which it has dragged the estimate along."""
        clean = Account.clean(belief, len(self.detector.gates), 0)
        return replace(clean, sums=clean.sums[:3], trace=self.faults.blank())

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
        gates = self.detector.gates * (1 - _WATCHED * watched)
        return Hearing(self.plant, scene, readings, gates, gates < self.detector.gates)

    def step(
        self, accounts: tuple[Account, ...], span: float, sample: Sample
    ) -> tuple[list[Outcome], np.ndarray]:
        """The accounts after a sample, in the form that `Contest.step` gives."""
        account, *rivals = accounts
        appeal, wary = None, next((each for each in rivals if each.parole is not None), None)
        if ((account.accused > 0) & ~sample.copied).any():
            earlier = next((each for each in rivals if each is not wary), None)
            hearing = self.hearing(sample, span, sample.copied)
            appeal = appealed(hearing, self.faults, account, earlier)
        leader, story = self._advanced(account, span, sample, appeal)
        outcomes, wrong = [leader], leader.account.accused > 0
        if (freed := (account.accused > 0) & ~wrong & self._stocked).any():
            wary = wary if wary and np.all(wary.parole, where=freed) else paroled(account, freed)
        if wary and span >= 0:
            outcome, own = self._advanced(wary, span, sample)
            outcomes = reviewed(leader, story, outcome, own, wary, self._harmless)
        if appeal and story is not appeal.story and outcomes[0].account.accused.any():
            outcomes.append(Outcome(appeal.account, appeal.story.result))
        return outcomes, np.array([0, np.inf, np.inf][: len(outcomes)])

    def _advanced(
        self, account: Account, span: float, sample: Sample, appeal: Appeal | None = None
    ) -> tuple[Outcome, Story]:
        """One account after the sample, and the story that it has taken."""
        faults, doubted = self.faults, (account.accused > 0) | sample.copied
        hearing = self.hearing(sample, span, doubted, account.sums[1] > 1)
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
        retrial = None
        if appeal and appeal.is_upheld(account, story.result, self.spreads[2], self._harmless):
            retrial = appeal.story
        elif account.parole is None and (doubted.any() or account.conditions):
            is_due = story.refused.any() or account.accused.max() % _RETRIED == 1
            retrial = self._retried(account.belief, sample, story) if is_due else None
        if retrial:
            story, stories = retrial, [retrial]
            heard, scores = self._heard(faults.blank(), story, story.result)
            account = replace(account, accused=account.accused * ~story.result.used)

        account, result = self._sentenced(account, sample, stories, doubted, appeal)
        wrong, upsets = account.accused > 0, [f.upset for f in story.assumed if f.upset >= 0]
        belief, conditions = self.plant.settled(
            story.course, result.belief, story.about, upsets, wrong
        )
        moves = story.outlook.slopes @ (belief.mean - result.belief.mean)  # back between the brims
        result = result._replace(values=result.values + moves * self._stocked)
        trace = faults.renewed(heard, scores, wrong[faults.sensors] & (faults.sensors >= 0))
        account = replace(account, belief=belief, trace=trace, conditions=conditions)
        return Outcome(account, result), story

    def _sentenced(
        self,
        account: Account,
        sample: Sample,
        stories: list[Story],
        doubted: np.ndarray,
        appeal: Appeal | None,
    ) -> Outcome:
        """With sensors accused and taken back as the first story has it."""
        story, result, (lapses, spells, drags) = stories[0], _hedged(stories), account.sums
        was_accused = account.accused > 0
        # A slight error of a stock is let pass, unless there has just been one.
        slight = story.refused & story.allowed & (np.abs(result.errors) < self._harmless)
        slight &= lapses < 0.1
        # Any lie may agree with a vague stand-in, so such a stock must also follow its own course.
        kept = self._stocked & (result.spreads > 2 * self._harmless) & (account.agreed < 3)
        kept &= not (appeal and appeal.account.age > 1)
        kept |= account.parole is not None and account.parole > 0
        refused = story.refused & ~slight
        account = judged(account, sample, result, refused, self._harmless, kept & was_accused)
        wrong = account.accused > 0
        # A stock may be astray when its sensor is taken back, and dragged when that is caught.
        freed, caught = (was_accused | slight) & ~wrong, wrong & ~was_accused
        if freed.any() or caught.any():
            share = _SHARED[1] if (doubted & self._stocked).any() else _SHARED[0]
            strays = freed * result.errors + caught * np.hypot(drags, share * result.errors)
            result = _strayed(result, self.plant.stocks, strays)
        drags = 0.7 * drags * ~wrong + result.errors * result.used
        sums = np.array([lapses / 2 + slight, 0.9 * spells + was_accused, drags])
        return Outcome(replace(account, sums=sums), result)

    def _heard(self, trace: Trace, story: Story, result: Correction) -> tuple[Trace, np.ndarray]:
        heard = self.faults.heard(trace, story.forecast, story.outlook, result)
        return heard, self.faults.scores(heard, self.floors)

    def _retried(self, belief: Belief, sample: Sample, story: Story) -> Story | None:
        """A story that forgets all earlier verdicts, if it needs far fewer liars.

        One wrong verdict leads the estimate astray, and then others follow that keep it there.
        """
        scene, result = story.hearing.scene, story.result
        blamed = (np.abs(result.errors) > 4 * result.spreads) & ~result.used & ~sample.copied
        if blamed.sum() < 2:
            return None
        hearing = self.hearing(sample, scene.span, sample.copied)
        belief = self.plant.pardoned(belief, sample.time, blamed)
        retrial = likeliest(hearing, self.plant.course(belief, hearing.scene), 2)[0]
        # A stock that is now believed only for want of a witness is as doubtful as before.
        proofs = result.errors * (result.errors / 2 - retrial.result.errors)
        unproved = self._stocked & (proofs < (0.55 * hearing.gates * retrial.result.spreads) ** 2)
        excuses = retrial.course.cost + self.plant.absurdity(
            retrial.course, retrial.result.belief.mean
        )
        liars = (retrial.refused | (blamed & unproved)).sum() + max(excuses / self.price, 1.5)
        return retrial if liars < blamed.sum() else None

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
        watched = hearing.watched[faults.sensors] & (faults.sensors >= 0)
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


def _strayed(result: Correction, stocks: np.ndarray, errors: np.ndarray) -> Correction:
    """With room for these further errors in the estimates of the sensors that read stocks."""
    return result._replace(
        belief=widened(result.belief, Upset("astray", stocks * errors)),
        variances=result.variances + errors**2 * stocks.any(axis=0),
    )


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
