"""PIVlab's text and MATLAB exports. Their v follows their y, which by default points down."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import READINGS
from flowmend.readings.delimited import read_table
from flowmend.readings.layout import find_layout
from flowmend.readings.sheet import Sheet


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    return [_frame(read_table(path, file, find_layout(head)))]


def read_variables(name: str, saved: dict[str, Any]) -> list[Sheet]:
    """Each variable holds one frame, or a cell for each. The validated vectors come first."""
    units = re.findall(r"\[(.*?)\]", str(np.ravel(saved.get("units", ""))[0]))
    if len(units) != 2:
        raise InputError(f"{name}: lacks PIVlab's variable 'units'. Export it again.")
    frames = {key: _cells(value) for key, value in saved.items()}
    sheets = []
    for index, (x, y) in enumerate(zip(frames["x"], frames["y"], strict=True)):
        if not np.size(x):
            continue  # not analysed
        validated = "u_filtered" in frames and np.isfinite(frames["u_filtered"][index]).any()
        stage = "filtered" if validated else "original"
        table = {f"x [{units[0]}]": x, f"y [{units[0]}]": y}
        table |= {f"{c} [{units[1]}]": frames[f"{c}_{stage}"][index] for c in "uv"}
        table["vector type"] = frames[f"typevector_{stage}"][index]
        sheets.append(_frame(read_arrays(table, READINGS, name=f"{name}, frame {index + 1}")))
    return sheets


def _cells(value: np.ndarray) -> list[np.ndarray]:
    return list(value.ravel()) if value.dtype == object else [value]


def _frame(sheet: Sheet) -> Sheet:
    return replace(sheet, format="PIVlab", is_frame=True, si_if_bare=False)
