"""The network's layer in time: a few modes, each of which multiplies a field in space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True, eq=False)
class Timeline:
    """Orthonormal modes, held as values at even steps over [0, span]. The first is constant."""

    span: float
    values: np.ndarray  # (steps, modes)

    @classmethod
    def steady(cls) -> "Timeline":
        return cls(0.0, np.ones((1, 1)))

    def __len__(self) -> int:
        return self.values.shape[1]

    def at(self, times: np.ndarray, order: int = 0) -> np.ndarray:
        """The modes, or their derivatives, as (times, modes)."""
        if not self.span:
            return np.full((len(times), 1), float(order == 0))
        return self._spline(times, order)

    def instants(self) -> np.ndarray:
        """Times at which to impose the equations: uneven, so as not to lock on to a period."""
        if not self.span:
            return np.zeros(1)
        count = 2 * len(self)
        inner = (np.arange(count) + (0.5 + np.arange(count) * 0.618034) % 1) / count
        return self.span * np.r_[0, inner, 1]

    @cached_property
    def _spline(self) -> Any:
        from scipy.interpolate import make_interp_spline

        return make_interp_spline(np.linspace(0, self.span, len(self.values)), self.values, k=5)


class Modes(NamedTuple):
    """A timeline, and what choosing it showed of the readings."""

    timeline: Timeline
    amplitudes: np.ndarray  # roughly, the velocity in each mode
    learned: int = 0  # how many of the modes' parameters came from the readings
    white_noise: float = np.inf  # in the velocity, from its finest and quickest part
    added: int = 0  # how many of the last modes only the equations call for
