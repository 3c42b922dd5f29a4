"""Workbooks. Each worksheet that has readings is read as the CSV file that it would be saved as."""

import csv
from dataclasses import replace
from io import StringIO
from pathlib import Path

from python_calamine import CalamineWorkbook

from flowmend.readings.columns import names_of
from flowmend.readings.delimited import HEAD_LINES
from flowmend.readings.formats import read_text
from flowmend.readings.formats.binary import check_packed_size, opened_as
from flowmend.readings.sheet import Sheet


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


def read(path: Path) -> list[Sheet]:
    pages = pages_of(path)
    names = [name for name in pages if _has_header(pages[name])] or list(pages)[:1]
    sheets = []
    for name in names:
        text = StringIO()
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(pages[name])
        head = text.getvalue().split("\n", HEAD_LINES)[:HEAD_LINES]
        sheets += read_text(Path(f"{path}, sheet {name!r}"), text, head)
    return [replace(s, format="Excel") if s.format == "table" else s for s in sheets]


def _has_header(rows: list[list]) -> bool:
    return any(
        {"x", "y"} <= set(names_of([cell.lstrip("#%") for cell in row if isinstance(cell, str)]))
        for row in rows[:HEAD_LINES]
    )
