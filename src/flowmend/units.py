"""Units and quantities, as people type them, turned into SI at the edge of the program."""

import math
import numbers
import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from flowmend.errors import InputError

Kind = Literal[
    "length",
    "time",
    "velocity",
    "rate",
    "pressure",
    "density",
    "kinematic viscosity",
    "dynamic viscosity",
    "kinematic stress",
    "flow rate",
    "flow rate per depth",
]

# Loading Pint costs a sixth of a short fit, so the commonest units are answered from here.
# The first of each kind is SI. A test holds every entry to Pint's value.
COMMON: dict[Kind, dict[str, float]] = {
    "length": {"m": 1, "mm": 1e-3, "cm": 1e-2, "µm": 1e-6, "um": 1e-6, "in": 0.0254, "ft": 0.3048},
    "time": {"s": 1, "ms": 1e-3, "µs": 1e-6, "us": 1e-6, "min": 60, "h": 3600},
    "velocity": {"m/s": 1, "mm/s": 1e-3, "cm/s": 1e-2, "µm/s": 1e-6, "um/s": 1e-6, "ft/s": 0.3048},
    "rate": {"1/s": 1},
    "pressure": {
        "Pa": 1,
        "hPa": 1e2,
        "kPa": 1e3,
        "mbar": 1e2,
        "bar": 1e5,
        "psi": 6894.757293168364,
    },
    "density": {"kg/m^3": 1, "g/cm^3": 1e3},
    "kinematic viscosity": {"m^2/s": 1, "cSt": 1e-6, "mm^2/s": 1e-6, "St": 1e-4},
    "dynamic viscosity": {"Pa s": 1, "mPa s": 1e-3, "cP": 1e-3},
    "kinematic stress": {"m^2/s^2": 1, "mm^2/s^2": 1e-6},
    "flow rate": {"m^3/s": 1, "mL/s": 1e-6, "L/s": 1e-3, "L/min": 1e-3 / 60, "m^3/h": 1 / 3600},
    "flow rate per depth": {"m^2/s": 1, "mm^2/s": 1e-6},
}

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*\*?\s*(.*)", re.I | re.S)
_FACTOR = r"(?:1|[^\W\d]+(?:H2O)?)\)?(?:\^-?\d)?"
_PRODUCT = re.compile(rf"{_FACTOR}(?:[ /]\(?{_FACTOR}){{0,5}}")
_SIGNS = str.maketrans("¹²³⁻−μ·⋅.", "123--µ   ")


@dataclass(frozen=True)
class Unit:
    """A unit as the user wrote it. The SI value is the number times `factor`."""

    symbol: str
    factor: float


def common_unit(symbol: str, kind: Kind) -> Unit | None:
    """The entry of `COMMON` that `symbol` spells, in any letter case but that of MPa."""
    spelled = _respell(symbol)
    if kind == "velocity":  # here ms⁻¹ is not per millisecond
        spelled = re.sub(r"(?<=m)s\^-1$", "/s", spelled)
    if kind == "pressure":  # the level of a pressure makes no difference to the flow
        spelled = re.sub(r"(?i)(?<=psi|bar)[ga]$", "", spelled)
    for known, factor in COMMON[kind].items():
        if known.lower() == spelled.lower() and not spelled.startswith("MPa"):
            return Unit(symbol if known == spelled else known, float(factor))
    return None


def parse_unit(symbol: str, *kinds: Kind) -> tuple[Unit, Kind]:
    """The unit that `symbol` names, and which of `kinds` it measures."""
    symbol = symbol.strip()
    for kind in kinds:
        if unit := common_unit(symbol, kind):
            return unit, kind
    remedy = f"Use a unit such as {', '.join(list(COMMON[kinds[0]])[:3])}."
    if re.search(r"\b(px|pix)", symbol, re.I):  # to Pint, a px is 1/96 inch
        raise InputError(f"pixels have no size without the camera's scale. Convert them. {remedy}")
    quantity = _ask_pint(_respell(symbol))
    if quantity is None:
        raise InputError(f"the unit {symbol!r} is not known. {remedy}")
    for kind in kinds:
        si = next(iter(COMMON[kind]))
        if quantity.is_compatible_with(si):
            return Unit(symbol, float(quantity.m_as(si))), kind
    raise InputError(f"{symbol!r} is not a unit of {' or '.join(kinds)}. {remedy}")


def parse_quantity(given: Any, *kinds: Kind) -> tuple[float, Kind | None]:
    """The finite SI value of a number, a text such as "1.0 cSt" or a Pint quantity.

    The second item says which of `kinds` its unit measures; it is None for a bare number.
    """
    number, symbol = split_quantity(given)
    if isinstance(number, str) and (match := _QUANTITY.fullmatch(number.strip())):
        number, symbol = float(match[1]), match[2]
        if symbol.startswith(","):
            raise InputError(
                f"{given!r} has a comma. Write a decimal point, and no thousands separator."
            )
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        example = f"1.5 {next(iter(COMMON[kinds[0]]))}"
        raise InputError(f'{given!r} is not a number. Write one such as 1.5 or "{example}".')
    unit, kind = parse_unit(symbol, *kinds) if symbol else (Unit("", 1.0), None)
    value = float(number) * unit.factor
    if not math.isfinite(value):
        raise InputError(f"{given!r} is not finite. Give a finite number.")
    return value, kind


def split_quantity(given: Any) -> tuple[Any, str]:
    """The magnitude and the symbol of a quantity of any Pint registry; else (given, "")."""
    if hasattr(type(given), "magnitude") and hasattr(type(given), "units"):
        return given.magnitude, f"{given.units:~C}"
    return given, ""


def _respell(symbol: str) -> str:
    """One spelling for m2/s, m²/s and m**2/s, and one for Pa.s, Pa*s and Pa-s."""
    text = re.sub(r"\s*(?:\*\*|\^)\s*\{?(-?\d)\}?", r"\1", symbol.translate(_SIGNS))
    text = re.sub(r"(?<=[^\W\d]|\))(-?\d)\b", r"^\1", text)
    text = re.sub(r"(?:[\s*]|-(?!\d))+", " ", text)
    return re.sub(r" ?/ ?", "/", re.sub(r" s\^-1$", "/s", text)).strip()


def _ask_pint(spelled: str) -> Any:
    """One of the unit as a Pint quantity, or None. Pint gets products of units, no arithmetic."""
    if not _PRODUCT.fullmatch(spelled):
        return None
    registry = _registry()
    try:
        return registry.Quantity(1.0, registry.parse_units(spelled))
    except Exception:  # Pint's parser also lets tokenizer, syntax and assertion errors through
        return None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()
