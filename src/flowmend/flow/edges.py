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

    def start(self, aspect: float) -> tuple[Lattice, np.ndarray]:
        """The first lattice, finer where the flow must be sharp, and the corners that get units."""
        lattice, corners = Lattice.over(self._region, aspect), []
        for place, inwards, turn in self._corners():
            velocities = self._velocities_at(place)
            known = len(velocities) == 2 and not np.isnan(velocities).any()
            jumps = known and np.abs(velocities[0] - velocities[1]).max() > 1e-6
            if jumps or (len(velocities) and turn < -_SHARP):
                lattice = lattice.focused(place, 2.2, BASE_LEVEL + 2)
            # A unit's singular point and its branch cut must stay out of the fluid.
            direction = np.array([np.cos(inwards), np.sin(inwards)])
            source = place - (1e-4 if jumps else 2e-3) * direction
            cut = shapely.LineString([source, source - self._region.length * direction])
            if (jumps or (not known and turn > _SHARP)) and not cut.intersects(self._region):
                corners.append((not jumps, *source, inwards))
        for ring in self.rings[1:]:
            low, high = ring.min(axis=0), ring.max(axis=0)
            level = np.ceil(np.log2(3 * (lattice.coarsest / (high - low).max()).max()))
            lattice = lattice.focused((low + high) / 2, 3.0, min(int(level), BASE_LEVEL + 4))
        return lattice, np.reshape(sorted(corners)[:_MOST_CORNERS], (-1, 4))[:, 1:]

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

    def _corners(self) -> list[tuple[np.ndarray, float, float]]:
        """Where the edge turns sharply or a condition ends: the place, inward angle and turn."""
        ends = np.reshape([path[end] for path in self.paths for end in (0, -1)], (-1, 2))
        found = []
        for ring in self.rings:
            line = shapely.LineString(ring)
            ring = shapely.get_coordinates(shapely.snap(line, shapely.multipoints(ends), _NEAR))
            for place, heading, turn in zip(ring[:-1], *_turns(ring), strict=True):
                if abs(turn) > _SHARP or (np.hypot(*(ends - place).T) < _NEAR).any():
                    found.append((place, heading + (np.pi - turn) / 2, turn))
        return found

    def _velocities_at(self, place: np.ndarray) -> np.ndarray:
        """The velocities that are given just before and just after a place on the edge."""
        found = []
        for path, boundary in zip(self.paths, self.boundaries, strict=True):
            line = shapely.LineString(path)
            if boundary.kind == "velocity" and line.distance(shapely.Point(place)) < _NEAR:
                ends_here = (
                    not line.is_closed and np.hypot(*(path[[0, -1]] - place).T).min() < _NEAR
                )
                found += [self.given(boundary, place[None])[:, 0]] * (1 if ends_here else 2)
        return np.array(found)


def _turns(ring: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each corner of a closed ring, the heading after it and the turn to the left."""
    steps = np.diff(ring, axis=0) @ [1, 1j]
    return np.angle(steps), np.angle(steps * np.roll(steps, 1).conj())
