"""Workbooks. Each worksheet that has readings is read as the CSV file that it would be saved as."""

import csv
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from io import StringIO
from pathlib import Path

from python_calamine import CalamineWorkbook

from flowmend.errors import InputError
from flowmend.readings.columns import names_of
from flowmend.readings.delimited import HEAD_LINES, read_table
from flowmend.readings.formats import read_text
from flowmend.readings.formats.binary import check_packed_size, opened_as
from flowmend.readings.layout import find_layout
from flowmend.readings.sheet import Sheet

Page = tuple[Path, StringIO, list[str]]


def pages_of(path: Path) -> dict[str, list[list]]:
    """The rows of each worksheet."""
    with opened_as(path, "a workbook") as file:
        check_packed_size(path, file)
        book = CalamineWorkbook.from_filelike(file)
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in book.sheet_names
        }


def as_text(path: Path, name: str, rows: Iterable[list]) -> Page:
    """A worksheet's place, its text, and the lines among which its header stands."""
    text = StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        # Excel holds every number as a float.
        [int(x) if type(x) is float and not x % 1 and abs(x) < 2**53 else x for x in row]
        for row in rows
    )
    head = text.getvalue().split("\n", HEAD_LINES)[:HEAD_LINES]
    return Path(f"{path}, sheet {name!r}"), text, head


def read(path: Path) -> list[Sheet]:
    sheets = [sheet for page in _tables(path) for sheet in read_text(*page)]
    return [replace(s, format="Excel") if s.format == "table" else s for s in sheets]


def read_one(path: Path, wanted: Collection[str], *, keep_others: bool) -> Sheet:
    (place, text, head), *others = _tables(path)
    if others:
        raise InputError(f"{path}: has {len(others) + 1} worksheets with x and y. Keep one.")
    return read_table(place, text, find_layout(head), wanted, keep_others=keep_others)


def _tables(path: Path) -> Iterator[Page]:
    pages = pages_of(path)
    for name in [name for name in pages if _has_header(pages[name])] or list(pages)[:1]:
        yield as_text(path, name, pages[name])


def _has_header(rows: list[list]) -> bool:
    return any(
        {"x", "y"} <= set(names_of([cell.lstrip("#%") for cell in row if isinstance(cell, str)]))
        for row in rows[:HEAD_LINES]
    )
