"""The catalogue: what can be bought, what is there already, and what the sensors are for."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from flowmend.case import Domain, load_case
from flowmend.case.load import read_toml
from flowmend.case.validation import Table, fold, folded, one_of, suggest, validated
from flowmend.errors import InputError, about
from flowmend.files import PathLike
from flowmend.units import parse_quantity

MOST_KINDS = 50
_EXAMPLE = '[[sensor]] with name = "cheap", measures = ["u", "v"], noise = 0.05 and cost = 10'
_SHAPE = {"box", "polygon", "disc", "unit"}
Noise = Callable[[str, Any], float]  # of a field, from the way in which it is written


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Mapping) else given


def _words(given: Any) -> Any:
    return given.replace(",", " ").split() if isinstance(given, str) else given


Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]  # it may be a model's number
Names = Annotated[tuple[str, ...], BeforeValidator(_words)]
Tables = Annotated[tuple[Any, ...], BeforeValidator(_listed)]


class SensorTable(Table):
    name: Name
    measures: Annotated[Names, Field(min_length=1)]
    noise: Any
    cost: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class InstalledTable(Table):
    sensor: Name
    at: Any


class AreaTable(Table):
    """A shape, written as a case file's domain is, or else a list of places."""

    box: Any = None
    polygon: Any = None
    disc: Any = None
    unit: Any = None
    at: Any = None


class TargetTable(AreaTable):
    measures: Names = ()
    between: tuple[Any, Any] | None = None


class CatalogueTable(Table):
    sensor: Annotated[tuple[SensorTable, ...], BeforeValidator(_listed)] = ()
    installed: Annotated[tuple[InstalledTable, ...], BeforeValidator(_listed)] = ()
    forbidden: Tables = ()
    target: Any = None
    spacing: Any = 0.0


@dataclass(frozen=True, eq=False)
class Kind:
    """A type of sensor. One with no cost is not for sale."""

    name: str
    noise: dict[str, float]  # the standard deviation of each field that it reads
    cost: float | None


@dataclass(frozen=True)
class Area:
    """With neither a shape nor places, it is everywhere."""

    where: str  # for messages
    shape: Domain | None = None
    at: Any = None


@dataclass(frozen=True)
class Target:
    area: Area
    fields: tuple[str, ...]
    is_difference: bool  # between the area's two places


@dataclass(frozen=True)
class Catalogue:
    name: str
    kinds: tuple[Kind, ...]
    installed: tuple[tuple[Kind, Area], ...]
    forbidden: tuple[Area, ...]
    target: Target
    spacing: float

    @property
    def for_sale(self) -> dict[Kind, float]:
        return {kind: kind.cost for kind in self.kinds if kind.cost}

    @property
    def fields(self) -> list[str]:
        """All that some sensor reads."""
        return list(dict.fromkeys(field for kind in self.kinds for field in kind.noise))


def load_catalogue(
    source: PathLike | Mapping[str, Any], fields: Collection[str], noise: Noise, spacing: Any = None
) -> Catalogue:
    """Read a catalogue of sensors that may measure these fields. `spacing` overrides its own."""
    name = "catalogue" if isinstance(source, Mapping) else str(source)
    given = source if isinstance(source, Mapping) else read_toml(Path(source))
    table = validated(CatalogueTable, given, name)
    if not table.sensor:
        raise InputError(f"{name}: lists no sensor. Add one, as in {_EXAMPLE}.")
    if len(table.sensor) > MOST_KINDS:
        raise InputError(f"{name}: lists {len(table.sensor)} sensors. Keep {MOST_KINDS} at most.")
    kinds: dict[str, Kind] = {}
    present = [fold(entry.sensor) for entry in table.installed]
    for number, entry in enumerate(table.sensor, 1):
        with about(f"{name}: sensor[{number}]"):
            if fold(entry.name) in kinds:
                raise InputError(f"the name {entry.name!r} is taken. Give this sensor another.")
            if entry.cost is None and fold(entry.name) not in present:
                raise InputError("has no cost. Add one, as in cost = 10.")
            kinds[fold(entry.name)] = Kind(entry.name, _noises(entry, fields, noise), entry.cost)
    installed = []
    for number, (key, fitted) in enumerate(zip(present, table.installed, strict=True), 1):
        where = f"{name}: installed[{number}]"
        if key not in kinds:
            raise InputError(f"{where}: no sensor is named {key!r}. {suggest(key, list(kinds))}")
        installed.append((kinds[key], Area(where, at=fitted.at)))
    forbidden = tuple(
        _area(validated(AreaTable, entry, name, key := f"forbidden[{number}]"), f"{name}: {key}")
        for number, entry in enumerate(table.forbidden, 1)
    )
    for area in forbidden:
        if area.shape is None and area.at is None:
            raise InputError(f"{area.where}: is empty. Give a box, a polygon or a disc.")
    with about(f"{name}: spacing" if spacing is None else "--spacing"):
        least = parse_quantity(table.spacing if spacing is None else spacing, "length")[0]
        if least < 0:
            raise InputError(f"{least:g} is negative. Give the least distance between sensors.")
    target = _target(validated(TargetTable, table.target or {}, name, "target"), name, fields)
    return Catalogue(name, tuple(kinds.values()), tuple(installed), forbidden, target, least)


def _known(names: tuple[str, ...], fields: Collection[str]) -> tuple[str, ...]:
    with about("measures"):
        return tuple(dict.fromkeys(map(one_of(*fields).func, names)))  # type: ignore[arg-type]


def _noises(entry: SensorTable, fields: Collection[str], noise: Noise) -> dict[str, float]:
    measures = _known(entry.measures, fields)
    with about("noise"):
        is_table = isinstance(entry.noise, Mapping)
        given = folded(entry.noise) if is_table else dict.fromkeys(measures, entry.noise)
        if set(given) != set(measures):
            raise InputError(f"has {', '.join(given)}. Give one for each of {', '.join(measures)}.")
        noises = {field: noise(field, given[field]) for field in measures}
        if min(noises.values()) < 0:
            raise InputError("is negative. Give the standard deviation of a reading.")
    return noises


def _area(table: AreaTable, where: str) -> Area:
    if not (shape := table.model_dump(include=_SHAPE, exclude_none=True)):
        return Area(where, at=table.at)
    if table.at is not None:
        raise InputError(f"{where}: has both a shape and places. Keep one.")
    try:
        return Area(where, load_case({"domain": shape}).domain)
    except InputError as error:
        raise InputError(where + str(error).removeprefix("case: domain")) from None


def _target(table: TargetTable, name: str, fields: Collection[str]) -> Target:
    area = _area(table, where := f"{name}: target")
    with about(where):
        measures = _known(table.measures, fields)
        if table.between is None:
            return Target(area, measures, False)
        if area.shape or area.at is not None:
            raise InputError("has between and other places too. Keep one.")
    return Target(Area(where, at=list(table.between)), measures, True)
