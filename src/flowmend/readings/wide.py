"""Wide tables of sensors: the time first, as a number or a date, and then a column a tag."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import listed
from flowmend.readings.dates import read_dates
from flowmend.readings.delimited import blocks, opened
from flowmend.readings.layout import SEPARATORS, SPACES, Layout, labels_of, with_units
from flowmend.readings.numbers import NumberReader, is_missing, is_number
from flowmend.units import common_unit

_UNIT = re.compile(r"(.*?)\s*[\[(]([^\[\]]*)[\])]")
_TIME = re.compile(r"t|(date)?[ _/]?(time)?(stamp)?", re.I)
_CLOCK = re.compile(r"\s*\d+:\d\d:\d\d(\.\d+)?\s*")


@dataclass(frozen=True)
class Wide:
    name: str
    times: np.ndarray  # (rows,) rising, in seconds or bare; dates count from 1970
    stamps: np.ndarray  # (rows,) as they are to be written: the numbers given, or ISO 8601
    values: np.ndarray  # (rows, wanted) as given; NaN for anything but a finite number
    symbols: tuple[str, ...]  # the unit in each wanted column's header, or ""


def read_wide(source: Any, wanted: Sequence[str], dayfirst: bool | None = None) -> Wide:
    """Read the time and the `wanted` columns of a file, a DataFrame or a mapping of arrays."""
    if isinstance(source, str | os.PathLike):
        name, (labels, cells, values, lines, reader) = str(source), _file(Path(source), wanted)
    elif isinstance(source, Mapping) or hasattr(source, "iloc"):
        name, (labels, cells, values, lines, reader) = "the table", _table(source, wanted)
    else:
        raise InputError(f"{source!r} is not a table of readings. Give a file or a DataFrame.")

    def place(row: int) -> str:
        return f"{name}, {'row' if name == 'the table' else 'line'} {lines[row]}"

    if not cells:
        raise InputError(f"{name}: has no rows. Give a row for each time under the header.")
    times, stamps = _times(cells, _split(labels[0])[1], reader, dayfirst, place)
    if len(back := np.flatnonzero(np.diff(times) <= 0)):
        row = back[0] + 1
        fault = "repeats" if times[row] == times[row - 1] else "runs backwards from"
        raise InputError(
            f"{place(row)}: the time {cells[row].strip()} {fault} that of the row before, "
            f"{cells[row - 1].strip()}. Sort the rows by time, and keep one row for each time."
        )
    values[np.isinf(values)] = np.nan
    symbols = (
        "" if label == tag else _split(label)[1]
        for label, tag in zip(labels[1:], wanted, strict=True)
    )
    return Wide(name, times, stamps, values, tuple(symbols))


_Read = tuple[list[str], list[str], np.ndarray, Sequence[int], NumberReader]


def _split(label: str) -> tuple[str, str]:
    """A label's name, and the unit in its brackets."""
    match = _UNIT.fullmatch(label.strip())
    return (match[1], match[2].strip("- ")) if match else (label.strip(), "")


def _matches(labels: Sequence[str], tag: str) -> list[int]:
    """The columns that bear a tag: exactly, or else without a unit, or else in any letter case."""
    names = [_split(label)[0] for label in labels]
    spellings = (
        ([x.strip() for x in labels], tag),
        (names, tag),
        (map(str.lower, names), tag.lower()),
    )
    found = ([i for i, name in enumerate(names) if name == tag] for names, tag in spellings)
    return next(filter(None, found), [])


def _columns(labels: Sequence[str], wanted: Sequence[str], where: str) -> list[int]:
    """The position of the time, and of each tag."""
    indices = []
    for tag in wanted:
        found = _matches(labels, tag)
        if len(found) > 1:
            raise InputError(f"{where}: has {len(found)} columns {tag!r}. Keep one.")
        if not found:
            close = get_close_matches(tag, [x for x in labels if x.strip() not in wanted], n=1)
            raise InputError(
                f"{where}: the tag {tag!r} is unknown here: it is not among {listed(labels)}. "
                + (f"Is it {close[0].strip()!r}? " if close else "")
                + "Give each tag a column of its own name, which may be empty."
            )
        indices += found
    others = [i for i in range(len(labels)) if i not in indices]
    timed = [i for i in others if labels[i].strip() and _TIME.fullmatch(_split(labels[i])[0])]
    if not timed and 0 in indices:
        raise InputError(f"{where}: has no time. Put it in the first column, headed time.")
    return [timed[0] if timed else 0, *indices]


