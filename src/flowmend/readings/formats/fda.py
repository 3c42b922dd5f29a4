"""The FDA's nozzle benchmark: `key value` lines, then blocks of a title, a count and rows."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import READINGS
from flowmend.readings.delimited import opened
from flowmend.readings.numbers import NumberReader, is_number
from flowmend.readings.sheet import Sheet

_PROFILE = re.compile(r"plot-profile-(axial|radial)-velocity-at-z ([-+]?\d*\.?\d+)( \S+)?")


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    """The profiles of velocity. The file is one sensor."""
    code, blocks = _blocks(path, file)
    rows: dict[tuple[float, float], dict[str, float]] = {}
    for title, block in blocks.items():
        if profile := _PROFILE.fullmatch(title):
            for r, value in block:  # an exact zero is padding, where nothing was measured
                rows.setdefault((float(profile[2]), r), {})[profile[1]] = value or np.nan
    if not rows:
        raise InputError(f"{path}: has no block plot-profile-axial-velocity-at-z. Check the file.")
    z, r = np.transpose(list(rows))
    u, v = np.transpose(
        [[row.get(c, np.nan) for c in ("axial", "radial")] for row in rows.values()]
    )
    v[np.isnan(u)] = np.nan
    table = {"z [m]": z, "r [m]": r, "u_z [m/s]": u, "u_r [m/s]": v, "sensor": code}
    return [replace(read_arrays(table, READINGS, name=str(path)), format="FDA nozzle")]


def wall_pressures(path: Path) -> np.ndarray:
    """Rows of z and pressure, in SI. They are no readings, since the file gives no tap's radius."""
    with opened(path) as (file, _):
        return _blocks(path, file)[1].get("plot-wall-distribution-pressure", np.empty((0, 2)))


def _blocks(path: Path, file: TextIO) -> tuple[str, dict[str, np.ndarray]]:
    """The data set's code, and each block under its title."""
    file.seek(0)
    split = (text.replace("\x1a", "").replace('"', " ").split() for text in file)
    lines = ((number, cells) for number, cells in enumerate(split, 1) if cells)
    code, blocks, reader = path.stem, {}, NumberReader()
    for number, cells in lines:
        if cells[0].lower() == "dataset-code" and cells[1:]:
            code = cells[1]
        elif "plot-" in cells[0].lower():
            count = "".join(next(lines, (0, []))[1])
            size = int(count) if re.fullmatch(r"\d{1,7}", count) else -1
            rows = [row for _, (_, row) in zip(range(size), lines, strict=False)]
            flat = [cell for row in rows if len(row) == 2 for cell in row if is_number(cell)]
            if len(flat) != 2 * size:
                raise InputError(
                    f"{path}, line {number}: the block needs its count of rows, and then as many "
                    "rows of two numbers. Restore the file."
                )
            reader.learn_mark([flat])
            blocks[" ".join(cells).lower()] = reader.read_or_lose(flat).reshape(-1, 2)
    return code, blocks
