"""What a user's names, places and times mean for one fitted flow."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from flowmend.case import Boundary, validated
from flowmend.case.domain import CAPS, REST
from flowmend.case.placing import parts_of
from flowmend.case.schema import SideTable
from flowmend.case.validation import fold, suggest
from flowmend.errors import InputError
from flowmend.flow.surfaces import Surface, Surfaces
from flowmend.units import Kind, parse_quantity, split_quantity

if TYPE_CHECKING:
    from flowmend.flow.model import Flow

_MOST_UNASKED = 20  # bodies
_NEAR = 2e-3  # of the domain's size: how far outside the fluid a typed place may lie


@dataclass(frozen=True)
class Names:
    flow: "Flow"

    @cached_property
    def surfaces(self) -> Surfaces:
        return Surfaces(self.flow.domain, self.flow.form.space == "axisymmetric")

    @cached_property
    def sides(self) -> dict[str, SideTable]:
        """The case's [boundary]."""
        written = self.flow.summary.get("case", {}).get("boundary", {})
        return {name: validated(SideTable, side, "the model") for name, side in written.items()}

    @property
    def bodies(self) -> list[str]:
        """The holes that fluid is not known to pass through."""
        domain = self.flow.domain
        holes = [
            name for name in domain.holes if name in domain.sides and name not in self.openings
        ]
        return holes[:_MOST_UNASKED]

    @cached_property
    def openings(self) -> list[str]:
        """The named sides that fluid may pass through."""
        domain = self.flow.domain
        meshed = (
            [] if REST in self.sides else [name for name in domain.sides if name in domain.edges]
        )
        named = dict.fromkeys([*self.sides, *meshed])
        return [name for name in named if name != REST and self._is_open(name)]

    def _is_open(self, name: str) -> bool:
        side, parts = self.sides.get(name), self._parts(name)
        if not (side and parts):
            return bool(parts)
        if side.velocity:
            normals = self.surfaces.side(parts).normals
            velocity = np.r_[side.velocity, 0][: len(normals), None]
            through = np.where(normals == 0, 0, velocity * normals).sum(axis=0)
            return not (abs(through) < 1e-9 * self.flow.scales.speed).all()
        is_body = name in self.flow.domain.holes and side.condition == "unknown"
        return not (is_body or side.condition in ("wall", "slip"))

    @property
    def spells(self) -> np.ndarray:
        """The start and the end of each stretch of time that was read, in SI."""
        scales = self.flow.scales
        return np.array(self.flow.reach.spells) * scales.length / scales.speed + scales.start

    def parts(self, side: Any) -> list[Boundary]:
        domain, name = self.flow.domain, fold(side)
        known = dict.fromkeys([*self.sides, *domain.sides, *(CAPS if domain.depth else ())])
        if name not in known:
            raise InputError(f"no side is named {side!r}. {suggest(name, known)}")
        if parts := self._parts(name):
            return parts
        raise InputError(f"the side {side!r} has no area. Name another.")

    def _parts(self, name: str) -> list[Boundary]:
        sides = self.sides if name in self.sides else {name: validated(SideTable, "unknown", "")}
        return parts_of(sides, self.flow.domain, "the model", self.surfaces.axisymmetric)[name]

    def points(self, places: Any) -> np.ndarray:
        given, axes = np.atleast_2d(_in_si(places, "length")), self.flow.form.coordinates
        if given.shape[1:] != (len(axes),):
            raise InputError(
                f"a place has the coordinates {', '.join(axes)}. Give each, and no more."
            )
        return given

    def spread(self, where: Any) -> tuple[np.ndarray, np.ndarray]:
        """Places, and the weights of their mean: of a side, or of one place."""
        if isinstance(where, str) and "," not in where:
            surface = self.surfaces.side(self.parts(where))
            return surface.places, surface.areas / surface.areas.sum()
        points, domain = self.points(where), self.flow.domain
        if self.surfaces.axisymmetric:
            points = np.column_stack([points[:, 0], abs(points[:, 1])])
        away = shapely.distance(domain.shape, shapely.points(points[:, :2]))
        if domain.depth:
            away += abs(points[:, 2] - points[:, 2].clip(*domain.depth))
        if not (away <= _NEAR * self.flow.scales.length).all():
            raise InputError(f"the place {where!r} is not in the fluid. {self._extent}")
        return points, np.full(len(points), 1 / len(points))

    def cut(self, start: Any, end: Any) -> Surface:
        ends = [_in_si(place, "length") for place in (start, end)]
        if any(place.shape != (2,) for place in ends):
            raise InputError("a line runs between two places. Give the x and y of each.")
        if not (surface := self.surfaces.cut(np.array(ends))):
            raise InputError(f"the line from {start!r} to {end!r} misses the fluid. {self._extent}")
        return surface

    def scaled(self, points: np.ndarray) -> np.ndarray:
        places = self.flow.scales.place(points)
        return np.maximum(places, [-np.inf, 1e-6]) if self.surfaces.axisymmetric else places

    def seconds(self, t: Any) -> np.ndarray:
        return _in_si(t, "time").ravel()

    def times(self, t: Any) -> np.ndarray:
        """Dimensionless. Without `t`, instants whose mean is that over the times that were read."""
        flow, scales = self.flow, self.flow.scales
        if flow.steady:
            return np.zeros(1 if t is None else len(self.seconds(t)))
        starts, ends = np.transpose(flow.reach.spells)
        if t is None:
            most = 400 * flow.summary["network"].get("windows", 1)
            count, lengths = min(max(flow.summary.get("times", 0), 50), most), ends - starts + 1e-12
            along = (np.arange(count) + 0.5) / count * lengths.sum()
            spell = np.searchsorted(np.cumsum(lengths), along)
            return ends[spell] - (np.cumsum(lengths)[spell] - along)
        times, slack = scales.time(self.seconds(t)), 1e-6 * ends[-1]
        known = ((times[:, None] > starts - slack) & (times[:, None] < ends + slack)).any(axis=1)
        if not (len(times) and known.all()):
            read = ", ".join(f"{start:g} to {end:g}" for start, end in self.spells[:5])
            raise InputError(f"the flow was read from t = {read}. Give times within that.")
        return times.clip(0, ends[-1])

    @property
    def _extent(self) -> str:
        (x0, x1), (y0, y1) = self.flow.domain.bounds
        return (
            f"In SI, x runs from {x0:g} to {x1:g} and y from {y0:g} to {y1:g}. "
            'Move it, or give its unit, as in "150, 200 mm".'
        )


