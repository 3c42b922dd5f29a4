"""One explanation of the readings: a belief, the sensors that lie, and the real changes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowmend.guarding.detection import JOINT_TESTS, TESTS, Detector
from flowmend.guarding.estimator import Correction, correct, widened
from flowmend.guarding.plant import Belief, Plant, Upset
from flowmend.guarding.switching import Condition
from flowmend.guarding.tracing import Trace

_PATIENCE, _MOST_PATIENCE = 10, 300  # readings that must agree before a sensor is taken back
_FAINT = 16  # readings for which an error that only the slow sums see may seem to pause


@dataclass(frozen=True, eq=False)
class Change:
    """A real change that an account assumes."""

    upset: int  # which of the plant's; -1 where the estimate was started afresh
    start: float
    before: np.ndarray  # the state before it


@dataclass(frozen=True, eq=False)
class Account:
    belief: Belief
    sums: np.ndarray  # (tests, sensors) evidence against each sensor
    joint: np.ndarray  # (joint tests, ways) evidence for each jump of each upset
    loss: np.ndarray  # (sensors,) minus the log-likelihood of all its readings
    exposure: np.ndarray  # (sensors,) the evidence that a typical change would have given by now
    spiked: np.ndarray  # (sensors,) one where the last reading was a spike
    accused: np.ndarray  # (sensors,) readings since it was accused; zero for a trusted sensor
    agreed: np.ndarray  # (sensors,) readings since an accused sensor last disagreed
    patience: np.ndarray  # (sensors,) how many must agree
    lie: np.ndarray  # (sensors,) mean square error of late, while accused
    usual: np.ndarray  # (sensors,) the variance of an error when the sensor was accused
    offset: np.ndarray  # (sensors,) the error then, plus its jumps since; zero once they undo it
    latest: np.ndarray  # (sensors,) an accused sensor's last error; NaN after a copy
    age: int = 0  # steps since it parted from its rivals
    debt: float = 0.0  # minus the log of the prior odds of what it assumes
    change: Change | None = None
    trace: Trace | None = None  # these three are a switched plant's
    parole: np.ndarray | None = None
    conditions: tuple[Condition, ...] = ()

    @classmethod
    def clean(cls, belief: Belief, sensors: int, ways: int) -> "Account":
        tallies = np.zeros((10, sensors))
        return cls(belief, np.zeros((TESTS, sensors)), np.zeros((JOINT_TESTS, ways)), *tallies)

    def watched(self, sample: "Sample") -> bool:
        """Whether any sensor is left that is neither accused nor has dropped out."""
        return not ((self.accused > 0) | sample.away).all()


class Sample(NamedTuple):
    time: float
    readings: np.ndarray  # NaN where there is no new one
    inputs: np.ndarray
    copied: np.ndarray  # which readings are stuck or replayed
    away: np.ndarray  # which sensors had dropped out before this sample


class Outcome(NamedTuple):
    account: Account
    correction: Correction


def hear(
    plant: Plant, detector: Detector, jumps: np.ndarray, account: Account, sample: Sample
) -> Outcome:
    """Take a sample into an account whose belief has been moved on to the sample's time."""
    habits, limit = detector.habits, detector.limit
    present, accused = np.isfinite(sample.readings), account.accused > 0
    # If no trusted sensor has been watching, the process may have changed in any way. So the first
    # to come back is believed, unless there are several, which can vouch for each other.
    belief, watched = account.belief, account.watched(sample)
    if not watched and np.count_nonzero(present & ~accused) == 1:
        belief = widened(belief, Upset("any", jumps))
    outlook = plant.observe(belief, sample.time, sample.inputs)
    # A sensor under suspicion still passes as measured, but it no longer moves the estimate.
    allowed = ~(accused | sample.copied) & (account.sums.max(axis=0) < limit / 2)
    result = correct(belief, outlook, sample.readings, habits.noise, allowed, detector.gates)
    scores, model = result.errors / result.spreads, outlook.variance / result.spreads**2
    gains = detector.evidence(scores, result.values, model) * present
    sums = np.maximum(account.sums + gains, 0)
    strongest = sums.max(axis=0)

    signatures = outlook.slopes @ jumps
    weights = result.precision @ signatures
    information = (weights * signatures).sum(axis=0) + 1e-12
    joint = account.joint + (information > 1e-6) * detector.joint_evidence(
        result.innovations @ weights / np.sqrt(information),
        outlook.variance @ weights**2 / information,
    )

    spiked = present & (np.abs(scores) > detector.gates)
    caught = ~accused & ((strongest > limit) | sample.copied)
    tallies = account.accused, account.agreed, account.patience, account.lie, account.usual
    belief, offset, latest = result.belief, account.offset, account.latest
    if caught.any() or accused.any():
        objects = accused & ((strongest > limit / 2) | spiked | sample.copied)
        joint -= strongest[caught].sum()
        sums *= ~(caught | objects)
        offset, latest, jumped = _jumps(detector, account, sample, result.errors, caught)
        # With nothing to check it against, a sensor is judged by its own jumps alone.
        mended = (offset == 0) & ~watched
        unmended = (np.abs(offset) > detector.jumps) & ~watched
        objects = np.where(mended, accused & (jumped | sample.copied), objects)
        tallies = _probation(detector, account, result, present, caught, objects, mended, unmended)
        if not watched and (accused & (tallies[0] == 0)).any():
            belief = widened(belief, Upset("any", jumps))
    heard = Account(
        belief,
        sums,
        np.clip(joint, 0, 3 * limit),
        account.loss + present * detector.loss(scores, result.spreads),
        account.exposure + present * (signatures**2).sum(axis=1) / habits.noise / 2,
        np.where(present, spiked, account.spiked),
        *tallies,
        offset,
        latest,
        account.age + int(present.any()),
        account.debt,
        account.change,
    )
    return Outcome(heard, result)


