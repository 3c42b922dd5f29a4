"""Nested cells over the fluid. Each holds a hidden unit, and they split where a fit needs more."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

BASE_LEVEL = 2  # the finest level that covers the whole fluid from the start
DEEPEST_LEVEL = 12
_QUARTERS = np.array([[0, 0], [1, 1], [0, 1], [1, 0]])
_AROUND = np.array([[i, j] for i in range(-1, 3) for j in range(-1, 3)])


@dataclass(frozen=True, eq=False)
class Lattice:
    """`cells` has a row (level, i, j) a cell. Refinement only appends rows."""

    region: shapely.Polygon
    coarsest: np.ndarray  # the sides of a cell of level 0
    cells: np.ndarray
    mirrored: bool = False  # in y = 0, so that no cell lies below it

    @classmethod
    def over(
        cls, region: shapely.Polygon, aspect: float, across: int = 8, mirrored: bool = False
    ) -> "Lattice":
        """About `across`² cells in a unit of area, each `aspect` times as long in x as in y."""
        shapely.prepare(region)
        extent = np.ptp(np.reshape(region.bounds, (2, 2)), axis=0)
        counts = np.maximum(np.round(across * extent / aspect ** np.array([0.5, -0.5])), 4)
        none = np.zeros((0, 3), dtype=np.int64)
        lattice = cls(region, extent / counts * 2**BASE_LEVEL, none, mirrored)
        for level in range(BASE_LEVEL + 1):
            ends = np.ceil(counts / 2 ** (BASE_LEVEL - level)).astype(int) + 1
            indices = np.mgrid[-2 : ends[0] + 1, -2 : ends[1] + 1].reshape(2, -1).T
            lattice = lattice._with(np.insert(indices, 0, level, axis=1))
        return lattice

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def levels(self) -> np.ndarray:
        return self.cells[:, 0]

    @property
    def indices(self) -> np.ndarray:
        return self.cells[:, 1:]

    @property
    def grid(self) -> "Lattice":
        """The cells in which the equations are imposed, which here are the units' own."""
        return self

    @cached_property
    def sides(self) -> np.ndarray:
        return self._sides(self.cells)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.sqrt(self.sides.prod(axis=1))

    @cached_property
    def centres(self) -> np.ndarray:
        return self._centres(self.cells)

    @cached_property
    def parents(self) -> np.ndarray:
        """The row of the cell that each was split from, or its own where there is none."""
        rows = self._find(_parents(self.cells))
        return np.where(rows < 0, np.arange(len(self)), rows)

    def leaves(self, places: np.ndarray) -> np.ndarray:
        """The row of the finest cell at each place, and -1 off the lattice."""
        rows = np.full(len(places), -1)
        for level in range(self.levels.max() + 1):
            found = self._find(self._cells_at(places, level))
            rows = np.where(found < 0, rows, found)
        return rows

    def samples(self, count: int) -> np.ndarray:
        """Places in the finest cells: the centres of all four quarters, or of two opposite ones."""
        cells = self.cells[self.levels >= BASE_LEVEL]
        children = _children(cells, _QUARTERS[:count])
        places = self._centres(children[self._find(children) < 0])
        return places[shapely.contains_xy(self.region, places)]

    def split(self, rows: np.ndarray, most: int) -> "Lattice":
        """Split cells in the order given, with a rim of neighbours, until `most` are new."""
        cells = self.cells[rows]
        return self._with(_children(cells[cells[:, 0] < DEEPEST_LEVEL], _AROUND), most)

    def finer(self, most: int) -> "Lattice":
        """Split all over, until `most` cells are new."""
        return self.split(np.arange(len(self)), most)

    def focused(self, place: np.ndarray, reach: float, level: int) -> "Lattice":
        """Add, down to `level`, the cells whose centres are within `reach` cells of a place."""
        around = np.mgrid[-3:4, -3:4].reshape(2, -1).T
        lattice = self
        for finer in range(BASE_LEVEL + 1, level + 1):
            cells = self._cells_at(place[None], finer) + np.insert(around, 0, 0, axis=1)
            distance = np.hypot(*((self._centres(cells) - place) / self._sides(cells)).T)
            lattice = lattice._with(cells[distance < reach])
        return lattice

    def _with(self, cells: np.ndarray, most: int | None = None) -> "Lattice":
        cells = cells[np.sort(np.unique(_keys(cells), return_index=True)[1])]
        cells = cells[self._find(cells) < 0]
        # Units outside the fluid shape the flow at its edge: one row of coarse ones, two of fine.
        rows = np.where(cells[:, :1] < BASE_LEVEL, 0.95, 1.95)
        centres, reach = self._centres(cells), rows * self._sides(cells)
        near = shapely.intersects(
            self.region, shapely.box(*(centres - reach).T, *(centres + reach).T)
        )
        cells = cells[near & ((centres[:, 1] > 0) | (not self.mirrored))][:most]
        if not len(cells):
            return self
        grown = replace(self, cells=np.concatenate([self.cells, cells]))
        return grown._with(_parents(cells[cells[:, 0] > 0]))

    def _find(self, cells: np.ndarray) -> np.ndarray:
        if not len(self):
            return np.full(len(cells), -1)
        keys, order = self._sorted
        wanted = _keys(cells)
        at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[at] == wanted, order[at], -1)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        keys = _keys(self.cells)
        order = np.argsort(keys)
        return keys[order], order

    def _cells_at(self, places: np.ndarray, level: int) -> np.ndarray:
        indices = np.floor((places - self.region.bounds[:2]) / self.coarsest * 2**level)
        return np.column_stack([np.full(len(places), level), indices.astype(np.int64)])

    def _sides(self, cells: np.ndarray) -> np.ndarray:
        return self.coarsest / 2.0 ** cells[:, :1]

    def _centres(self, cells: np.ndarray) -> np.ndarray:
        return self.region.bounds[:2] + (cells[:, 1:] + 0.5) * self._sides(cells)


def _keys(cells: np.ndarray) -> np.ndarray:
    return cells @ np.array([1 << 56, 1 << 28, 1])


def _parents(cells: np.ndarray) -> np.ndarray:
    return np.column_stack([cells[:, 0] - 1, cells[:, 1:] // 2])


def _children(cells: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    indices = (2 * cells[:, None, 1:] + offsets).reshape(-1, 2)
    return np.column_stack([np.repeat(cells[:, 0] + 1, len(offsets)), indices])
