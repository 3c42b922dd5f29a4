"""An EPANET network as the ground of a plan.

The estimate is of one instant, from that instant's readings, with the demands, the pipes and the
tanks' levels in doubt. Its error is averaged over a few instants of the model's own day.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.guarding.contest import LIFETIME
from flowmend.planning.catalogue import Area, Catalogue, Noise, Target
from flowmend.planning.ground import Room, Watch
from flowmend.planning.instants import DOUBTS, Instant, instants_of
from flowmend.planning.worth import Part, Sensor, resolutions_of
from flowmend.plants.network.inp import PLACES, Network, Place
from flowmend.plants.network.units import tag_tolerance
from flowmend.plants.sketch import of_network

FIELDS = ("level", "pressure", "flow")
_MOST_ENTRIES = 2e7  # of the table of slopes, which limits the places tried in a large network
_MOST_UNKNOWNS = 900
_LASTING = 3  # readings for which a junction's demand stays off
_LEAST_NOISE = 1e-4  # in the model's units
_SITES = PLACES | {"pressure": ("junction",)}


def noise_in(network: Network) -> Noise:
    def noise(field: str, given: Any) -> float:
        if "%" in str(given):
            raise InputError(f"{given!r} is a share. Give it in {network.units[field].symbol}.")
        value = tag_tolerance(network, field, 0, given, network.units[field].factor)
        return max(value, _LEAST_NOISE)

    return noise


class NetworkGround:
    essential: tuple[str, ...] = ()

    def __init__(self, network: Network, catalogue: Catalogue, budget: float, most: int) -> None:
        self.network = network
        for kind in catalogue.kinds:
            if len(kind.noise) > 1:
                raise InputError(
                    f"{catalogue.name}: {kind.name!r} measures several things. In a network each "
                    "has places of its own, so list a sensor for each."
                )
        aimed = _aimed_field(catalogue.target)
        every = [
            (field, int(index))
            for field in dict.fromkeys([*catalogue.fields, aimed])
            for index in np.flatnonzero(np.isin(self._of(field)[1], _SITES[field]))
        ]
        present = [
            (kind, place)
            for kind, area in catalogue.installed
            for place in self._named(area, list(kind.noise))
        ]
        aims = self._within(catalogue.target.area, [aimed], every)
        if not aims:
            raise InputError(f"{catalogue.target.area.where}: {network.name} has no {aimed} there.")
        barred = {p for area in catalogue.forbidden for p in self._within(area, FIELDS, every)}
        open_ = [p for p in every if p not in barred and p[0] in catalogue.fields]

        most = min(most, max(int(_MOST_ENTRIES / (len(network.nodes) + len(network.links))), 300))
        self.notes = [f"Taken as unknown: {DOUBTS}. The pumps' and valves' states are known."]
        if len(open_) > most:
            self.notes.append(f"{most:,} of the {len(open_):,} possible places were tried.")
        aims, open_ = self._some(aims, most // 2 + 2), self._some(open_, most)
        self._places = list(dict.fromkeys([*(place for _, place in present), *open_, *aims]))
        row = {place: number for number, place in enumerate(self._places)}
        self.installed = [Sensor(kind, row[place]) for kind, place in present]
        fields = np.array([field for field, _ in self._places])
        is_open = np.isin(np.arange(len(row)), [row[place] for place in open_])
        allowed = {kind: is_open & np.isin(fields, list(kind.noise)) for kind in catalogue.kinds}
        self.room = Room(self._map(self._places), allowed, catalogue.spacing)

        self.unit, self._fields = network.units[aimed].symbol, catalogue.fields
        self.target = self._words(catalogue.target, aims)
        self._instants = instants_of(network, self._places)
        finest = resolutions_of(catalogue, self.installed, budget, len(row))
        aim = [row[place] for place in aims], catalogue.target.is_difference
        self.parts = [self._part(instant, fields, finest, *aim) for instant in self._instants]

    def rehearse(
        self, sensors: Sequence[Sensor], predicted: float, briefly: bool
    ) -> tuple[float, list[float]]:
        return predicted, []

    def taught(self, sensors: Sequence[Sensor]) -> list[Part]:
        return []

    def watch(self, first: Sequence[int]) -> Watch:
        """The guard's calibration removes the pipes' errors, and leaves those of the demands."""
        tanks = np.flatnonzero(self.network.node_kinds == "tank")
        states = [f"the level of tank {self.network.nodes[tank]}" for tank in tanks]
        rows = np.stack([instant.watched.T for instant in self._instants], axis=1)
        errors = np.stack([instant.scatter for instant in self._instants], axis=1)
        repeats = LIFETIME / len(self._instants)  # readings that each instant stands for
        return Watch(
            states or ["the total demand"],
            np.arange(len(rows)),
            dict.fromkeys(self._fields, rows * np.sqrt(repeats)),
            dict.fromkeys(self._fields, errors * _LASTING),
            {},
        )

    def columns(self, places: np.ndarray) -> dict[str, Any]:
        (x, y), chosen = self.room.places[places].T, [self._places[place] for place in places]
        fields = [field for field, _ in chosen]
        return {"x": x, "y": y, "measures": fields, "at": [self._id(place) for place in chosen]}

    def _part(
        self,
        instant: Instant,
        fields: np.ndarray,
        finest: dict[str, float],
        aims: list[int],
        is_difference: bool,
    ) -> Part:
        slopes = instant.slopes
        if len(slopes) > _MOST_UNKNOWNS:  # keep the directions that a random sketch finds
            scaled = slopes / [finest.get(field, min(finest.values())) for field in fields]
            draws = np.random.default_rng(0).standard_normal((len(fields), _MOST_UNKNOWNS))
            slopes = np.linalg.qr(scaled @ draws)[0].T @ slopes
        target = np.diff(slopes[:, aims]) if is_difference else slopes[:, aims]
        target = target / np.sqrt(target.shape[1] * len(self._instants))

        def respond(places: np.ndarray) -> dict[str, np.ndarray]:
            return {field: slopes[:, places] * (fields[places] == field) for field in finest}

        return Part.of(np.eye(len(slopes)), respond, len(fields), target, finest)

    def _of(self, field: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The ids and the kinds of the elements at which a field is measured."""
        network = self.network
        if field == "flow":
            return network.links, network.link_kinds
        return network.nodes, network.node_kinds

    def _id(self, place: Place) -> str:
        return self._of(place[0])[0][place[1]]

    def _map(self, places: list[Place]) -> np.ndarray:
        tags = {str(number): (place[0], self._id(place)) for number, place in enumerate(places)}
        return np.reshape(list(of_network(self.network, tags).places.values()), (-1, 2))

    def _named(self, area: Area, fields: Sequence[str]) -> list[Place]:
        """A node and a link may share an id, which then names both."""
        found = []
        for given in area.at if isinstance(area.at, list | tuple) else [area.at]:
            own, errors = [], {}
            for field in fields:
                try:
                    own.append((field, self.network.locate(field, str(given))))
                except InputError as error:
                    errors[field] = error
            if not own:
                raise InputError(f"{area.where}: {errors.get('pressure', errors[field])}")
            found += own
        return found

    def _within(self, area: Area, fields: Sequence[str], every: list[Place]) -> list[Place]:
        if area.at is not None:
            return self._named(area, fields)
        places = [place for place in every if place[0] in fields]
        if area.shape is None:
            return places
        inside = area.shape.contains(self._map(places))
        return [place for place, is_in in zip(places, inside, strict=True) if is_in]

    def _some(self, places: list[Place], most: int) -> list[Place]:
        """Tanks, pumps and valves come first."""
        plain = [self._of(field)[1][index] in ("junction", "pipe") for field, index in places]
        order = np.argsort(plain + np.random.default_rng(0).random(len(places)))
        return [places[index] for index in np.sort(order[:most])]

    def _words(self, target: Target, aims: list[Place]) -> str:
        field, first = aims[0][0], self._id(aims[0])
        if target.is_difference:
            if aims[0] == aims[1]:
                raise InputError(f"{target.area.where}: between: has {first} twice. Change one.")
            return f"{field} at {first} less that at {self._id(aims[1])}"
        return f"{field} at {f'{len(aims):,} places' if aims[1:] else first}"


def _aimed_field(target: Target) -> str:
    if len(target.fields) > 1:
        raise InputError(f"{target.area.where}: measures: has several units. Keep one.")
    return target.fields[0] if target.fields else "pressure"