def _jumps(
    detector: Detector, account: Account, sample: Sample, errors: np.ndarray, caught: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sensor's offset and last error, and whether that has just jumped.

    The slow part of an error may be the process's own. Copies and dropouts leave no offset.
    """
    present = np.isfinite(sample.readings)
    steps = errors - account.latest
    jumped = present & (np.abs(steps) > detector.jumps)
    offset = np.where(jumped, account.offset + steps, account.offset)
    offset = np.where(caught, errors, offset * ~(jumped & (np.abs(offset) < np.abs(steps) / 2)))
    broken = sample.copied | (sample.away & ~present)
    latest = np.where(broken, np.nan, np.where(present, errors, account.latest))
    return offset * ~broken, latest, jumped


def _probation(
    detector: Detector,
    account: Account,
    result: Correction,
    present: np.ndarray,
    caught: np.ndarray,
    objects: np.ndarray,
    mended: np.ndarray,
    unmended: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Count how long each accused sensor has agreed, and take it back when that is long enough.

    Long enough is well above the pauses that its error has shown, and above the time that a wrong
    gain spends near zero, so that it does not flap. Agreement counts only while the error is
    small, or smaller than it was: an error bar that has merely grown to cover it is none.
    Where no trusted sensor watches, the process may undo a jump as well as the sensor may, so it
    counts whether the sensor's own jumps have `mended` its error or have left it `unmended`.
    """
    habits = detector.habits
    # The gain of a signal that keeps clear of zero always shows, however slowly it swings.
    longest = np.where(np.abs(habits.centre) < 2 * habits.amplitude, np.inf, 2 * _PATIENCE)
    faint = account.sums[:2].max(axis=0) < account.sums[2:4].max(axis=0) - 3
    least = np.maximum(_PATIENCE / np.sqrt(detector.pace), np.minimum(0.6 * habits.swing, longest))
    pause = np.where(caught, _FAINT * faint, (account.agreed + 1) * objects)
    patience = np.maximum(np.where(caught, least, account.patience * 0.998), 2.5 * pause)
    patience = np.minimum(np.maximum(patience, least), _MOST_PATIENCE)

    squares = result.errors**2
    lie = np.where(caught, squares, account.lie + objects * 0.3 * (squares - account.lie))
    usual = np.where(caught, result.spreads**2, account.usual)
    covered = (squares > 9 * usual) & (unmended | ((squares > lie / 3) & (squares < 3 * lie)))
    covered &= ~mended
    agreed = np.where(caught | objects, 0, account.agreed + present * np.where(covered, -3, 1))
    accused = (account.accused + present * (account.accused > 0) + caught) * (agreed < patience)
    return accused, np.maximum(agreed, 0), patience, lie, usual
