"""Readings gathered by place and time, so that a fit's cost does not grow with their number."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowmend.flow.form import STRESSES
from flowmend.flow.layer import Layer
from flowmend.flow.scales import Scales

# Past these counts, neighbours are merged into their mean.
MOST_PLACES = 30_000
MOST_TIMES = 20_000
_DENSE_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Column:
    """One measured field. The tables are (places, times), and sparse for scattered readings."""

    counts: Any
    sums: Any
    squares: Any  # the sum of the squared values
    samples: Any  # how many independent values `squares` holds

    def at_times(self, keep: np.ndarray) -> "Column":
        return Column(*(table[:, keep] for table in vars(self).values()))


@dataclass(frozen=True)
class Observations:
    places: np.ndarray  # (places, axes), dimensionless
    times: np.ndarray  # ascending, dimensionless; one for a steady flow
    rows: np.ndarray  # how many rows of the readings each time has
    columns: dict[str, Column]

    @classmethod
    def gather(cls, columns: Mapping[str, np.ndarray], scales: Scales) -> "Observations":
        xy = scales.place(np.column_stack([columns[axis] for axis in "xyz" if axis in columns]))
        places, place, merged = distinct(xy, MOST_PLACES)
        t = scales.time(columns["t"]) if "t" in columns else np.zeros(len(xy))
        times, time, merged_times = distinct(t[:, None], MOST_TIMES)
        shape = len(places), len(times)
        gathered = {}
        for name in (name for name in (*"uvwp", *STRESSES) if name in columns):
            present = np.isfinite(columns[name])
            if not present.any():
                continue
            values, at = scales.value(name, columns[name][present]), (place[present], time[present])
            counts, sums, squares = (_table(values**power, at, shape) for power in range(3))
            if merged or merged_times:
                # The scatter among merged readings is partly flow, so it says nothing of noise.
                inverse = _reciprocal(counts)
                gathered[name] = Column(counts, sums, sums * sums * inverse, counts * inverse)
            else:
                gathered[name] = Column(counts, sums, squares, counts)
        return cls(places, times[:, 0], np.bincount(time), gathered)

    @property
    def steady(self) -> bool:
        return len(self.times) == 1

    @property
    def velocities(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if name in ("u", "v", "w")}

    def velocity_counts(self, axis: int) -> np.ndarray:
        """How many values of velocity each time (axis 0) or each place (axis 1) has."""
        return np.sum([column.counts.sum(axis=axis) for column in self.velocities.values()], axis=0)

    def responses(self, layer: Layer, fields: Iterable[str]) -> dict[str, np.ndarray]:
        """What each unit adds to a reading at each place, as (units, places)."""
        return layer.responses(self.places, fields)

    def at_times(self, keep: np.ndarray) -> "Observations":
        columns = {name: column.at_times(keep) for name, column in self.columns.items()}
        return replace(self, times=self.times[keep], rows=self.rows[keep], columns=columns)


def distinct(points: np.ndarray, most: float = np.inf) -> tuple[np.ndarray, np.ndarray, bool]:
    """The distinct rows of `points`, the one that each row is, and whether any were merged."""
    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    unit = (points - low) / np.where(extent > 0, extent, 1)
    bits = 62 // max(unit.shape[1], 2)
    cells, merged = 2.0 ** (bits - 1), False
    while True:
        keys = (unit * cells + 0.5).astype(np.int64) @ (1 << bits) ** np.arange(unit.shape[1])
        _, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if len(counts) <= most:
            break
        cells = 0.9 * cells if merged else most ** (1 / unit.shape[1]) - 2
        merged = True
    means = np.column_stack([np.bincount(index, axis) / counts for axis in points.T])
    return means, index, merged


def _table(values: np.ndarray, at: tuple[np.ndarray, np.ndarray], shape: tuple[int, int]) -> Any:
    entries = shape[0] * shape[1]
    if shape[1] == 1 or entries <= min(10 * len(values), _DENSE_ENTRIES):
        return np.bincount(np.ravel_multi_index(at, shape), values, entries).reshape(shape)
    from scipy.sparse import csr_array

    return csr_array((values, at), shape)


def _reciprocal(counts: Any) -> Any:
    if isinstance(counts, np.ndarray):
        return 1 / np.maximum(counts, 1)
    return counts.power(-1)