def unit_of(flow: "Flow", name: str) -> str:
    """The SI unit of a coordinate, a field or a result; "" if nothing had one."""
    if not flow.units:
        return ""
    plane, dense = flow.form.space == "plane", flow.summary["pressure"]["density"]
    units = {
        **dict.fromkeys("xyz", "m"),
        **dict.fromkeys("uvw", "m/s"),
        **dict.fromkeys(["p", "pressure", "wall"], "Pa" if dense else "m^2/s^2"),
        "t": "s",
        "vorticity": "1/s",
        "flow": "m^2/s" if plane else "m^3/s",
        "force": ("N/m" if plane else "N") if dense else ("m^3/s^2" if plane else "m^4/s^2"),
    }
    return units[name.partition("_")[0]]


def _in_si(given: Any, kind: Kind) -> np.ndarray:
    """Numbers, quantities, or text such as "150, 200 mm", whose last unit serves all."""
    numbers, symbol = split_quantity(given)
    if symbol:
        return np.asarray(numbers, float) * parse_quantity(f"1 {symbol}", kind)[0]
    if isinstance(given, str):
        items = given.strip("()[] ").split(",")
        unit = re.sub(r"^[-+\s\d.]*(e[-+]?\d+)?", "", items[-1], flags=re.I)
        items = [f"{item} {unit}" if re.search(r"[\d.]\s*$", item) else item for item in items]
        return np.array([parse_quantity(item, kind)[0] for item in items])
    if isinstance(given, list | tuple) and not all(isinstance(n, int | float) for n in given):
        rows = [_in_si(item, kind).squeeze() for item in given]
        if len({row.shape for row in rows}) > 1:
            raise InputError(f"the rows of {kind}s differ in length. Give each all its numbers.")
        return np.array(rows)
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{given!r} is not a {kind}. Give numbers or quantities.") from None
