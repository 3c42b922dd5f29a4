"""Find frames that break with their neighbours in time, as a mistimed or a dark one does."""

from collections.abc import Callable

import numpy as np

from flowmend.flow.observations import Observations

_WINDOW = 15  # frames whose breaks show the usual one
_NEGLIGIBLE = 1e-4  # of the speed
_PATTERNS = 6
_ENOUGH = 20  # values
_MOST_ENTRIES = 2_000_000


def sound_frames(observations: Observations) -> np.ndarray:
    """Which times to keep. Only readings that return to the same places can be judged."""
    times, columns = observations.times, list(observations.velocities.values())
    keep = np.ones(len(times), dtype=bool)
    if len(keep) < _WINDOW or observations.scattered:
        return keep
    some = slice(None, None, len(observations.places) * len(times) // _MOST_ENTRIES + 1)
    with np.errstate(invalid="ignore"):
        frames = np.concatenate([c.sums[some] / c.counts[some] for c in columns]).T
    patterns = _patterns(frames)

    def plain(kept: np.ndarray) -> np.ndarray:
        return _usual_size(_misses(times[kept], frames[kept, :: frames.shape[1] // 500 | 1], 5))

    def faint(kept: np.ndarray) -> np.ndarray:
        """Noise hides a small break at each place, but averages out along the flow's patterns."""
        misses = _misses(times[kept], frames[kept], 9)
        most = 4 * _usual_size(misses)[:, None]
        along = np.nan_to_num(np.clip(misses, -most, most)) @ patterns
        counts = np.isfinite(misses).sum(axis=1)
        return np.linalg.norm(along, axis=1) / np.sqrt(np.where(counts, counts, np.nan))

    # Each pass drops the worst frame of every stretch; a bad frame also taints its neighbours.
    for _ in range(4):
        if len(rows := np.flatnonzero(keep)) < _WINDOW:
            break
        bad = _broken(plain, rows, 10, runs=True)
        if not bad.any() and len(patterns) >= 10 * _PATTERNS:
            bad = _broken(faint, rows, 4, runs=False)
        if not bad.any():
            break
        keep[rows[bad]] = False
    return keep


def _broken(
    breaks_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, ratio: float, runs: bool
) -> np.ndarray:
    """The frames whose break stands out and goes with them, as a sudden change in flow does not.

    With `runs`, a frame away from the ends may leave a break behind: its neighbour may be bad too.
    """
    before, after = breaks_of(rows), np.zeros(len(rows))
    if (bad := _stand_out(before, ratio)).any():
        after[~bad] = np.nan_to_num(breaks_of(rows[~bad]))
        gone = np.lib.stride_tricks.sliding_window_view(np.pad(after, 2), 5).max(1) < 0.4 * before
        gone[1:-1] |= runs
        bad &= gone
    return bad


def _stand_out(breaks: np.ndarray, ratio: float) -> np.ndarray:
    """Where most frames cannot be judged, and their break is NaN, none stands out."""
    starts = np.clip(np.arange(len(breaks)) - _WINDOW // 2, 0, len(breaks) - _WINDOW)
    around, known = starts[:, None] + np.arange(_WINDOW), np.nan_to_num(breaks, nan=np.inf)
    usual = np.maximum(np.median(known[around], axis=1), max(_NEGLIGIBLE, np.median(known)))
    return (breaks == np.fmax.reduce(breaks[around], axis=1)) & (breaks / ratio > usual)


def _usual_size(misses: np.ndarray) -> np.ndarray:
    """Each frame's upper quartile, which a few spurious vectors do not move."""
    sizes, counts = np.sort(np.abs(misses), axis=1), np.isfinite(misses).sum(axis=1)
    return sizes[np.arange(len(sizes)), 3 * counts // 4]


def _patterns(frames: np.ndarray) -> np.ndarray:
    """The chief shapes in which the frames vary, as orthonormal columns."""
    read = np.isfinite(frames)
    means = np.where(read, frames, 0).sum(axis=0) / np.maximum(read.sum(axis=0), 1)
    changes = np.where(read, frames - means, 0)
    # No frame may choose a pattern by its own noise, so they come from runs of frames.
    runs = np.array_split(changes, min(len(changes) // 3, 100))
    sums = np.array([run.sum(axis=0) for run in runs])
    return np.linalg.qr(sums.T @ np.linalg.eigh(sums @ sums.T)[1][:, -_PATTERNS:])[0]


def _misses(times: np.ndarray, frames: np.ndarray, count: int) -> np.ndarray:
    """Each frame's studentised distance from the cubic through the `count` frames round it."""
    index = np.arange(len(times))
    near = np.clip(index - count // 2, 0, len(times) - count)[:, None] + np.arange(count)
    offsets = (times[near] - times[:, None]) / np.ptp(times[near], axis=1, keepdims=True)
    basis = np.linalg.qr(offsets[..., None] ** np.arange(4))[0]
    own = index - near[:, 0]
    stencils = np.eye(count)[own] - np.einsum("fnk,fk->fn", basis, basis[index, own])
    stencils /= np.linalg.norm(stencils, axis=1, keepdims=True) + 1e-12
    # The frames at either end may share one stencil, and the outermost takes the blame.
    stencils *= 1 + 1e-6 * np.abs(own - count // 2)[:, None]
    misses = sum((stencils[:, [n]] * frames[near[:, n]] for n in range(count)), np.zeros(1))
    # Among gaps, a few places that happen to be read in all those frames cannot speak for one.
    enough = np.minimum(_ENOUGH, np.isfinite(frames).sum(axis=1) / 2)
    misses[np.isfinite(misses).sum(axis=1) < enough] = np.nan
    return misses