def _layout(head: list[str], wanted: Sequence[str]) -> Layout:
    """The header is the first line that names the most tags. A row of units may follow it."""
    tags = {tag.lower() for tag in wanted}

    def merit(layout: Layout) -> tuple[int, bool]:
        named = {name.lower() for label in layout.labels for name in (label, _split(label)[0])}
        return len(named & tags), layout.separator != SPACES and len(layout.labels) > 1

    lines = [(i + 1, line) for i, line in enumerate(head[:100]) if line.strip()]
    layouts = (Layout(labels_of(line, s), s, n, n) for n, line in lines for s in SEPARATORS)
    layout = max(layouts, key=merit, default=Layout([], ",", 1, 0))
    for number, line in [row for row in lines if row[0] > layout.header_line][:1]:
        cells = labels_of(line, layout.separator)
        if cells[1:] and not any(map(is_number, cells)) and not re.search(r"\d", cells[0]):
            return Layout(with_units(layout.labels, cells), layout.separator, number - 1, number)
    return layout


def _file(path: Path, wanted: Sequence[str]) -> _Read:
    cells: list[str] = []
    lines: list[int] = []
    parts = [np.zeros((0, len(wanted)))]
    with opened(path) as (file, head):
        layout = _layout(head, wanted)
        if not layout.labels:
            raise InputError(f"{path}: is empty. Give a header of the time and the tags, and rows.")
        indices = _columns(layout.labels, wanted, f"{path}, line {layout.header_line}")
        reader = NumberReader(comma_is_likely=layout.separator == ";")
        for block in blocks(path, file, layout):
            times, *columns = (block.column(index) for index in indices)
            reader.learn_mark(columns)
            rows = [i for i, time in enumerate(times) if time.strip() or not block.is_blank(i)]
            parts.append(np.column_stack([reader.read_or_lose(c) for c in columns])[rows])
            cells += [times[row] for row in rows]
            lines += [block.lines[row] for row in rows]
    return [layout.labels[i].strip() for i in indices], cells, np.vstack(parts), lines, reader


def _table(source: Any, wanted: Sequence[str]) -> _Read:
    import pandas as pd

    try:
        table = pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"the table: {error}. Give each column a value for each time.") from None
    if table.index.name or isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index()
    labels = [str(label) for label in table.columns]
    indices = _columns(labels, wanted, "the table")
    time, *columns = (table.iloc[:, index] for index in indices)
    if time.dtype.kind == "m":
        time = time.dt.total_seconds()
    numbers = (pd.to_numeric(c, errors="coerce").to_numpy(float, na_value=np.nan) for c in columns)
    values, cells = np.column_stack(list(numbers)), [str(cell) for cell in time.tolist()]
    return [labels[i] for i in indices], cells, values, range(1, len(table) + 1), NumberReader()


def _times(
    cells: list[str],
    symbol: str,
    reader: NumberReader,
    dayfirst: bool | None,
    place: Callable[[int], str],
) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    if is_number(cells[0]) or is_missing(cells[0]):
        reader.learn_mark([cells])
        numbers = reader.read(cells, place)
        if not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).argmin())
            raise InputError(f"{place(row)}: has no time. Give it one, or remove the row.")
        unit = common_unit(symbol, "time")
        whole = all(cell.strip().lstrip("-").isdigit() for cell in cells) and numbers.max() < 2**53
        return numbers * (unit.factor if unit else 1), numbers.astype(int) if whole else numbers
    if all(map(_CLOCK.fullmatch, cells)):
        stamps = np.char.strip(cells)
        return pd.to_timedelta(stamps).total_seconds().to_numpy(), stamps
    dates = read_dates(cells, dayfirst, place)
    seconds = (dates - pd.Timestamp(0, tz=dates.tz)).total_seconds().to_numpy()
    return seconds, np.array([date.isoformat() for date in dates])
