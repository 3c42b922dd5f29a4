"""Paper A's lid-driven cavity at Re 100: its truth, noisy readings, case file and score."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

FLOWMEND = str(Path(sys.executable).with_name("flowmend"))
GRID = 200
VELOCITY = ["u", "v"]

CASE = """\
readings = "readings.csv"

[fluid]
viscosity = 0.01
density = 1.0

[domain]
box = [[0, 1], [0, 1]]
"""
BOUNDARY = """
[boundary]
top = { velocity = [1, 0] }
bottom = "wall"
left = "wall"
right = "wall"
"""


def make_truth(folder: Path) -> pd.DataFrame:
    """Solve the cavity, and return x, y, u, v and p at the 200 × 200 cell centres."""
    path = folder / "truth.csv"
    options = ["--reynolds", "100", "--grid", str(GRID), "--out", str(path)]
    subprocess.run([FLOWMEND, "simulate", "cavity", *options], check=True, stdout=sys.stderr)
    return pd.read_csv(path)


def make_readings(truth: pd.DataFrame, seed: int, noise: float = 1.0) -> pd.DataFrame:
    """Read u and v at every fourth cell, with noise in proportion to each one's own spread."""
    cell = (truth[["x", "y"]] * GRID).astype(int)
    readings = truth.loc[(cell % 4 == 2).all(axis=1), ["x", "y", *VELOCITY]]
    readings = readings.sort_values(["y", "x"], ignore_index=True)
    spread = noise * truth[VELOCITY].to_numpy().std(axis=0)
    readings[VELOCITY] += np.random.default_rng(seed).normal(0, spread, (len(readings), 2))
    return readings


def write_case(folder: Path, readings: pd.DataFrame, *, blind: bool) -> Path:
    """Write readings.csv and case.toml into a folder, and return the case file."""
    folder.mkdir(parents=True, exist_ok=True)
    readings.to_csv(folder / "readings.csv", index=False)
    case = folder / "case.toml"
    case.write_text(CASE if blind else CASE + BOUNDARY)
    return case


def score(velocity: np.ndarray, truth: pd.DataFrame) -> float:
    """The paper's MSE, Σ(Δu² + Δv²) / 2n, of (n, 2) velocities in the order of the truth."""
    return float(np.mean((velocity - truth[VELOCITY].to_numpy()) ** 2))
