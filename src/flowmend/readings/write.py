"""Tables to CSV files that are safe to open in a spreadsheet."""

import csv
from typing import TYPE_CHECKING

import numpy as np

from flowmend.files import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_FORMULA = r"^\s*[=@]|^\s*[-+].|^[\t\r]"
_SIGNED_NUMBER = r"(?i)^\s*[-+]([\d.,]+(e[-+]?\d+)?|inf)\s*$"


def write_table(table: "pd.DataFrame", path: PathLike) -> None:
    """Write UTF-8 CSV, atomically. Numbers keep every digit, and NaN is an empty cell."""
    import polars as pl

    header = _inert(pl.Series([str(label) for label in table.columns], dtype=pl.String))
    body = pl.DataFrame({str(i): _column(series) for i, (_, series) in enumerate(table.items())})
    with replacing(path) as draft:
        with draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow(header)  # labels may repeat
        with draft.open("ab") as rows:
            body.write_csv(rows, include_header=False)


def _column(series: "pd.Series") -> "pl.Series":
    import polars as pl

    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return pl.Series(series.to_numpy(), nan_to_null=True)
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
