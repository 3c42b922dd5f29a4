"""Values that their size alone shows to be no readings, found before any scale is taken."""

from collections.abc import Mapping

import numpy as np

from flowmend.flow.neighbours import nearest
from flowmend.flow.zones import false_zones

Columns = Mapping[str, np.ndarray]
_GAP = 20  # a size this many times the next below it belongs to no flow
_VAST = 1000
_STILL = 1e-9  # in SI: below this, sizes are rounding errors
_WILD = 4  # times the size that nine in ten stay under, and that of the neighbours
_SAMPLE = 100_000
_ABSURD = 1e30


def without_sentinels(columns: Columns, density: float) -> dict[str, np.ndarray]:
    """The columns with 9999, -1e10 and zones of false vectors emptied. A vector goes as a whole."""
    result = dict(columns)
    sizes = _speeds(columns)
    bar = min(_gap(sizes, 0.0, _GAP), _ABSURD)
    if (beyond := sizes > bar).any():
        result |= _emptied(columns, "uvw", beyond)
    if len(zones := false_zones(result)):
        result |= _emptied(result, "uvw", zones)
    if "p" in columns:
        read = columns["p"][np.abs(columns["p"]) < _ABSURD]
        dynamic = density * np.fmax.reduce(sizes, where=~beyond, initial=0.0) ** 2
        sizes = np.abs(columns["p"] - (np.median(read) if len(read) else 0))
        bar = _gap(sizes, dynamic, _VAST) if len(read) > 2 else np.inf
        if (beyond := sizes > min(bar, _ABSURD)).any():
            result |= _emptied(columns, "p", beyond)
    return result


def wild(columns: Columns) -> np.ndarray:
    """The rows whose speed far exceeds both the usual one and that of their neighbours."""
    sizes = _speeds(columns)
    high = np.flatnonzero(sizes > _WILD * (_quantile(sizes, 0.9) or np.inf))
    if not len(high):
        return high
    read = np.flatnonzero(np.isfinite(sizes))
    axes = [columns[name][read] for name in "xyzt" if name in columns]
    points = np.column_stack([(axis - axis.min()) / (np.ptp(axis) or 1) for axis in axes])
    around = sizes[read[nearest(points, np.searchsorted(read, high), 8)]]
    return high[sizes[high] > _WILD * np.median(around, axis=1)]


def tamed(columns: Columns, rows: np.ndarray) -> Columns:
    """The columns without the velocity of some rows."""
    return {**columns, **_emptied(columns, "uvw", rows)} if len(rows) else columns


def _speeds(columns: Columns) -> np.ndarray:
    """Each row's largest component."""
    sizes = np.full(len(columns["x"]), np.nan)
    for name in columns.keys() & set("uvw"):
        np.fmax(sizes, np.abs(columns[name]), out=sizes)
    return sizes


def _quantile(sizes: np.ndarray, share: float) -> float:
    """Of the sizes that are not zero, which masks and fluid at rest are."""
    some = sizes[sizes > 0]
    some = np.sort(some[:: len(some) // _SAMPLE + 1])
    return float(some[int(share * len(some))]) if len(some) else 0.0


def _gap(sizes: np.ndarray, least: float, ratio: float) -> float:
    """A size within the lowest wide gap that has at least a third of the sizes below it."""
    usual = max(_quantile(sizes, 1 / 3), least)
    if not (sizes > ratio * usual).any() or not usual:
        return np.inf
    high = np.r_[usual, np.sort(sizes[sizes > usual])]
    for index in np.flatnonzero(high[1:] / ratio > high[:-1]):
        beyond = high[index + 1 :]
        # A jet in still fluid can leave a gap too, but no vast one, and its speeds vary.
        if high[index] > _STILL and (beyond[0] > _VAST * high[index] or len(np.unique(beyond)) < 3):
            return float(high[index])
    return np.inf


def _emptied(columns: Columns, names: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    result = {name: columns[name].copy() for name in names if name in columns}
    for values in result.values():
        values[rows] = np.nan
    return result
