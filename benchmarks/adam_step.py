"""Time one Adam step of paper A's PINN, in flowmend and in DeepXDE, on the same readings.

    python -m venv .venv-peers
    .venv-peers/bin/pip install -r benchmarks/peers/requirements.txt
    .venv/bin/python benchmarks/adam_step.py

Both run warm, one after the other, on the cores that this script was given.
"""

import sys
import tempfile
import time
from pathlib import Path

import cavity
import numpy as np
import race

from flowmend.case import load_case
from flowmend.flow.fitting import fit_flow
from flowmend.flow.problem import Problem
from flowmend.flow.recipes.presets import choose
from flowmend.readings import read_readings
from flowmend.solve.descent import BLOCK
from flowmend.solve.device import Device

BLOCKS = 10  # few enough that the fit reports its progress after each


def step_seconds(case_file: Path) -> float:
    """The median over the blocks of a real fit, leaving out the first, which compiles."""
    case, ticks = load_case(case_file), []

    def tick(done: float, stage: str) -> None:
        if stage.startswith("Adam"):
            ticks.append(time.perf_counter())

    problem = Problem.pose(case, read_readings(case.readings))
    fit_flow(problem, Device(), tick, choose("a-pinn", BLOCKS * BLOCK))
    assert len(ticks) == BLOCKS
    return float(np.median(np.diff(ticks))) / BLOCK


def main(scratch: Path) -> None:
    readings = cavity.make_readings(cavity.make_truth(scratch), seed=0)
    ours = step_seconds(cavity.write_case(scratch, readings, blind=False))
    theirs = race.adam_step_seconds(scratch)
    print(f"flowmend: {1e3 * ours:.2f} ms a step")
    print(f"DeepXDE: {1e3 * theirs:.2f} ms a step")
    print(f"Ratio: {theirs / ours:.1f}× (target 10×)")


if __name__ == "__main__":
    if not race.PEER_PYTHON.exists():
        sys.exit(f"{race.PEER_PYTHON} is missing.\n\n{__doc__}")
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
