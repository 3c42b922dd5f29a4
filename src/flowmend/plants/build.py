"""From guard.toml to a calibrated guard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from flowmend.errors import InputError, RunError, about
from flowmend.files import PathLike
from flowmend.flow.family import Family
from flowmend.flow.model import Flow
from flowmend.flow.modelfile import load
from flowmend.guarding import Guard
from flowmend.guarding.calibration import Record, fresh, learn_habits
from flowmend.plants.config import Config, load_config
from flowmend.plants.priors import Prior, prior_of
from flowmend.plants.survey import survey
from flowmend.plants.tuning import tuned
from flowmend.readings.wide import NUMBERS, UNZONED, ZONED, Manner, Wide, read_wide
from flowmend.units import Kind, Unit, parse_quantity, parse_unit

LEAST_READINGS = 20  # of each tag in the history
MOST_ROWS = 10_000  # the last so many of a history are used
_DECADE = 3.2e8  # seconds


@dataclass(frozen=True)
class Site:
    """A guard, with what it takes to read more files like its history."""

    config: Config
    guard: Guard
    units: dict[str, Unit]  # of the tags that have one
    manner: Manner  # of the history's files
    unit_of: Callable[[str, str], Unit]  # the unit that a symbol names for a tag

    def read(self, source: Any) -> Wide:
        """A wide table with the guard's tags and then its inputs, in the history's units."""
        wide = _wide(self.config, source, self.manner)
        if self.config.table.plant.network is not None:  # a flow has no time of day
            _refuse_other_clock(wide, self.manner)
        for column, (tag, unit) in enumerate(_units(self.config, wide, self.unit_of, True).items()):
            if unit:
                wide.values[:, column] *= unit.factor / self.units.get(tag, Unit("", 1)).factor
        return wide


def build_guard(config: PathLike | Mapping[str, Any]) -> Guard:
    """Read guard.toml, or the same keys in a mapping, and calibrate a guard on its history.

    In a mapping, `plant.model` may be a fitted model and `plant.history` a DataFrame.
    """
    return build_site(config).guard


def build_site(source: PathLike | Mapping[str, Any] | Config) -> Site:
    config = load_config(source)
    with threadpool_limits(1):  # the matrices are small
        return _flow_site(config) if config.table.plant.network is None else _network_site(config)


def _network_site(config: Config) -> Site:
    from flowmend.plants.network.build import Outfit

    outfit = Outfit.of(config)
    wide = _wide(config, config.located(config.table.plant.history))
    given = _units(config, wide, outfit.unit)
    units = {tag: unit or outfit.unit(tag, "") for tag, unit in given.items()}
    factors = np.array([unit.factor for unit in units.values()])
    tolerances = _tolerances(config, factors, outfit.tolerance)
    guard = outfit.guard(wide, _history(config, wide), factors).with_tolerances(tolerances)
    units = {tag: unit for tag, unit in units.items() if unit.symbol}
    return Site(config, guard, units, wide.manner, outfit.unit)


def _flow_site(config: Config) -> Site:
    def unit_of(tag: str, symbol: str) -> Unit:
        return parse_unit(symbol, _kind(table.sensors[tag].measures))[0]

    def tolerance_of(tag: str, given: Any, factor: float) -> float:
        value, kind = parse_quantity(given, _kind(table.sensors[tag].measures))
        if value < 0:
            raise InputError(f"{value:g} is negative. Give a standard deviation.")
        return value / factor if kind else value

    table = config.table
    flows, runs = flows_of(config)
    places = _places(config, flows[0])
    wide = _wide(config, config.located(table.plant.history))
    units = {tag: unit for tag, unit in _units(config, wide, unit_of).items() if unit}
    history, tags = _history(config, wide), tuple(table.sensors)
    fields = [sensor.measures for sensor in table.sensors.values()]
    factors = np.array([units[tag].factor if tag in units else 1.0 for tag in tags])
    is_tap, new = np.array(fields) == "p", fresh(history)[0]

    found = survey(flows, fields, places)
    _refuse_other_units(wide.name, tags, found.units / factors, is_tap, new)
    prior = prior_of(found, is_tap, factors, new, runs, list(table.inputs))
    kinds = [f"{tap} {factor}" for tap, factor in zip(is_tap, factors, strict=True)]
    guard = _calibrated(config, prior, history, kinds)
    guard = guard.with_tolerances(_tolerances(config, factors, tolerance_of))
    return Site(config, guard, units, wide.manner, unit_of)


def _calibrated(config: Config, prior: Prior, history: Record, kinds: list[str]) -> Guard:
    table = config.table
    try:
        plant, noise, bad = tuned(prior, fresh(history)[0])
        habits, belief = learn_habits(plant, prior.start, history, noise, kinds, bad)
    except np.linalg.LinAlgError as error:
        raise RunError(
            f"{config.name}: the model cannot follow the history ({error}). "
            "Check that the history is of normal operation of the flow that was fitted."
        ) from error
    rate = table.detection.false_alarm_rate
    inputs = tuple(table.inputs)
    return Guard.of(tuple(table.sensors), inputs, plant, habits, history, belief, rate)


def flows_of(config: Config) -> tuple[tuple[Flow, ...], tuple[dict[str, float], ...]]:
    model = config.located(config.table.plant.model)
    model = load(model) if isinstance(model, Path) else model
    if isinstance(model, Family):
        return model.flows, model.inputs
    if isinstance(model, Flow):
        return (model,), ({},)
    raise InputError(
        f"{config.name}: plant.model: {model!r} is not a model. "
        'Give the file that fit wrote, as in model = "wake/model.flowmend".'
    )


def _places(config: Config, flow: Flow) -> np.ndarray:
    sensors, form = config.table.sensors, flow.form
    (x0, x1), (y0, y1) = flow.domain.bounds
    for tag, sensor in sensors.items():
        if sensor.measures not in form.fields:
            raise InputError(
                f"{config.name}: sensors.{tag}: measures w, but the model is of {form.space} flow "
                "without it. Use u, v or p, or remove the sensor."
            )
        if len(sensor.at) != len(form.axes):
            raise InputError(
                f"{config.name}: sensors.{tag}: the model is of {form.space} flow. "
                f"Give the place as [{', '.join(form.coordinates)}]."
            )
        if not flow.domain.contains([sensor.at])[0]:
            place = ", ".join(f"{value:g}" for value in sensor.at)
            raise InputError(
                f"{config.name}: sensors.{tag}: ({place}) is outside "
                f"the flow, which lies within x = {x0:g} to {x1:g} and y = {y0:g} to {y1:g}, less "
                'any solid. Correct the place. Bare numbers are metres; others are as in "20 mm".'
            )
    return np.array([sensor.at for sensor in sensors.values()])


def _wide(config: Config, source: Any, like: Manner | None = None) -> Wide:
    table = config.table
    wanted, is_flow = [*table.sensors, *table.inputs.values()], table.plant.network is None
    return read_wide(source, wanted, config.historian, like, must_rise=is_flow)


def _refuse_other_clock(wide: Wide, history: Manner) -> None:
    """Numbers and dates share an axis only as Unix time does with dates that have a zone."""
    own, theirs = wide.manner.times_are, history.times_are
    is_unix = {own, theirs} == {NUMBERS, ZONED} and abs(wide.times[0] - history.until[0]) < _DECADE
    if own != theirs and (own, theirs) != (UNZONED, ZONED) and not is_unix:
        raise InputError(
            f"{wide.name}: its times are {own}, but those of the history are {theirs}, so the "
            "guard cannot tell how the two lie in time. Export them alike. Unix time and dates "
            "with or without a zone may be mixed if you give time_zone under [historian]."
        )


def _kind(measures: str) -> Kind:
    return "pressure" if measures == "p" else "velocity"


def _units(
    config: Config, wide: Wide, unit_of: Callable[[str, str], Unit], headed: bool = False
) -> dict[str, Unit | None]:
    """Each tag's unit: that of its header, or else, unless only `headed` ones count, its key."""
    units: dict[str, Unit | None] = {}
    for (tag, sensor), header in zip(config.table.sensors.items(), wide.symbols, strict=False):
        symbol = header or (None if headed else sensor.unit)
        with about(f"{wide.name}, column {tag!r}" if header else f"{config.name}: sensors.{tag}"):
            units[tag] = unit_of(tag, symbol) if symbol else None
    return units


