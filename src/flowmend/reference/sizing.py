"""A case's scales, and from them the size of the triangles at each place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from flowmend.case import Boundary, Domain
from flowmend.errors import InputError

MAX_REYNOLDS = 10_000
MAX_TRIANGLES = 200_000
_GROWTH = 0.2  # of the size, for each unit of distance from a place that needs it small
_WAKE = 9  # its length, in widths of the body


@dataclass(frozen=True)
class Scales:
    """What can be told of a flow before it is solved."""

    viscosity: float
    speed: float
    direction: np.ndarray  # of the stream; a unit vector
    width: float  # of the passage: twice the area over the outline's length
    length: float  # the widest hole, or else the side of a square as wide as the passage
    bodies: list[shapely.Polygon]  # the holes, widest first

    @classmethod
    def of(
        cls, domain: Domain, boundaries: Sequence[Boundary], viscosity: float, density: float
    ) -> "Scales":
        width = 2 * domain.shape.area / domain.shape.exterior.length
        bodies = sorted(map(shapely.Polygon, domain.rings[1:]), key=diameter, reverse=True)
        speed, stream, push, pressures = 0.0, np.zeros(2), np.zeros(2), []
        for boundary in boundaries:
            points, tangents = _walk(boundary.path, 64)
            if boundary.kind == "velocity":
                velocity = np.nan_to_num(boundary.values(points))
                speed = max(speed, np.linalg.norm(velocity, axis=1).max())
                stream += np.linalg.norm(tangents, axis=1) @ velocity
            elif boundary.kind == "pressure":
                pressure = boundary.values(points)[:, 0] / density
                pressures.append(pressure.mean())
                push += pressure @ _left(tangents)
            elif boundary.kind == "outflow":
                pressures.append(0.0)
        if pressures and (drop := np.ptp(pressures)):  # as if through a straight channel
            speed = max(speed, drop * width**3 / (8 * viscosity * domain.shape.area))
        if not speed:
            raise InputError(
                "nothing drives the flow. Give a side a velocity, or two sides unequal pressures."
            )
        direction = next(d for d in (stream, push, np.array([1.0, 0.0])) if d.any())
        length = diameter(bodies[0]) if bodies else 2 * width
        scales = cls(viscosity, speed, direction / np.linalg.norm(direction), width, length, bodies)
        if scales.reynolds > MAX_REYNOLDS * (1 + 1e-9):
            raise InputError(
                f"the Reynolds number is about {scales.reynolds:.3g} (speed {speed:.3g}, length "
                f"{length:.3g}), and this solver of laminar flow stops at {MAX_REYNOLDS:,}. "
                "Check the viscosity and the units."
            )
        return scales

    @property
    def reynolds(self) -> float:
        return self.speed * self.length / self.viscosity

    @property
    def time(self) -> float:
        """How long the stream takes to pass the body, or to cross the passage."""
        return self.length / self.speed

    def layer(self, length: float) -> float:
        """The thickness to which shear diffuses while the stream goes `length`."""
        return np.sqrt(self.viscosity * length / self.speed)


def diameter(body: shapely.Polygon) -> float:
    return 2 * shapely.minimum_bounding_radius(body)


def triangle_size(
    domain: Domain, boundaries: Sequence[Boundary], scales: Scales, refine: float
) -> Callable[[float, float], float]:
    """The side of a triangle at (x, y): small where the flow varies fast, and growing smoothly."""
    largest = min(scales.width / 10, 3.5 * scales.layer(scales.width))
    needs = [*_bodies(domain, scales), *_walls(boundaries, scales)]
    needs += _corners(domain, boundaries, largest)
    needs += [_gaps(domain, ring, largest) for ring in domain.rings]
    places = np.concatenate([xy @ [1, 1j] for xy, _ in needs])
    sizes = np.concatenate([np.broadcast_to(size, len(xy)) for xy, size in needs])
    places, sizes = places[sizes < largest], sizes[sizes < largest]

    def size(x: float, y: float) -> float:
        return (sizes + _GROWTH * np.abs(places - complex(x, y))).min(initial=largest) / refine

    (x0, x1), (y0, y1) = domain.bounds
    grid = np.mgrid[x0:x1:40j, y0:y1:40j].reshape(2, -1).T
    inverse = [size(*xy) ** -2 for xy in grid[domain.contains(grid)]] or [(refine / largest) ** 2]
    triangles = domain.shape.area * np.mean(inverse) * 4 / np.sqrt(3)
    if triangles > MAX_TRIANGLES:
        raise InputError(
            f"the mesh would have about {triangles:,.0f} triangles, and the limit is "
            f"{MAX_TRIANGLES:,}. Lower `refine`, or shorten the domain."
        )
    return size


Need = tuple[np.ndarray, float | np.ndarray]  # places, and the size that they need


def _bodies(domain: Domain, scales: Scales) -> Iterator[Need]:
    """The surface and the wake of each hole, be it clear of the outline or a bump on it."""
    outline = domain.shape.exterior
    bumps = [hole for hole in domain.holes.values() if hole.dwithin(outline, 1e-6 * scales.width)]
    for body in scales.bodies + [bump for bump in bumps if diameter(bump) < 2 * scales.width]:
        width = diameter(body)
        size = min(width / 18, 0.7 * scales.layer(width))
        yield _walk(shapely.get_coordinates(body), 100)[0], 0.6 * size
        along, across = np.mgrid[0:_WAKE:60j, -1:1:15j].reshape(2, -1, 1)
        spread = np.minimum(0.5 + 0.4 * along, 1.5) * across * _left(scales.direction)
        wake = shapely.get_coordinates(body.centroid) + width * (along * scales.direction + spread)
        yield wake, size * (2.7 + 0.2 * along[:, 0])


def _walls(boundaries: Sequence[Boundary], scales: Scales) -> Iterator[Need]:
    """The layers along the sides that hold the fluid back or drag it on."""
    size = 1.2 * scales.layer(scales.width)
    for boundary in boundaries:
        if boundary.kind == "velocity":
            count = np.ceil(shapely.LineString(boundary.path).length / size)
            points, tangents = _walk(boundary.path, int(min(count, 2000)))
            crossing = np.abs((boundary.values(points) * _left(tangents)).sum(axis=1))
            yield points[crossing < 1e-3 * scales.speed * np.linalg.norm(tangents, axis=1)], size


def _corners(domain: Domain, boundaries: Sequence[Boundary], largest: float) -> Iterator[Need]:
    """Singular places: corners that jut into the fluid, and jumps in a given velocity."""
    for ring in domain.rings:
        sides = np.diff(ring, axis=0) @ [1, 1j]
        turn = np.angle(sides * np.roll(sides, 1).conj())
        yield ring[:-1][turn < -np.radians(30)], largest / 12
    moving = [b for b in boundaries if b.kind == "velocity"]
    if moving:
        ends = np.concatenate([b.path[[0, -1]] for b in moving])
        values = np.nan_to_num(np.concatenate([b.values(b.path[[0, -1]]) for b in moving]))
        meet = np.linalg.norm(ends[:, None] - ends, axis=2) < 1e-3 * largest
        jump = np.linalg.norm(values[:, None] - values, axis=2) > 0.05 * np.abs(values).max()
        yield ends[(meet & jump).any(axis=1)], largest / 12


def _gaps(domain: Domain, ring: np.ndarray, largest: float) -> Need:
    """Narrow passages, found by looking straight across from the boundary."""
    count = min(2 * shapely.LineString(ring).length / largest + 50, 2000)
    points, tangents = _walk(ring, int(count))
    inward = _left(tangents) / np.linalg.norm(tangents, axis=1, keepdims=True)
    rays = shapely.linestrings(points[:, None] + largest * inward[:, None] * [[1e-4], [6]])
    hits = shapely.intersection(rays, domain.shape.boundary)
    gap = shapely.distance(shapely.points(points), hits)
    narrow = np.isfinite(gap)
    return points[narrow], np.maximum(gap[narrow] / 6, largest / 50)


def _walk(path: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced places on a polyline, each with its tangent, as long as its share."""
    sides = np.diff(path, axis=0)
    lengths = np.linalg.norm(sides, axis=1)
    stride, reached = lengths.sum() / count, np.cumsum(lengths)
    distance = (np.arange(count) + 0.5) * stride
    side = np.searchsorted(reached, distance)
    tangents = sides[side] / lengths[side, None]
    return path[side + 1] - (reached[side] - distance)[:, None] * tangents, stride * tangents


def _left(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., ::-1] * [-1, 1]
