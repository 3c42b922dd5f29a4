"""What is known on the edge of the domain, and where."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike

from flowmend.case.domain import BOX_SIDES, Domain, stretches
from flowmend.case.schema import REST, SideTable
from flowmend.case.validation import suggest
from flowmend.errors import InputError

_REACH = 1e-3  # of the domain's shorter extent: how far a typed point may lie from the edge


@dataclass(frozen=True, eq=False)
class Boundary:
    """One condition along one polyline, which has the fluid on its left.

    "outflow" is the do-nothing condition, ν ∂u/∂n − (p/ρ) n = 0.
    """

    name: str
    path: np.ndarray
    kind: Literal["velocity", "slip", "outflow", "pressure", "normal_gradient"]
    value: tuple[float, ...] = ()
    parabolic: bool = False

    def values(self, xy: ArrayLike) -> np.ndarray:
        """The given values at (n, 2) points of the path, a row each. NaN is unknown."""
        points = np.asarray(xy, dtype=float)
        weight = np.ones(len(points))
        if self.parabolic:
            line = shapely.LineString(self.path)
            along = shapely.line_locate_point(line, shapely.points(points), normalized=True)
            weight = 4 * along * (1 - along)
        return np.outer(weight, self.value)


def place(sides: Mapping[str, SideTable], domain: Domain, file: str) -> tuple[Boundary, ...]:
    """Lay the entries of [boundary] on the edge, in their order in the file."""
    pieces = {}
    for name, side in sides.items():
        if side.start is not None:
            pieces[name] = _locate(side, domain, f"{file}: boundary.{name}")
    paths: dict[str, list[np.ndarray]] = {name: [] for name in sides}
    for index, ring in enumerate(domain.rings):
        arcs = {name: arc for name, (on, *arc) in pieces.items() if on == index}
        ring, middles = _split(ring, [end for arc in arcs.values() for end in arc])
        names = domain.side_names(ring)
        names[[name not in sides or name in pieces for name in names]] = REST
        for name, (start, stop) in arcs.items():
            inside = (middles > start) ^ (middles > stop) ^ (start > stop)
            for other in set(names[inside]) & pieces.keys():
                raise InputError(
                    f"{file}: boundary.{name}: overlaps boundary.{other}. Shorten one of them."
                )
            names[inside] = name
        for name, path in stretches(ring, names):
            paths.setdefault(name, []).append(path)
    for name in sides:
        if not paths[name] and name != REST:
            raise InputError(f"{file}: boundary.{name}: {_touches_nothing(name, domain)}")
    return tuple(
        boundary
        for name, side in sides.items()
        for path in paths[name]
        for boundary in _conditions(name, side, path)
    )


def _conditions(name: str, side: SideTable, path: np.ndarray) -> Iterator[Boundary]:
    velocity = (0.0, 0.0) if side.condition == "wall" else side.velocity
    if velocity and not np.isnan(velocity).all():
        yield Boundary(name, path, "velocity", velocity, side.profile == "parabolic")
    if side.condition in ("slip", "outflow"):
        yield Boundary(name, path, "slip" if side.condition == "slip" else "outflow")
    if side.pressure is not None:
        yield Boundary(name, path, "pressure", (side.pressure,))
    if side.normal_gradient and not np.isnan(side.normal_gradient).all():
        yield Boundary(name, path, "normal_gradient", side.normal_gradient)


def _arc_lengths(ring: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.hypot(*np.diff(ring, axis=0).T))])


def _locate(side: SideTable, domain: Domain, where: str) -> tuple[int, float, float]:
    """A piece's ring, and the arc lengths at which the shorter way between its ends runs."""
    ends = shapely.points([side.start, side.end])
    lines = [shapely.LineString(ring) for ring in domain.rings]
    misses = [shapely.distance(line, ends).max() for line in lines]
    index = int(np.argmin(misses))
    reach = _REACH * np.ptp(domain.bounds, axis=1).min()
    if misses[index] > reach:
        (x0, x1), (y0, y1) = domain.bounds
        raise InputError(
            f"{where}: touches nothing. Put both from and to on the outline of [domain], or both "
            f"on one hole; x runs from {x0:g} to {x1:g} and y from {y0:g} to {y1:g}."
        )
    corners, line = _arc_lengths(domain.rings[index]), lines[index]
    along = shapely.line_locate_point(line, ends)
    nearest = corners[np.abs(corners[:, None] - along).argmin(axis=0)]
    start, stop = np.sort(np.where(np.abs(nearest - along) < reach, nearest, along) % corners[-1])
    if start == stop:
        raise InputError(f"{where}: from and to are the same place. Move one of them.")
    if abs(stop - start - line.length / 2) < reach:
        raise InputError(
            f"{where}: both ways round from one end to the other are equally long. "
            "Give it as two shorter pieces."
        )
    return (index, start, stop) if stop - start < line.length / 2 else (index, stop, start)


def _split(ring: np.ndarray, cuts: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The ring with corners added at these arc lengths, and the arc length mid-segment."""
    corners = _arc_lengths(ring)
    along = np.union1d(corners, cuts)
    points = np.column_stack([np.interp(along, corners, axis) for axis in ring.T])
    return points, (along[:-1] + along[1:]) / 2


def _touches_nothing(name: str, domain: Domain) -> str:
    if name in domain.sides:
        return "touches nothing, since pieces with from and to cover all of it. Remove it."
    if name in BOX_SIDES or name in domain.holes:
        return (
            "touches nothing, since no edge of the fluid lies there. "
            "Name the edge that you mean with from = [x, y], to = [x, y]."
        )
    return (
        f"touches nothing, since no side has this name. {suggest(name, [*domain.sides, REST])} "
        "A piece of the edge with a name of its own needs from = [x, y], to = [x, y]."
    )
