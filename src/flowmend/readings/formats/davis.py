"""LaVision DaVis text: one line with the units, then rows in which a masked vector is zero."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.delimited import read_table
from flowmend.readings.layout import Layout, first_row
from flowmend.readings.sheet import Sheet

_COLUMNS = {4: "xyuv", 5: "xyuvw", 6: "xyzuvw"}


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    line = next(i for i, text in enumerate(head, 1) if re.search("davis.*vector", text, re.I))
    # Each axis, and then the velocity, has a quoted name and a quoted unit.
    quoted = re.findall(r'"([^"]*)"', head[line - 1])
    separator, cells = first_row(head, line)
    if len(quoted) not in (6, 8) or len(cells) not in _COLUMNS:
        raise InputError(
            f"{path}, line {line}: DaVis names three units here, and rows of 4 to 6 numbers "
            "follow. Export the vectors again, or replace this line by a header with units."
        )
    x, y, *rest = (unit.strip("[] ") for unit in quoted[1::2])
    units = {"x": x, "y": y, "z": rest[0] if len(rest) > 1 else x}
    labels = [f"{name} [{units.get(name, rest[-1])}]" for name in _COLUMNS[len(cells)]]
    sheet = read_table(path, file, Layout(labels, separator, line, line, ungrouped=True))
    nodes = math.prod(len(np.unique(sheet.numbers[a])) for a in "xyz" if a in sheet.numbers)
    if nodes > max(4 * len(sheet.numbers["x"]), 100):
        raise InputError(
            f"{path}: its first columns are not a grid of x and y, as DaVis writes them. "
            f"Replace line {line} by a header that names the columns and their units."
        )
    return [replace(masked(sheet), pixel=_pixel(sheet, head[line - 1]))]


def _pixel(sheet: Sheet, header: str) -> float | None:
    """The header's first number is the grid's spacing in pixels, which is not the window's size."""
    stated, column = re.search(r"vector\W+([1-9]\d{0,3})\b", header, re.I), sheet.columns["x"]
    steps = np.diff(np.unique(sheet.numbers["x"]))
    if not (stated and column.unit and len(steps)) or column.in_pixels:
        return None
    return float(np.median(steps)) * column.unit.factor / int(stated[1])


def masked(sheet: Sheet) -> Sheet:
    sheet.reject(np.logical_and.reduce([values == 0 for values in sheet.velocities()]))
    return replace(sheet, format="DaVis", is_frame=True, si_if_bare=False)
