"""Velocity that is too fine or too irregular for the network, kept on the readings' own grid."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_PREFIX = "detail "


@dataclass(frozen=True, eq=False)
class Detail:
    """What to add to the network's velocity. Dimensionless."""

    bounds: np.ndarray  # of the grid, as (axes, 2)
    times: np.ndarray
    values: np.ndarray  # (components, times, x, y)
    stds: np.ndarray  # likewise

    def tensors(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: tensor for name, tensor in vars(self).items()}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "Detail | None":
        own = {n.removeprefix(_PREFIX): t for n, t in tensors.items() if n.startswith(_PREFIX)}
        return cls(**own) if own else None

    def at(self, places: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        means = sum(share * self.values[at] for share, at in self._corners(places, times))
        return dict(zip("uvw", np.asarray(means), strict=False))

    def variances(self, places: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        """Between nodes, the variance gains half of the scatter among them."""
        total, mean, square = np.zeros((3, len(self.values), len(places)))
        for share, at in self._corners(places, times):
            values = self.values[at].astype(float)
            total += share * self.stds[at].astype(float) ** 2
            mean, square = mean + share * values, square + share * values**2
        return dict(zip("uvw", total + np.maximum(square - mean**2, 0) / 2, strict=False))

    def _corners(self, places: np.ndarray, times: np.ndarray) -> list[tuple[np.ndarray, tuple]]:
        """The share and the index of each corner of the cells that hold the points."""
        sizes = self.values.shape[2:]
        lines = [np.linspace(a, b, size) for (a, b), size in zip(self.bounds, sizes, strict=True)]
        corners: list[tuple[np.ndarray, tuple]] = [(np.ones(len(places)), (slice(None),))]
        for line, at in zip([self.times, *lines], [times, *places.T], strict=True):
            index = np.interp(at, line, np.arange(len(line)))
            low = np.minimum(index.astype(int), len(line) - 2)
            ends = [(1 - (index - low), low), (index - low, low + 1)]
            corners = [(share * part, (*at, end)) for share, at in corners for part, end in ends]
        return corners
