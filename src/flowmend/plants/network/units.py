"""The units of a network's tags, as water engineers write them."""

import re

from flowmend.errors import InputError
from flowmend.plants.network.inp import FLOW_UNITS, METRE_OF_WATER, PRESSURE_UNITS, Network
from flowmend.units import Unit, parse_unit

_FLOWS = "cfs gpm mgd imgd afd lps lpm mld cmh cmd cms".split()  # noqa: SIM905, EPANET's names
_SPELLED = {
    "flow": {name: unit.factor for name, unit in zip(_FLOWS, FLOW_UNITS, strict=True)}
    | {unit.symbol.lower(): unit.factor for unit in FLOW_UNITS if unit.symbol != "ML/d"}
    | {"usgpm": FLOW_UNITS[1].factor, "m3/d": FLOW_UNITS[9].factor},
    "pressure": {unit.symbol.lower(): unit.factor for unit in PRESSURE_UNITS}
    | dict.fromkeys(("mh2o", "mwc", "mwg", "mws", "mca", "mce", "mhead"), 1.0)
    | {"psig": PRESSURE_UNITS[0].factor, "barg": PRESSURE_UNITS[3].factor, "fth2o": 0.3048},
    "level": {},
}


def tag_unit(network: Network, measures: str, at: int, symbol: str | None) -> Unit:
    """A unit whose factor gives metres, metres of water or m³/s. With no symbol, the model's."""
    if not symbol or measures == "status":
        return network.units[measures]
    if measures == "level" and symbol.strip() == "%":
        depth = network.node_values(network.toolkit.MAXLEVEL)[at] * network.units["level"].factor
        return Unit("%", float(depth) / 100)
    if measures == "flow" and re.fullmatch(r"M[Ll]/d(ay)?", symbol.strip()):
        return Unit(symbol, FLOW_UNITS[7].factor)
    if factor := _SPELLED[measures].get(re.sub(r"[\s.]", "", symbol).lower().replace("₂", "2")):
        return Unit(symbol, factor)
    if measures == "flow":
        return parse_unit(symbol, "flow rate")[0]
    unit, kind = parse_unit(
        symbol, *(("length",) if measures == "level" else ("pressure", "length"))
    )
    return Unit(unit.symbol, unit.factor / (METRE_OF_WATER if kind == "pressure" else 1))


def tag_tolerance(network: Network, measures: str, at: int, given: object, factor: float) -> float:
    """In the tag's own unit, whose `factor` is given. A bare number is in that already."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([^\d,].*)?", str(given))
    if not found:
        raise InputError(f'{given!r} is no standard deviation. Give one such as 0.2 or "0.2 m".')
    return float(found[1]) * (
        tag_unit(network, measures, at, found[2]).factor / factor if found[2] else 1
    )
