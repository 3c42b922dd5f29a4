"""Readings gathered by place and time, so that a fit's cost does not grow with their number."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from flowmend.flow.layer import Layer
from flowmend.flow.tiles import Index, Table, tables, tiles_for

VELOCITY = ("u", "v", "w")


@dataclass(frozen=True)
class Column:
    """One measured field. The tables are (places, times), and sparse for scattered readings."""

    counts: Any
    sums: Any
    squares: Any  # the sum of the squared values
    samples: Any  # how many independent values `squares` holds
    stated: float | None  # the variance of the noise, if the readings state it

    def at_times(self, keep: np.ndarray) -> "Column":
        tables = self.counts, self.sums, self.squares, self.samples
        counts, sums, squares, samples = (table[:, keep] for table in tables)
        return Column(counts, sums, squares, samples, self.stated)


@dataclass(frozen=True)
class Observations:
    places: np.ndarray  # (places, axes), dimensionless
    times: np.ndarray  # ascending, dimensionless; one for a steady flow
    columns: dict[str, Column]
    window: tuple[np.ndarray, np.ndarray] | None  # the shares and the nodes of a mean over one

    @property
    def steady(self) -> bool:
        return len(self.times) == 1

    @property
    def scattered(self) -> bool:
        return not all(isinstance(column.counts, np.ndarray) for column in self.velocities.values())

    @property
    def velocities(self) -> dict[str, Column]:
        return {name: column for name, column in self.columns.items() if name in VELOCITY}

    def velocity_counts(self, axis: int) -> np.ndarray:
        """How many values of velocity each time (axis 0) or each place (axis 1) has."""
        return np.sum([column.counts.sum(axis=axis) for column in self.velocities.values()], axis=0)

    def responses(self, layer: Layer, fields: Iterable[str]) -> dict[str, Table]:
        """What each unit adds to a reading at each place."""
        margin = np.abs(self.window[1] - self.places).max() if self.window else 0.0
        tiles = tiles_for(layer, self.places, 1, margin)
        return tables(layer, self.places, tiles, partial(self._responses, list(fields)))

    def _responses(self, fields: list[str], layer: Layer, held: Index) -> dict[str, np.ndarray]:
        averaged = [name for name in fields if self.window and name in VELOCITY]
        points = [name for name in fields if name not in averaged]
        result: dict[str, Any] = layer.responses(self.places[held], points) if points else {}
        for share, nodes in zip(*self.window or (), strict=True):
            for name, response in layer.responses(nodes[held], averaged).items():
                result[name] = result.get(name, 0) + share * response
        return {name: result[name] for name in fields}

    def at_times(self, keep: np.ndarray) -> "Observations":
        if keep.all():
            return self
        columns = {name: column.at_times(keep) for name, column in self.columns.items()}
        return replace(self, times=self.times[keep], columns=columns)


def distinct(points: np.ndarray, most: float = np.inf) -> tuple[np.ndarray, np.ndarray, bool]:
    """The distinct rows of `points`, the one that each row is, and whether any were merged."""
    units = [(axis - axis.min()) / (np.ptp(axis) or 1) for axis in points.T]

    def keys(cells: float, rows: slice = slice(None)) -> Any:
        parts = ((unit[rows] * cells + 0.5).astype(np.int64) for unit in units)
        return sum(part * int(cells + 2) ** axis for axis, part in enumerate(parts))

    finest = 2.0 ** (62 // max(len(units), 2) - 1)
    # A part of the rows can show that there are too many, and spare sorting them all.
    merged = len(points) > 4 * most and len(np.unique(keys(finest, slice(int(2 * most))))) > most
    if not merged:
        _, index, counts = np.unique(keys(finest), return_inverse=True, return_counts=True)
    if merged := merged or len(counts) > most:
        counts = np.bincount(cell := keys(most ** (1 / len(units)) - 2))
        index, counts = (np.cumsum(counts > 0) - 1)[cell], counts[counts > 0]
    means = np.column_stack([np.bincount(index, axis) / counts for axis in points.T])
    return means, index, merged
