"""The time and memory of `fit` and `predict`, from small inputs to large, by both interfaces."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from process import command
from windows import kovasznay

import flowmend


def readings(count: int) -> pd.DataFrame:
    random = np.random.default_rng(count)
    x, y = random.uniform(-0.5, 1, (2, count))
    u, v = random.normal(kovasznay(x, y)[:2], 0.1)
    return pd.DataFrame({"x": x, "y": y, "u": u, "v": v})


def seconds(function, *arguments, **options) -> float:
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def main() -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file, model = folder / "table.csv", folder / "model.flowmend"
        flowmend.fit(readings(100), effort="quick")  # imports are not charged to the Python rows
        # Commands first: a child's peak memory starts from its parent's.
        counts = (1000, 100_000, 1_000_000, 10_000_000)
        for count in counts:
            with file.open("w") as stream:
                for part in range(max(count // 500_000, 1)):
                    table = pl.DataFrame(readings(min(count, 500_000 + part)).to_dict("series"))
                    table.write_csv(stream, include_header=not part, float_precision=6)
            rows[f"fit, {count:,} readings"] = list(command("fit", file, "--out", folder))
        for count in counts:
            rows[f"fit, {count:,} readings"].append(seconds(flowmend.fit, readings(count)))
        flow = flowmend.fit(readings(2500), folder, report=False)
        for count, std in [(1000, True), (100_000, True), (1_000_000, False)]:
            points = readings(count)[["x", "y"]]
            points.to_csv(file, index=False)
            cost = command(
                "predict", model, file, "--out", folder / "at.csv", "--std" if std else "--no-std"
            )
            label = f"predict, {count:,} points, {'with' if std else 'no'} error bars"
            rows[label] = [cost.seconds, np.nan, seconds(flow.predict, points, std=std)]
    columns = ["command, s", "command, GB", "Python, s"]
    print(pd.DataFrame(rows, index=columns).T.round(2).to_string())


if __name__ == "__main__":
    main()
