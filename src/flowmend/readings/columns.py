"""What the labels of a table's columns mean: which quantity, in which unit."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from flowmend.errors import InputError, about
from flowmend.readings import cylindrical, extras
from flowmend.readings.extras import EXTRAS, QUALIFIERS
from flowmend.units import Kind, Unit, common_unit, parse_unit

KINDS: dict[str, Kind] = {
    "x": "length",
    "y": "length",
    "z": "length",
    "t": "time",
    "u": "velocity",
    "v": "velocity",
    "w": "velocity",
    "p": "pressure",
}
# Columns in which a program marks its good rows, each with the test for a good one.
FLAGS: dict[str, Callable[[Any], Any]] = {
    "chc": lambda code: code > 0,  # TSI Insight
    "vectortype": lambda code: (code == 1) | (code == 3),  # PIVlab: 0 masked, 2 filtered
    "isvalid": lambda code: code > 0,  # DaVis
    "vtkvalidpointmask": lambda code: code > 0,  # ParaView
}
READINGS = (*KINDS, *FLAGS, *EXTRAS)
_MEASURES: dict[str, Kind] = {
    **KINDS,
    **{name: kind for name, (kind, _) in QUALIFIERS.items()},
    **{name: "velocity" if name[0] == "u" else "length" for name in cylindrical.NAMES},
}

# Names are compared in lower case, without spaces and punctuation. {a} is an axis, {c} its
# velocity component and {i} its index, as in ParaView's Points:0 and U:0, or {n}, as in
# STAR-CCM+'s Velocity[i].
_POSITION = (
    "{a} {a}pos pos{a} {a}position position{a} {a}coord coord{a} {a}coordinate coordinate{a} "
    "points:{i} points{i}"
)
_VELOCITY = (
    "{c} u{a} v{a} vel{a} {a}vel {c}vel velocity{a} {a}velocity velocity{c} {c}velocity "
    "{c}component velocity:{i} u:{i} velocity[{n}]"
)
_ALIASES = {
    alias: name
    for i, (a, c, n) in enumerate(zip("xyz", "uvw", "ijk", strict=True))
    for name, forms in ((a, _POSITION), (c, _VELOCITY))
    for alias in forms.format(a=a, c=c, i=i, n=n).split()
} | {
    **dict.fromkeys(["t", "time"], "t"),
    **dict.fromkeys(["p", "pres", "press", "pressure", "staticpressure", "gaugepressure"], "p"),
    **{name: name for name in FLAGS},
    **{
        alias: name
        for name, aliases in (extras.NAMES | cylindrical.NAMES).items()
        for alias in aliases.split()
    },
}
_BRACKETED = re.compile(r"(.*?)(?:\[(.*)\]|\((.*)\)|[\[({]([^\])}]*)[\])}]?)", re.S)
_UNIT_TWICE = re.compile(r"\((\w+)\)(\[\1\])$")  # as in Dantec's x (mm)[mm]
_INDEXED = re.compile(r"(velocity\[[ijk]\]) ?(?:\((.*)\))?", re.I)
_SUFFIXED = re.compile(r"(?=( in |\s*[_/,]\s*| )(.+))")
_SPEED = re.compile(r"([kcmuμ]?m|ft|in)(/|_per_|_|p)(s|sec|min|h)", re.I)
_SPELLED_OUT = {  # units that are familiar too, and that Pint is asked about
    "length": ("meters", "metres", "inch", "inches", "feet"),
    "time": ("sec", "secs", "second", "seconds", "msec", "minutes"),
    "pressure": ("MPa", "mmHg", "mmH2O", "cmH2O", "inH2O", "atm"),
}
_PIXEL = re.compile(r"px|pix(el)?s?", re.I)
_PULSE = re.compile(r"frames?|dt|delta ?t|pair", re.I)
_NO_UNIT = {"", "-", "–", "1", "UTC"}
_TEMPERATURE = re.compile(r"(°|o|deg\.?)? ?[CFK]|celsius|kelvin", re.I)
_LONGEST_LABEL = 100


@dataclass(frozen=True)
class Column:
    index: int
    label: str
    unit: Unit | None
    in_pixels: bool = False  # the unit's factor still lacks the camera's scale
    per_pulse: bool = False  # and the time between the two pulses
    assumed: bool = False  # the file states no unit, so the user's replaces this one
    cylindrical: bool = False  # its label is one of z, r and their velocities


@lru_cache(maxsize=1024)
def split_label(label: str) -> tuple[str | None, str]:
    """The quantity that a label names, if any, and the symbol of its unit, or ""."""
    text = unicodedata.normalize("NFKC", label).strip().strip("'").removeprefix("# ")
    if len(text) > _LONGEST_LABEL:
        return None, ""
    text = _UNIT_TWICE.sub(r"\2", text)
    if match := _INDEXED.fullmatch(text):
        return _quantity(match[1]), match[2] or ""
    if match := _BRACKETED.fullmatch(text):
        name, symbol = _quantity(match[1]), (match[2] or match[3] or match[4] or "").strip()
        if name == "t" and _TEMPERATURE.fullmatch(symbol):
            return None, ""
        return name, "" if symbol in _NO_UNIT else symbol
    # Without brackets only a familiar unit counts, so x_mm is x while u_rms and x/D are not.
    for match in _SUFFIXED.finditer(text):
        name = _quantity(text[: match.start()])
        if name is None or name not in _MEASURES:
            continue
        if _MEASURES[name] == "velocity" and (speed := _SPEED.fullmatch(match[2])):
            return name, f"{speed[1]}/{speed[3]}"
        if common_unit(match[2], _MEASURES[name]) or _PIXEL.fullmatch(match[2].partition("/")[0]):
            return name, match[2]
        if match[2] in _SPELLED_OUT.get(_MEASURES[name], ()):
            return name, match[2]
    return _quantity(text), ""


def _quantity(text: str) -> str | None:
    return _ALIASES.get(re.sub(r"[\s_.\-]", "", text.lower()))


def names_of(labels: Sequence[str]) -> list[str | None]:
    """The quantity that each label of one header names, if any."""
    names = [split_label(label)[0] for label in labels]
    if not set(names) & cylindrical.NAMES.keys():
        return names
    letters = [bool(re.match(r"\W*[uvw]\s*($|[\[(])", label, re.I)) for label in labels]
    renamed = cylindrical.renaming(names, letters)
    return [renamed.get(name, None if name in cylindrical.NAMES else name) for name in names]


def find_columns(labels: Sequence[str], wanted: Collection[str], where: str) -> dict[str, Column]:
    """The columns among `labels` that hold the `wanted` quantities, of which x and y must."""
    meanings, names = [split_label(label) for label in labels], names_of(labels)
    found = {}
    for label, (meant, _), name in zip(labels, meanings, names, strict=True):
        if meant in wanted and meant in KINDS and name is None:
            raise InputError(
                f"{where}, column {label.strip()!r}: beside r and z, this may be the axial or the "
                "radial velocity. Name them u_z and u_r."
            )
    for name in wanted:
        indices = [i for i, meant in enumerate(names) if meant == name]
        if name in EXTRAS:  # one that is not understood is ignored, as any other column is
            if len(indices) == 1:
                with suppress(InputError):
                    (i,) = indices
                    found[name] = _column(i, labels[i].strip(), meanings[i][1], _MEASURES.get(name))
            continue
        if name == "t":
            indices = _without_temperature(indices, labels, where)
        if len(indices) > 1:
            both = " and ".join(f"{i + 1} ({labels[i].strip()!r})" for i in indices[:2])
            raise InputError(f"{where}: columns {both} both give {name}. Rename or remove one.")
        for index in indices:
            label, symbol = labels[index].strip(), meanings[index][1]
            with about(f"{where}, column {label!r}"):
                column = _column(index, label, symbol, KINDS.get(name))
            found[name] = replace(column, cylindrical=meanings[index][0] != name)
    if missing := [name for name in "xy" if name not in found]:
        raise InputError(
            f"{where}: the column {' and the column '.join(missing)} cannot be found among "
            f"{listed(labels)}. Name the columns in a header such as: x, y, u, v"
        )
    _check_siblings({name: found[name] for name in found if name in KINDS}, where)
    return found


def _column(index: int, label: str, symbol: str, kind: Kind | None) -> Column:
    if not (symbol and kind):
        return Column(index, label, None)
    length, _, time = (part.strip() for part in symbol.partition("/"))
    in_pixels = bool(_PIXEL.fullmatch(length)) and kind in ("length", "velocity")
    per_pulse = kind == "velocity" and (bool(_PULSE.fullmatch(time)) if time else in_pixels)
    metric = symbol
    if in_pixels or per_pulse:
        time = "s" if per_pulse else time
        metric = ("m" if in_pixels else length) + (f"/{time}" if time else "")
    unit = parse_unit(metric, kind)[0]
    unit = unit if metric == symbol else Unit(symbol, unit.factor)
    return Column(index, label, unit, in_pixels, per_pulse)


def listed(labels: Sequence[str]) -> str:
    shown = ", ".join(repr(label.strip()[:30]) for label in labels[:12]) or "no columns"
    return shown + (", ..." if len(labels) > 12 else "")


def _without_temperature(indices: list[int], labels: Sequence[str], where: str) -> list[int]:
    """A bare T is the time only in a header of capitals that has no other time."""
    others = [i for i in indices if labels[i].strip() != "T"]
    if indices and not others and any(re.match(r"\s*x\b", label) for label in labels):
        raise InputError(
            f"{where}, column 'T': this may be time or temperature. "
            "Rename it to t, or to temperature, which is ignored."
        )
    return others or indices


def _check_siblings(found: dict[str, Column], where: str) -> None:
    """Beside x [mm], a bare y may be in mm or in m. Beside x [m] there is no doubt."""
    for name, bare in found.items():
        for other, column in found.items():
            doubt = column.unit and (column.unit.factor != 1 or column.in_pixels)
            scaled = column.unit if doubt else None
            if scaled and bare.unit is None and KINDS[name] == KINDS[other]:
                raise InputError(
                    f"{where}, column {bare.label!r}: it has no unit, but {column.label!r} has. "
                    f"Give it one too, as in '{name} [{scaled.symbol}]'."
                )
