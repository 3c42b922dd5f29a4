"""Accuse a switched plant's sensors, and take them back as soon as the evidence allows.

Each reading of an accused sensor is weighed: is it the truth, more of the same lie, or another lie
as large? The larger the lie was, the sooner agreement convinces. In an account, `patience`
holds the evidence so far, `usual` the worst error, `exposure` the usual step from one error to the
next, `loss` the further evidence asked of a lie that wanders, and `spiked` whether it was stuck.
"""

from dataclasses import replace

import numpy as np

from flowmend.guarding.accounts import Account, Sample
from flowmend.guarding.estimator import Correction

_ACQUITTAL, _BRIEF = 5.0, 1.5  # the evidence on which a sensor is taken back; after one error
_NEAR, _PATIENT = 2.5, 0.2  # an error within so many deviations always gives this much evidence
_FICKLE = 1.0  # the cost of a lie that changes its size


def judged(
    account: Account,
    sample: Sample,
    result: Correction,
    refused: np.ndarray,
    harmless: np.ndarray,
    kept: np.ndarray,
) -> Account:
    """`harmless` errors are too small to keep a sensor out for, if it never did much worse.
    Those that are `kept` stay out whatever the evidence."""
    accused, present = account.accused > 0, np.isfinite(sample.readings)
    caught = ~accused & (refused | sample.copied)
    if not (caught.any() or accused.any()):
        return account
    errors, sizes = result.errors, np.abs(result.errors)
    gains = np.where(sample.copied, -np.inf, _evidence(account, result, harmless) * present)
    # Lies that end together vouch for each other.
    if (sizes < _NEAR * result.spreads)[accused].all():
        gains = np.where(gains > 0, np.maximum(gains, 0)[accused].sum(), gains)
    objects, evidence = accused & (gains < 0), np.maximum(account.patience + gains, 0) * accused
    needed = np.where(account.accused == 1, _BRIEF, _ACQUITTAL + account.loss)
    freed = present & ~kept & (evidence >= needed)
    # One that is caught on faint evidence is held to have lied by enough to matter.
    lies = np.where(caught, np.copysign(np.maximum(sizes, 3 * result.spreads), errors), errors)
    share = np.where(caught, 1, 0.3 * objects)
    steps = (0.7 * account.exposure + 0.3 * np.abs(errors - account.latest)) * accused
    wanders = (account.accused > 3) & (
        steps**2 > np.maximum(account.lie / 50, 2 * result.spreads**2)
    )
    return replace(
        account,
        accused=(account.accused + present * accused + caught) * ~freed,
        agreed=(account.agreed + present) * (accused & ~objects),
        patience=evidence,
        loss=np.where(objects, _ACQUITTAL * wanders, account.loss * accused),
        lie=account.lie + share * (lies**2 - account.lie),
        offset=account.offset + share * (lies - account.offset),
        usual=np.maximum(account.usual * accused, np.abs(lies) * (caught | objects)),
        latest=np.where(present, errors, account.latest),
        exposure=np.where(present, steps, account.exposure),
        spiked=np.where(present, sample.copied, account.spiked),
    )


def _evidence(account: Account, result: Correction, harmless: np.ndarray) -> np.ndarray:
    errors, sizes, variances = result.errors, np.abs(result.errors), result.spreads**2
    wide, is_near = account.lie + variances, sizes < _NEAR * result.spreads
    # Lies of either sign average out, but to lie by nothing is to tell the truth.
    offset = np.copysign(np.maximum(np.abs(account.offset), account.lie**0.5 / 2), account.offset)
    same = _surprise((errors - offset) ** 2 / variances)
    other = np.log(wide / variances) / 2 + _surprise(errors**2 / wide) + _FICKLE
    gains = np.minimum(same, other) - _surprise(errors**2 / variances)
    gains = np.where(is_near, np.maximum(gains, _PATIENT), gains)
    is_slight = np.maximum(sizes, account.usual / 3) < harmless
    # Nor is a sensor kept out for a stand-in that is vaguer than its worst error.
    is_slight |= is_near & (account.usual < 1.5 * result.spreads)
    gains = np.where(is_slight, np.maximum(gains, _ACQUITTAL / 3), gains)
    # A steady lie that ends with a jump has been mended, though the estimate may have strayed.
    back = (account.latest - errors) * np.sign(account.offset)
    undone = back > np.maximum(0.6 * np.abs(account.offset), 4 * account.exposure)
    undone &= (account.accused > 2) & (is_near | (sizes < np.abs(account.latest) / 3))
    # A lie that wanders often crosses the truth, but it seldom leaps there.
    leaps = is_near & (
        np.abs(account.latest) > np.maximum(5 * result.spreads, 1.2 * account.exposure)
    )
    gains += leaps * account.loss
    return np.where(undone | (is_near & (account.spiked > 0)), _ACQUITTAL + account.loss, gains)


def _surprise(squares: np.ndarray) -> np.ndarray:
    """Minus the log-likelihood of errors that have long tails, as Student's with four freedoms."""
    return 2.5 * np.log1p(squares / 4)
