"""Tell tags that are logged only when they change from tags that lose readings."""

from enum import IntEnum

import numpy as np

_FAINT_STEPS = 15  # that could not all have missed zero by chance


class Sign(IntEnum):
    """What a tag's records say of their being logged only on a change."""

    AGAINST = 0  # it logs the same value in one row after another
    SLOW = 1  # it is read at even intervals, less often than the others
    NONE = 2
    FITS = 3  # it would have repeated itself, though it has too few gaps to tell
    SWITCH = 4  # proof, from a tag that has a few states
    GAUGE = 5  # proof, from one that has many values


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
        return Sign.SLOW
    distinct = len(np.unique(values[:5000]))
    if np.count_nonzero(gaps) >= 4 and 2 * len(moves) >= len(steps):
        # Either its steps keep clear of zero, as with a dead band, or it falls silent at rest.
        faint = int((moves < 2 * moves.min()).sum())
        # A lost reading has the next step make up for two, which a dead band does not.
        faint *= bool(gaps.all() or np.median(steps[gaps]) < 1.5 * np.median(steps[~gaps]))
        rests = np.unique(before[gaps & (steps > 0)], return_counts=True)[1].max(initial=0)
        if faint >= _FAINT_STEPS + 20 * again or rests >= max(3 + 5 * again, 0.4 * int(gaps.sum())):
            return Sign.GAUGE if distinct > 5 else Sign.SWITCH
    return Sign.FITS if len(values) <= 20 or distinct < 0.9 * len(values[:5000]) else Sign.NONE


def logged_on_change(signs: np.ndarray) -> np.ndarray:
    """Tags of one historian are mostly logged alike, so proof from some speaks for others."""
    if (signs == Sign.GAUGE).any() and not (signs == Sign.AGAINST).any():
        return signs >= Sign.NONE
    return (signs >= Sign.FITS) & (signs >= Sign.SWITCH).any()


def carried(column: np.ndarray, first: float) -> np.ndarray:
    """Each NaN replaced by the last record before it, or by `first` where there is none."""
    latest = np.maximum.accumulate(np.where(np.isnan(column), -1, np.arange(len(column))))
    return np.append(column, first)[latest]
