"""Tables to CSV files that are safe to open in a spreadsheet."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.errors import InputError
from flowmend.files import PathLike, refuse_to_replace, replacing
from flowmend.readings.formats import BY_SUFFIX

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_FORMULA = r"^\s*[=@]|^\s*[-+].|^[\t\r]"
_SIGNED_NUMBER = r"(?i)^\s*[-+]([\d.,]+(e[-+]?\d+)?|inf)\s*$"


def check_table_path(path: PathLike | None, *inputs: Any) -> None:
    """Refuse a name that a user gave for a CSV file, if it is an input's or of another format."""
    if path is None:
        return
    refuse_to_replace([path], inputs)
    if Path(path).suffix.lower() in (*BY_SUFFIX, ".flowmend", ".toml", ".inp"):
        raise InputError(f"{path}: the result is a CSV file. Give a name that ends in .csv.")


def write_table(table: "pd.DataFrame", path: PathLike) -> None:
    """Write UTF-8 CSV, atomically. Numbers keep every digit, and NaN is an empty cell."""
    write_columns(list(table.items()), path)


def write_columns(columns: list[tuple[Any, Any]], path: PathLike) -> None:
    """The same from labels, each with a Series, an array of numbers or a list of texts."""
    import polars as pl

    header = _inert(pl.Series([str(label) for label, _ in columns], dtype=pl.String))
    body = pl.DataFrame({str(i): _column(cells) for i, (_, cells) in enumerate(columns)})
    with replacing(path) as draft:
        with draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow(header)  # labels may repeat
        with draft.open("ab") as rows:
            body.write_csv(rows, include_header=False)


def _column(series: Any) -> "pl.Series":
    import polars as pl

    if isinstance(series, list):
        return _inert(pl.Series([text or None for text in series], dtype=pl.String))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return pl.Series(np.asarray(series), nan_to_null=True)
    spell = (lambda date: date.isoformat()) if series.dtype.kind == "M" else str
    cells = series.to_numpy(dtype=object)
    texts = [
        None if gap else spell(cell) or None
        for cell, gap in zip(cells.tolist(), series.isna().tolist(), strict=True)
    ]
    return _inert(pl.Series(texts, dtype=pl.String))


def _inert(texts: "pl.Series") -> "pl.Series":
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    runs = texts.str.contains(_FORMULA) & ~texts.str.contains(_SIGNED_NUMBER)
    return ("'" + texts).zip_with(runs.fill_null(False), texts)
