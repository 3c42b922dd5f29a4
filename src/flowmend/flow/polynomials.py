"""The layer of a 3D flow: products of Legendre polynomials over the box that holds the fluid.

Gaussians need rows of units outside the fluid, and in three dimensions those would be most of all
that a dense matrix can hold.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flowmend.flow.form import Form
from flowmend.flow.layer import Derivative, Layer

_CHUNK = 2048  # places at a time


@dataclass(frozen=True, eq=False)
class Polynomials(Layer):
    degrees: np.ndarray  # (units, 3)
    halves: np.ndarray  # (3,): half the sides of the box, whose centre is the origin
    form: Form

    def __len__(self) -> int:
        return len(self.degrees)

    @property
    def amplitudes(self) -> np.ndarray:
        return 0.5 ** np.linalg.norm(self.degrees, axis=1)

    def tensors(self) -> dict[str, np.ndarray]:
        return {"degrees": self.degrees, "halves": self.halves}

    def features(
        self, places: np.ndarray, derivatives: Iterable[Derivative]
    ) -> dict[Derivative, np.ndarray]:
        def product(orders: tuple[int, ...]) -> np.ndarray:
            x, y, z = (
                self._table(axis, places, order)[self.degrees[:, axis]]
                for axis, order in enumerate(orders)
            )
            return np.multiply(np.multiply(x, y, out=x), z, out=x)

        derivatives = list(derivatives)
        shared = {orders: product(orders) for orders in {key[1:] for key in derivatives}}
        return {key: shared[key[1:]] for key in derivatives}

    def fields(self, places: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        names = self.form.fields
        cubes = np.zeros((len(names), weights.shape[1], *(self.degrees.max(axis=0) + 1)))
        cubes[:, :, *self.degrees.T] = weights[[self.head_of(name) for name in names]]
        result = np.empty((*cubes.shape[:2], len(places)))
        for start in range(0, len(places), _CHUNK):
            part = slice(start, start + _CHUNK)
            x, y, z = (self._table(axis, places[part], 0) for axis in range(3))
            result[..., part] = np.einsum("fkan,an->fkn", np.tensordot(cubes, y[:, None] * z), x)
        return dict(zip(names, result, strict=True))

    def _table(self, axis: int, places: np.ndarray, order: int) -> np.ndarray:
        """A derivative of each polynomial of one axis, as (degrees, places)."""
        legendre = np.polynomial.legendre
        half, count = self.halves[axis], self.degrees[:, axis].max() + 1
        series = legendre.legder(np.diag(np.sqrt(2 * np.arange(count) + 1)), order, 1 / half)
        return series.T @ legendre.legvander(places[:, axis] / half, len(series) - 1).T
