"""Delimited text, read a block at a time so that memory holds little more than the numbers."""

import csv
import re
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.files import encoding_of
from flowmend.readings.columns import READINGS, Column, find_columns, names_of
from flowmend.readings.dated import are_dates, with_dates
from flowmend.readings.extras import QUALIFIERS, coded
from flowmend.readings.layout import COMMENT_MARKS, SPACES, Layout, find_layout
from flowmend.readings.numbers import SWAP_MARKS, NumberReader, is_missing, is_number
from flowmend.readings.sheet import Sheet

BLOCK = 1 << 16  # characters
LARGE = 10**7  # bytes, from which Polars repays the time that it takes to load
HEAD_LINES = 1000  # the header stands within these
_LONGEST_LINE = 100_000
_ROW_END = "\0"
_PADDING = "\ufeff \t\n"  # a file's byte-order mark stays when it is joined to another
_WORD = re.compile("[a-df-z]", re.I)  # and not a number
_SUMMARY = re.compile(r"\s*((grand )?totals?|sum|mean|average)\s*:?\s*", re.I)


@dataclass(frozen=True)
class _Block:
    """Rows of equal width in one flat list, each closed by `_ROW_END`."""

    cells: list[str]
    lines: Sequence[int]
    width: int

    def column(self, index: int) -> list[str]:
        return self.cells[index :: self.width + 1]

    def is_blank(self, row: int) -> bool:
        start = row * (self.width + 1)
        return not "".join(self.cells[start : start + self.width]).strip()

    def place(self, path: Path, column: Column, row: int) -> str:
        return f"{path}, line {self.lines[row]}, column {column.label!r}"


def read_delimited(path: Path, wanted: Collection[str], *, keep_others: bool) -> Sheet:
    with opened(path) as (file, head):
        return read_table(path, file, find_layout(head), wanted, keep_others=keep_others)


@contextmanager
def opened(path: Path) -> Iterator[tuple[TextIO, list[str]]]:
    """A text file in its own encoding, and the lines among which its header stands."""
    if path.is_dir():
        raise InputError(f'{path}: is a folder. Name a file, or several as in "{path}/*.csv".')
    try:
        with path.open(encoding=_encoding(path), errors="replace") as file:
            head = list(islice(iter(partial(file.readline, _LONGEST_LINE), ""), HEAD_LINES))
            if _LONGEST_LINE in map(len, head):
                raise InputError(
                    f"{path}: has a line of over {_LONGEST_LINE:,} characters. "
                    "Give a row for each point."
                )
            yield file, head
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(BLOCK).rstrip(bytes(range(128, 256)))  # end on a whole character
    if not (encoding := encoding_of(sample)):
        raise InputError(
            f"{path}: is not a text file in UTF-8, UTF-16 or Windows-1252. Save or export the "
            "table as CSV in UTF-8."
        )
    return encoding


def read_table(
    path: Path,
    file: TextIO,
    layout: Layout,
    wanted: Collection[str] = READINGS,
    *,
    keep_others: bool = False,
) -> Sheet:
    if not layout.labels:
        raise InputError(f"{path}: is empty. Give a header such as x, y, u, v, and rows under it.")
    columns = find_columns(layout.labels, wanted, f"{path}, line {layout.header_line}")
    return read_columns(path, file, layout, columns, keep_others=keep_others)


def read_columns(
    path: Path,
    file: TextIO,
    layout: Layout,
    columns: dict[str, Column],
    *,
    keep_others: bool = False,
) -> Sheet:
    """The numbers in `columns`, among which are x and y."""
    only_numbers = not keep_others or len(columns) == len(layout.labels)
    if only_numbers and isinstance(path, Path) and path.is_file() and path.stat().st_size > LARGE:
        from flowmend.readings.bulk import read_plain

        if plain := read_plain(path, layout, columns):
            return Sheet(str(path), layout.labels, columns, plain, {})
    comma_is_likely = layout.separator == ";" or layout.ungrouped
    if not (keep_others or "sensor" in columns):
        table = _only_numbers(file, layout, comma_is_likely)
        if table is not None and max(c.index for c in columns.values()) < table.shape[1]:
            plain = {name: table[:, column.index].copy() for name, column in columns.items()}
            return Sheet(str(path), layout.labels, columns, plain, {})
    reader = NumberReader(comma_is_likely=comma_is_likely)
    numbers = {name: array("d") for name in columns}
    taken = {column.index for column in columns.values()}
    others: dict[int, list[str]] = {
        index: [] for index in range(len(layout.labels)) if keep_others and index not in taken
    }
    last = None
    sensors: dict[str, int] = {}
    dates: dict[str, int] = {}
    lines: dict[float, int] = {}  # on which each of the dates first stands
    for block in blocks(path, file, layout):
        last = block
        cells = {name: block.column(column.index) for name, column in columns.items()}
        values = {"sensor": coded(cells.pop("sensor"), sensors)} if "sensor" in cells else {}
        if dates or (are_dates(cells.get("t", ())) and np.isnan(numbers["t"]).all()):
            values["t"] = coded(cells.pop("t"), dates)
            for code, line in zip(values["t"].tolist(), block.lines, strict=True):
                lines.setdefault(code, line)
        reader.learn_mark(cells.values())
        for name, texts in cells.items():
            if name in QUALIFIERS:
                values[name] = reader.read_or_lose(texts)
            else:
                values[name] = reader.read(texts, partial(block.place, path, columns[name]))
        blank = list(filter(block.is_blank, np.flatnonzero(np.isnan(values["x"])).tolist()))
        for name, value in values.items():
            numbers[name].frombytes((np.delete(value, blank) if blank else value).tobytes())
        for index, texts in others.items():
            texts.extend(np.delete(np.array(block.column(index), dtype=object), blank))
    if last:
        _refuse_summary(path, last, np.flatnonzero(np.isfinite(values["x"] + values["y"])))
    # A separator at the end of every line makes no column.
    others = {i: texts for i, texts in others.items() if layout.labels[i].strip() or any(texts)}
    arrays = {name: np.frombuffer(values) for name, values in numbers.items()}
    sheet = Sheet(str(path), layout.labels, columns, arrays, others, sensors=tuple(sensors))
    if dates:
        return with_dates(sheet, list(dates), lambda row: f"{path}, line {lines[arrays['t'][row]]}")
    return sheet


