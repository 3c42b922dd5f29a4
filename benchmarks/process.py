"""Run flowmend's commands as whole processes, as users do."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from cavity import FLOWMEND

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "flow"
# A child's peak memory starts from its parent's, so a bare Python stands between them.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_maxrss * 1024 / 1e9}", end="")
sys.exit(bool(status))
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    output: str = ""


def run(*words: object, **options) -> Cost:
    """A whole process, with the options of `subprocess.run`."""
    line = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{' '.join(line[4:])} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rpartition("\n")
    return Cost(*map(float, figures.split()), output)


def command(*arguments: object, **options) -> Cost:
    return run(FLOWMEND, *arguments, **options)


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
