"""The network's layer in space, with derivatives in closed form.

Its units are, in order: two for each sharp corner, the monomials up to degree three, and a
Gaussian for each cell of the lattice. Heads read them: the pressure, and either a stream function
or the two components of velocity.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Derivative = tuple[str, int, int]  # a head, differentiated so often by x and by y
# Velocity is the curl of the stream function, so that mass is conserved exactly.
FIELDS: dict[str, tuple[float, Derivative]] = {
    "u": (1.0, ("psi", 0, 1)),
    "v": (-1.0, ("psi", 1, 0)),
    "p": (1.0, ("p", 0, 0)),
}
# For a plane that the fluid enters and leaves.
_FREE_FIELDS = {name: (1.0, (name, 0, 0)) for name in FIELDS}
POWERS = np.array([(a, degree - a) for degree in range(4) for a in range(degree + 1)])
_CHUNK = 256  # places at a time, so that the tables stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Layer:
    corners: np.ndarray  # (corners, 3): x, y, and the angle at which the fluid lies
    centres: np.ndarray  # (Gaussians, 2)
    widths: np.ndarray  # (Gaussians, 2)
    curl: bool = True  # whether velocity comes from a stream function

    @property
    def heads(self) -> tuple[str, ...]:
        return ("p", "psi") if self.curl else ("p", "u", "v")

    def source(self, field: str, by: str = "") -> tuple[float, Derivative]:
        """The sign and the derivative of a head that give a field's derivative, as by "xy"."""
        sign, (head, a, b) = (FIELDS if self.curl else _FREE_FIELDS)[field]
        return sign, (head, a + by.count("x"), b + by.count("y"))

    def __len__(self) -> int:
        return self.first_gaussian + len(self.centres)

    @property
    def first_monomial(self) -> int:
        return 2 * len(self.corners)

    @property
    def first_gaussian(self) -> int:
        return self.first_monomial + len(POWERS)

    def responses(self, places: np.ndarray, fields: Iterable[str]) -> dict[str, np.ndarray]:
        """What each unit adds to each field at the places, as (units, places)."""
        sources = {name: self.source(name) for name in fields}
        features = self.features(places, [key for _, key in sources.values()])
        return {
            name: np.multiply(features[key], sign, out=features[key])
            for name, (sign, key) in sources.items()
        }

    def head_of(self, field: str) -> int:
        return self.heads.index(self.source(field)[1][0])

    def features(
        self, places: np.ndarray, derivatives: Iterable[Derivative]
    ) -> dict[Derivative, np.ndarray]:
        """Each unit's derivatives at the places, as (units, places)."""
        derivatives = list(derivatives)
        order = max(max(a, b) for _, a, b in derivatives)
        result = {key: np.empty((len(self), len(places))) for key in derivatives}
        for key, features in result.items():
            features[: self.first_monomial] = self._corner_features(places, key)
        (_, by_x), (_, by_y) = self._factors
        for start in range(0, len(places), _CHUNK):
            part = slice(start, start + _CHUNK)
            x, y = (self._tables(axis, places[part, axis], order) for axis in range(2))
            for (_, a, b), features in result.items():
                np.multiply(x[a][by_x], y[b][by_y], out=features[self.first_monomial :, part])
        return result

    def fields(self, places: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """u, v and p as (modes, places), for weights (heads, modes, units).

        A unit is a function of x times one of y, and few of these factors differ. Summing over
        the factors instead of the units is what makes prediction quick.
        """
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
        sources = {name: self.source(name) for name in FIELDS}
        result = {name: np.empty((modes, len(places))) for name in FIELDS}
        for start in range(0, len(places), 8 * _CHUNK):
            part = slice(start, start + 8 * _CHUNK)
            x, y = (self._tables(axis, places[part, axis], int(self.curl)) for axis in range(2))
            for name, (sign, key) in sources.items():
                head = self.heads.index(key[0])
                values = weights[head, :, :first] @ self._corner_features(places[part], key)
                for rows, columns in pairs:
                    summed = grids[head, :, rows, columns] @ x[key[1], columns]
                    values += np.einsum("kjn,jn->kn", summed, y[key[2], rows])
                result[name][:, part] = sign * values
        return result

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
        offset = gaussians.imag - at
        slope = offset * rate
        offset *= slope
        # The floor keeps products clear of subnormal numbers, on which processors crawl.
        np.minimum(offset, 200.0, out=offset)
        offset *= -0.5
        np.exp(offset, out=bells[0])
        for n in range(order):  # Hermite's recurrence
            np.multiply(slope, bells[n], out=bells[n + 1])
            if n:
                bells[n + 1] -= n * rate * bells[n - 1]
        return tables

    def _corner_features(self, places: np.ndarray, derivative: Derivative) -> np.ndarray:
        """Stokes' flows with a jump in velocity at a corner: ψ = xθ and yθ.

        The pressure units are their pressures at unit viscosity.
        """
        head, a, b = derivative
        turn = np.exp(-1j * self.corners[:, 2:])
        offsets = [places[:, axis] - self.corners[:, axis, None] for axis in range(2)]
        z = offsets[0] + 1j * offsets[1]
        reciprocal = z.conj() * (1 / (offsets[0] ** 2 + offsets[1] ** 2))

        def logarithm(a: int, b: int) -> np.ndarray:
            n = a + b
            if n == 0:
                return 1j * np.angle(z * turn)  # only the imaginary part is used
            return 1j**b * (-1) ** (n - 1) * math.factorial(n - 1) * reciprocal**n

        if head == "p":
            slope = 2 * logarithm(a + 1, b)
            pair = [slope.real, -slope.imag]
        else:
            angle = logarithm(a, b).imag
            pair = [offset * angle for offset in offsets]
            if a:
                pair[0] += a * logarithm(a - 1, b).imag
            if b:
                pair[1] += b * logarithm(a, b - 1).imag
        return np.stack(pair, axis=1).reshape(self.first_monomial, len(places))
