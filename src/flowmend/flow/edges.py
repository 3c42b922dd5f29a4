"""The edge of the fluid: points along it, its sharp corners, and the stretches left unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import shapely

from flowmend.case import Boundary
from flowmend.flow.lattice import BASE_LEVEL, Lattice
from flowmend.flow.scales import Scales

_SHARP = np.radians(35)
_MOST_CORNERS = 16
_NEAR = 1e-5
_EDGE_POINTS = 96


@dataclass(frozen=True)
class Along:
    """Points on a path, two to a cell."""

    places: np.ndarray
    normals: np.ndarray  # (2, points), out of the fluid
    cells: np.ndarray  # the lattice's finest at each point


def along(path: np.ndarray, lattice: Lattice) -> Along:
    """Spread points over a path that has the fluid on its left, as densely as the cells."""
    fine = shapely.segmentize(shapely.LineString(path), max(lattice.sizes.min() / 2, 2e-4))
    corners = shapely.get_coordinates(fine)
    steps = np.diff(corners, axis=0)
    inwards = 1e-6 * steps[:, ::-1] * [-1, 1]
    leaves = lattice.leaves(corners[:-1] + steps / 2 + inwards)
    covered = np.r_[0, np.cumsum(2 * np.hypot(*(steps / lattice.sides[leaves]).T))]
    count = max(round(covered[-1]), 2)
    wanted = (np.arange(count) + 0.5) * covered[-1] / count
    segment = np.searchsorted(covered, wanted) - 1
    share = (wanted - covered[segment]) / np.diff(covered)[segment]
    step = steps[segment]
    return Along(
        corners[segment] + share[:, None] * step,
        np.array([step[:, 1], -step[:, 0]]) / np.hypot(*step.T),
        leaves[segment],
    )


class Edges:
    """The rings round the fluid and what is known on them, in dimensionless form."""

    def __init__(
        self, rings: Sequence[np.ndarray], boundaries: Sequence[Boundary], scales: Scales
    ) -> None:
        self.rings = [scales.place(ring) for ring in rings]
        self.boundaries, self._scales = boundaries, scales
        self.paths = [scales.place(boundary.path) for boundary in boundaries]
        self._region = shapely.Polygon(self.rings[0], self.rings[1:])

    def given(self, boundary: Boundary, places: np.ndarray) -> np.ndarray:
        """A condition's dimensionless values at its places, as (components, places)."""
        scales = self._scales
        values = boundary.values(places * scales.length + scales.centre).T
        if boundary.kind == "outflow":
            values = np.zeros((1, len(places)))
        if boundary.kind in ("pressure", "outflow"):
            return scales.value("p", values)
        return values / scales.speed * (scales.length if boundary.kind == "normal_gradient" else 1)

    def first_lattice(self, aspect: float) -> Lattice:
        """Finer where the flow must be sharp: at jumps, at walls that jut out, and round holes."""
        lattice = Lattice.over(self._region, aspect)
        for corner in self._corners:
            if corner.jumps or (corner.turn < -_SHARP and not np.isnan(corner.velocities).all()):
                lattice = lattice.focused(corner.place, 2.2, BASE_LEVEL + 2)
        for ring in self.rings[1:]:
            low, high = ring.min(axis=0), ring.max(axis=0)
            level = np.ceil(np.log2(3 * (lattice.coarsest / (high - low).max()).max()))
            lattice = lattice.focused((low + high) / 2, 3.0, min(int(level), BASE_LEVEL + 4))
        return lattice

    @cached_property
    def singular(self) -> list["Corner"]:
        """The corners at which the velocity jumps, or may. A branch cut must miss the fluid."""

        def fits(corner: Corner) -> bool:
            far = corner.source - self._region.length * _direction(corner.inwards)
            return not shapely.LineString([corner.source, far]).intersects(self._region)

        jumps = [c for c in self._corners if c.jumps]
        unknown = [c for c in self._corners if np.isnan(c.velocities).any() and c.turn > _SHARP]
        return list(filter(fits, jumps + unknown))[:_MOST_CORNERS]

    @cached_property
    def unknown(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Short steps along the edge where no velocity is given: starts, ends, and which side."""
        spacing = self._region.length / _EDGE_POINTS
        starts, ends, sides = [np.zeros((0, 2))], [np.zeros((0, 2))], [np.zeros(0)]
        known = shapely.MultiLineString(
            [
                path
                for path, boundary in zip(self.paths, self.boundaries, strict=True)
                if boundary.kind == "velocity" and not np.isnan(boundary.value).any()
            ]
        )
        for ring in self.rings:
            sharp = np.flatnonzero(np.abs(_turns(ring)[1]) > _SHARP)
            for first, last in pairwise(np.unique([0, *sharp, len(ring) - 1])):
                side = shapely.LineString(ring[first : last + 1])
                count = round(side.length / spacing)
                points = shapely.line_interpolate_point(
                    side, (np.arange(count) + 0.5) / count, normalized=True
                )
                free = ~shapely.dwithin(known, points, _NEAR)
                places, steps = shapely.get_coordinates(points), free[:-1] & free[1:]
                starts.append(places[:-1][steps])
                ends.append(places[1:][steps])
                sides.append(np.full(steps.sum(), len(sides)))
        return np.concatenate(starts), np.concatenate(ends), np.concatenate(sides)

    @cached_property
    def _corners(self) -> list["Corner"]:
        """Where the edge turns sharply or a condition ends."""
        ends = np.reshape([path[end] for path in self.paths for end in (0, -1)], (-1, 2))
        found = []
        for ring in self.rings:
            line = shapely.LineString(ring)
            ring = shapely.get_coordinates(shapely.snap(line, shapely.multipoints(ends), _NEAR))
            for place, heading, turn in zip(ring[:-1], *_turns(ring), strict=True):
                if abs(turn) > _SHARP or (np.hypot(*(ends - place).T) < _NEAR).any():
                    sides = _direction(np.array([heading - turn + np.pi, heading]))
                    velocities = np.array([self._velocity(place, side) for side in sides])
                    found.append(
                        Corner(place, turn, heading + (np.pi - turn) / 2, sides, velocities)
                    )
        return found

    def _velocity(self, place: np.ndarray, side: np.ndarray) -> np.ndarray:
        """What is given at a place, on the edge that leaves it in the direction `side`."""
        beside = shapely.Point(place + 3 * _NEAR * side)
        for path, boundary in zip(self.paths, self.boundaries, strict=True):
            if boundary.kind == "velocity" and shapely.LineString(path).distance(beside) < _NEAR:
                return self.given(boundary, place[None])[:, 0]
        return np.full(2, np.nan)


@dataclass(frozen=True)
class Corner:
    place: np.ndarray
    turn: float  # to the left, so that it is positive where the fluid's corner is convex
    inwards: float  # the angle that halves the fluid
    sides: np.ndarray  # (2, 2): the directions of the two edges that meet here
    velocities: np.ndarray  # (2, 2): as given on each; NaN is unknown

    @property
    def jumps(self) -> bool:
        difference = self.velocities[1] - self.velocities[0]
        return bool(np.hypot(*difference) > 1e-6)

    @property
    def source(self) -> np.ndarray:
        """The singular point, just outside so that the pressure stays finite."""
        return self.place - (1e-4 if self.jumps else 2e-3) * _direction(self.inwards)


def _direction(angle: np.ndarray | float) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def _turns(ring: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each corner of a closed ring, the heading after it and the turn to the left."""
    steps = np.diff(ring, axis=0) @ [1, 1j]
    return np.angle(steps), np.angle(steps * np.roll(steps, 1).conj())
