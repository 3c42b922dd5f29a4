"""The CPU time to read ten million vectors, beside pandas.read_csv: as one table, and as the
frames of three PIV programs, which are copies of public samples.

Usage: POLARS_MAX_THREADS=1 python benchmarks/reading.py
"""

import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from process import DATA

from flowmend.readings import read_readings

VECTORS = 10_000_000
BARE = {"skiprows": 1, "header": None}


def race(name: str, files: list[Path], options: dict) -> None:
    start = time.process_time()
    pd.concat([pd.read_csv(file, **options) for file in files])
    middle = time.process_time()
    read_readings(files, frame_rate=1 if files[1:] else None)
    print(
        f"{name:12}{time.process_time() - middle:5.1f} s, pandas {middle - start:.1f} s", flush=True
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        x, y = np.mgrid[0:1:4000j, 0:1:2500j].reshape(2, -1)
        u, v = np.random.default_rng(0).normal(size=(2, VECTORS))
        pl.DataFrame({"x": x, "y": y, "u": u, "v": v}).write_csv(f"{folder}/a", float_precision=6)
        race("one CSV", [Path(folder, "a")], {})
    jet = zipfile.Path(DATA / "piv_series/impinging_jet_100.zip", "Res00001.dat")
    samples = {
        "plain frames": (jet, {"sep": "\t"}),
        "Insight": (next(DATA.glob("piv/insight/Run*")), BARE),
        "DaVis text": (DATA / "piv/davis/B00001.txt", BARE | {"sep": "\t", "decimal": ","}),
    }
    for name, (sample, options) in samples.items():
        text = sample.read_bytes()
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{n}.dat") for n in range(VECTORS // text.count(b"\n"))]
            for file in files:
                file.write_bytes(text)
            race(name, files, options)


if __name__ == "__main__":
    main()
