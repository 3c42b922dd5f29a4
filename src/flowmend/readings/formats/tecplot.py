"""Tecplot ASCII: ordered or finite-element zones, packed by point or by block."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import READINGS, find_columns
from flowmend.readings.delimited import BLOCK
from flowmend.readings.formats import davis, insight
from flowmend.readings.numbers import NumberReader
from flowmend.readings.sheet import Sheet

_RECORD = r"title|filetype|variables|zone|text|geometry|customlabels|\w*auxdata"
# A run of lines of numbers ends where a record begins, and a header where numbers do.
_NEXT_RECORD = re.compile(rf"\n[ \t]*+(?=[A-Za-z_])(?i:{_RECORD})\b")
_NEXT_NUMBER = re.compile(r"\n[ \t]*(?:[-+−]?(?:\.?\d|nan\b|inf\b))", re.I)
_VARIABLES = re.compile(rf'\bvariables\s*=((?:"[^"]*"|(?!\b(?:{_RECORD})\b)[^"])*)', re.I)
_LABEL = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,;\[(]+(?: ?[\[(][^\])]*[\])])?)""")
_UNREAD = re.compile(r"cellcentered|varsharelist|passivevarlist|\bd\s*=\s*\(", re.I)
# A spreadsheet puts cells in quotes, and doubles the quotes that they hold.
_RESAVED = re.compile(r'^"(title|variables)\s*=\s*""', re.I | re.M)
_COMMAS = str.maketrans(",;", "  ")


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    file.seek(0)
    text = file.read().removesuffix("\x1a")
    if "#" in text:
        text = re.sub(r"(?m)^[ \t]*#.*", "", text)
    if _RESAVED.search("".join(head)):
        text = re.sub(r'"("?)', r"\1", text)
    sheets: list[Sheet] = []
    labels: list[str] = []
    for header, start, stop in _zones(text):
        if named := _VARIABLES.search(header):
            labels = ["".join(parts) for parts in _LABEL.findall(named[1])]
        keys = re.sub(r'"[^"]*"', '""', header)
        if not (named or re.search(r"\bzone\b", keys, re.I)):
            continue  # the numbers of a drawing
        name = f"{path}, zone {len(sheets) + 1}" if sheets else str(path)
        columns = find_columns(labels, READINGS, name)
        table = _table(name, text, start, stop, keys, len(labels))
        numbers = {key: table[column.index] for key, column in columns.items()}
        time = _setting(keys, "solutiontime")
        sheet = Sheet(name, labels, columns, numbers, {}, "Tecplot", si_if_bare=False, time=time)
        if "chc" in columns:
            sheet = insight.completed(sheet, header)
        elif "Vx" in labels and re.search(r'T\s*=\s*"Frame \d+"', header):
            sheet = davis.masked(sheet)
        sheets.append(sheet)
    if not sheets:
        raise InputError(f"{path}: has no numbers under VARIABLES and ZONE. Export it again.")
    return _instants(path, sheets)


def _instants(path: Path, zones: list[Sheet]) -> list[Sheet]:
    """Zones are blocks of one field until the time changes or the first block comes again."""
    groups = [zones[:1]]
    for zone in zones[1:]:
        first = groups[-1][0]
        alike = (zone.time, zone.labels) == (first.time, first.labels)
        if alike and not (zone.is_frame or zone.repeats(first)):
            groups[-1].append(zone)
        else:
            groups.append([zone])
    return [
        replace(
            group[0],
            name=f"{path}, frame {number}" if groups[1:] else str(path),
            numbers={k: np.concatenate([z.numbers[k] for z in group]) for k in group[0].numbers},
        )
        for number, group in enumerate(groups, 1)
    ]


def _zones(text: str) -> Iterator[tuple[str, int, int]]:
    """Each header, with the start and the end of the numbers under it."""
    first = re.search(r"\bvariables\s*=", text, re.I)
    position = first.start() if first else len(text)
    while numbers := _NEXT_NUMBER.search(text, position):
        record = _NEXT_RECORD.search(text, numbers.end())
        stop = record.start() if record else len(text)
        yield text[position : numbers.start()], numbers.start() + 1, stop
        position = stop


def _setting(keys: str, names: str) -> float | None:
    found = re.search(rf"\b(?:{names})\s*=\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)", keys, re.I)
    return float(found[1]) if found else None


def _table(name: str, text: str, start: int, stop: int, keys: str, width: int) -> np.ndarray:
    """A zone's numbers, with a row for each variable."""
    if unread := _UNREAD.search(keys):
        raise InputError(
            f"{name}: has {unread[0]}. Export every variable at the nodes, without sharing."
        )
    values = np.concatenate([*_numbers(name, text, start, stop)])
    nodes = _setting(keys, "n|nodes")
    sizes = [size for axis in "ijk" if (size := _setting(keys, axis))]
    stated = nodes or (math.prod(sizes) if sizes else len(values) // width)
    if not 0 <= stated < math.inf:
        raise InputError(f"{name}: its ZONE line gives {stated:g} points. Correct I, J, K or N.")
    count = int(stated)
    if len(values) < count * width or (len(values) > count * width and not nodes):
        raise InputError(
            f"{name}: has {len(values):,} numbers, but {count:,} points of {width} variables take "
            f"{count * width:,}. Export it again, with decimal points and no empty cells."
        )
    values = values[: count * width]  # the elements' corners follow
    if packing := re.search(r"\b(?:f|datapacking)\s*=\s*(?:fe)?(point|block)", keys, re.I):
        by_point = packing[1].lower() == "point"
    else:
        line = text[start : start + BLOCK].partition("\n")[0]
        by_point = len(line.translate(_COMMAS).split()) == width
        if not (by_point or nodes or sizes):
            raise InputError(f"{name}: its rows do not have {width} numbers. Name every variable.")
    return values.reshape(count, width).T if by_point else values.reshape(width, count)


def _numbers(name: str, text: str, start: int, stop: int) -> Iterator[np.ndarray]:
    reader = NumberReader()
    while start < stop:
        end = text.find("\n", start + BLOCK, stop) + 1 or stop
        block = text[start:end].translate(_COMMAS)
        try:  # in one row, since lines may differ in length
            yield np.loadtxt([block.replace("\n", " ") + " 0"], comments=None, ndmin=1)[:-1]
        except ValueError:
            yield reader.read(block.split(), partial(_place, name, text, start, block))
        start = end


def _place(name: str, text: str, start: int, block: str, index: int) -> str:
    ends = np.cumsum([len(line.split()) for line in block.split("\n")])
    line = text.count("\n", 0, start) + np.searchsorted(ends, index, side="right") + 1
    return f"{name}, line {line}"
