"""The network's layer in space: units with derivatives in closed form, and heads that read them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from flowmend.flow.form import Form

# A head, then how often it is differentiated along each axis.
Derivative = tuple[Any, ...]
# In a plane, velocity is the curl of the stream function.
FIELDS: dict[str, tuple[float, Derivative]] = {
    "u": (1.0, ("psi", 0, 1)),
    "v": (-1.0, ("psi", 1, 0)),
    "p": (1.0, ("p", 0, 0)),
}


class Layer(ABC):
    form: Form

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def features(
        self, places: np.ndarray, derivatives: Iterable[Derivative]
    ) -> dict[Derivative, np.ndarray]:
        """Each unit's derivatives at the places, as (units, places)."""

    @abstractmethod
    def fields(self, places: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Velocity and pressure as (modes, places), for weights (heads, modes, units)."""

    @abstractmethod
    def tensors(self) -> dict[str, np.ndarray]:
        """The arguments that rebuild the layer, besides its form."""

    @property
    @abstractmethod
    def amplitudes(self) -> np.ndarray:
        """Roughly, the weight that each unit has in a smooth velocity."""

    def reaching(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The units that are not negligible all over a box."""
        return np.arange(len(self))

    def only(self, units: Any) -> "Layer":
        """The layer of some units, as `reaching` gives them."""
        return self

    @property
    def first_monomial(self) -> int:
        """The number of units that belong to corners."""
        return 0

    @property
    def first_gaussian(self) -> int:
        """The number of units before those of the lattice."""
        return 0

    @property
    def curl(self) -> bool:
        return self.form.curl

    @property
    def heads(self) -> tuple[str, ...]:
        return self.form.heads

    def source(self, field: str, by: str = "") -> tuple[float, Derivative]:
        """The sign and the derivative of a head that give a field's derivative, as by "xy"."""
        orders = [by.count(axis) for axis in self.form.coordinates]
        if field in self.heads:
            return 1.0, (field, *orders)
        sign, (head, *own) = FIELDS[field]
        return sign, (head, *(a + b for a, b in zip(own, orders, strict=True)))

    def responses(self, places: np.ndarray, fields: Iterable[str]) -> dict[str, np.ndarray]:
        """What each unit adds to each field at the places, as (units, places)."""
        sources = {name: self.source(name) for name in fields}
        features = self.features(places, [key for _, key in sources.values()])
        return {
            name: np.negative(features[key], out=features[key]) if sign < 0 else features[key]
            for name, (sign, key) in sources.items()
        }

    def head_of(self, field: str) -> int:
        return self.heads.index(self.source(field)[1][0])
