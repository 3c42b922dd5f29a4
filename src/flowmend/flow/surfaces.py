"""Points, normals and areas on a domain's sides and on cuts through it, for integrals. In SI."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from flowmend.case import Boundary, Domain
from flowmend.case.domain import stretches

_DEEP = 12  # points along z
_SHELLS = np.linspace(0.3, 0.9, 7)  # of the room round a body


class Surface(NamedTuple):
    places: np.ndarray  # (n, axes)
    normals: np.ndarray  # (axes, n): to the right of a path, and so out of the fluid
    areas: np.ndarray  # in a plane, for a unit of depth

    @classmethod
    def joined(cls, parts: "Iterable[Surface]") -> "Surface":
        places, normals, areas = zip(*parts, strict=True)
        return cls(np.concatenate(places), np.hstack(normals), np.concatenate(areas))


@dataclass(frozen=True)
class Surfaces:
    domain: Domain
    axisymmetric: bool

    def along(self, path: np.ndarray, spacing: float) -> Surface:
        """A polyline, drawn out along z or turned round the axis, by Gauss's rule."""
        corners = shapely.get_coordinates(shapely.LineString(path).segmentize(2 * spacing))
        steps = np.repeat(np.diff(corners, axis=0), 2, axis=0)
        shares = np.tile([-1, 1], len(corners) - 1)[:, None] / np.sqrt(12) + 0.5
        lengths = np.hypot(*steps.T)
        places = (np.repeat(corners[:-1], 2, axis=0) + shares * steps)[lengths > 0]
        steps, lengths = steps[lengths > 0], lengths[lengths > 0]
        normals, areas = np.array([steps[:, 1], -steps[:, 0]]) / lengths, lengths / 2
        if self.axisymmetric:
            areas = areas * 2 * np.pi * places[:, 1]
        if not self.domain.depth:
            return Surface(places, normals, areas)
        z, weights = _gauss(*self.domain.depth, _DEEP)
        return Surface(
            np.column_stack([places.repeat(_DEEP, axis=0), np.tile(z, len(places))]),
            np.pad(normals, [(0, 1), (0, 0)]).repeat(_DEEP, axis=1),
            np.outer(areas, weights).ravel(),
        )

    def cap(self, shape: shapely.Geometry, end: int) -> Surface:
        """Part of the back or the front, as strips along y."""
        assert self.domain.depth
        x0, y0, x1, y1 = shape.bounds
        rows = []
        for x, width in zip(*_gauss(x0, x1, 3 * _DEEP), strict=True):
            for strip in _lines(shape & shapely.LineString([(x, y0), (x, y1)])):
                y, heights = _gauss(strip[:, 1].min(), strip[:, 1].max(), _DEEP)
                rows.append(np.broadcast_arrays(x, y, self.domain.depth[end], width * heights))
        *places, areas = np.hstack(rows)
        return Surface(np.transpose(places), np.outer([0, 0, 2 * end - 1], areas > 0), areas)

    def side(self, parts: list[Boundary]) -> Surface:
        spacing = sum(shapely.LineString(part.path).length for part in parts) / self._points
        return Surface.joined(
            self.along(part.path, spacing)
            if part.cap is None
            else self.cap(self.domain.shape, part.cap)
            for part in parts
        )

    def cut(self, ends: np.ndarray) -> Surface | None:
        """What lies in the fluid of a straight line."""
        line = shapely.LineString(ends)
        pieces = _lines(line & self.domain.shape) or _lines(line & self.domain.padded)
        pieces = [p if (p[-1] - p[0]) @ (ends[1] - ends[0]) > 0 else p[::-1] for p in pieces]
        spacing = sum(shapely.LineString(piece).length for piece in pieces) / self._points
        return Surface.joined(self.along(piece, spacing) for piece in pieces) if pieces else None

    def shells(self, parts: list[Boundary]) -> list[Surface]:
        """Surfaces at several distances from a side, each of which closes a volume with it."""
        fluid = self.domain.shape
        side = shapely.MultiLineString([part.path for part in parts])
        gaps = shapely.distance(side, shapely.get_rings(fluid))
        gaps = gaps[gaps > self.domain.tolerance]
        size = 2 * shapely.minimum_bounding_radius(side)
        room = min(size, 2 * fluid.area / fluid.length / (1 if side.is_closed else 2), *gaps)
        skin = side.buffer(self.domain.tolerance / 100, quad_segs=2)
        shapely.prepare(skin)
        shells = []
        for distance in room * _SHELLS:
            near = side.buffer(distance, quad_segs=8).simplify(distance / 200) & fluid
            volumes = [part for part in shapely.get_parts(near) if skin.intersects(part)]
            volumes = [shapely.geometry.polygon.orient(part) for part in volumes if part.area]
            rings = [ring for volume in volumes for ring in shapely.get_rings(volume)]
            spacing = max(min(room / 6, side.length / 30), side.length / 20 / self._points)
            surfaces = []
            for ring in map(shapely.get_coordinates, rings):
                corners, middles = (
                    shapely.intersects_xy(skin, xy) for xy in (ring, ring[1:] / 2 + ring[:-1] / 2)
                )
                names = np.where(corners[1:] & corners[:-1] & middles, "", "off")
                surfaces += [self.along(path, spacing) for _, path in stretches(ring, names)]
            if self.domain.depth:
                surfaces += [self.cap(volume, end) for volume in volumes for end in (0, 1)]
            shells.append(Surface.joined(surfaces))
        return shells

    @property
    def _points(self) -> int:
        return 50 if self.domain.depth else 200


def _gauss(start: float, stop: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return start + (nodes + 1) / 2 * (stop - start), weights / 2 * (stop - start)


def _lines(geometry: shapely.Geometry) -> list[np.ndarray]:
    return [shapely.get_coordinates(part) for part in shapely.get_parts(geometry) if part.length]
