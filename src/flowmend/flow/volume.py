"""A 3D flow's lattice: which polynomials it has, and the cells in which its equations hold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely

_HIGHEST = 48  # degree
_NORM = 1.5  # between the total degree, best for smooth flows, and the Euclidean, for wavy ones


@dataclass(frozen=True, eq=False)
class Grid:
    """Equal cells over a polygon that is drawn out along z. It answers as a `Lattice` does."""

    region: shapely.Polygon
    halves: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return int(self.counts.prod())

    @cached_property
    def sides(self) -> np.ndarray:
        return np.tile(2 * self.halves / self.counts, (len(self), 1))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.cbrt(self.sides.prod(axis=1))

    @cached_property
    def centres(self) -> np.ndarray:
        return (self._indices + 0.5) * self.sides - self.halves

    @cached_property
    def parents(self) -> np.ndarray:
        """The first cell of the block of eight that each lies in."""
        return np.ravel_multi_index(tuple((self._indices // 2 * 2).T), self.counts)

    def leaves(self, places: np.ndarray) -> np.ndarray:
        indices = np.floor((places + self.halves) / self.sides[0]).astype(int)
        return np.ravel_multi_index(tuple(indices.T), self.counts, mode="clip")

    def samples(self, count: int) -> np.ndarray:
        """The centres of four of each cell's eighths, or of two opposite ones."""
        signs = [[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]] if count > 2 else [[1], [-1]]
        places = (self.centres[:, None] + self.sides[0] / 4 * signs).reshape(-1, 3)
        return places[shapely.contains_xy(self.region, places[:, :2])]

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.indices(tuple(self.counts)).reshape(3, -1).T


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The first `count` polynomials, from the smoothest up. Growth only appends to them."""

    region: shapely.Polygon
    halves: np.ndarray
    shares: np.ndarray  # each axis's share of the degrees; their product is one
    count: int

    def __len__(self) -> int:
        return self.count

    def finer(self, most: int) -> "Spectrum":
        return replace(self, count=self.count + min(most, 2 * self.count // 3))

    @cached_property
    def indices(self) -> np.ndarray:
        """Each unit's degree along each axis."""
        degrees = np.indices((_HIGHEST,) * 3).reshape(3, -1).T
        return degrees[np.argsort(self._ranks(degrees), kind="stable")[: self.count]]

    @cached_property
    def levels(self) -> np.ndarray:
        shells = np.round(self._ranks(self.indices))
        return np.unique(shells, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The length over which each unit changes."""
        return 0.5 / (1 + self._ranks(self.indices))

    @cached_property
    def parents(self) -> np.ndarray:
        """The unit of one degree less along the axis on which each is finest."""
        lower = self.indices - np.eye(3, dtype=int)[(self.indices / self.shares).argmax(axis=1)]
        return (np.maximum(lower, 0)[:, None] == self.indices).all(axis=2).argmax(axis=1)

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.region, self.halves, self.indices.max(axis=0) * 3 // 4 + 1)

    def _ranks(self, degrees: np.ndarray) -> np.ndarray:
        # However thin the box, the equations need a second derivative across it.
        steps = np.minimum(degrees, 2) / np.maximum(self.shares, 1)
        return np.linalg.norm(steps + np.maximum(degrees - 2, 0) / self.shares, _NORM, axis=1)
