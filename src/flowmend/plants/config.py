"""The keys of guard.toml and what each may hold."""

import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from flowmend.case.load import read_toml
from flowmend.case.schema import Length
from flowmend.case.validation import Table, folded, one_of, validated
from flowmend.errors import InputError
from flowmend.files import PathLike
from flowmend.readings.historian.settings import Historian

MOST_SENSORS = 500


class PlantTable(Table):
    model: Any = None  # a fitted flow
    network: Any = None  # or an EPANET model
    history: Any
    calibration: str | Path | Literal[False] | None = None  # where a network's is kept
    dayfirst: bool | None = None  # the same as historian.day_first


class SensorTable(Table):
    measures: str
    at: Any
    unit: str | None = None  # of its readings, where their header has none
    tolerance: Any = None


class FlowSensorTable(SensorTable):
    measures: Annotated[str, one_of("u", "v", "w", "p")]
    at: Annotated[tuple[Length, ...], Field(min_length=2, max_length=3)]


def _element(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | numbers.Integral):
        raise InputError(f'{given!r} is not an id. Give that of a node or a link, as in "T1".')
    return str(given)


class NetworkSensorTable(SensorTable):
    measures: Annotated[str, one_of("level", "pressure", "flow", "status")]
    at: Annotated[str, PlainValidator(_element)]


class DetectionTable(Table):
    false_alarm_rate: Annotated[float, Field(ge=1e-12, le=0.1)] = 1e-4


class GuardTable(Table):
    plant: PlantTable
    sensors: Mapping[str, SensorTable]
    inputs: dict[str, str] = Field(default_factory=dict)
    detection: DetectionTable = Field(default_factory=DetectionTable)
    # Checked by those who use them: the reader of histories, and the live service.
    historian: Any = None
    mqtt: Any = None
    modbus: Any = None
    opcua: Any = None
    store: Any = None
    web: Any = None
    service: Any = None


class FlowGuardTable(GuardTable):
    sensors: Mapping[str, FlowSensorTable]


class NetworkGuardTable(GuardTable):
    sensors: Mapping[str, NetworkSensorTable]


@dataclass(frozen=True)
class Config:
    name: str  # for messages
    folder: Path
    table: GuardTable
    path: Path | None = None  # of the file, if it is one

    @property
    def historian(self) -> Historian:
        given = Historian.of(self.table.historian, self.name)
        is_said = given.day_first is not None
        return given if is_said else replace(given, day_first=self.table.plant.dayfirst)

    def located(self, given: Any) -> Any:
        """A path or a list of them, taken from the file's folder; anything else as it is."""
        if isinstance(given, list | tuple):
            return [self.located(item) for item in given]
        if isinstance(given, str | os.PathLike):
            return self.folder / Path(os.fspath(given).replace("\\", "/")).expanduser()
        return given


def load_config(source: PathLike | Mapping[str, Any] | Config) -> Config:
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        name, folder, given = "guard", Path(), source
    else:
        name, folder, given = str(source), Path(source).parent, read_toml(Path(source))
    plant = validated(GuardTable, {**folded(given), "sensors": {}}, name).plant
    if (plant.model is None) == (plant.network is None):
        raise InputError(
            f'{name}: plant: give either model = "wake/model.flowmend" for a fitted flow, or '
            'network = "town.inp" for an EPANET model.'
        )
    table = validated(FlowGuardTable if plant.network is None else NetworkGuardTable, given, name)
    if not 0 < len(table.sensors) <= MOST_SENSORS:
        raise InputError(
            f"{name}: sensors: has {len(table.sensors)} tags. Give from 1 to {MOST_SENSORS}, each "
            'as in U1 = { measures = "u", at = [2.0, 0.5] }.'
        )
    for column in set(table.sensors) & set(table.inputs.values()):
        raise InputError(f"{name}: {column!r} is both a sensor and an input. Keep one of the two.")
    return Config(name, folder, table, None if isinstance(source, Mapping) else Path(source))
