"""The surface of a 3D fluid: the edge of its polygon drawn out along z, and the two ends."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from flowmend.case import Boundary, Domain
from flowmend.flow.edges import Along, Corner, Edges
from flowmend.flow.form import Form
from flowmend.flow.scales import Scales
from flowmend.flow.volume import Grid, Spectrum

_FIRST_UNITS = 100


class Faces(Edges):
    def first_lattice(self, aspect: Any, across: int = 8) -> Spectrum:
        """`aspect` is each axis's share of the degrees."""
        return Spectrum(self.region, self.halves, aspect, _FIRST_UNITS)

    @property
    def usual_aspect(self) -> Any:
        return (self.halves / np.cbrt(self.halves.prod())) ** 0.6

    @cached_property
    def halves(self) -> np.ndarray:
        return np.r_[np.ptp(self.rings[0], axis=0), self._depth] / 2

    @cached_property
    def singular(self) -> list[Corner]:
        return []

    @cached_property
    def unknown(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.zeros((0, 3)), np.zeros((0, 3)), np.zeros(0)

    def rims(self, cells: Any) -> list[Along]:
        ends = [self._end(cap, cells, 1) for cap in range(2)]
        return [*(self._wall(ring, cells, 1) for ring in self.rings), *ends]

    def along(self, boundary: Boundary, cells: Any, density: int = 2) -> Along:
        if boundary.cap is not None:
            return self._end(boundary.cap, cells, density)
        return self._wall(self._scales.place(boundary.path), cells, density)

    def _wall(self, path: np.ndarray, grid: Grid, density: int) -> Along:
        sides = grid.sides[0, :2]
        line = shapely.LineString(path / sides)
        count = max(round(density * line.length), 4 if line.is_closed else 1)
        marks = shapely.line_interpolate_point(line, np.linspace(0, line.length, 2 * count + 1))
        points = shapely.get_coordinates(marks) * sides
        steps = np.diff(points[::2], axis=0)
        lengths, heights = np.hypot(*steps.T), self._middles(2, grid, density)
        normals = np.array([steps[:, 1], -steps[:, 0], 0 * lengths]) / lengths
        flat = np.repeat(points[1::2], len(heights), axis=0)
        places = np.column_stack([flat, np.tile(heights, count)])
        areas = np.repeat(lengths * self._depth / len(heights), len(heights))
        return Along(places, np.repeat(normals, len(heights), axis=1), grid.leaves(places), areas)

    def _end(self, cap: int, grid: Grid, density: int) -> Along:
        outwards = 2.0 * cap - 1
        axes = [self._middles(axis, grid, density) for axis in range(2)]
        places = np.stack(np.meshgrid(*axes, outwards * self.halves[2]), axis=-1).reshape(-1, 3)
        places = places[shapely.contains_xy(self.region, places[:, :2])]
        ones = np.ones(len(places))
        normals = np.outer([0, 0, outwards], ones)
        return Along(places, normals, grid.leaves(places), ones * self.region.area / len(ones))

    def _middles(self, axis: int, grid: Grid, density: int) -> np.ndarray:
        count = density * grid.counts[axis]
        return self.halves[axis] * np.linspace(-1, 1, 2 * count + 1)[1::2]


def edges_of(domain: Domain, boundaries: Sequence[Boundary], scales: Scales, form: Form) -> Edges:
    return (Faces if form.space == "3D" else Edges)(domain, boundaries, scales, form)
