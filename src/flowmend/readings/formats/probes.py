"""OpenFOAM's probes: their places in the header, then a row for each time."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import KINDS, find_columns
from flowmend.readings.numbers import NumberReader
from flowmend.readings.sheet import Sheet

_PROBE = re.compile(r"#\s*Probe\s+\d+\s*\(([^)]*)\)", re.I)
_OUTSIDE = 1e30  # a probe outside the mesh reads -1e+300, or -1e+37 in single precision


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    field = re.match(r"(U|p(Mean)?(?![a-zA-Z]|_rgh))(?!Prime)", path.name)
    if not field:
        raise InputError(f"{path}: only a probe file's name says what it holds. Name it U or p.")
    labels = [*"xyzt", *("uvw" if field[1] == "U" else "p")]
    reader, places, rows = NumberReader(), [], []

    def numbers(text: str, count: int, line: int) -> np.ndarray:
        cells = text.replace("(", " ").replace(")", " ").split()
        if len(cells) != count:
            raise InputError(
                f"{path}, line {line}: has {len(cells)} numbers, not {count}. "
                "Remove the line if the run was cut off there."
            )
        return reader.read(cells, lambda _: f"{path}, line {line}")

    file.seek(0)
    width = len(labels) - 4
    for line, text in enumerate(file, 1):
        if probe := _PROBE.match(text):
            places.append(numbers(probe[1], 3, line))
        elif text.strip("\x1a \t\n") and not text.lstrip().startswith("#"):
            rows.append(numbers(text, 1 + width * len(places), line))
    table = np.reshape(rows, (len(rows), 1 + width * len(places)))
    values = table[:, 1:].reshape(-1, width)
    values = np.where(abs(values) > _OUTSIDE, np.nan, values)
    arrays = [*np.tile(places, (len(rows), 1)).T, table[:, 0].repeat(len(places)), *values.T]
    columns = find_columns(labels, KINDS, str(path))
    given = dict(zip(labels, arrays, strict=True))
    return [Sheet(str(path), labels, columns, given, {}, "OpenFOAM probes")]


def reject_superseded(sheets: list[Sheet]) -> None:
    """A restarted run writes to a new folder, and replaces the old one from its first time on."""
    runs = [s for s in sheets if s.format == "OpenFOAM probes" and len(s.numbers["t"])]
    for sheet in runs:
        path, times = Path(sheet.name), sheet.numbers["t"]
        for other in runs:
            rival, start = Path(other.name), other.numbers["t"][0]
            if (rival.parent.parent, rival.name) == (path.parent.parent, path.name) and (
                start > times[0]
            ):
                sheet.reject(times >= start)
