"""Flows that need a large network or another form of the equations, with default settings.

Usage: python benchmarks/hard.py [NAME ...] [--seeds N]
Errors are relative L2 errors, with each instant's mean pressure removed, and medians over seeds.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import exact
import numpy as np
import pandas as pd
import scipy.io
from process import DATA

import flowmend

CAVITY = {
    "domain": {"box": [[0, 1], [0, 1]]},
    "boundary": {"top": {"velocity": [1, 0]}, "rest": "wall"},
}
DISCS = [[1, 0.5, 0.2], [2, 0.5, 0.3], [2.7, 1.6, 0.2]]
STEP = {
    "viscosity": 0.01,
    "domain": {
        "polygon": [[0, 0], [4, 0], [4, 2], [2, 2], [2, 1], [0, 1]],
        "holes": [*({"disc": disc} for disc in DISCS), {"box": [[2.8, 3.6], [0.8, 1.1]]}],
    },
    "boundary": {
        "left": {"velocity": [1, 0], "profile": "parabolic"},
        "right": "unknown",
        "rest": "wall",
    },
}


@dataclass(frozen=True)
class Trial:
    truth: Callable[[], pd.DataFrame]
    count: int
    noise: float  # of each component's spread
    options: dict = field(default_factory=dict)


def solution(flow: Callable, **bounds: tuple[float, float]) -> pd.DataFrame:
    random = np.random.default_rng(99)
    points = {axis: random.uniform(*ends, 100_000) for axis, ends in bounds.items()}
    names = "uvwp" if "z" in bounds else "uvp"
    return pd.DataFrame(points | dict(zip(names, flow(**points), strict=True)))


def cavity(reynolds: int) -> pd.DataFrame:
    xy = (np.indices((200, 200)).reshape(2, -1).T + 0.5) / 200
    values = flowmend.simulate("cavity", reynolds=reynolds).sample(xy)[0]
    return pd.DataFrame(np.hstack([xy, values]), columns=[*"xyuvp"])


def step() -> pd.DataFrame:
    rows = np.loadtxt(DATA / "step" / "ns_4_obstacle.dat", comments="%", encoding="utf-8")
    return pd.DataFrame(rows, columns=[*"xyuvp"])


def mean_wake() -> pd.DataFrame:
    """Raissi's wake over three periods, with the stresses of its shedding."""
    data = scipy.io.loadmat(DATA / "cylinder_wake" / "cylinder_nektar_wake.mat")
    (x, y), (u, v) = data["X_star"].T, data["U_star"][..., 1:179].swapaxes(0, 1)
    means = {"u": u.mean(axis=1), "v": v.mean(axis=1), "p": data["p_star"][:, 1:179].mean(axis=1)}
    stresses = {"uu": u.var(axis=1), "uv": (u * v).mean(axis=1) - means["u"] * means["v"]}
    return pd.DataFrame({"x": x, "y": y, "vv": v.var(axis=1)} | means | stresses)


BELTRAMI = partial(solution, exact.ethier_steinman, **dict.fromkeys("xyz", (-1, 1)), t=(0, 1))
ABC = partial(solution, exact.abc, **dict.fromkeys("xyz", (0, 2 * np.pi)), t=(0, 5))
JET = partial(solution, exact.landau_jet, x=(0.5, 2), y=(0, 1))
TRIALS = {
    "cavity-100": Trial(partial(cavity, 100), 2500, 1.0, CAVITY | {"viscosity": 1 / 100}),
    "cavity-1000": Trial(partial(cavity, 1000), 200, 0.05, CAVITY | {"viscosity": 1 / 1000}),
    "cavity-3200": Trial(partial(cavity, 3200), 200, 0.05, CAVITY | {"viscosity": 1 / 3200}),
    "step": Trial(step, 2000, 0.1, STEP),
    "beltrami": Trial(BELTRAMI, 20_000, 0.2, {"viscosity": 1}),
    "beltrami-auto": Trial(BELTRAMI, 20_000, 0.2),
    "abc": Trial(ABC, 20_000, 0.2, {"viscosity": 0.1}),
    "landau": Trial(JET, 2000, 0.1, {"axisymmetric": True}),
    "mean-wake": Trial(mean_wake, 3500, 0.05, {"viscosity": 0.01}),
    "mean-wake-eddy": Trial(mean_wake, 3500, 0.05, {"viscosity": 0.01, "turbulence": "eddy"}),
    "mean-wake-none": Trial(mean_wake, 3500, 0.05, {"viscosity": 0.01, "turbulence": "none"}),
}


def scores(trial: Trial, truth: pd.DataFrame, seed: int) -> list[float]:
    """Errors of velocity and pressure at places that were not read, coverage, and seconds."""
    random = np.random.default_rng(seed)
    readings = truth.sample(trial.count, random_state=random).drop(columns="p")
    rest, places = truth.drop(readings.index)[:40_000], [n for n in "xyzt" if n in truth]
    measured, velocity = readings.columns.difference(places), [n for n in "uvw" if n in truth]
    spread = trial.noise * truth[measured].std().to_numpy()
    readings[measured] += random.normal(0, spread, (trial.count, len(measured)))
    start = time.monotonic()
    flow = flowmend.fit(readings, seed=seed, **trial.options)
    seconds = time.monotonic() - start
    found = flow.predict(rest[places])
    miss = (found[velocity] - rest[velocity]).to_numpy()
    pressures = np.column_stack([found.p - rest.p, rest.p])
    powers = np.vander(rest.t / rest.t.max(), 5) if "t" in rest else np.ones((len(rest), 1))
    error, size = np.linalg.norm(pressures - powers @ np.linalg.lstsq(powers, pressures)[0], axis=0)
    inside = np.abs(miss) < 1.96 * found[[f"{name}_std" for name in velocity]].to_numpy()
    return [
        np.linalg.norm(miss) / np.linalg.norm(rest[velocity]),
        error / size,
        inside.mean(),
        seconds,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TRIALS, metavar=" | ".join(TRIALS))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for name in given.names:
        truth = TRIALS[name].truth()
        runs = [scores(TRIALS[name], truth, seed) for seed in range(1, given.seeds + 1)]
        (velocity, pressure, inside, seconds), worst = np.median(runs, axis=0), np.max(runs, axis=0)
        print(
            f"{name}: velocity {velocity:.2%} (at worst {worst[0]:.2%}), pressure {pressure:.1%} "
            f"({worst[1]:.1%}), {inside:.0%} of velocities inside 95%, {seconds:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
