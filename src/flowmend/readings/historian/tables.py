"""Files, worksheets and DataFrames, each as a header and then chunks of cells."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import polars as pl

from flowmend.errors import InputError
from flowmend.files import matching
from flowmend.readings.delimited import LARGE, blocks, opened
from flowmend.readings.formats import BY_SUFFIX
from flowmend.readings.historian.headings import find_header
from flowmend.readings.layout import COMMENT_MARKS, SPACES, Layout

_CHUNK = 1 << 25  # characters
_CELLS = 1 << 20  # in a chunk that is read with care


class Chunk(NamedTuple):
    columns: list[pl.Series]  # of text, in which an empty cell is null; or of floats
    lines: np.ndarray


class Untidy(Exception):
    """The quick way through a file met something that only the careful way can read."""


@dataclass(frozen=True)
class Table:
    name: str
    stem: str  # of the file, or the worksheet's name
    labels: list[str]
    header: str  # its place, for messages
    ways: list[Callable[[], Iterator[Chunk]]]  # to its rows: the next is for when one is `Untidy`
    comma_is_likely: bool = False
    is_optional: bool = False  # one of several worksheets, which may be a page of notes

    def place(self, line: int) -> str:
        return f"{self.name}, {'row' if self.name == 'the table' else 'line'} {line}"


def tables_of(source: Any, wanted: Sequence[str] | None) -> Iterator[Table]:
    """The tables in a file, a glob, a DataFrame or a mapping of arrays, or in a list of those."""
    if isinstance(source, list | tuple) and source:
        for part in source:
            yield from tables_of(part, wanted)
    elif isinstance(source, Mapping) or hasattr(source, "iloc"):
        yield _frame(source)
    elif isinstance(source, str | os.PathLike):
        for path in matching(source) or [Path(source)]:
            if BY_SUFFIX.get(path.suffix.lower()) == "excel":
                yield from _worksheets(path, wanted)
                continue
            with opened(path) as (file, head):
                yield _text(path, path.stem, file, head, wanted, path.stat().st_size > LARGE)
    else:
        raise InputError(f"{source!r} is not a table of readings. Give a file or a DataFrame.")


def _text(
    path: Path,
    stem: str,
    file: TextIO,
    head: list[str],
    wanted: Sequence[str] | None,
    is_large: bool,
    is_optional: bool = False,
) -> Table:
    layout = find_header(head, wanted)
    ways = [_quickly, _carefully] if is_large and layout.separator != SPACES else [_carefully]
    return Table(
        str(path),
        stem,
        layout.labels,
        f"{path}, line {layout.header_line}",
        [partial(way, path, file, layout) for way in ways],
        layout.separator == ";",
        is_optional,
    )


def _quickly(path: Path, file: TextIO, layout: Layout) -> Iterator[Chunk]:
    file.seek(0)
    line = layout.lines_before_rows
    for _ in range(line):
        file.readline()
    schema = {str(index): pl.String for index in range(len(layout.labels))}
    while data := (file.read(_CHUNK) + file.readline()).rstrip("\x1a\n").encode():
        try:
            table = pl.read_csv(data, has_header=False, separator=layout.separator, schema=schema)
        except pl.exceptions.PolarsError:
            raise Untidy from None
        first = table.to_series()
        if b' "' in data or any(first.str.starts_with(mark).any() for mark in COMMENT_MARKS):
            raise Untidy
        yield Chunk(table.get_columns(), np.arange(table.height, dtype=np.int32) + line + 1)
        line += table.height


def _carefully(path: Path, file: TextIO, layout: Layout) -> Iterator[Chunk]:
    def chunk() -> Chunk:
        flat, width = pl.Series(cells, dtype=pl.String).replace("", None), len(layout.labels)
        columns = [flat.gather_every(width + 1, index) for index in range(width)]
        return Chunk(columns, np.array(lines, np.int32))

    cells: list[str] = []
    lines: list[int] = []
    for block in blocks(path, file, layout):
        cells += block.cells
        lines += block.lines
        if len(cells) > _CELLS:
            yield chunk()
            cells, lines = [], []
    if lines:
        yield chunk()


def _worksheets(path: Path, wanted: Sequence[str] | None) -> Iterator[Table]:
    """Each is read as the CSV file that it would be saved as."""
    from flowmend.readings.formats.excel import as_text, pages_of

    pages = pages_of(path)
    for name, rows in pages.items():
        spelled = ([x if type(x) is float else _spelled(x) for x in row] for row in rows)
        (place, text, head), several = as_text(path, name, spelled), len(pages) > 1
        stem = name if several else path.stem
        yield _text(place, stem, text, head, wanted, text.tell() > LARGE, several)


def _spelled(cell: Any) -> Any:
    """Excel holds a time as an inexact fraction of a day."""
    if isinstance(cell, datetime):
        near = cell + timedelta(milliseconds=5)
        return near.replace(microsecond=0) if near.microsecond < 10_000 else cell
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, str):
        return " ".join(cell.split())
    return cell


def _frame(source: Any) -> Table:
    import pandas as pd

    try:
        table = pd.DataFrame(source)
    except ValueError as error:
        raise InputError(f"the table: {error}. Give each column a value for each time.") from None
    if table.index.name or isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index()
    columns = []
    for _, column in table.items():
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if column.dtype.kind in "iu" and not column.hasnans:
            columns.append(pl.Series(column.to_numpy(np.int64)))
        elif column.dtype.kind in "biuf":
            columns.append(pl.Series(column.to_numpy(float, na_value=np.nan), nan_to_null=True))
        else:
            codes, distinct = column.factorize()
            texts = pl.Series([*map(str, distinct), None], dtype=pl.String)
            columns.append(texts.gather(np.where(codes < 0, len(distinct), codes)))
    chunks = [Chunk(columns, np.arange(1, len(table) + 1))][: len(table)]
    labels = [str(label) for label in table.columns]
    return Table("the table", "value", labels, "the table", [chunks.__iter__])
