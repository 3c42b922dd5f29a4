"""Decide between lying sensors and a real change, by letting an account of each run side by side.

Most of the time there is one account. When the sensors begin to disagree with it, a rival is
started for each way in which the process may have changed. Each account pays for what it assumes:
for the change, for the sensors that it must call liars, and for what it leaves unexplained. The
cheapest leads. The loser stays for a while, because later readings may yet prove it right.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from flowmend.guarding.accounts import Account, Change, Outcome, Sample, hear
from flowmend.guarding.detection import Detector
from flowmend.guarding.estimator import predict, widened
from flowmend.guarding.plant import Belief, Plant

LIFETIME = 48  # samples for which a decision stays open
# Costs are in natural units of log-likelihood.
_CHANCE = 3.0  # what a sum holds by chance alone
_TRIGGER = 7.0  # a sum this far short of the limit starts rivals
_DEARER = 2.0  # a change over one liar: what only one sensor sees is held against that sensor
_DOUBLING = 4.0  # twice as many sensors that lie at once
_MAJORITY = 6.0  # each liar beyond half of the sensors
_UNFELT = 3.0  # the most that one sensor can hold against a change by not feeling it
_HOPELESS = 28.0
_BREAK = 300  # samples taken to lie before a record that starts anew
_MOST_RIVALS = 4
_STAMINA = 6  # lifetimes


@dataclass(frozen=True, eq=False)
class Contest:
    plant: Plant
    detector: Detector

    @cached_property
    def jumps(self) -> np.ndarray:
        none = np.zeros((len(self.plant.scales), 0))
        return np.hstack([none, *(upset.jumps for upset in self.plant.upsets)])

    @cached_property
    def _owners(self) -> np.ndarray:
        """The upset of each jump."""
        counts = [upset.jumps.shape[1] for upset in self.plant.upsets]
        return np.repeat(np.arange(len(counts)), counts)

    def opening(self, belief: Belief) -> Account:
        return Account.clean(belief, len(self.detector.gates), self.jumps.shape[1])

    def copies(self, past: np.ndarray) -> np.ndarray:
        return self.detector.copies(past)

    def step(
        self, accounts: tuple[Account, ...], span: float, sample: Sample
    ) -> tuple[list[Outcome], np.ndarray]:
        """The accounts that survive a sample, the leader first, and their costs.

        A negative `span` means that the record starts anew.
        """
        goes_on, read = span >= 0, np.isfinite(sample.readings).any()
        span = span if goes_on else _BREAK * self.detector.habits.interval
        moved = [self._moved(account, span, sample) for account in accounts]
        if np.isfinite(sample.readings[accounts[0].accused == 0]).any() or not goes_on:
            moved = self._found_again(moved, goes_on)
        outcomes = [self._hear(account, sample) for account in moved]
        if read and goes_on:
            rivals = self._rivals(accounts[0], [outcome.account for outcome in outcomes], sample)
            outcomes += [self._hear(self._moved(rival, span, sample), sample) for rival in rivals]
        if len(outcomes) > 1:
            return self._survivors(outcomes)
        return [_acquitted(outcomes[0])], np.zeros(1)

    def _moved(self, account: Account, span: float, sample: Sample) -> Account:
        motion = self.plant.advance(account.belief.mean, sample.time, span, sample.inputs)
        return replace(account, belief=predict(account.belief, motion, account.watched(sample)))

    def _hear(self, account: Account, sample: Sample) -> Outcome:
        return hear(self.plant, self.detector, self.jumps, account, sample)

    def _found_again(self, accounts: list[Account], goes_on: bool) -> list[Account]:
        """Several guesses, if the plant was lost sight of or may not go on from its history."""
        leader = accounts[0]
        if guesses := self.plant.guesses(leader.belief, afresh=not goes_on):
            accounts, debt = [], leader.debt
        elif len(accounts) == 1 > leader.age:
            guesses, debt = self.plant.guesses(leader.belief, afresh=True), self._price / 2
        else:
            return accounts
        # Nobody watched in the meantime, so the process may have changed as well.
        unwatched = [(debt, guess) for guess in guesses]
        unwatched += [(debt + self._price, self._anything(guess)) for guess in guesses]
        return accounts + [replace(leader, belief=b, age=0, debt=d) for d, b in unwatched]

    def _anything(self, belief: Belief) -> Belief:
        return reduce(widened, self.plant.upsets, belief)

    @property
    def _price(self) -> float:
        """Of a real change."""
        return self.detector.limit - _CHANCE + _DEARER

    def _rivals(self, before: Account, accounts: list[Account], sample: Sample) -> list[Account]:
        """New accounts, which part from the leader as it was `before` this sample."""
        leader = accounts[0]
        if len(accounts) > _MOST_RIVALS or any(a.debt > leader.debt for a in accounts):
            return []
        accused = leader.accused > 0
        outvoted = accused.sum() > max(len(accused) / 2, 1) and leader.age % 16 == 0
        stirred = self._stir(leader) > self.detector.limit - _TRIGGER
        if not (stirred or outvoted):
            return []
        # Sensors accused only now may be the first to have seen the change.
        kept = before.accused * (before.accused > LIFETIME / 4) * (not outvoted)
        beliefs = [(i, widened(before.belief, upset)) for i, upset in enumerate(self.plant.upsets)]
        if outvoted and not sample.copied.any():
            beliefs += [(-1, g) for g in self.plant.guesses(self._anything(before.belief), True)]
        return [
            replace(
                before,
                belief=belief,
                sums=before.sums * (untouched := self._untouched(before, upset, sample)),
                joint=before.joint * ((self._owners != upset) & (upset >= 0)),
                accused=np.where(untouched, before.accused, kept),
                exposure=np.zeros_like(before.exposure),
                age=0,
                debt=before.debt + self._price * (1 + (upset < 0)),
                change=Change(upset, sample.time, before.belief.mean),
            )
            for upset, belief in beliefs
        ]

    def _untouched(self, account: Account, upset: int, sample: Sample) -> np.ndarray:
        """The sensors on which an upset has no bearing."""
        slopes = self.plant.observe(account.belief, sample.time, sample.inputs).slopes
        return ~(slopes @ self.jumps[:, self._owners == upset]).any(axis=1) & (upset >= 0)

    @staticmethod
    def _stir(account: Account) -> float:
        """The strongest sign that something is amiss among the sensors that are still trusted."""
        caught = np.inf if (account.accused == 1).any() else 0.0
        return max(
            account.sums[:, account.accused == 0].max(initial=caught), account.joint.max(initial=0)
        )

    def _cost(self, account: Account, accounts: list[Account], old: np.ndarray) -> float:
        """The cheapest way to answer for the evidence. `old` liars are common ground."""
        accused, plain = account.accused > 0, min(accounts, key=lambda rival: rival.debt)
        sums = np.sort(np.maximum(account.sums.max(axis=0)[~accused] - _CHANCE, 0))[::-1]
        blamed = np.r_[0, np.cumsum(sums)]  # by calling the worst few liars too
        liars = accused.sum() + np.arange(len(blamed))
        new = liars - (accused & old).sum()
        prices = (new > 0) * (self._price - _DEARER + _DOUBLING * np.log2(np.maximum(new, 1)))
        prices += _MAJORITY * np.maximum(liars - max(len(accused) / 2, 1), 0)
        # A long contest gives chance many tries, and one would be enough to end a real change.
        chance = _CHANCE * (1 + (account.debt > plain.debt and account.age > LIFETIME / 3))
        # Half of the sensors can feign any change, however faintly each of them lies.
        joint = (account.joint.max(initial=0) - chance) * (new < max(len(accused) // 2, 2))
        left = np.maximum(blamed[-1], joint) - blamed
        # A change that sound sensors should have felt, and did not, is charged for that.
        sound = ~accused & (plain.accused == 0) & (plain.sums.max(axis=0) < self.detector.limit / 2)
        most = np.minimum(account.exposure / 4, _UNFELT)
        unfelt = np.clip(account.loss - plain.loss, -2 * _UNFELT, most)[sound].sum()
        cost = account.debt + (prices + left).min() + max(unfelt, 0) * (account.debt > plain.debt)
        # Among accounts that assume as much, the likelihood decides.
        peers = [
            peer
            for peer in accounts
            if peer.debt == account.debt and np.count_nonzero(peer.accused) <= accused.sum()
        ]
        shared = np.all([peer.accused == 0 for peer in peers], axis=0)
        behind = max((account.loss - peer.loss)[shared].sum() for peer in peers)
        return float(cost + min(behind, _HOPELESS) / 2)

    def _survivors(self, outcomes: list[Outcome]) -> tuple[list[Outcome], np.ndarray]:
        accounts = [outcome.account for outcome in outcomes]
        youngest = min(account.age for account in accounts)
        old = np.all([account.accused > youngest + LIFETIME / 4 for account in accounts], axis=0)
        costs = np.array([self._cost(account, accounts, old) for account in accounts])
        # A newcomer that pardons a sensor has yet to hear it out.
        hasty = [
            a.age < 6 and (accounts[0].accused > a.age + 2 + a.accused).any() for a in accounts
        ]
        ranks = costs + np.where(hasty, np.inf, 1.0)
        ranks[0] = costs[0]
        order = np.argsort(ranks, kind="stable")
        kept, leader = [order[0]], accounts[order[0]]
        quiet = self._stir(leader) < _CHANCE and not ((leader.accused > 0) & ~old).any()
        for index in order[1:]:
            rival = accounts[index]
            # A slow lie that many sensors share takes longer to tell from a real change.
            contends = rival.debt < leader.debt and _many_lie(rival, self.detector.limit)
            lifetime = LIFETIME * (_STAMINA if contends else 1)
            # A leader that has just lost stays for this step, so that its event can be withdrawn.
            expired = index > 0 and min(rival.age, leader.age) > lifetime
            if expired or costs[index] > costs[kept[0]] + _HOPELESS:
                continue
            if rival.debt > leader.debt and (quiet or _no_better(rival, leader, old)):
                continue
            if not any(_alike(outcomes[index], outcomes[other]) for other in kept):
                kept.append(index)
        return [outcomes[index] for index in kept], costs[kept]


def _no_better(rival: Account, leader: Account, old: np.ndarray) -> bool:
    """Whether a change still leaves all the same sensors to be called liars."""
    blamed = (leader.accused > 0) & ~old
    return bool(blamed.any() and (rival.accused[blamed] > 0).all())


def _many_lie(account: Account, limit: float) -> bool:
    """Whether it must call several sensors liars, but no more than half."""
    liars = np.count_nonzero(account.accused)
    return bool(
        liars <= len(account.accused) / 2 and (liars > 1 or account.joint.max(initial=0) > limit)
    )


def _alike(one: Outcome, other: Outcome) -> bool:
    """Whether two guesses have come to the same thing."""
    a, b = one.account, other.account
    if (a.change and a.change.upset) != (b.change and b.change.upset) or a.age != b.age:
        return False
    spread = a.belief.covariance.diagonal() + b.belief.covariance.diagonal()
    return a.debt >= b.debt and bool(((a.belief.mean - b.belief.mean) ** 2 <= spread).all())


def _acquitted(outcome: Outcome) -> Outcome:
    """An account without rivals owes nothing."""
    if not outcome.account.debt:
        return outcome
    return outcome._replace(account=replace(outcome.account, debt=0.0, change=None))
