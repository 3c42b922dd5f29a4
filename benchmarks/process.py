"""Run flowmend's commands as whole processes, as users do."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from cavity import FLOWMEND

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "flow"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def command(*arguments: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(
        [FLOWMEND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(messages.decode())
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1e6)


def fit_and_predict(
    folder: Path, readings: pd.DataFrame, points: pd.DataFrame, *options: object
) -> tuple[pd.DataFrame, dict, Cost]:
    """The values at the points, the summary, and the cost of the fit."""
    readings.to_csv(folder / "readings.csv", index=False)
    points.to_csv(folder / "points.csv", index=False)
    cost = command("fit", folder / "readings.csv", "--out", folder, *options)
    command("predict", folder / "model.flowmend", folder / "points.csv", "--out", folder / "at.csv")
    return pd.read_csv(folder / "at.csv"), json.loads((folder / "summary.json").read_text()), cost


def relative(values: pd.Series, truth: pd.Series) -> float:
    """The relative L2 error, in percent."""
    return 100 * float(((values - truth) ** 2).sum() / (truth**2).sum()) ** 0.5
