"""One thing that is known on one part of the domain's edge."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike

from flowmend.errors import InputError


@dataclass(frozen=True, eq=False)
class Boundary:
    """One condition along one polyline, which has the fluid on its left.

    "outflow" is the do-nothing condition, ν ∂u/∂n − (p/ρ) n = 0. A "flow_rate" is positive into
    the fluid. In 3D the polyline is drawn out over `depth`, or else is the outline of a `cap`.
    """

    name: str
    path: np.ndarray
    kind: Literal["velocity", "slip", "outflow", "pressure", "normal_gradient", "flow_rate"]
    value: tuple[float, ...] = ()
    parabolic: bool = False
    cap: int | None = None  # 0 is the back, at depth[0], and 1 the front
    depth: tuple[float, float] | None = None
    axisymmetric: bool = False

    def values(self, xy: ArrayLike) -> np.ndarray:
        """The given values at (n, 2) or (n, 3) points, a row each. NaN is unknown."""
        points = np.asarray(xy, dtype=float)
        return np.outer(
            self._profile(points) if self.parabolic else np.ones(len(points)), self.value
        )

    def developed(self) -> "Boundary":
        """A flow rate as the parabolic profile that carries it."""
        shape = replace(self, kind="velocity", parabolic=True)
        if self.cap is not None:
            outline = shapely.Polygon(self.path)
            if not (self._round or outline.area > 0.999 * outline.envelope.area):
                raise InputError("a parabolic profile needs a box or a disc. Remove the profile.")
            peak = self.value[0] / (outline.area * (1 / 2 if self._round else 4 / 9))
            return replace(shape, value=(0.0, 0.0, -peak if self.cap else peak))
        step = self.path[-1] - self.path[0]
        length = np.hypot(*step)
        if length < 0.999 * shapely.LineString(self.path).length:
            raise InputError("a parabolic flow rate needs a straight side. Name one.")
        nodes, weights = np.polynomial.legendre.leggauss(3)
        points = self.path[0] + np.outer((nodes + 1) / 2, step)
        across = 2 * np.pi * points[:, 1] if self.axisymmetric else 1
        if self.depth:
            across = 2 / 3 * np.ptp(self.depth)
        carried = length / 2 * weights @ (shape._profile(points) * across)
        u, v = self.value[0] / carried * np.array([-step[1], step[0]]) / length
        return replace(shape, value=(u, v, 0.0) if self.depth else (u, v))

    @property
    def _round(self) -> bool:
        outline = shapely.Polygon(self.path)
        return outline.area > 0.99 * np.pi * shapely.minimum_bounding_radius(outline) ** 2

    def _profile(self, points: np.ndarray) -> np.ndarray:
        if self.cap is not None:
            low, high = self.path.min(axis=0), self.path.max(axis=0)
            squares = ((2 * points[:, :2] - low - high) / (high - low)) ** 2
            return 1 - squares.sum(axis=1) if self._round else (1 - squares).prod(axis=1)
        line = shapely.LineString(self.path)
        along = shapely.line_locate_point(line, shapely.points(points[:, :2]), normalized=True)
        starts, ends = self.axisymmetric & (np.abs(self.path[[0, -1], 1]) < 1e-6 * line.length)
        if starts or ends:  # the peak is on the axis
            return 1 - (along if starts else 1 - along) ** 2
        weight = 4 * along * (1 - along)
        if self.depth and points.shape[1] == 3:
            deep = (points[:, 2] - self.depth[0]) / np.ptp(self.depth)
            weight *= 4 * deep * (1 - deep)
        return weight