def _tolerances(
    config: Config, factors: np.ndarray, tolerance_of: Callable[[str, Any, float], float]
) -> dict[str, float]:
    """In the tags' own units, which a bare number is taken to be in."""
    tolerances = {}
    for (tag, sensor), factor in zip(config.table.sensors.items(), factors, strict=True):
        if sensor.tolerance is not None:
            with about(f"{config.name}: sensors.{tag}.tolerance"):
                tolerances[tag] = tolerance_of(tag, sensor.tolerance, factor)
    return tolerances


def _history(config: Config, wide: Wide) -> Record:
    """The history, without values far outside a column's range and with the commands filled in."""
    import pandas as pd

    values, count = wide.values[-MOST_ROWS:].copy(), len(config.table.sensors)
    names = [*config.table.sensors, *config.table.inputs.values()]
    for index, (name, column) in enumerate(zip(names, values.T, strict=True)):
        least = LEAST_READINGS if index < count else 1
        if (found := np.isfinite(column).sum()) < least:
            raise InputError(
                f"{wide.name}: the history is too short: it has {found} readings of {name}, and "
                f"calibration needs {least}. Give a longer record of normal operation."
            )
        # In a network a pump may stand for most of the time, and a tank may be full.
        measures = config.table.sensors[name].measures if index < count else ""
        rare = 0.002 if measures in ("flow", "status") else 0.1
        if rare < 0.1:
            column[np.isin(column, (-999, -9999, -99999))] = np.nan
        low, high = np.nanquantile(column, [rare, 1 - rare])
        jumps = measures not in ("u", "v", "p") or high == low
        reach = 10 * (high - low) + jumps * (abs(high) or np.inf)
        column[(column < low - reach) | (column > high + reach)] = np.nan
    inputs = pd.DataFrame(values[:, count:]).ffill().bfill().to_numpy(float)
    return Record(wide.times[-MOST_ROWS:], values[:, :count], inputs)


def _refuse_other_units(
    name: str,
    tags: tuple[str, ...],
    units: np.ndarray,
    is_tap: np.ndarray,
    history: Record,
) -> None:
    sizes = np.sqrt(np.nanmedian(history.readings**2, axis=0)) / units * ~is_tap
    if sizes.max() > 15:
        raise InputError(
            f"{name}: {tags[sizes.argmax()]} reads {sizes.max():.3g} times the flow's typical "
            f"speed. Bare numbers are SI: give its unit in the header, as in "
            f'"{tags[sizes.argmax()]} [mm/s]", or as the sensor\'s key unit = "mm/s".'
        )
