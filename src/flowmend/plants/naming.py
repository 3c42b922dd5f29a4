"""What a historian's tag says of the element that it is at, and of what it measures."""

import re
from dataclasses import dataclass
from itertools import combinations

from flowmend.plants.network.inp import PLACES, Network


def _meanings(**spellings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in spellings.items() for word in words.split()}


_MEASURES = _meanings(
    level="l lv lvl lev level levels depth lt lit li niveau niv nivel livello füllstand pegel",
    pressure="p pr prs pres press pressure psr pt pit pi druck druk pression presion pressione",
    flow="f q fl flw flo flow flowrate ft fit fi fm durchfluss debit débit debiet caudal portata",
    status="s st sts stat status state run running on onoff open opened xs ys yi zso stato estado",
)
_KINDS = _meanings(
    tank="t tk tnk tank tower sr res reservoir storage behälter serbatoio deposito",
    pump="pu pmp pump pumpe pompe pompa bomba booster",
    valve="v vlv valve prv psv fcv tcv mov ventil vanne valvola",
    junction="j n jn jct junc junction node",
    pipe="pipe main",
)
_SIDES = _meanings(
    before="suction suct suc inlet in us upstream",
    after="discharge disch dis delivery outlet out ds downstream",
)
_OTHERS = re.compile(
    r"speed|rpm|hz|freq(uency)?|sp|set(point)?|cmd|command|alarm|alm|fault|trip(ped)?|hihi"
    r"|lolo|temp(erature)?|cl|chlorine|ph|turb(idity)?|total(i[sz]er)?|tot|volume|vol|amps?"
    r"|current|volts?|voltage|power|kwh?|energy|pos(ition)?|setting|demand|head|hgl|elev(ation)?"
    r"|runtime|hours|hrs|starts|mode|auto|closed|stopped|pct|percent|dp|diff(erential)?|batt(ery)?"
    r"|(in|out)flow|flag"
)
_UNITS = {
    "level": {"m": "m", "ft|feet": "ft", "cm": "cm", "mm": "mm", "%|pct|percent": "%"},
    "pressure": {"m|mh2o|mwc": "m", "psig?": "psi", "barg?": "bar", "kpa": "kPa", "ft": "ft"},
    "flow": {
        "lps|l[_/ ]?s": "L/s",
        "lpm|l[_/ ]?min": "L/min",
        "cmh|m[3³][_/ ]?hr?": "m^3/h",
        "m[3³][_/ ]?d": "m^3/d",
        "m[3³][_/ ]?s": "m^3/s",
        "mld": "ML/d",
        "gpm": "gpm",
        "mgd": "MGD",
        "cfs": "ft^3/s",
    },
}
_TOKEN = re.compile(r"\d+|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")
_LONGEST = 40  # words of a tag that are looked at
PLAIN, LIKELY, FAINT = 2, 1, 0  # how well a tag names an element


@dataclass(frozen=True)
class Match:
    measures: str
    at: str
    unit: str  # if the tag ends in one
    rank: tuple[int, ...]  # of rival matches, the highest wins; it starts with the naming
    assumed: tuple[str, ...]  # what the tag does not say outright


@dataclass(frozen=True)
class _Element:
    id: str
    kind: str
    index: int
    is_whole: bool  # whether it goes by its whole id here, or without the word for its kind


def _words(name: str) -> list[str]:
    """T-01, t1 and T_1 have the same words."""
    words = [word.lower() for word in _TOKEN.findall(name)][:_LONGEST]
    return [word.lstrip("0") or "0" if word.isdecimal() else word for word in words]


def _key(words: list[str]) -> str:
    return "".join(f"#{word}#" if word.isdecimal() else word for word in words)


