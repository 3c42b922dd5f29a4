"""Schäfer and Turek's cylinder, case 2D-1, from noisy simulated readings: the derived results,
their errors, and how often their 95% intervals hold the truth.

Usage: python benchmarks/drag.py [--seeds N] [--readings N] [--noise SHARE] [--blind]
"""

import argparse
import time

import numpy as np
import pandas as pd
from derived import tabulate

import flowmend

FLUID = {"viscosity": 1e-3, "density": 1}
DOMAIN = {"box": [[0, 2.2], [0, 0.41]], "holes": {"cylinder": {"disc": [0.2, 0.2, 0.05]}}}
WALLS = {"top": "wall", "bottom": "wall", "cylinder": "wall"}
ENDS = {"left": {"velocity": [0.3, 0], "profile": "parabolic"}, "right": "outflow"}
FRONT, BACK = (0.15, 0.2), (0.25, 0.2)
COEFFICIENT = 2 / (0.2**2 * 0.1)
# Nabh's values, from the table of Schäfer and Turek.
DRAG, LIFT, DROP = 5.57953523384, 0.010618948146, 0.11752016697


def gradients(truth, places: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Of u and v, by a one-sided difference of second order."""
    a, b, c = (truth.sample(places + k * 1e-4 * direction)[0, :, :2] for k in (0.1, 1.1, 2.1))
    return (4 * b - 3 * a - c) / 2e-4


def scores(flow: flowmend.Flow, truth, random: np.random.Generator) -> dict[str, tuple]:
    """For each result, its values, their standard deviations and the truth."""
    force, spread = COEFFICIENT * np.array(flow.force("cylinder"))
    places = random.uniform([0, 0], [2.19, 0.409], (260, 2))
    places = places[np.hypot(*(places - 0.2).T) > 0.051][:200]
    pressure = truth.sample(places)[0, :, 2].reshape(2, -1)
    drops = np.transpose(
        [flow.pressure_drop(*pair) for pair in zip(*places.reshape(2, -1, 2), strict=True)]
    )
    by_x, by_y = (gradients(truth, places, direction) for direction in np.eye(2))
    wall = flow.wall_shear("cylinder")[::8]
    xy = wall[["x", "y"]].to_numpy()
    shear = FLUID["viscosity"] * np.hypot(*gradients(truth, xy, (xy - 0.2) / 0.05).T)
    return {
        "drag": (force[0], spread[0], DRAG),
        "lift": (force[1], spread[1], LIFT),
        "drop over the cylinder": (*flow.pressure_drop(FRONT, BACK), DROP),
        "drops between random places": (*drops, pressure[0] - pressure[1]),
        "flow rate at x = 1": (*flow.flow_rate((1, 0), (1, 0.41)), 0.2 * 0.41),
        "vorticity": (*flow.vorticity(places), by_x[:, 1] - by_y[:, 0]),
        "wall shear on the cylinder": (wall.shear, wall.shear_std, shear),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--readings", type=int, default=2000)
    parser.add_argument("--noise", type=float, default=0.1, help="of each component's deviation")
    parser.add_argument("--blind", action="store_true", help="inflow and outflow are unknown")
    given = parser.parse_args()
    case = {"fluid": FLUID, "domain": DOMAIN, "boundary": WALLS | ENDS}
    truth = flowmend.simulate(case, steady=True, refine=3)
    boundary, runs = WALLS if given.blind else WALLS | ENDS, []
    for seed in range(given.seeds):
        random = np.random.default_rng(seed)
        xy = random.uniform([0, 0], [2.2, 0.41], (2 * given.readings, 2))
        xy = xy[truth.problem.domain.contains(xy)][: given.readings]
        noise = random.normal(0, given.noise * truth.table[["u", "v"]].std(), xy.shape)
        rows = np.column_stack([xy, truth.sample(xy)[0, :, :2] + noise])
        start = time.process_time()
        readings = pd.DataFrame(rows, columns=[*"xyuv"])
        flow = flowmend.fit(readings, domain=DOMAIN, boundary=boundary, **FLUID)
        seconds = time.process_time() - start
        runs.append(scores(flow, truth, random))
        drag, spread, _ = runs[-1]["drag"]
        print(
            f"seed {seed}: drag {drag:.4f} ± {spread:.4f}, {drag / DRAG - 1:+.2%}, {seconds:.1f} s",
            flush=True,
        )
    tabulate(runs)


if __name__ == "__main__":
    main()
