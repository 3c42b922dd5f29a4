"""The layer of a plane or an axisymmetric flow.

Its units are, in order: two for each sharp corner, the monomials up to degree three, and a
Gaussian for each cell of the lattice.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from flowmend.flow.form import PLANE, Form
from flowmend.flow.layer import Derivative, Layer

POWERS = np.array([(a, degree - a) for degree in range(4) for a in range(degree + 1)])
_CHUNK = 256  # places at a time, so that the tables stay in the processor's cache
_REACH = 6.0  # widths, at which a Gaussian has fallen to 1e-8 of its height
Factors = dict[Derivative, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Gaussians(Layer):
    corners: np.ndarray  # (corners, 3): x, y, and the angle at which the fluid lies
    centres: np.ndarray  # (Gaussians, 2)
    widths: np.ndarray  # (Gaussians, 2)
    form: Form = PLANE

    def __len__(self) -> int:
        return self.first_gaussian + len(self.centres)

    @property
    def first_monomial(self) -> int:
        return 2 * len(self.corners)

    @property
    def first_gaussian(self) -> int:
        return self.first_monomial + len(POWERS)

    @property
    def amplitudes(self) -> np.ndarray:
        return np.r_[np.full(self.first_gaussian, 0.3), self.widths.prod(axis=1)]

    def tensors(self) -> dict[str, np.ndarray]:
        return {"corners": self.corners, "centres": self.centres, "widths": self.widths}

    def reaching(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        x, y = ((self.centres - self.centres.clip(low, high)) / self.widths).T
        return np.flatnonzero(np.r_[np.ones(self.first_gaussian, bool), x**2 + y**2 < _REACH**2])

    def only(self, units: Any) -> "Gaussians":
        own = np.arange(len(self))[units][self.first_gaussian :] - self.first_gaussian
        if len(own) == len(self.centres):
            return self
        return replace(self, centres=self.centres[own], widths=self.widths[own])

    def features(
        self, places: np.ndarray, derivatives: Iterable[Derivative]
    ) -> dict[Derivative, np.ndarray]:
        result = {key: np.empty((len(self), len(places))) for key in derivatives}
        for key, features in self._corner_features(places, list(result)).items():
            result[key][: self.first_monomial] = features
        (_, by_x), (_, by_y) = self._factors
        for start in range(0, len(places), _CHUNK):
            part = slice(start, start + _CHUNK)
            for key, (x, y) in self._factors_at(places[part], list(result)).items():
                np.multiply(x[by_x], y[by_y], out=result[key][self.first_monomial :, part])
        return result

    def fields(self, places: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        # A unit is a function of x times one of y, and few of these factors differ. Summing over
        # the factors instead of the units is what makes prediction quick.
        (of_x, by_x), (of_y, by_y) = self._factors
        modes, first = weights.shape[1], self.first_monomial
        grids = np.zeros((len(weights), modes, len(of_y) + 4, len(of_x) + 4))
        grids[:, :, by_y, by_x] = weights[:, :, first:]
        # The factors of one width lie together, and pair only with each other.
        kinds = np.r_[np.zeros(len(POWERS)), self.widths[:, 0]]
        pairs = [
            [
                slice(rows[kinds == kind].min(), rows[kinds == kind].max() + 1)
                for rows in (by_y, by_x)
            ]
            for kind in np.unique(kinds)
        ]
        sources = {name: self.source(name) for name in self.form.fields}
        result = {name: np.empty((modes, len(places))) for name in sources}
        keys = [key for _, key in sources.values()]
        for start in range(0, len(places), 4 * _CHUNK):
            part = slice(start, start + 4 * _CHUNK)
            factors = self._factors_at(places[part], keys)
            corners = self._corner_features(places[part], keys)
            for name, (sign, key) in sources.items():
                head, (x, y) = self.heads.index(key[0]), factors[key]
                values = weights[head, :, :first] @ corners[key]
                for rows, columns in pairs:
                    summed = grids[head, :, rows, columns] @ x[columns]
                    values += np.einsum("kjn,jn->kn", summed, y[rows])
                result[name][:, part] = sign * values
        return result

    def _factors_at(self, places: np.ndarray, keys: list[Derivative]) -> Factors:
        """For each derivative, the tables of its factors in x and in y."""
        x, y = (self._tables(n, places[:, n], max(key[1 + n] for key in keys)) for n in range(2))
        return {key: (x[key[1]], y[key[2]]) for key in keys}

    @cached_property
    def _factors(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each axis, the distinct Gaussians (width + i centre) and each unit's table row."""
        result = []
        for axis in range(2):
            pairs = self.widths[:, axis] + 1j * self.centres[:, axis]
            distinct, rows = np.unique(pairs, return_inverse=True)
            result.append((distinct, np.concatenate([POWERS[:, axis], rows + 4])))
        return result

    def _tables(self, axis: int, at: np.ndarray, order: int) -> np.ndarray:
        """(order + 1, 4 + Gaussians, places): the four powers, then the Gaussians, of one axis."""
        gaussians = self._factors[axis][0][:, None]
        tables = np.empty((order + 1, 4 + len(gaussians), len(at)))
        tables[:, 0] = np.eye(order + 1, 1)
        for power in range(1, 4):
            tables[0, power] = tables[0, power - 1] * at
            tables[1:, power] = power * tables[:-1, power - 1]
        bells, rate = tables[:, 4:], 1 / gaussians.real**2
        offset = np.subtract(gaussians.imag, at, out=bells[0])
        slope = offset * rate
        np.square(offset, out=offset)
        offset *= -0.5 * rate
        # The floor keeps products clear of subnormal numbers, on which processors crawl.
        np.exp(np.maximum(offset, -100.0, out=offset), out=offset)
        for n in range(order):  # Hermite's recurrence
            np.multiply(slope, bells[n], out=bells[n + 1])
            if n:
                bells[n + 1] -= n * rate * bells[n - 1]
        return tables

    def _corner_features(
        self, places: np.ndarray, keys: list[Derivative]
    ) -> dict[Derivative, np.ndarray]:
        """Stokes' flows with a jump in velocity at a corner: ψ = xθ and yθ.

        The pressure units are their pressures at unit viscosity.
        """
        result = {key: np.zeros((self.first_monomial, len(places))) for key in keys}
        if not len(self.corners):
            return result
        turn = np.exp(-1j * self.corners[:, 2:])
        offsets = [places[:, axis] - self.corners[:, axis, None] for axis in range(2)]
        z = offsets[0] + 1j * offsets[1]
        reciprocal = z.conj() * (1 / (offsets[0] ** 2 + offsets[1] ** 2))

        @cache
        def logarithm(a: int, b: int) -> np.ndarray:
            n = a + b
            if n == 0:
                return 1j * np.angle(z * turn)  # only the imaginary part is used
            power = reciprocal**n if n > 1 else reciprocal
            return 1j**b * (-1) ** (n - 1) * math.factorial(n - 1) * power

        for (head, a, b, *_), features in result.items():
            if head == "p":
                slope = 2 * logarithm(a + 1, b)
                features[::2], features[1::2] = slope.real, -slope.imag
            elif head == "psi":
                features[::2], features[1::2] = (o * logarithm(a, b).imag for o in offsets)
                if a:
                    features[::2] += a * logarithm(a - 1, b).imag
                if b:
                    features[1::2] += b * logarithm(a, b - 1).imag
        return result


