"""From whatever the user names as readings to sheets, in the files' own units."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.files import matching
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import READINGS, listed
from flowmend.readings.dated import on_one_clock
from flowmend.readings.formats import read_file
from flowmend.readings.sheet import VALUES, Sheet


def read_sheets(source: Any) -> list[Sheet]:
    """A sheet for each file or frame, with the rows that the file itself rejects left empty."""
    if hasattr(type(source), "data_vars"):
        from flowmend.readings.formats.netcdf import read_dataset

        sheets = read_dataset(source, "the dataset")
    elif is_table(source):
        sheets = [read_arrays(source, READINGS)]
    else:
        sheets = [sheet for path in _paths(source) for sheet in read_file(path)]
    for sheet in sheets:
        if not sheet.columns.keys() & VALUES:
            raise InputError(
                f"{sheet.name}: no column u, v, w or p can be found among {listed(sheet.labels)}. "
                "Give the measured columns these names."
            )
        sheet.reject_flagged()
        for values in sheet.numbers.values():
            values[np.isinf(values)] = np.nan
    if sum(sheet.format == "OpenFOAM probes" for sheet in sheets) > 1:
        from flowmend.readings.formats.probes import reject_superseded

        reject_superseded(sheets)
    return on_one_clock(sheets)


def name_of(sheets: list[Sheet]) -> str:
    return sheets[0].name + (f" and {len(sheets) - 1} more" if len(sheets) > 1 else "")


def is_table(source: Any) -> bool:
    return isinstance(source, Mapping) or (hasattr(source, "iloc") and source.ndim == 2)


def _paths(source: Any) -> list[Path]:
    """The files that paths and globs name, each once."""
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(patterns, Sequence | np.ndarray) and hasattr(patterns, "__iter__"):
        patterns = sorted(patterns, key=str)  # a set, or Path.glob(), comes in any order
    if not (
        isinstance(patterns, Sequence)
        and patterns
        and all(isinstance(pattern, str | os.PathLike) for pattern in patterns)
    ):
        raise InputError(
            "No readings were given. Give a file, a glob, a list of files, a DataFrame, "
            'or named arrays such as {"x": ..., "y": ..., "u": ..., "v": ...}.'
        )
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        if not (found := matching(path)):
            raise InputError(f"{path}: there is no such file. Check the path.")
        for match in found:
            if match.suffix.lower() == ".toml":
                raise InputError(
                    f"{match}: is a case file, not readings. Give it to fit alone, and name the "
                    'readings in it, as in readings = "file.csv".'
                )
            paths.setdefault(match.resolve(), match)
    return list(paths.values())
