"""The edge of the fluid: points along it, its sharp corners, and the stretches left unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from flowmend.case import Boundary, Domain
from flowmend.case.domain import stretches
from flowmend.flow.form import Form
from flowmend.flow.lattice import BASE_LEVEL, Lattice
from flowmend.flow.scales import Scales

_SHARP = np.radians(35)
_MOST_CORNERS = 16
_NEAR = 1e-5
_EDGE_POINTS = 96


@dataclass(frozen=True)
class Along:
    """Points on the edge of the fluid."""

    places: np.ndarray
    normals: np.ndarray  # (axes, points), out of the fluid
    cells: np.ndarray  # the lattice's finest at each point
    lengths: np.ndarray  # of the edge that each stands for; areas in 3D


def _along(path: np.ndarray, lattice: Lattice, density: int = 2) -> Along:
    """Spread points over a path that has the fluid on its left, `density` to a cell."""
    fine = shapely.segmentize(shapely.LineString(path), max(lattice.sizes.min() / 2, 2e-4))
    corners = shapely.get_coordinates(fine)
    steps = np.diff(corners, axis=0)
    inwards = 1e-6 * steps[:, ::-1] * [-1, 1]
    leaves = lattice.leaves(corners[:-1] + steps / 2 + inwards)
    covered = np.r_[0, np.cumsum(density * np.hypot(*(steps / lattice.sides[leaves]).T))]
    lengths = np.r_[0, np.cumsum(np.hypot(*steps.T))]
    count = max(round(covered[-1]), 2)
    wanted = (np.arange(count) + 0.5) * covered[-1] / count
    segment = np.searchsorted(covered, wanted) - 1
    share = (wanted - covered[segment]) / np.diff(covered)[segment]
    step = steps[segment]
    return Along(
        corners[segment] + share[:, None] * step,
        np.array([step[:, 1], -step[:, 0]]) / np.hypot(*step.T),
        leaves[segment],
        np.diff(np.interp(np.linspace(0, covered[-1], count + 1), covered, lengths)),
    )


class Edges:
    """The rings round the fluid and what is known on them, in dimensionless form."""

    def __init__(
        self, domain: Domain, boundaries: Sequence[Boundary], scales: Scales, form: Form
    ) -> None:
        self.rings = [scales.place(ring) for ring in domain.rings]
        self.boundaries, self._scales, self.form = boundaries, scales, form
        self.paths = [scales.place(boundary.path) for boundary in boundaries]
        self.region = shapely.Polygon(self.rings[0], self.rings[1:])
        self._depth = np.ptp(domain.depth or 0) / scales.length
        self._turned = form.space == "axisymmetric"
        on = self._on_axis(self.rings[0])
        names = np.where(on[1:] & on[:-1], "axis", "")
        self.axis = [Boundary(*part, "slip") for part in stretches(domain.rings[0], names)]

    def rims(self, cells: Any) -> list[Along]:
        """Points all round the fluid. An axis is no edge."""
        rims = [_along(ring, cells) for ring in self.rings]
        off = [~self._on_axis(rim.places) for rim in rims]
        return [
            Along(rim.places[k], rim.normals[:, k], rim.cells[k], rim.lengths[k])
            for rim, k in zip(rims, off, strict=True)
        ]

    def along(self, boundary: Boundary, cells: Any, density: int = 2) -> Along:
        return _along(self._scales.place(boundary.path), cells, density)

    def girths(self, places: np.ndarray) -> np.ndarray:
        """The way round the axis from each place, and one where there is none."""
        return 2 * np.pi * places[:, 1] if self._turned else np.ones(len(places))

    def flow_rate(self, boundary: Boundary) -> float:
        """Into the fluid, dimensionless."""
        scales = self._scales
        return (
            boundary.value[0] / scales.speed / scales.length ** (1 + (self.form.space != "plane"))
        )

    def given(self, boundary: Boundary, places: np.ndarray) -> np.ndarray:
        """A condition's dimensionless values at its places, as (components, places)."""
        scales = self._scales
        values = boundary.values(places * scales.length + scales.centre).T
        if boundary.kind == "outflow":
            values = np.zeros((1, len(places)))
        if boundary.kind in ("pressure", "outflow"):
            return scales.value("p", values)
        if boundary.kind == "velocity" and not np.any(boundary.value):  # a wall stops w too
            return np.zeros((len(self.form.components), len(places)))
        return values / scales.speed * (scales.length if boundary.kind == "normal_gradient" else 1)

    @property
    def usual_aspect(self) -> Any:
        """The shape of cell to begin with."""
        width, height = np.ptp(self.rings[0], axis=0)
        return float((width / height) ** 0.6)

    def first_lattice(self, aspect: Any, across: int = 8) -> Any:
        """Finer where the flow must be sharp: at jumps, at walls that jut out, and round holes."""
        lattice = Lattice.over(self.region, aspect, across, self._turned)
        sharp = [corner.place for corner in self._corners if corner.jumps]
        for ring in self.rings:  # long cells make a gentle bend a sharp one
            jutting = ring[:-1][_turns(ring / lattice.coarsest)[1] < -_SHARP]
            sharp += list(jutting[shapely.dwithin(self._known, shapely.points(jutting), _NEAR)])
        for place in sharp:
            if not self._on_axis(place):
                lattice = lattice.focused(place, 2.2, BASE_LEVEL + 2)
        for ring in self.rings[1:]:
            low, high = ring.min(axis=0), ring.max(axis=0)
            level = np.ceil(np.log2(3 * (lattice.coarsest / (high - low).max()).max()))
            lattice = lattice.focused((low + high) / 2, 3.0, min(int(level), BASE_LEVEL + 4))
        return lattice

    @cached_property
    def singular(self) -> list["Corner"]:
        """The corners at which the velocity jumps, or may. A branch cut must miss the fluid."""

        def fits(corner: Corner) -> bool:
            far = corner.source - self.region.length * _direction(corner.inwards)
            return not shapely.LineString([corner.source, far]).intersects(self.region)

        jumps = [c for c in self._corners if c.jumps]
        unknown = [c for c in self._corners if np.isnan(c.velocities).any() and c.turn > _SHARP]
        return [] if self._turned else list(filter(fits, jumps + unknown))[:_MOST_CORNERS]

    @cached_property
    def unknown(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Short steps along the edge where no velocity is given: starts, ends, and which side."""
        spacing = self.region.length / _EDGE_POINTS
        starts, ends, sides = [np.zeros((0, 2))], [np.zeros((0, 2))], [np.zeros(0)]
        for ring in self.rings:
            sharp = np.flatnonzero(np.abs(_turns(ring)[1]) > _SHARP)
            for first, last in pairwise(np.unique([0, *sharp, len(ring) - 1])):
                side = shapely.LineString(ring[first : last + 1])
                count = round(side.length / spacing)
                points = shapely.line_interpolate_point(
                    side, (np.arange(count) + 0.5) / count, normalized=True
                )
                places = shapely.get_coordinates(points)
                free = ~(shapely.dwithin(self._known, points, _NEAR) | self._on_axis(places))
                steps = free[:-1] & free[1:]
                starts.append(places[:-1][steps])
                ends.append(places[1:][steps])
                sides.append(np.full(steps.sum(), len(sides)))
        return np.concatenate(starts), np.concatenate(ends), np.concatenate(sides)

    @cached_property
    def _known(self) -> shapely.MultiLineString:
        """Where the velocity is given."""
        return shapely.MultiLineString(
            [
                path
                for path, boundary in zip(self.paths, self.boundaries, strict=True)
                if boundary.kind == "velocity" and not np.isnan(boundary.value).any()
            ]
        )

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

    def _on_axis(self, places: np.ndarray) -> np.ndarray:
        return self._turned & (places[..., 1] < _NEAR)

    def _velocity(self, place: np.ndarray, side: np.ndarray) -> np.ndarray:
        """What is given at a place, on the edge that leaves it in the direction `side`."""
        beside = shapely.Point(place + 3 * _NEAR * side)
        for path, boundary in zip(self.paths, self.boundaries, strict=True):
            if boundary.kind == "velocity" and shapely.LineString(path).distance(beside) < _NEAR:
                return self.given(boundary, place[None])[:2, 0]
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
