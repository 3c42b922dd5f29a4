"""The region that the fluid fills, and the names of its sides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from flowmend.errors import InputError

# A side of the bounding box is an entry of `Domain.bounds`: (axis, end).
BOX_SIDES = {"left": (0, 0), "right": (0, 1), "bottom": (1, 0), "top": (1, 1)}
REST = "rest"  # the side made of every edge that [boundary] does not name otherwise
CAPS = ("back", "front")  # the ends of a 3D domain, at the least z and the greatest
_ON_EDGE = 1e-6  # of the diagonal: a coordinate saved with seven digits still lies on its edge


@dataclass(frozen=True)
class Domain:
    """A polygon of fluid. `holes` are the solids cut out of it, whole and by name.

    With a `depth`, it is drawn out along z between these two values. `edges` are the lines that
    a mesh names. Holes that were inferred from readings may hold fluid to a depth of `doubt`.
    """

    shape: shapely.Polygon
    holes: Mapping[str, shapely.Polygon] = field(default_factory=dict)
    discs: tuple[tuple[float, float, float], ...] = ()
    depth: tuple[float, float] | None = None
    edges: Mapping[str, shapely.Geometry] = field(default_factory=dict)
    doubt: float = 0.0

    @classmethod
    def box(cls, bounds: ArrayLike) -> "Domain":
        """The rectangle [[x0, x1], [y0, y1]], or the block with [z0, z1] too."""
        x, y, *z = np.asarray(bounds, dtype=float)
        return cls(rectangle([x, y]), depth=z_range(z[0]) if z else None)

    @property
    def bounds(self) -> np.ndarray:
        return np.reshape(self.shape.bounds, (2, 2)).T

    @cached_property
    def rings(self) -> list[np.ndarray]:
        """Closed polylines, the outline first, each with the fluid on its left."""
        shape = shapely.geometry.polygon.orient(shapely.remove_repeated_points(self.shape))
        return [np.array(ring.coords) for ring in (shape.exterior, *shape.interiors)]

    @cached_property
    def sides(self) -> dict[str, list[np.ndarray]]:
        """The polylines of each side of the bounding box, each hole and each named edge."""
        sides: dict[str, list[np.ndarray]] = {}
        for ring in self.rings:
            for name, path in stretches(ring, self.side_names(ring)):
                sides.setdefault(name, []).append(path)
        return sides

    def side_names(self, ring: np.ndarray) -> np.ndarray:
        """The side that each segment of a ring lies on, or "" for none."""
        names = np.full(len(ring) - 1, "", dtype=object)
        for name, (axis, end) in BOX_SIDES.items():
            on_side = np.abs(ring[:, axis] - self.bounds[axis, end]) <= self.tolerance
            names[on_side[:-1] & on_side[1:] & (name not in self.edges)] = name
        middles = shapely.points((ring[:-1] + ring[1:]) / 2)
        for name, part in (*self.holes.items(), *self.edges.items()):
            names[shapely.dwithin(part, middles, self.tolerance)] = name
        return names

    def contains(self, xy: ArrayLike) -> np.ndarray:
        """Which of the (n, 2) or (n, 3) points are in the fluid or on its edge."""
        points = np.asarray(xy, dtype=float)
        inside = shapely.contains_xy(self.padded, points[..., :2])
        if self.depth and points.shape[-1] == 3:
            z = points[..., 2]
            inside &= np.abs(z - np.clip(z, *self.depth)) <= self.tolerance
        return inside

    def solid(self, xy: ArrayLike) -> np.ndarray:
        """Which of the (n, 2) or (n, 3) points are in a hole, and not on the fluid's edge."""
        return shapely.contains_xy(self._solid, np.asarray(xy, dtype=float)[..., :2])

    def on_axis(self, path: np.ndarray) -> np.ndarray:
        """Which segments of a polyline lie on y = 0."""
        on = np.abs(path[:, 1]) <= self.tolerance
        return on[:-1] & on[1:]

    def scattered(self, tries: int) -> np.ndarray:
        """Of so many random places in the box round the fluid, those in it. Always the same."""
        low, high = np.vstack([self.bounds, *filter(None, [self.depth])]).T
        places = np.random.default_rng(0).uniform(low, high, (tries, len(low)))
        return places[self.contains(places)]

    def to_json(self) -> dict[str, Any]:
        """Plain lists and dicts, which `json.dumps` takes and `from_json` reads back."""
        data: dict[str, Any] = {
            "rings": [ring.tolist() for ring in self.rings],
            "holes": {
                name: shapely.get_coordinates(hole.exterior).tolist()
                for name, hole in self.holes.items()
            },
            "discs": [list(disc) for disc in self.discs],
        }
        rare = {
            "depth": list(self.depth or ()),
            "edges": {name: shapely.to_wkt(edge, -1) for name, edge in self.edges.items()},
            "frames": [name for name, hole in self.holes.items() if hole.interiors],
            "doubt": self.doubt,
        }
        return data | {key: value for key, value in rare.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Domain":
        outline, *inner = data["rings"]
        holes = {name: shapely.Polygon(points) for name, points in data["holes"].items()}
        shape = shapely.Polygon(outline, inner)
        for name in data.get("frames", ()):  # solids that enclose the fluid
            holes[name] = shapely.Polygon(holes[name].exterior, [outline])
        edges = {name: shapely.from_wkt(text) for name, text in data.get("edges", {}).items()}
        depth = z_range(data["depth"]) if data.get("depth") else None
        discs = tuple(map(tuple, data["discs"]))
        return cls(shape, holes, discs, depth, edges, float(data.get("doubt", 0)))

    @cached_property
    def tolerance(self) -> float:
        return _ON_EDGE * float(np.hypot(*np.ptp(self.bounds, axis=1)))

    @cached_property
    def padded(self) -> shapely.Geometry:
        return self.shape.buffer(self.tolerance, join_style="mitre")

    @cached_property
    def _solid(self) -> shapely.Geometry:
        # Padded too, since where a step meets the outline its own edge is solid.
        holes = shapely.union_all(list(self.holes.values()))
        sure = holes.buffer(self.tolerance / 2 - self.doubt, join_style="mitre")
        return sure.difference(self.padded)


def rectangle(bounds: ArrayLike) -> shapely.Polygon:
    (x0, x1), (y0, y1) = np.asarray(bounds, dtype=float)
    if not (x0 < x1 and y0 < y1):
        raise InputError(
            f"the box with x from {x0:g} to {x1:g} and y from {y0:g} to {y1:g} is empty. "
            "Write it as [[x_min, x_max], [y_min, y_max]]."
        )
    return shapely.box(x0, y0, x1, y1)


def z_range(ends: ArrayLike) -> tuple[float, float]:
    z0, z1 = np.asarray(ends, dtype=float).tolist()
    if not z0 < z1:
        raise InputError(f"z from {z0:g} to {z1:g} is empty. Write it as [z_min, z_max].")
    return z0, z1


def polygon(corners: Sequence[Sequence[float]]) -> shapely.Polygon:
    if len({tuple(corner) for corner in corners}) < 3:
        raise InputError("a polygon needs three corners or more. Add the missing ones.")
    shape = shapely.Polygon(corners)
    if not shape.is_valid:
        raise InputError(
            f"the polygon crosses or touches itself ({shapely.is_valid_reason(shape)}). "
            "List its corners in the order in which you would walk round it."
        )
    return shape


def disc(x: float, y: float, radius: float) -> shapely.Polygon:
    """A polygon of 256 corners on the circle, at most 8e-5 radii from it."""
    return shapely.Point(x, y).buffer(radius, quad_segs=64)


def cut(outline: shapely.Polygon, holes: Mapping[str, shapely.Polygon]) -> shapely.Polygon:
    """The fluid that the holes leave of the outline."""
    # A step given in mm ends a rounding error short of an outline given in m: close that gap.
    gap = 1e-12 * outline.length
    shape = outline
    for name, hole in holes.items():
        if outline.intersection(hole).area <= gap * hole.length:
            raise InputError(
                f"the hole {name!r} lies outside the domain. Check its coordinates and their unit."
            )
        hole = shapely.snap(hole, shapely.snap(outline, hole, gap), gap)
        shape = shapely.snap(shape, hole, gap).difference(hole)
    if shape.is_empty or not isinstance(shape, shapely.Polygon):
        what = "leave no fluid" if shape.is_empty else "cut the fluid into separate parts"
        raise InputError(f"the holes {what}. Make them smaller, or fit each part by itself.")
    return shape


def stretches(ring: np.ndarray, names: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The polyline of each run of a closed ring's segments that share a name other than ""."""
    starts = np.flatnonzero(names != np.roll(names, 1)).tolist() or [0]
    twice = np.vstack([ring[:-1], ring])
    for start, stop in zip(starts, [*starts[1:], starts[0] + len(names)], strict=True):
        if names[start]:
            yield names[start], twice[start : stop + 1]
