"""What the files do not say about how they were recorded: asked for, and never guessed."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from flowmend.errors import InputError, about
from flowmend.readings.columns import KINDS, Column
from flowmend.readings.extras import QUALIFIERS
from flowmend.readings.sheet import Sheet
from flowmend.units import COMMON, Kind, Unit, parse_quantity, parse_unit, split_quantity

_KINEMATIC = re.compile(r"m\^?[2²]/s\^?[2²]")
_PIXEL = r"(?:px|pix(?:el)?s?)"
_IF_NOT_PIXELS = (
    " The file states no units, so if u is in pixels a second, give an interval of 1 s; and if "
    'these are not pixels, give --units "mm, m/s" or the like instead.'
)


class Recording(NamedTuple):
    """In SI. None is not given."""

    scale: float | None  # the length of a pixel
    pulse_interval: float | None
    frame_rate: float | None
    average: bool | None
    flip_v: bool | None
    units: dict[Kind, Unit | None]  # of columns that have none; None is pressure over density
    density: float | None
    dimensional: bool  # the case has units, so bare readings would be taken for SI
    axisymmetric: bool
    window: tuple[tuple[float, float], bool] | None  # its sides, and whether they are in pixels

    @classmethod
    def of(
        cls,
        *,
        scale: Any = None,
        pulse_interval: Any = None,
        frame_rate: Any = None,
        average: bool | None = None,
        flip_v: bool | None = None,
        units: str | None = None,
        density: float | None = None,
        dimensional: bool = False,
        axisymmetric: bool = False,
        window: Any = None,
    ) -> Self:
        """From values spelled as in a case file."""
        if average and frame_rate is not None:
            raise InputError("Frames are a time series or an ensemble. Give frame_rate or average.")
        return cls(
            _positive("scale", scale, _scale),
            _positive("pulse_interval", pulse_interval, lambda t: parse_quantity(t, "time")[0]),
            _positive("frame_rate", frame_rate, _rate),
            average,
            flip_v,
            _units(units or ""),
            density,
            dimensional,
            axisymmetric,
            None if window is None else _window(window),
        )

    def window_in(self, sheet: Sheet) -> tuple[float, float] | None:
        """The sides of the PIV window in SI."""
        pixel = self.scale or sheet.pixel
        if self.window is None:
            return (sheet.window * pixel,) * 2 if sheet.window and pixel else None
        (width, height), in_pixels = self.window
        pixel = pixel if in_pixels else 1
        if not pixel:
            raise InputError(
                f"{sheet.name}: does not say how long a pixel is. Give the window as a length, "
                f"as in {how('window', '1.6 mm')}."
            )
        return width * pixel, height * pixel


def how(key: str, example: str) -> str:
    """The ways to give a setting, for a message."""
    return f'--{key.replace("_", "-")} "{example}", or {key} = "{example}" in the case file'


def _positive(key: str, given: Any, parse: Callable[[Any], float]) -> float | None:
    if given is None:
        return None
    number, symbol = split_quantity(given)
    with about(key):
        value = parse(f"{number} {symbol}" if symbol else given)
        if value <= 0:
            raise InputError(f"{given!r} is not positive. Give a value above zero.")
    return value


def _scale(given: Any) -> float:
    """Either way up: "0.05 mm/px" or "20 px/mm"."""
    if isinstance(given, str):
        if match := re.fullmatch(rf"(.*?){_PIXEL} ?(?:/|per )(.+)", given, re.I):
            pixels = parse_quantity(match[1] + match[2], "length")[0]
            return parse_unit(match[2], "length")[0].factor ** 2 / pixels if pixels else 0
        given = re.sub(rf"(/|per) ?{_PIXEL}\s*$", "", given, flags=re.I)
    return parse_quantity(given, "length")[0]


def _rate(given: Any) -> float:
    if isinstance(given, str):
        given = re.sub(r"(?<![a-z])(hz|fps|frames/s)\s*$", " 1/s", given, flags=re.I)
    return parse_quantity(given, "rate")[0]


def _window(given: Any) -> tuple[tuple[float, float], bool]:
    """From "32 px", "32 x 16 px", "1.6 mm", or a list of two such sizes."""
    sides = list(given) if isinstance(given, list | tuple) else [given]
    if isinstance(given, str) and len(parts := re.split(r"(?<![pi])[x×]", given, flags=re.I)) == 2:
        unit = re.sub(r"^[\d.\s]*", "", parts[1]) if parts[0].strip()[-1:].isdigit() else ""
        sides = [parts[0] + unit, parts[1]]
    bare = [re.sub(rf"{_PIXEL}\s*$", "", s, flags=re.I) if isinstance(s, str) else s for s in sides]
    in_pixels = {isinstance(side, str) and b != side for b, side in zip(bare, sides, strict=True)}
    sizes = [_positive("window", side, lambda s: parse_quantity(s, "length")[0]) for side in bare]
    if len(sizes) > 2 or len(in_pixels) != 1 or not (sizes[0] and sizes[-1]):
        raise InputError(f'window: {given!r} does not fit. Write "32 px", "32 x 16 px" or "2 mm".')
    return (sizes[0], sizes[-1]), in_pixels.pop()


def _units(given: str) -> dict[Kind, Unit | None]:
    units: dict[Kind, Unit | None] = {}
    for symbol in filter(None, map(str.strip, given.split(","))):
        unit: Unit | None = None
        kind: Kind = "pressure"
        with about("units"):
            if not _KINEMATIC.fullmatch(symbol):
                unit, kind = parse_unit(symbol, "length", "velocity", "time", "pressure")
            if kind in units:
                raise InputError(f"there are two units of {kind}. Keep one.")
        units[kind] = unit
    return units


def calibrated(sheet: Sheet, told: Recording) -> Sheet:
    """The sheet in SI. Its columns keep the units for results: their own, or the user's."""
    columns = {name: _with_unit(sheet, name, told) for name in sheet.columns if name in KINDS}
    interval = told.pulse_interval or sheet.pulse_interval
    needs = [
        ("in_pixels", told.scale, told.scale, "the camera's scale", "scale", "0.05 mm/px"),
        (
            "per_pulse",
            interval,
            told.pulse_interval,
            "the pulse interval",
            "pulse_interval",
            "2 ms",
        ),
    ]
    asked = []
    for mark, known, given, what, key, example in needs:
        marked = [column for column in columns.values() if getattr(column, mark)]
        if marked and not known:
            asked.append((marked[0], f"{what}, as in {how(key, example)}"))
        elif given and not marked:
            raise InputError(f"{sheet.name}: its own units leave no use for {key}. Remove that.")
    if asked:
        column = asked[0][0]
        raise InputError(
            f"{sheet.name}, column {column.label!r}: is in "
            f"{'pixels' if column.in_pixels else 'length per pulse'}. "
            f"Give {', and '.join(remedy for _, remedy in asked)}."
            + (_IF_NOT_PIXELS if column.assumed else "")
        )

    def factor(column: Column) -> float:
        length = (told.scale or sheet.pixel or math.nan) if column.in_pixels else 1
        time = (interval or math.nan) if column.per_pulse else 1
        return column.unit.factor * length / time if column.unit else 1

    for name in sheet.columns.keys() & QUALIFIERS:
        own, (kind, field) = sheet.columns[name], QUALIFIERS[name]
        inherited = factor(columns[field]) if field in columns else math.nan
        if kind == "pressure" and told.units.get(kind, True) is None:
            inherited *= told.density or 1
        power = 2 if kind == "kinematic stress" else 1
        sheet.numbers[name] *= factor(own) if own.unit else inherited**power
    for name, column in columns.items():
        if column.unit:
            sheet.numbers[name] *= factor(column)
            sheet.numbers[name][np.isinf(sheet.numbers[name])] = np.nan
        if column.in_pixels or column.per_pulse:
            columns[name] = replace(column, unit=_si(KINDS[name]), in_pixels=False, per_pulse=False)
    return replace(sheet, columns=columns)