class Names:
    """The elements of a network, by the ways in which tags spell them."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._elements: dict[str, list[_Element]] = {}
        lists = (network.nodes, network.node_kinds), (network.links, network.link_kinds)
        for ids, kinds in lists:
            for index, (id_, kind) in enumerate(zip(ids, kinds.tolist(), strict=True)):
                words = _words(id_)
                core = [w for w in words if _KINDS.get(w) != kind and (w != "p" or kind == "tank")]
                for key in {_key(words), _key(core)} - {""}:
                    element = _Element(id_, kind, index, key == _key(words))
                    self._elements.setdefault(key, []).append(element)

    def matches(self, tag: str, symbol: str, is_binary: bool) -> tuple[list[Match], str]:
        """The best matches, which are rivals if there are several; or why there is none.

        `symbol` is the unit in the tag's heading, and `is_binary` whether it reads only 0 and 1.
        """
        found, why = [], "no id of the model is in its name"
        for words, units in _readings(tag):
            for start, stop in combinations(range(len(words) + 1), 2):
                for element in self._elements.get(_key(words[start:stop]), ()):
                    parts = words[:start], words[start:stop], words[stop:]
                    match = self._match(tag, parts, element, units, symbol, is_binary)
                    if isinstance(match, Match):
                        found.append(match)
                    elif match:
                        why = match
        best = max((match.rank for match in found), default=None)
        rivals = {(m.measures, m.at): m for m in found if m.rank == best}
        return list(rivals.values()), why

    def _match(
        self,
        tag: str,
        parts: tuple[list[str], list[str], list[str]],
        element: _Element,
        units: dict[str, str],
        symbol: str,
        is_binary: bool,
    ) -> Match | str:
        """From the words before, in and after an id: a match, or why not if that is of use."""
        before, own, after = parts
        rest, kind, at = before + after, element.kind, element.id
        is_number = all(word.isdecimal() for word in own)
        called = _KINDS.get(before[-1]) if before else None
        if is_number and called not in (None, kind) and (called, kind) != ("tank", "reservoir"):
            return ""
        said = [_MEASURES[word] for word in rest if word in _MEASURES and len(word) > 2]
        said = said or [_MEASURES[word] for word in rest if word in _MEASURES]
        is_called = called == kind or (not is_number and kind in map(_KINDS.get, rest))
        naming = PLAIN if element.is_whole and (is_called or not is_number) else LIKELY
        if not (element.is_whole or is_called or "level" in said or (said and not is_number)):
            naming = FAINT
        if is_number and not is_called and not said and tag != at:
            naming = FAINT
        assumed = [] if naming == PLAIN or tag == at else [f"that it names the {kind} {at}"]

        if other := next(filter(_OTHERS.fullmatch, rest), "%" * (symbol == "%" and kind != "tank")):
            return f"{other!r} is not a level, a pressure, a flow or a status" * (naming != FAINT)
        fitting = [measures for measures in dict.fromkeys(said) if kind in PLACES[measures]]
        sides = {_SIDES[word] for word in rest if word in _SIDES}
        if "pressure" in said and not fitting and kind in ("pump", "valve") and len(sides) == 1:
            fitting, side = ["pressure"], sides.pop()
            node = self._network.nodes[self._network.ends[element.index, int(side == "after")]]
            assumed, at = [*assumed, f"that it is at the node {side} {at}"], node
        if said and not fitting:
            return f"a {said[0]} is not measured at a {kind} such as {at}" * (naming != FAINT)
        if not said:
            usual = {"tank": "level", "junction": "pressure", "reservoir": "pressure"}
            fitting = [usual.get(kind, "status" if is_binary and not symbol else "flow")]
        measures = fitting[-1]
        if len(set(fitting)) > 1 or not said:
            if "status" in fitting and len(fitting) > 1:
                measures = "status" if is_binary else "flow"
            assumed.append(f"that it is a {measures}")
        if units and measures not in units:
            return ""
        if not said and (kind == "reservoir" or (is_binary and measures in ("level", "pressure"))):
            naming = FAINT
        spelled = bool(re.search(rf"(?<![^\W_]){re.escape(element.id)}(?![^\W_])", tag))
        naming = PLAIN if tag == at and naming != FAINT else naming
        rank = naming, tag == at, bool(said), not is_number, len(own), spelled, bool(units)
        return Match(measures, at, units.get(measures, ""), rank, tuple(assumed))


def _readings(tag: str) -> list[tuple[list[str], dict[str, str]]]:
    """The ways to read a tag as words, each with the unit at its end by what that would measure."""
    units, stem = {}, tag
    for measures, spellings in _UNITS.items():
        for spelling, symbol in spellings.items():
            if match := re.fullmatch(rf"(.+?)[\W_]+({spelling})\W*", tag, re.I):
                units[measures], stem = symbol, match[1]
    words = _words(stem)
    readings = [(words, units)]
    if units:  # FT is also a flow transmitter
        readings.append((_words(tag), {}))
    # A letter for the measure may run into the id, as in LT1 and FPU1. PT1 is a transmitter.
    for index, word in enumerate(words):
        if word[0] in "lpfqs" and word[1:] in _KINDS and word not in ("pt", "pi", "pit"):
            readings.append(([*words[:index], word[0], word[1:], *words[index + 1 :]], units))
    return readings
