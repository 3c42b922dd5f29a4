"""A fine unit reaches only the places near it, so tables of units by places are kept in tiles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmend.flow.layer import Layer

# Adding a tile's Gram matrix to the whole costs as much as this many more rows in the tile.
_OVERHEAD = 250
Index = Any  # an array of indices, or the slice of all
ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Tile:
    """A box, and the units that reach into it. A layer's tiles cover all space."""

    low: np.ndarray
    high: np.ndarray
    units: Index

    def holds(self, places: np.ndarray) -> Index:
        if self is EVERYWHERE:
            return ALL
        return np.flatnonzero(((places >= self.low) & (places < self.high)).all(axis=1))


EVERYWHERE = Tile(np.array(-np.inf), np.array(np.inf), ALL)


def tiles_for(layer: Layer, places: np.ndarray, rows: int, margin: float = 0.0) -> list[Tile]:
    """Halve space for as long as that makes a Gram matrix cheaper, which has so many `rows` for
    each place. A place stands for all within `margin` of it."""

    def cheapest(low: np.ndarray, high: np.ndarray, inside: np.ndarray) -> tuple[int, list[Tile]]:
        units = layer.reaching(low - margin, high + margin)
        options = [(len(units) ** 2 * (rows * len(inside) + _OVERHEAD), [Tile(low, high, units)])]
        if rows * len(inside) > _OVERHEAD:
            cuts = [_halves(low, high, inside, axis) for axis in range(len(low))]
            halves = min(cuts, key=lambda cut: sum(layer.reaching(*h[:2]).size ** 2 for h in cut))
            if all(len(half[2]) for half in halves):
                (one, first), (other, second) = (cheapest(*half) for half in halves)
                options.append((one + other, first + second))
        return min(options, key=lambda option: option[0])

    far = np.full(places.shape[1], np.inf)
    cost, tiles = cheapest(-far, far, places)
    return tiles if cost < 0.8 * len(layer) ** 2 * rows * len(places) else [EVERYWHERE]


def _halves(
    low: np.ndarray, high: np.ndarray, places: np.ndarray, axis: int
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    middle, along = np.median(places[:, axis]), np.arange(len(low)) == axis
    before = places[:, axis] < middle
    return [
        (low, np.where(along, middle, high), places[before]),
        (np.where(along, middle, low), high, places[~before]),
    ]


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix (units, places) that is zero but for a block in each tile."""

    shape: tuple[int, int]
    blocks: dict[Tile, tuple[Index, np.ndarray]]  # the places in a tile, and its units' values
    __array_ufunc__ = None  # so that NumPy leaves `array @ table` to this class

    @classmethod
    def of(cls, values: np.ndarray) -> "Table":
        return cls((len(values), values.shape[1]), {EVERYWHERE: (ALL, values)})

    def __rmatmul__(self, weights: np.ndarray) -> np.ndarray:
        result = np.empty((*weights.shape[:-1], self.shape[1]))
        for tile, (places, block) in self.blocks.items():
            result[..., places] = weights[..., tile.units] @ block
        return result

    def gathered(self, values: np.ndarray) -> np.ndarray:
        """values @ table.T"""
        result = np.zeros((*values.shape[:-1], self.shape[0]))
        for tile, (places, block) in self.blocks.items():
            result[..., tile.units] += values[..., places] @ block.T
        return result

    def dense(self, units: Index = ALL) -> np.ndarray:
        if EVERYWHERE in self.blocks:
            return self.blocks[EVERYWHERE][1][units]
        wanted = np.arange(self.shape[0])[units]
        result = np.zeros((len(wanted), self.shape[1]))
        for tile, (places, block) in self.blocks.items():
            _, rows, own = np.intersect1d(wanted, tile.units, return_indices=True)
            result[np.ix_(rows, places)] = block[own]
        return result


def tables(
    layer: Layer,
    places: np.ndarray,
    tiles: Iterable[Tile],
    values: Callable[[Layer, Index], dict[Any, np.ndarray]],
) -> dict[Any, Table]:
    """`values` gives each table's block, from a tile's units and the numbers of its places."""
    result: dict[Any, Table] = {}
    for tile in tiles:
        if len(places[held := tile.holds(places)]):
            for key, block in values(layer.only(tile.units), held).items():
                table = result.setdefault(key, Table((len(layer), len(places)), {}))
                table.blocks[tile] = held, block
    return result


def add_block(matrix: np.ndarray, block: np.ndarray, tile: Tile, starts: Sequence[int]) -> None:
    """Add a tile's Gram matrix, whose rows are its units once for each of `starts`."""
    size = len(block) // len(starts)
    if tile is EVERYWHERE:
        for i, row in enumerate(starts):
            for j, column in enumerate(starts):
                part = block[i * size : (i + 1) * size, j * size : (j + 1) * size]
                matrix[row : row + size, column : column + size] += part
        return
    index = np.add.outer(starts, tile.units).ravel()
    for top in range(0, len(index), 64):  # few enough rows to stay in the cache
        flat = np.add.outer(index[top : top + 64] * len(matrix), index).ravel()
        np.add.at(matrix.reshape(-1), flat, block[top : top + 64].ravel())