def _si(kind: Kind) -> Unit:
    return Unit(next(iter(COMMON[kind])), 1.0)


def _with_unit(sheet: Sheet, name: str, told: Recording) -> Column:
    column, kind = sheet.columns[name], KINDS[name]
    if column.assumed and kind in told.units:
        column = Column(column.index, column.label, None)
    if column.unit:
        return column
    if kind in told.units:
        unit = told.units[kind]
        if unit is None and told.density:
            sheet.numbers[name] *= told.density
            unit = _si(kind)
        return replace(column, unit=unit)
    if kind in ("length", "velocity"):
        if told.scale:
            return replace(column, unit=_si(kind), in_pixels=True, per_pulse=kind == "velocity")
        scaled = any(u and u.factor != 1 for k, u in told.units.items() if k != "pressure")
        if scaled or (told.dimensional and not sheet.si_if_bare):
            raise InputError(
                f"{sheet.name}, column {column.label!r}: the file states no unit. Give those of "
                f"length and velocity, as in {how('units', 'mm, m/s')}; or for pixels, the scale."
            )
    from_openfoam = column.label == "p" and sheet.format.startswith(("OpenFOAM", "ParaView"))
    if from_openfoam and told.density not in (None, 1):
        raise InputError(
            f"{sheet.name}: OpenFOAM's p is pressure over density, or in compressible solvers "
            f'pressure. Say which, as in {how("units", "m^2/s^2")}, or "Pa".'
        )
    return column
