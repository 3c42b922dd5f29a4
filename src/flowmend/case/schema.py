"""The keys of a case file and what each may hold."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    StrictBool,
    ValidationInfo,
    field_validator,
    model_validator,
)

from flowmend.case import domain as geometry
from flowmend.case.validation import Table, fold, folded, measure, one_of, quantity
from flowmend.errors import InputError
from flowmend.units import Kind, parse_unit

_MAX_RUNS = 200
Effort = Literal["quick", "normal", "thorough"]
Turbulence = Literal["auto", "none", "measured", "eddy"]


def _or_unknown(kind: Kind) -> PlainValidator:
    def check(given: Any, info: ValidationInfo) -> float:
        return math.nan if fold(given) == "unknown" else measure(given, info.context, kind)[0]

    return PlainValidator(check)


def _components(vector: tuple[float, ...]) -> tuple[float, ...]:
    if len(vector) not in (2, 3):
        amount = "few" if len(vector) < 2 else "many"
        raise InputError(f"{list(vector)} has too {amount} items. Give 2, or 3 in a 3D domain.")
    return vector


Length = Annotated[float, quantity("length")]
Radius = Annotated[float, quantity("length", positive=True)]
Speed = Annotated[float, _or_unknown("velocity")]
Rate = Annotated[float, _or_unknown("rate")]
RawTable = Annotated[dict[str, Any], BeforeValidator(folded), Field(default_factory=dict)]
Point = tuple[Length, Length]
Box = Annotated[tuple[Point, Point], AfterValidator(geometry.rectangle)]
Polygon = Annotated[list[Point], AfterValidator(geometry.polygon)]


class FluidTable(Table):
    density: Annotated[float, quantity("density", positive=True)] | None = None
    viscosity: float | None = None

    @field_validator("viscosity", mode="plain")
    @classmethod
    def _kinematic(cls, given: Any, info: ValidationInfo) -> float | None:
        if given is None or fold(given) == "auto":
            return None
        kinds: list[Kind] = ["kinematic viscosity", "dynamic viscosity"]
        value, kind = measure(given, info.context, *kinds, positive=True)
        if kind != "dynamic viscosity":
            return value
        if info.data.get("density") is None:
            raise InputError(
                f"{given!r} is a dynamic viscosity. Give the density too, "
                'or a kinematic viscosity such as "1.0 cSt".'
            )
        return value / info.data["density"]


class DiscTable(Table):
    centre: Point
    radius: Radius

    @classmethod
    def expand(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {key.replace("center", "centre"): item for key, item in folded(given).items()}
        if isinstance(given, list | tuple) and len(given) == 3:
            return {"centre": given[:2], "radius": given[2]}
        raise InputError("write a disc as [x, y, radius] or { centre = [x, y], radius = r }.")


class HoleTable(Table):
    name: Annotated[str, AfterValidator(fold)] = ""
    box: Box | None = None
    polygon: Polygon | None = None
    disc: DiscTable | None = None
    mask: Annotated[int, Field(ge=1, strict=True)] | None = None  # as `inspect` numbers them

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"polygon": given} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if sum(shape is not None for shape in (self.box, self.polygon, self.disc, self.mask)) != 1:
            raise InputError("a hole has one shape. Give one of box, polygon, disc and mask.")
        return self


class DomainTable(Table):
    unit: str | None = None  # first, since the coordinates that follow are read in it
    box: Box | None = None
    polygon: Polygon | None = None
    disc: DiscTable | None = None
    mesh: Path | None = None
    depth: Annotated[Point, AfterValidator(geometry.z_range)] | None = None
    holes: tuple[HoleTable, ...] = ()

    @classmethod
    def expand(cls, given: Any) -> Any:
        table = folded(given)
        box = table.get("box")
        if isinstance(box, list | tuple | np.ndarray) and len(box) == 3:
            if "depth" in table:
                raise InputError("the box has a range of z, and so has depth. Keep one.")
            return table | {"box": box[:2], "depth": box[2]}
        return table

    @field_validator("unit")
    @classmethod
    def _scale_coordinates(cls, symbol: str | None, info: ValidationInfo) -> str | None:
        if symbol is not None and info.context:
            info.context.length_unit = parse_unit(symbol, "length")[0].factor
            info.context.dimensional = True
        return symbol

    @field_validator("holes", mode="before")
    @classmethod
    def _holes_by_name(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return [folded(HoleTable.expand(hole)) | {"name": name} for name, hole in given.items()]

    @model_validator(mode="after")
    def _one_outline(self) -> Self:
        count = sum(shape is not None for shape in (self.box, self.polygon, self.disc, self.mesh))
        if count > 1 or not (count or self.masked):
            raise InputError("a domain has one outline. Give either box or polygon, disc or mesh.")
        return self

    @property
    def masked(self) -> bool:
        """Whether the readings must be read before it can be built."""
        return any(hole.mask for hole in self.holes)


def _flow_rate(given: Any, info: ValidationInfo) -> tuple[float, Kind | None]:
    return measure(given, info.context, "flow rate", "flow rate per depth")


FlowRate = Annotated[
    tuple[float, Kind | None], PlainValidator(_flow_rate), PlainSerializer(lambda rate: rate[0])
]


Condition = Annotated[
    str, one_of("wall", "slip", "outflow", "axis", "unknown", noslip="wall", nonslip="wall")
]


class SideTable(Table):
    """What is known on one side, or on the piece of the edge between `start` and `end`."""

    start: Point | None = Field(None, alias="from")
    end: Point | None = Field(None, alias="to")
    condition: Condition | None = None
    velocity: Annotated[tuple[Speed, ...], AfterValidator(_components)] | None = None
    flow_rate: FlowRate | None = None
    profile: Annotated[str, one_of("uniform", "parabolic")] = "uniform"
    pressure: Annotated[float, quantity("pressure")] | None = None
    normal_gradient: Annotated[tuple[Rate, ...], AfterValidator(_components)] | None = None

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"condition": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        values = self.velocity, self.flow_rate, self.pressure, self.normal_gradient
        has_values = any(value is not None for value in values)
        if self.flow_rate and (self.velocity or self.condition not in (None, "outflow")):
            raise InputError("flow_rate contradicts the velocity or condition beside it. Keep one.")
        if (self.start is None) != (self.end is None):
            raise InputError("a piece of the edge has two ends. Give both from and to.")
        if "profile" in self.model_fields_set and not (self.velocity or self.flow_rate):
            raise InputError("a profile needs its peak. Add velocity = [u, v], or flow_rate.")
        if not (has_values or self.condition):
            raise InputError('nothing is given here. Add a value, or condition = "wall".')
        if (self.condition and self.velocity) or (
            self.condition in ("unknown", "axis") and has_values
        ):
            raise InputError(f"{self.condition!r} contradicts the values beside it. Keep one.")
        return self


def _paths(given: Any) -> list[str]:
    paths = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) and path for path in paths):
        raise InputError('give a path in quotes, a glob such as "piv/*.csv", or a list of them.')
    return [os.fspath(path) for path in paths]


class RunTable(Table):
    """One operating point. Its boundary adds to the case's, or replaces sides of the same name."""

    readings: Annotated[Sequence[str], PlainValidator(_paths)]
    inputs: dict[str, Annotated[float, Field(strict=True, allow_inf_nan=False)]]
    boundary: RawTable

    @field_validator("inputs")
    @classmethod
    def _own_names(cls, inputs: dict[str, float]) -> dict[str, float]:
        if not inputs:
            raise InputError("is empty. Say what sets this run apart, as in { pump = 0.9 }.")
        for name in folded(inputs):
            if name in ("", "x", "y", "z", "t", "u", "v", "w", "p"):
                raise InputError(f"the name {name!r} is taken. Give this input another.")
        return inputs


