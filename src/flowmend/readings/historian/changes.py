"""Tell tags that are logged only when they change from tags that lose readings."""

from enum import IntEnum

import numpy as np

_FAINT_STEPS = 15  # that could not all have missed zero by chance


class Sign(IntEnum):
    """What a tag's records say of their being logged only on a change."""

    AGAINST = 0  # it logs the same value in one row after another
    NONE = 1
    FITS = 2  # it would have repeated itself, though it has too few gaps to tell
    PROOF = 3


def sign_of(rows: np.ndarray, values: np.ndarray, count: int) -> Sign:
    """From a tag's records, and the row that each is in, out of `count`."""
    good = np.isfinite(values)
    pairs = good[1:] & good[:-1]
    before, after, spans = values[:-1][pairs], values[1:][pairs], np.diff(rows)[pairs]
    steps, empty = np.abs(after - before), count - 1 - np.count_nonzero(np.diff(rows))
    # A historian may also log a value again after a long time, or just before it changes.
    again = int(((steps == 0) & (spans <= 1)).sum())
    if again > min(0.05 * empty, 0.1 * len(values)):
        return Sign.AGAINST
    moves, gaps = steps[steps > 0], spans > 1
    if len(moves) >= 10 and np.median(spans) > 1 and np.mean(spans == np.median(spans)) > 0.8:
        return Sign.NONE  # it is read less often than the others
    if np.count_nonzero(gaps) >= 4 and 2 * len(moves) >= len(steps):
        # Either its steps keep clear of zero, as with a dead band, or it falls silent at rest.
        faint = int((moves < 2 * moves.min()).sum())
        resting = int(np.unique(before[gaps], return_counts=True)[1].max())
        if faint >= max(_FAINT_STEPS, 20 * again) or resting >= max(3, 0.4 * int(gaps.sum())):
            return Sign.PROOF
    is_rounded = len(values) <= 20 or len(np.unique(values[:5000])) < 0.9 * len(values[:5000])
    return Sign.FITS if is_rounded else Sign.NONE


def carried(column: np.ndarray, first: float) -> np.ndarray:
    """Each NaN replaced by the last record before it, or by `first` where there is none."""
    latest = np.maximum.accumulate(np.where(np.isnan(column), -1, np.arange(len(column))))
    return np.append(column, first)[latest]