class Rings(Gaussians):
    """Gaussians turned about the x axis, so that every field is smooth across it.

    Each is joined by its mirror image. The stream function, v, w and the shear stress are odd in
    the radius, and have the radius as a further factor. u is (1/y) ∂(yψ)/∂y, which a derivative
    marks with a last order of one.
    """

    def source(self, field: str, by: str = "") -> tuple[float, Derivative]:
        if field == "u":
            return 1.0, ("psi", by.count("x"), by.count("y"), 1)
        return super().source(field, by)

    def _factors_at(self, places: np.ndarray, keys: list[Derivative]) -> Factors:
        radii, order = places[:, 1], max(key[2] for key in keys) + 1
        x = self._tables(0, places[:, 0], max(key[1] for key in keys))
        mirrored = self._tables(1, -radii, order) * (-1.0) ** np.arange(order + 1)[:, None, None]
        even = self._tables(1, radii, order) + mirrored
        typical = np.r_[np.ones(4), np.abs(self._factors[1][0])][:, None]  # of a unit's radius

        def in_radius(key: Derivative) -> np.ndarray:
            n = key[2]
            if len(key) > 3:
                return ((n + 2) * even[n] + radii * even[n + 1]) / typical
            if key[0] in ("psi", "w", "uv"):
                return (n * even[n - 1] + radii * even[n]) / typical
            return even[n]

        return {key: (x[key[1]], in_radius(key)) for key in keys}
