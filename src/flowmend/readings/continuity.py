"""The two terms of plane continuity on a grid, which show whether its axes were read rightly."""

import numpy as np


def stretches(
    x: np.ndarray, y: np.ndarray, u: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """du/dx and dv/dy at the inner nodes that have both; empty for scattered places."""
    (xs, i), (ys, j) = (np.unique(axis, return_inverse=True) for axis in (x, y))
    if min(len(xs), len(ys)) < 3 or len(xs) * len(ys) > 4 * len(x):
        return np.empty(0), np.empty(0)
    grid = np.full((2, len(xs), len(ys)), np.nan)
    grid[:, i, j] = u, v
    with np.errstate(all="ignore"):
        along = (grid[0, 2:, 1:-1] - grid[0, :-2, 1:-1]) / (xs[2:] - xs[:-2])[:, None]
        across = (grid[1, 1:-1, 2:] - grid[1, 1:-1, :-2]) / (ys[2:] - ys[:-2])
        known = np.isfinite(along + across)
    return along[known], across[known]
