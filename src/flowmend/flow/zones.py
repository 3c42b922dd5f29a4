"""Whole zones of false vectors, as PIV gives at a reflection or past the edge of the light.

A fit would follow such a zone, and a test against neighbours finds little in it. It shows by three
signs together, of which a real jet has at most two: it is far faster than the rest of the flow, it
is ragged, and it makes fluid out of nothing.
"""

from collections.abc import Mapping

import numpy as np

from flowmend.flow.neighbours import nearest

_FEWEST_ROWS, _FEWEST_FAST = 500, 20
_FAST = 5, 2.5  # times the median speed, and times the upper quartile
_RAGGED = 0.04  # of the speed: the distance from the neighbours' mean
_SOURCES = 0.35  # the squared divergence over the squared gradient; noise alone gives a half
_COARSE = 4000  # rows, over which gradients show the flow and not its noise
_TRIED = 300


def false_zones(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Their rows, with a rim of neighbours. Of unsteady readings, one frame decides."""
    none, axes = np.zeros(0, dtype=int), [axis for axis in "xyz" if axis in columns]
    names = "uvw"[: len(axes)]
    if set(names) - columns.keys():
        return none
    rows = np.arange(0, len(columns["x"]), len(columns["x"]) // 200_000 + 1)
    if "t" in columns:
        rows = np.flatnonzero(columns["t"] == columns["t"][len(columns["t"]) // 2])
    rows = rows[np.isfinite(sum(columns[name][rows] for name in names))]
    if len(rows) < _FEWEST_ROWS:
        return none
    places, vectors = (np.column_stack([columns[n][rows] for n in of]) for of in (axes, names))
    speeds = np.linalg.norm(vectors, axis=1)
    bar = np.max(np.sort(speeds)[[len(rows) // 2, 3 * len(rows) // 4]] * _FAST)
    fast = np.flatnonzero(speeds > bar)
    if len(fast) < _FEWEST_FAST or not bar:
        return none

    places = (places - places.min(axis=0)) / (np.ptp(places, axis=0).max() or 1)
    tried = fast[:: len(fast) // _TRIED + 1]
    around = nearest(places, tried, 8)
    zoned = (speeds[around] > bar).mean(axis=1) > 0.5
    if zoned.mean() < 0.5:  # single spikes, which the fit will find
        return none
    bends = np.linalg.norm(vectors[around].mean(axis=1) - vectors[tried], axis=1)
    ragged = np.median((bends / speeds[tried])[zoned])
    if ragged < _RAGGED or _share_of_sources(places, vectors, speeds > bar) < _SOURCES:
        return none
    if "t" in columns or len(rows) < len(columns["x"]) / 2:
        return np.flatnonzero(sum(columns[name] ** 2 for name in names) > bar**2)
    return rows[np.union1d(fast, nearest(places, fast, 8))]


def _share_of_sources(places: np.ndarray, vectors: np.ndarray, fast: np.ndarray) -> float:
    some = np.random.default_rng(0).permutation(len(places))[:_COARSE]
    places, vectors, tried = places[some], vectors[some], np.flatnonzero(fast[some])[:_TRIED]
    around = nearest(places, tried, 10 * places.shape[1])
    offsets = places[around] - places[around].mean(axis=1, keepdims=True)
    gradients = np.linalg.pinv(offsets) @ vectors[around]
    return float(np.sum(np.trace(gradients, axis1=1, axis2=2) ** 2) / (np.sum(gradients**2) or 1))
