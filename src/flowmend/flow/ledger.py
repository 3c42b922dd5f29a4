"""The single rows of the readings, and their sums at each place and time under any weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flowmend.flow.observations import Column, Observations, distinct
from flowmend.flow.scales import Scales
from flowmend.readings.extras import STRESSES

# Past these counts, neighbours are merged into their mean.
MOST_PLACES = 30_000
MOST_TIMES = 20_000
_DENSE_ENTRIES = 20_000_000
_CLOSE = 0.03  # of the domain


@dataclass(frozen=True)
class Weights:
    """Of one column's rows. None is one throughout."""

    net: np.ndarray | None = None  # precision, relative to the column's, times `share`
    share: Any = 1.0  # of an independent reading
    stated: float | None = None  # the column's variance, by its stated uncertainties

    @classmethod
    def of(
        cls, variances: np.ndarray | None, redundancy: Any, counted: np.ndarray, stated: Any
    ) -> "Weights":
        """The column's variance is to be the geometric mean of the `counted` rows'."""
        if not counted.any() or (variances is None and np.all(redundancy == 1)):
            return cls(stated=stated)
        variances = np.ones(len(counted)) if variances is None else variances
        usual = np.exp(np.log(variances[counted]).mean())
        return cls(usual / variances / redundancy, 1 / redundancy, stated)

    def times(self, sound: np.ndarray) -> "Weights":
        return replace(self, net=sound * (1.0 if self.net is None else self.net))

    def squares(self, misses: np.ndarray) -> np.ndarray:
        return misses**2 * (1.0 if self.net is None else self.net)

    def distance(self, other: "Weights") -> float:
        """The root mean square of the logarithm of their ratio."""
        mine, theirs = (1.0 if w.net is None else w.net for w in (self, other))
        return float(np.sqrt(np.mean(np.log(mine / theirs) ** 2)))


@dataclass(frozen=True)
class Ledger:
    columns: Mapping[str, np.ndarray]  # in SI
    scales: Scales
    names: list[str]  # of the fields that were read
    places: np.ndarray  # distinct and dimensionless, as are the times
    times: np.ndarray
    place: np.ndarray  # each row's, as a number
    time: np.ndarray
    merged: bool

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray], scales: Scales) -> "Ledger":
        xy = scales.place(np.column_stack([columns[axis] for axis in "xyz" if axis in columns]))
        places, place, merged = distinct(xy, MOST_PLACES)
        times, time, merged_times = np.zeros((1, 1)), np.zeros(len(xy), dtype=np.int16), False
        if "t" in columns:
            times, time, merged_times = distinct(scales.time(columns["t"])[:, None], MOST_TIMES)
        names = [name for name in (*"uvwp", *STRESSES) if name in columns]
        names = [name for name in names if np.isfinite(columns[name]).any()]
        return cls(columns, scales, names, places, times[:, 0], place, time, merged or merged_times)

    @property
    def axes(self) -> list[np.ndarray]:
        return [self.columns[name] for name in "xyz" if name in self.columns]

    @cached_property
    def sensors(self) -> np.ndarray | None:
        """Each row's, as its place among the labels."""
        return self.columns["sensor"].astype(int) if "sensor" in self.columns else None

    def values(self, name: str, rows: slice = slice(None)) -> np.ndarray:
        return self.scales.value(name, self.columns[name][rows])

    def points(self, rows: Any) -> np.ndarray:
        """Where and when some rows lie, with frames no closer together than places are."""
        places = self.scales.place(np.column_stack([axis[rows] for axis in self.axes]))
        if len(self.times) == 1:
            return places
        spacing = min(len(self.places) ** (-1 / self.places.shape[1]), _CLOSE)
        revisit = self.times[-1] * len(self.places) / len(self.place)
        times = self.times[self.time[rows]] * max(1, 1.5 * spacing / revisit)
        return np.column_stack([places, times])

    def gathered(
        self, weights: Mapping[str, Weights], window: tuple[np.ndarray, np.ndarray] | None
    ) -> Observations:
        columns = {name: self._column(name, weights[name]) for name in self.names}
        return Observations(self.places, self.times, columns, window)

    def _column(self, name: str, weights: Weights) -> Column:
        values, net = self.values(name), weights.net
        present = np.isfinite(values) if net is None else np.isfinite(values) & (net > 0)
        rows = slice(None) if present.all() else np.flatnonzero(present)
        values, shape = values[rows], (len(self.places), len(self.times))
        at = self.place[rows], self.time[rows]
        parts = [np.ones(len(values)) if net is None else net[rows]]
        parts += [first := parts[0] * values, first * values]
        parts += [] if net is None else [np.broadcast_to(weights.share, len(net))[rows]]
        counts, sums, squares, *others = _tables(parts, at, shape)
        samples = others[0] if others else counts
        if self.merged:
            # The scatter among merged readings is partly flow, so it says nothing of noise.
            dense = isinstance(counts, np.ndarray)
            squares = sums * sums * (1 / np.maximum(counts, 1e-100) if dense else counts.power(-1))
            samples = np.minimum(samples, 1) if dense else samples.minimum(1)
        return Column(counts, sums, squares, samples, weights.stated)


def _tables(
    parts: list[np.ndarray], at: tuple[np.ndarray, np.ndarray], shape: tuple[int, int]
) -> list[Any]:
    entries = shape[0] * shape[1]
    if shape[1] == 1 or entries <= min(10 * len(at[0]), _DENSE_ENTRIES):
        cells = at[0] if shape[1] == 1 else np.ravel_multi_index(at, shape)
        return [np.bincount(cells, part, entries).reshape(shape) for part in parts]
    from scipy.sparse import csr_array

    return [csr_array((part, at), shape) for part in parts]
