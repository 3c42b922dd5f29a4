"""How far the network is from one column of readings."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from flowmend.flow.observations import Column
from flowmend.flow.tiles import Table, add_block
from flowmend.flow.unknowns import Unknowns
from flowmend.solve.device import Device
from flowmend.solve.gauss_newton import Squares

_LEAST_NOISE = 1e-5  # of the speed
_STATED_WORTH = 8.0  # degrees of freedom


class Moments:
    """All that a fit needs of a column's readings at each place, given the modes in time."""

    def __init__(self, column: Column, modes: np.ndarray) -> None:
        count = modes.shape[1]
        pairs = (modes[:, :, None] * modes[:, None, :]).reshape(len(modes), -1)
        self.gram = (column.counts @ pairs).reshape(-1, count, count)
        self.load = column.sums @ modes  # (places, modes)
        self.squares = column.squares.sum(axis=1)
        self.samples = column.samples.sum(axis=1)
        self.stated = column.stated

    def times(self, fields: np.ndarray) -> np.ndarray:
        return np.einsum("pkl,pl->pk", self.gram, fields)


class Misfit:
    """The sum of squares of a column, over the places in `used`."""

    def __init__(
        self,
        head: int,
        moments: Moments,
        features: Table,
        used: np.ndarray,
        unknowns: Unknowns,
        device: Device,
    ) -> None:
        self.moments, self.used = moments, used
        self.head = head
        self.features, self._unknowns, self._device = features, unknowns, device

    def of_all(self) -> "Misfit":
        """The same over every place."""
        shared = self.head, self.moments, self.features
        every, rest = (
            Misfit(*shared, used, self._unknowns, self._device)
            for used in (np.ones_like(self.used), ~self.used)
        )
        if self._unknowns.whole:
            every.blocks = [self.blocks[0] + rest.blocks[0]]
        return every

    def errors(self, weights: np.ndarray) -> np.ndarray:
        """The sum of squared errors at every place, used or not."""
        fields, moments = self.fields(weights), self.moments
        cross = np.einsum("pk,pk->p", fields, moments.times(fields) - 2 * moments.load)
        return np.maximum(moments.squares + cross, 0)

    def excess(self, weights: np.ndarray) -> np.ndarray:
        """Fit minus readings at the used places, summed against each mode: (places, modes)."""
        return (self.moments.times(self.fields(weights)) - self.moments.load) * self.used[:, None]

    def unused_pattern(self, weights: np.ndarray) -> tuple[float, int]:
        """At the unused places, the squared error that the modes could carry, and its dimension."""
        sizes, directions = np.linalg.eigh(self.moments.gram[~self.used])
        left = (self.moments.times(self.fields(weights)) - self.moments.load)[~self.used]
        seen = sizes > 1e-6 * sizes[:, -1:]
        along = np.einsum("pkl,pk->pl", directions, left)
        return float(np.sum(along[seen] ** 2 / sizes[seen])), int(seen.sum())

    def squares(self, weights: np.ndarray) -> Squares:
        def times(step: np.ndarray) -> np.ndarray:
            fields = self.fields(self._unknowns.weights_of(step))
            return self._gathered(self.moments.times(fields) * self.used[:, None])

        return Squares(self._gathered(self.excess(weights)), times, self.blocks)

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """The gradient that unit noise on the readings would cause."""
        sizes, directions = np.linalg.eigh(self.moments.gram)
        noise = np.sqrt(np.maximum(sizes, 0)) * random.standard_normal(sizes.shape)
        return self._gathered(np.einsum("pkl,pl->pk", directions, noise) * self.used[:, None])

    def fields(self, weights: np.ndarray) -> np.ndarray:
        """As (places, modes)."""
        return (weights[self.head] @ self.features).T

    def _gathered(self, at_places: np.ndarray) -> np.ndarray:
        weights = np.zeros(self._unknowns.shape)
        weights[self.head] = self.features.gathered(at_places.T)
        return self._unknowns.vector_of(weights)

    @cached_property
    def blocks(self) -> Sequence[np.ndarray]:
        unknowns = self._unknowns
        gram = self.moments.gram * self.used[:, None, None]
        if not unknowns.whole:
            gram = np.einsum("pkk->p", gram)[:, None, None] / unknowns.modes
        modes, units = gram.shape[1], unknowns.units
        matrix = np.zeros((len(unknowns.blocks[0]),) * 2)
        start = (self.head - unknowns.eliminates_pressure) * modes * units
        # The places' matrices in time are mixtures of a few: of just one, on a grid with no gaps.
        shares, sizes, patterns = np.linalg.svd(gram.reshape(len(gram), -1), full_matrices=False)
        rank = max(np.count_nonzero(sizes > 1e-13 * sizes[0]), 1)
        shares = (shares * sizes).T[:rank] * self.used
        patterns = patterns[:rank].reshape(-1, modes, modes)
        for tile, (held, features) in self.features.blocks.items():
            grams = [self._weighted_gram(features, share[held]) for share in shares]
            block = np.tensordot(patterns, grams, axes=(0, 0)).swapaxes(1, 2)
            starts = range(start, start + modes * units, units)
            add_block(matrix, block.reshape(modes * len(features), -1), tile, starts)
        return [matrix] if unknowns.whole else [*[matrix] * unknowns.modes, np.zeros((1, 1))]

    def _weighted_gram(self, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """With weights of either sign."""
        total = np.zeros((len(features),) * 2)
        for sign in (1, -1):
            if (some := sign * weights > 0).any():
                rows = features.compress(some, axis=1)
                rows *= np.sqrt(sign * weights[some])
                total += sign * self._device.gram(rows)
        return total


def noise_of(
    misfits: Mapping[str, Misfit], weights: np.ndarray, freedom: np.ndarray, earlier: np.ndarray
) -> np.ndarray:
    """Each column's variance: its squared residuals over the degrees of freedom left."""
    errors = np.array([m.errors(weights) @ m.used for m in misfits.values()])
    counts = np.array([m.moments.samples @ m.used for m in misfits.values()])
    spare = np.maximum(counts - freedom, 0)
    # A column with few readings borrows from the others.
    pooled = (errors.sum() + 0.01 * earlier.mean()) / (spare.sum() + 0.01)
    borrowed = np.minimum(1, 10 / (1 + spare))
    # Or it takes its stated uncertainties at their word.
    stated = np.array([m.moments.stated for m in misfits.values()], dtype=float)
    pooled = np.where(np.isnan(stated), pooled, stated)
    borrowed = np.where(np.isnan(stated), borrowed, _STATED_WORTH)
    return np.maximum((errors + borrowed * pooled) / (spare + borrowed), _LEAST_NOISE**2)
