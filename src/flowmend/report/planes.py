"""The planes on which a flow is drawn: its own, or in 3D those through its middle."""

from dataclasses import dataclass

import numpy as np
import shapely

from flowmend.case import Domain
from flowmend.report.samples import Sample

_SLAB = 0.1  # of the depth, on either side of the plane: the readings that are drawn on it
_PICTURE = 100  # readings in the plane itself that make a slab needless


@dataclass(frozen=True)
class Plane:
    domain: Domain  # as drawn
    axes: str = "xy"  # across the page, and up it
    level: float | None = None  # of the third coordinate, in 3D

    @classmethod
    def main(cls, domain: Domain, sample: Sample) -> "Plane":
        if not domain.depth:
            return cls(domain)
        middle, read = sum(domain.depth) / 2, sample.places[:, 2]
        nearest = float(read[np.argmin(np.abs(read - middle))])
        return cls(domain, "xy", nearest if np.sum(read == nearest) >= _PICTURE else middle)

    @classmethod
    def others(cls, domain: Domain) -> list["Plane"]:
        """Across y and across x. Where solids part one, it shows the widest stretch of fluid."""
        planes = []
        for along in (0, 1) if domain.depth else ():
            ends = domain.bounds.copy()
            ends[1 - along] = level = ends[1 - along].mean()
            stretches = shapely.get_parts(domain.shape & shapely.LineString(ends.T))
            span = np.reshape(max(stretches, key=shapely.length).bounds, (2, 2))[:, along]
            if np.ptp(span) and domain.depth:
                planes.append(
                    cls(Domain.box(np.array([span, domain.depth])), "xy"[along] + "z", level)
                )
        return planes

    @property
    def normal(self) -> str:
        return next(axis for axis in "zyx" if axis not in self.axes)

    @property
    def velocity(self) -> list[str]:
        """The components in the plane."""
        return ["uvw"["xyz".index(axis)] for axis in self.axes]

    def lifted(self, drawn: np.ndarray) -> np.ndarray:
        """Places on the page as places in the flow."""
        if self.level is None:
            return drawn
        return np.insert(drawn, "xyz".index(self.normal), self.level, axis=1)

    def near(self, sample: Sample) -> Sample:
        """The readings to draw on the main plane."""
        if self.level is None or not self.domain.depth:
            return sample
        apart = np.abs(sample.places[:, 2] - self.level)
        slab = _SLAB * np.ptp(self.domain.depth) * (np.sum(apart == 0) < _PICTURE)
        return sample[apart <= max(slab, apart.min())]
