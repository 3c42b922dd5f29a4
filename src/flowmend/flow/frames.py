"""Find frames that break with their neighbours in time, as a mistimed one does."""

import numpy as np

from flowmend.flow.observations import Observations

_NEIGHBOURS = 4
_WINDOW = 15
_RATIO = 10  # how many times its neighbours' break a frame's must be
_NEGLIGIBLE = 1e-4  # of the speed


def sound_frames(observations: Observations) -> np.ndarray:
    """Which times to keep. Only readings that return to the same places can be judged."""
    keep = np.ones(len(observations.times), dtype=bool)
    columns = list(observations.velocities.values())
    if len(keep) < _WINDOW or not all(isinstance(c.counts, np.ndarray) for c in columns):
        return keep
    some = slice(None, None, len(observations.places) // 500 + 1)
    with np.errstate(invalid="ignore"):
        frames = np.concatenate([c.sums[some] / c.counts[some] for c in columns]).T
    # Each pass drops the worst frame of every stretch; a bad frame also taints its neighbours.
    for _ in range(3):
        breaks = _breaks(observations.times[keep], frames[keep])
        windows = np.lib.stride_tricks.sliding_window_view(breaks, min(_WINDOW, len(breaks)))
        around = windows[np.clip(np.arange(len(breaks)) - _WINDOW // 2, 0, len(windows) - 1)]
        usual = np.maximum(np.median(around, axis=1), _NEGLIGIBLE)
        bad = (breaks == around.max(axis=1)) & (breaks > _RATIO * usual)
        if not bad.any():
            break
        keep[np.flatnonzero(keep)[bad]] = False
    return keep


def _breaks(times: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Each frame's studentised distance from the polynomial through its nearest neighbours."""
    result = np.zeros(len(times))
    for index in range(len(times)):
        first = int(np.clip(index - _NEIGHBOURS // 2, 0, len(times) - _NEIGHBOURS - 1))
        near = slice(first, first + _NEIGHBOURS + 1)
        # The divided difference, which is zero on every such polynomial.
        stencil = 1 / (times[near, None] - times[near] + np.eye(_NEIGHBOURS + 1)).prod(axis=1)
        misses = stencil @ frames[near] / np.linalg.norm(stencil)
        misses = misses[np.isfinite(misses)]
        # The frames at either end share one stencil, and the outermost takes the blame.
        blame = 1 + 1e-6 * abs(index - first - _NEIGHBOURS // 2)
        result[index] = blame * np.sqrt(np.mean(misses**2)) if len(misses) else 0
    return result
