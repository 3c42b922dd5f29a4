"""A quick way through a large file that holds nothing but plain numbers."""

from pathlib import Path

import numpy as np
import polars as pl

from flowmend.readings.columns import Column
from flowmend.readings.layout import SPACES, Layout


def read_plain(
    path: Path, layout: Layout, columns: dict[str, Column]
) -> dict[str, np.ndarray] | None:
    """None if any row is out of the ordinary: the careful reader then reads or explains it."""
    names = [str(index) for index in range(len(layout.labels))]
    try:
        table = pl.read_csv(
            path,
            has_header=False,
            skip_lines=layout.lines_before_rows,
            separator=layout.separator,
            quote_char=None,
            schema=dict.fromkeys(names, pl.Float64),
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None
    # An empty x may be an empty row, and between spaces an empty cell has shifted its neighbours.
    doubtful = names if layout.separator == SPACES else [str(columns["x"].index)]
    if table.is_empty() or any(table[name].has_nulls() for name in doubtful):
        return None
    return {
        key: table.drop_in_place(str(column.index)).to_numpy(writable=True)
        for key, column in columns.items()
    }
