"""How the network's weights and the viscosity lie in the solver's vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

LARGEST_WHOLE = 2200  # unknowns; an unsteady problem with more is solved mode by mode
_LARGEST_UNCOUPLED = 500  # the same for the readings alone, which hardly couple the modes


@dataclass(frozen=True)
class Unknowns:
    """The vector holds the weights (heads, modes, units), then the viscosity.

    With no pressure readings only the equations touch the pressure. They eliminate its weights,
    which leaves the solver an eighth of the work.
    """

    all_heads: tuple[str, ...]  # the pressure's first
    modes: int
    units: int
    eliminates_pressure: bool
    coupled: bool  # by the equations

    def __len__(self) -> int:
        return len(self.heads) * self.modes * self.units + 1

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of all the network's weights, eliminated or not."""
        return len(self.all_heads), self.modes, self.units

    @property
    def heads(self) -> tuple[str, ...]:
        """Those in the vector."""
        return self.all_heads[self.eliminates_pressure :]

    @property
    def whole(self) -> bool:
        most = LARGEST_WHOLE if self.coupled else _LARGEST_UNCOUPLED
        return self.modes == 1 or len(self) <= most

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """One block, or one for each mode and a last for the viscosity."""
        index = np.arange(len(self))
        if self.whole:
            return [index]
        by_mode = index[:-1].reshape(-1, self.modes, self.units).swapaxes(0, 1)
        return [*by_mode.reshape(self.modes, -1), index[-1:]]

    def vector_of(self, weights: np.ndarray, viscosity: float = 0.0) -> np.ndarray:
        return np.append(weights[-len(self.heads) :], viscosity)

    def weights_of(self, vector: np.ndarray) -> np.ndarray:
        weights = np.zeros(self.shape)
        weights[-len(self.heads) :] = vector[:-1].reshape(-1, self.modes, self.units)
        return weights
