"""A plan's target on a flow: some fields over a region or at places, or their difference."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmend.case import Domain
from flowmend.errors import InputError
from flowmend.planning.catalogue import Area, Target, about
from flowmend.planning.trial import bounds_of, spread
from flowmend.units import parse_quantity

_PLACES = 2500


def places_of(area: Area, domain: Domain) -> np.ndarray:
    """The place, or the list of places, that stands under `at`."""
    bounds = bounds_of(domain)
    axes = "xyz"[: len(bounds)]

    def is_list(given: Any) -> bool:
        return isinstance(given, list | tuple | np.ndarray) and len(given) > 0

    with about(area.where):
        points = area.at if is_list(area.at) and is_list(area.at[0]) else [area.at]
        if not all(is_list(point) and len(point) == len(axes) for point in points):
            raise InputError(f"{area.at!r} is not a place. Write it as [{', '.join(axes)}].")
        places = np.array([[parse_quantity(c, "length")[0] for c in point] for point in points])
        return inside(places, domain)


def inside(places: np.ndarray, domain: Domain) -> np.ndarray:
    for place in places[~domain.contains(places)]:
        ranges = zip("xyz", bounds_of(domain), strict=False)
        raise InputError(
            f"{spelled(place)} is outside the flow, which lies within "
            + ", ".join(f"{axis} = {low:g} to {high:g}" for axis, (low, high) in ranges)
            + ', less any solid. Correct the place. Bare numbers are metres; others are as "20 mm".'
        )
    return places


def spelled(place: np.ndarray) -> str:
    return f"({', '.join(f'{coordinate:g}' for coordinate in place)})"


@dataclass(frozen=True)
class Aim:
    fields: tuple[str, ...]
    places: np.ndarray  # any over which the pressure's mean is taken, and then the target's own
    first: int  # of its own
    is_difference: bool
    words: str

    @classmethod
    def of(cls, target: Target, domain: Domain, velocity: tuple[str, ...]) -> "Aim":
        area = target.area
        fields = target.fields or (("p",) if target.is_difference else velocity)
        if "p" in fields and len(fields) > 1:
            raise InputError(f"{area.where}: measures: has pressure and velocity. Keep one.")
        if area.at is not None:
            own = places_of(area, domain)
            words = f"at {spelled(own[0])}" if len(own) == 1 else f"at {len(own)} places"
        else:
            own = spread(domain, _PLACES, area.shape)
            words = "in the region" if area.shape else "over the domain"
        if not len(own):
            raise InputError(f"{area.where}: holds none of the flow. Check its place and its unit.")
        if target.is_difference:
            if (own[0] == own[1]).all():
                raise InputError(f"{area.where}: between: has one place twice. Move one of them.")
            words = f"at {spelled(own[0])} less that at {spelled(own[1])}"
        levelled = "p" in fields and not target.is_difference
        everywhere = spread(domain, _PLACES // 4) if levelled else own[:0]
        words = f"{', '.join(fields)} {words}" + ", less its mean" * levelled
        places = np.vstack([everywhere, own])
        return cls(fields, places, len(everywhere), target.is_difference, words)

    @property
    def size(self) -> int:
        """How many numbers the target pools."""
        return len(self.fields) * (len(self.places) - self.first - self.is_difference)

    def parts(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """From each field at the places as (places, n), the numbers that the target pools."""
        parts = []
        for field in self.fields:
            own = values[field][self.first :]
            if self.first:
                own = own - values[field][: self.first].mean(axis=0)
            parts.append(own[:1] - own[1:] if self.is_difference else own)
        return np.vstack(parts)
