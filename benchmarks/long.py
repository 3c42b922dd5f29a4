"""A simulated recording of 2,000 frames against its first 200: time, memory, and the joins.

Arguments: the vectors along a side (71 gives ten million readings), then options of `fit`.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil
from cavity import FLOWMEND
from process import relative

import flowmend

VISCOSITY, STEP, SIZE, NOISE = 2e-4, 0.5, 3.0, 0.05
PACES = np.array([[0.023], [0.041], [0.067]])


def wandering(x, y, t):
    """Taylor and Green's decaying vortices, in a stream whose speed never repeats. It is exact."""
    stream = 1 + 0.05 * np.cos(PACES * t).sum(axis=0)
    along = x - t - (0.05 / PACES * np.sin(PACES * t)).sum(axis=0)
    push, decay = (0.05 * PACES * np.sin(PACES * t)).sum(axis=0), np.exp(-2 * VISCOSITY * t)
    u, v = stream + decay * np.sin(along) * np.cos(y), -decay * np.cos(along) * np.sin(y)
    return u, v, decay**2 * (np.cos(2 * along) + np.cos(2 * y)) / 4 + push * x


def lattice(times: np.ndarray, side: int) -> pd.DataFrame:
    centres = (np.arange(side) + 0.5) * SIZE / side
    axes = np.meshgrid(times, centres, centres, indexing="ij")
    return pd.DataFrame({name: axis.ravel() for name, axis in zip("txy", axes, strict=True)})


def record(path: Path, frames: int, side: int) -> None:
    with path.open("w") as stream:
        for first in range(0, frames, 100):
            table = lattice(STEP * np.arange(first, first + 100), side)
            true = wandering(*table[[*"xyt"]].to_numpy().T)[:2]
            table["u"], table["v"] = np.random.default_rng(first).normal(true, NOISE)
            table = pl.DataFrame(table.to_dict("series"))
            table.write_csv(stream, include_header=not first, float_precision=6)


def cost(*arguments: object) -> dict[str, float]:
    """Of a command together with its workers."""
    start, peak, seconds = time.perf_counter(), 0, {}
    with psutil.Popen([FLOWMEND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
            time.sleep(0.1)
    assert not process.returncode
    return {"s": time.perf_counter() - start, "CPU s": sum(seconds.values()), "GB": peak / 1e9}


def errors(flow: flowmend.Flow, frames: int) -> dict[str, float]:
    """Relative L2 errors in percent between the frames, where windows overlap and elsewhere."""
    points = lattice(STEP * (np.arange(frames - 1) + 0.5), 10)
    found = flow.predict(points)
    true = pd.DataFrame(dict(zip("uvp", wandering(*points[[*"xyt"]].to_numpy().T), strict=True)))
    true["p"] -= true.p.groupby(points.t).transform("mean")
    spans = [(window["start"], window["end"]) for window in flow.summary.get("windows", [])]
    shared = sum((points.t.between(*span) * 1 for span in spans), 0 * points.t) > 1
    scores = {"windows": len(spans) or 1}
    for where, rows in (("elsewhere", ~shared), ("in overlaps", shared)):
        if rows.any():
            fitted, exact = (table[[*"uv"]][rows].stack() for table in (found, true))
            bars = 1.96 * found[["u_std", "v_std"]][rows].to_numpy().ravel()
            scores[f"velocity {where}, %"] = relative(fitted, exact)
            scores[f"pressure {where}, %"] = relative(found.p[rows], true.p[rows])
            scores[f"inside 95% bars {where}, %"] = 100 * (abs(fitted - exact) < bars).mean()
    return scores


def main(side: str = "71", *options: str) -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        file, model = Path(name, "frames.csv"), Path(name, "model.flowmend")
        for frames in (200, 2000):
            record(file, frames, int(side))
            row = cost("fit", file, "--viscosity", VISCOSITY, "--out", name, *options)
            row["model, MB"] = model.stat().st_size / 1e6
            rows[f"{frames:,} frames"] = row | errors(flowmend.load(model), frames)
    print(pd.DataFrame(rows).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
