"""OpenFOAM's sampled surfaces and sets, in the raw and CSV formats."""

from dataclasses import replace
from pathlib import Path
from typing import TextIO

from flowmend.readings.delimited import read_table
from flowmend.readings.formats.paraview import read_numbered
from flowmend.readings.layout import Layout, first_row
from flowmend.readings.sheet import Sheet

_FIELDS = {"U": ["u", "v", "w"], "p": ["p"]}


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    return [replace(read_numbered(path, file, head), format="OpenFOAM sample")]


def read_bare(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    """A set such as line_p_U.xy names its fields in the file's name, and needs `axis xyz`."""
    fields: list[str] = []
    for part in reversed(path.stem.split("_")[1:]):
        if part not in _FIELDS:
            break
        fields = _FIELDS[part] + fields
    separator, cells = first_row(head, 0)
    # With other fields in the name, a line along one axis could have this width too.
    if not fields or len(cells) != 3 + len(fields) or path.stem.count("_") > 1 + (len(fields) > 3):
        return []
    sheet = read_table(path, file, Layout(["x", "y", "z", *fields], separator, 1, 0))
    return [replace(sheet, format="OpenFOAM sample")]
