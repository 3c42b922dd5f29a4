"""Time the reading of a simulated historian export: a year at 5 minutes, wide and long.

python benchmarks/historian.py [TAGS]
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from flowmend.readings.wide import read_wide

ROWS = 105_120


def export(count):
    """Local day-first times. One tag in five reads ON or OFF."""
    random = np.random.default_rng(0)
    times = pd.date_range("2023-01-01", periods=ROWS, freq="5min", tz="Europe/Rome")
    states = pl.Series(np.where(np.arange(ROWS) // 50 % 2, "ON", "OFF"))
    tags = {
        f"TAG_{i}": random.normal(50, 5, ROWS).round(2) if i % 5 else states for i in range(count)
    }
    return pl.DataFrame({"time": times.strftime("%d/%m/%Y %H:%M").tolist()} | tags)


def main(count=500):
    table = export(int(count))
    with TemporaryDirectory() as folder:
        table.write_csv(wide := Path(folder, "wide.csv"))
        with (long := Path(folder, "long.csv")).open("wb") as file:
            for tag in table.columns[1:]:
                rows = table.select("time", tag=pl.lit(tag), value=tag)
                rows.write_csv(file, include_header=tag == table.columns[1])
        for path in (wide, long):
            start = time.process_time()
            shape = read_wide(path, None).values.shape
            spent, size = time.process_time() - start, path.stat().st_size / 1e6
            print(f"{path.stem}: {shape} from {size:,.0f} MB in {spent:.1f} s of CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
