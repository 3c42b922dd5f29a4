"""Laying the entries of [boundary] on the edge of the domain."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import shapely

from flowmend.case.boundary import Boundary
from flowmend.case.domain import BOX_SIDES, CAPS, REST, Domain, stretches
from flowmend.case.schema import SideTable
from flowmend.case.validation import suggest
from flowmend.errors import InputError, about
from flowmend.units import Kind

_REACH = 1e-3  # of the domain's shorter extent: how far a typed point may lie from the edge


def place(
    sides: Mapping[str, SideTable], domain: Domain, file: str, axisymmetric: bool = False
) -> tuple[Boundary, ...]:
    """Lay the entries of [boundary] on the edge, in their order in the file."""
    found: list[Boundary] = []
    for name, parts in parts_of(sides, domain, file, axisymmetric).items():
        with about(f"{file}: boundary.{name}"):
            found += _conditions(sides[name], parts) if parts else ()
    return tuple(found)


def parts_of(
    sides: Mapping[str, SideTable], domain: Domain, file: str, axisymmetric: bool
) -> dict[str, list[Boundary]]:
    """Where each entry lies. The parts' conditions are yet to be filled in."""
    pieces = {}
    for name, side in sides.items():
        if side.start is not None:
            pieces[name] = _locate(side, domain, f"{file}: boundary.{name}")
    paths: dict[str, list[np.ndarray]] = {name: [] for name in sides}
    on_axis: set[str] = set()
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
        if axisymmetric:
            on_axis.update(names[domain.on_axis(ring)])
            names[domain.on_axis(ring)] = ""
        for name, path in stretches(ring, names):
            paths.setdefault(name, []).append(path)
    whole = Boundary("", domain.rings[0], "slip", depth=domain.depth, axisymmetric=axisymmetric)
    parts = {name: [replace(whole, name=name, path=path) for path in paths[name]] for name in sides}
    for cap, own in enumerate(CAPS if domain.depth else ()):
        if (name := own if own in sides and own not in pieces else REST) in sides:
            parts[name].append(replace(whole, name=name, cap=cap))
    for name, side in sides.items():
        if parts[name] or name == REST:
            continue
        if name not in on_axis:
            raise InputError(f"{file}: boundary.{name}: {_touches_nothing(name, domain)}")
        if side.condition not in ("axis", "slip", "unknown"):
            raise InputError(
                f"{file}: boundary.{name}: lies on the axis, y = 0, which takes no condition. "
                "Remove it."
            )
    return parts


def _conditions(side: SideTable, parts: list[Boundary]) -> Iterator[Boundary]:
    """What the side says, on each of its parts."""
    if side.condition == "axis":
        raise InputError("the axis is the edge on y = 0, with axisymmetric = true. Check both.")
    if side.flow_rate and len(parts) > 1:
        raise InputError(
            f"lies in {len(parts)} separate parts. Give each its own flow_rate, with from and to."
        )
    for part in parts:
        velocity = (0.0, 0.0) if side.condition == "wall" else side.velocity
        parabolic = side.profile == "parabolic"
        if velocity and not np.isnan(velocity).all():
            yield replace(part, kind="velocity", value=_vector(velocity, part), parabolic=parabolic)
        if side.flow_rate:
            rate = replace(part, kind="flow_rate", value=(_rate(*side.flow_rate, part),))
            yield rate.developed() if parabolic else rate
        if side.condition in ("slip", "outflow"):
            yield replace(part, kind="slip" if side.condition == "slip" else "outflow")
        if side.pressure is not None:
            yield replace(part, kind="pressure", value=(side.pressure,))
        if side.normal_gradient and not np.isnan(side.normal_gradient).all():
            yield replace(part, kind="normal_gradient", value=_vector(side.normal_gradient, part))


def _vector(given: tuple[float, ...], part: Boundary) -> tuple[float, ...]:
    if part.depth:
        return (*given, 0.0)[:3]
    if any(abs(third) > 0 for third in given[2:]):
        raise InputError("has too many items for a domain with no range of z. Give 2.")
    return given[:2]


def _rate(value: float, kind: Kind | None, part: Boundary) -> float:
    plane = not (part.depth or part.axisymmetric)
    if kind == "flow rate" and plane:
        raise InputError(
            'plane flow takes a flow rate for a unit of depth, such as "0.002 m^2/s". Divide by '
            "the depth; or for a round pipe, set axisymmetric = true."
        )
    if kind == "flow rate per depth" and not plane:
        raise InputError('this flow is not plane. Give a volume in a time, such as "5 mL/s".')
    return value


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
    if name in CAPS and name not in domain.holes:
        return "touches nothing, since the domain has no range of z. Add depth = [z0, z1] to it."
    if (name in BOX_SIDES and not domain.edges) or name in domain.holes:
        return (
            "touches nothing, since no edge of the fluid lies there. "
            "Name the edge that you mean with from = [x, y], to = [x, y]."
        )
    return (
        f"touches nothing, since no side has this name. {suggest(name, [*domain.sides, REST])} "
        "A piece of the edge with a name of its own needs from = [x, y], to = [x, y]."
    )
