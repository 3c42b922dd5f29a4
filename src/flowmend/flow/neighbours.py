"""The nearest neighbours of a few points among many."""

import numpy as np

_MOST_PAIRS = 10_000_000  # that are quicker to compare than SciPy is to import
_MOST_POINTS = 1_000_000


def nearest(points: np.ndarray, some: np.ndarray, count: int) -> np.ndarray:
    """For the rows `some` of `points`, those of the nearest others, as (some, count)."""
    among = np.ones(len(points), dtype=bool)
    if len(points) > _MOST_POINTS:
        among = np.random.default_rng(0).random(len(points)) < _MOST_POINTS / len(points)
        among[some] = True
    rows, count = np.flatnonzero(among), min(count, len(points) - 1)
    if len(some) * len(rows) > _MOST_PAIRS:
        from scipy.spatial import KDTree

        tree = KDTree(points[rows], balanced_tree=False, compact_nodes=False)
        found = rows[tree.query(points[some], count + 1)[1]]
    else:
        distances = (points[rows] ** 2).sum(axis=1) - 2 * points[some] @ points[rows].T
        found = rows[np.argpartition(distances, count, axis=1)[:, : count + 1]]
    # Among rows at one place, a row need not be its own nearest.
    others_first = np.argsort(found == some[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, others_first[:, :count], axis=1)
