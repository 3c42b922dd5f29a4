"""A PIV vector is the mean over the fluid in its window, and not the value at its centre."""

import numpy as np
import shapely

from flowmend.flow.problem import Problem

_NODES, _SHARES = np.sqrt(1.8) * np.array([-1, 0, 1]), np.array([5, 8, 5]) / 18  # Gauss's
_FINE = (np.arange(16) + 0.5) / 16 - 0.5


def window_of(problem: Problem, places: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The shares (nodes,) and the points (nodes, places, axes) that give each place's mean."""
    if not problem.readings.window:
        return None
    sides = np.array(problem.readings.window) / problem.scales.length
    centres, roots = places[:, :2].copy(), np.tile(np.diag(sides / 12**0.5), (len(places), 1, 1))
    walls, region = _walls(problem), problem.scales.region(problem.domain)
    if len(near := np.flatnonzero(shapely.dwithin(walls, shapely.points(centres), sides.max()))):
        # A window that a wall cuts becomes a whole one with the same centroid and second moments.
        fine = centres[near, None] + _square(_FINE) * sides
        wet = shapely.intersects_xy(region, fine[..., 0], fine[..., 1])
        outside = shapely.points(fine[~wet])
        wet[~wet] = shapely.distance(walls, outside) > shapely.distance(region, outside) + 1e-9
        shares = (wet + 1e-9) / (wet + 1e-9).sum(axis=1, keepdims=True)
        centres[near] = np.einsum("pn,pna->pa", shares, fine)
        fine -= centres[near, None]
        spread = np.einsum("pn,pna,pnb->pab", shares, fine, fine)
        roots[near] = np.linalg.cholesky(spread + np.diag((sides / len(_FINE)) ** 2 / 12))
    nodes = np.tile(places, (len(_NODES) ** 2, 1, 1))
    nodes[..., :2] = centres + np.einsum("pab,nb->npa", roots, _square(_NODES))
    return np.outer(_SHARES, _SHARES).ravel(), nodes


def _square(along: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)


def _walls(problem: Problem) -> shapely.Geometry:
    """The holes, and the sides whose given velocity runs along them."""
    paths = list(problem.domain.rings[1:])
    for side in problem.boundaries:
        if side.kind == "velocity" and side.cap is None:
            (dx, dy), (u, v) = side.path[1] - side.path[0], side.value[:2]
            if abs(u * dy - v * dx) <= 1e-6 * np.hypot(u, v) * np.hypot(dx, dy):
                paths.append(side.path)
    return shapely.transform(shapely.MultiLineString(paths), problem.scales.place)