def _only_numbers(file: TextIO, layout: Layout, comma_is_likely: bool) -> np.ndarray | None:
    """The rows, if every cell is a plain number, as in the frames that PIV programs write."""
    _skip_header(file, layout)
    first = file.read(BLOCK) + file.readline()
    if not first.strip():
        return None
    texts = chain([first], iter(lambda: file.read(BLOCK) + file.readline(), ""))
    if comma_is_likely and layout.separator != "," and "," in first:
        texts = chain(text.translate(SWAP_MARKS) for text in texts)
    lines = chain.from_iterable(text.split("\n") for text in texts)
    separator = None if layout.separator == SPACES else layout.separator
    try:
        table = np.loadtxt(lines, delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        return None
    width = table.shape[1]
    return None if width > len(layout.labels) or "".join(layout.labels[width:]).strip() else table


def _skip_header(file: TextIO, layout: Layout) -> list[str]:
    """Returns the lines that stand above the rows."""
    file.seek(0)
    return [file.readline() for _ in range(layout.lines_before_rows)]


def _refuse_summary(path: Path, block: _Block, rows: np.ndarray) -> None:
    """A spreadsheet's closing row of totals would pass for a reading or a point."""
    names = block.column(0)
    for row in rows[-1:]:
        if _SUMMARY.fullmatch(names[row]) and names.count(names[row]) == 1 < len(rows):
            raise InputError(
                f"{path}, line {block.lines[row]}: {names[row]!r} looks like a summary of the "
                "rows above. Remove that row, or rename it if it is not one."
            )


def blocks(path: Path, file: TextIO, layout: Layout) -> Iterator[_Block]:
    """The rows under the header. Where files were joined, it stands again and is left out."""
    above = {line.strip(_PADDING) for line in _skip_header(file, layout) if _WORD.search(line)}
    separator, width, line = layout.separator, len(layout.labels), layout.lines_before_rows
    untidy = ('"', *COMMENT_MARKS, *(() if separator == SPACES else " "))
    while text := file.read(BLOCK) + file.readline():
        text = text.removesuffix("\x1a").removesuffix("\n") + "\n"  # \x1a ends a DOS file
        if _ROW_END in text:
            bad = line + 1 + text.count("\n", 0, text.index(_ROW_END))
            raise InputError(f"{path}, line {bad}: holds zero bytes, not text. Remove that line.")
        if any(again in text for again in above):
            rows = text.split("\n")
            text = "\n".join("" if row.strip(_PADDING) in above else row for row in rows)
        marked = text.replace("\n", separator + _ROW_END + separator)
        count = (len(marked) - len(text)) // 2
        cells = marked.split() if separator == SPACES else marked[:-1].split(separator)
        even = len(cells) == count * (width + 1) and cells[width :: width + 1] == [_ROW_END] * count
        if even and not any(mark in text for mark in untidy):
            yield _Block(cells, range(line + 1, line + count + 1), width)
            line += count
        else:
            block, line = _tidied(path, chain(StringIO(text), file), layout, line, line + count)
            yield block


def _tidied(
    path: Path, source: Iterator[str], layout: Layout, start: int, stop: int
) -> tuple[_Block, int]:
    """The lines after `start` without quotes and comments, and evened out to the header's width.

    The second item is the last line read, which is past `stop` if a quoted cell runs on.
    """
    width, spaced = len(layout.labels), layout.separator == SPACES
    if spaced:
        source = (text.replace("\t", " ").strip() for text in source)
    rows = csv.reader(source, delimiter=layout.separator, skipinitialspace=True, strict=True)
    names = names_of(layout.labels)
    cells: list[str] = []
    lines = []
    line = start
    try:
        while line < stop:
            row = next(rows)
            if row and not (row[0].startswith(COMMENT_MARKS) and _is_comment(row, names)):
                if len(row) != width:
                    row = _evened(row, width, spaced, f"{path}, line {line + 1}")
                cells += row
                cells.append(_ROW_END)
                lines.append(line + 1)
            line = start + rows.line_num
    except csv.Error:
        raise InputError(
            f"{path}, line {line + 1}: a quotation mark is not closed at the end of its cell. "
            "Close it or remove it."
        ) from None
    return _Block(cells, lines, width), line


def _is_comment(row: list[str], names: list[str | None]) -> bool:
    """A row that starts with # or % is a comment, unless that is #N/A or a name such as #12."""
    x = names.index("x") if "x" in names else len(row)
    return not (
        is_missing(row[0]) or (names[0] in (None, "sensor") and x < len(row) and is_number(row[x]))
    )


def _evened(row: list[str], width: int, spaced: bool, where: str) -> list[str]:
    if "".join(row[width:]).strip():
        remedy = "Name every column, and put quotes round a cell that holds the separator."
    elif spaced:
        remedy = "Write NaN for an empty cell, since spaces cannot show which one it is."
    else:
        return row[:width] + [""] * (width - len(row))
    raise InputError(f"{where}: has {len(row)} cells, but the header has {width}. {remedy}")