class CaseTable(Table):
    """The top level. Its tables are checked one by one, and only those that are there."""

    readings: Annotated[Sequence[str], PlainValidator(_paths)] = ()
    effort: Annotated[Effort, one_of("quick", "normal", "thorough")] = "normal"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    axisymmetric: StrictBool = False
    turbulence: Annotated[Turbulence, one_of("auto", "none", "measured", "eddy")] = "auto"
    scale: Any = None  # the readers check these four
    window: Any = None
    pulse_interval: Any = None
    frame_rate: Any = None
    average: StrictBool | None = None
    flip_v: StrictBool | None = None
    units: str | None = None
    fluid: RawTable
    domain: Any = None
    boundary: RawTable
    simulate: RawTable
    run: tuple[RunTable, ...] = ()

    @field_validator("run")
    @classmethod
    def _comparable(cls, runs: tuple[RunTable, ...]) -> tuple[RunTable, ...]:
        if len(runs) > _MAX_RUNS:
            raise InputError(f"there are {len(runs)} runs. Give {_MAX_RUNS} at most.")
        inputs = [run.inputs for run in runs]
        for number, given in enumerate(inputs, 1):
            if given.keys() != inputs[0].keys():
                raise InputError(
                    f"run {number} has the inputs {', '.join(given)}, and run 1 has "
                    f"{', '.join(inputs[0])}. Give every run the same ones."
                )
            if (first := inputs.index(given) + 1) < number:
                raise InputError(
                    f"runs {first} and {number} have the same inputs. Keep one run, and list "
                    "all the files under its readings."
                )
        return runs

    @classmethod
    def expand(cls, given: Any) -> Any:
        table = folded(given)
        if isinstance(table.get("run"), Mapping):
            raise InputError("[run] is a single table. Head each run [[run]].")
        if table.get("run") and "readings" in table:
            raise InputError("there are readings beside the runs. Move them into a [[run]].")
        homes = {"fluid": FluidTable.model_fields, "domain": DomainTable.model_fields}
        for home, keys in homes.items():
            for key in table.keys() & keys:
                raise InputError(f"{key!r} stands outside its table. Move it under [{home}].")
        return table
