"""How often the 95% intervals of derived results hold the truth, on exact flows read with noise.

Usage: python benchmarks/derived.py [FLOW ...] [--seeds N]
"""

import argparse

import numpy as np
import pandas as pd
from exact import abc, landau_jet

import flowmend


def kovasznay(x, y):
    rate = 20 - np.sqrt(400 + 4 * np.pi**2)
    decay, phase = np.exp(rate * x), 2 * np.pi * y
    return 1 - decay * np.cos(phase), rate / 2 / np.pi * decay * np.sin(phase), -(decay**2) / 2


def taylor_green(x, y, t):
    decay = np.exp(-0.1 * t)
    u, v = decay * np.sin(x) * np.cos(y), -decay * np.cos(x) * np.sin(y)
    return u, v, decay**2 / 4 * (np.cos(2 * x) + np.cos(2 * y))


def poiseuille(x, y):
    return 4 * y * (1 - y), 0 * x, -0.08 * x


# Each flow's fields, their axes, their ranges and what the fit is told.
FLOWS = {
    "kovasznay": (kovasznay, "xy", [[-0.5, 1], [-0.5, 1.5]], {"viscosity": 1 / 40}),
    "channel": (
        poiseuille,
        "xy",
        [[0, 4], [0, 1]],
        {"viscosity": 0.01, "boundary": {"top": "wall", "bottom": "wall"}},
    ),
    "jet": (landau_jet, "xy", [[0.5, 2], [0, 1]], {"viscosity": 0.05, "axisymmetric": True}),
    "vortices": (taylor_green, "xyt", [[0, 4], [0, 4], [0, 3]], {"viscosity": 0.05}),
    "3D": (lambda *xyz: abc(*xyz, 0, 0), "xyz", [[0, 2]] * 3, {"viscosity": 1e-6}),
}


def scores(name: str, seed: int) -> dict[str, tuple]:
    """For each result, its values, their standard deviations and the truth."""
    fields, axes, ranges, told = FLOWS[name]
    random, space = np.random.default_rng(seed), len(axes.rstrip("t"))
    points = random.uniform(*np.transpose(ranges), (1500, len(axes)))
    if "t" in axes:
        points = np.array(
            [[*xy, t] for xy in points[:300, :2] for t in np.linspace(*ranges[2], 12)]
        )
    velocity = np.transpose(fields(*points.T)[:-1])
    velocity += random.normal(0, 0.1 * velocity.std(axis=0).max(), velocity.shape)
    readings = pd.DataFrame(np.hstack([points, velocity]), columns=[*axes, *"uvw"[:space]])
    flow = flowmend.fit(readings, domain={"box": ranges[:space]}, **told)

    t = random.uniform(*ranges[2]) if "t" in axes else None
    places = random.uniform(*np.transpose(ranges[:space]), (100, space))

    def true(at: np.ndarray) -> np.ndarray:
        return np.array(fields(*at.T, *([] if t is None else [t])))

    def slopes(at: np.ndarray, axis: int) -> np.ndarray:
        step = 1e-6 * np.eye(space)[axis]
        return (true(at + step) - true(at - step)) / 2e-6

    drops = [flow.pressure_drop(a, b, t) for a, b in zip(places[:50], places[50:], strict=True)]
    spin = np.reshape(flow.vorticity(places, t), (2, 100, -1))[..., -1]
    found = {
        "pressure drop": (*np.transpose(drops), true(places[:50])[-1] - true(places[50:])[-1]),
        "vorticity": (*spin, slopes(places, 0)[1] - slopes(places, 1)[0]),
    }
    if "boundary" in told:
        wall = flow.wall_shear("bottom")
        shear = told["viscosity"] * slopes(wall[["x", "y"]].to_numpy(), 1)[0]
        force, spread = flow.force("bottom")
        found["wall shear"] = wall.shear_x, wall.shear_std, shear
        found["force on the wall"] = force[0], spread[0], shear.mean() * np.ptp(ranges[0])
        found["flow rate"] = (*flow.flow_rate("left"), 2 / 3)
    return found


def tabulate(runs: list[dict[str, tuple]]) -> None:
    print(f"{'':30}{'rms error':>11}{'rms std':>11}{'of truth':>10}{'in 95%':>8}")
    for name in runs[0]:
        value, spread, true = np.vstack([np.column_stack(run[name]) for run in runs]).T
        error, bar, size = (np.sqrt(np.mean(a**2)) for a in (value - true, spread, true))
        covered = np.mean(abs(value - true) < 1.96 * spread)
        print(f"{name:30}{error:11.2g}{bar:11.2g}{error / size:10.2%}{covered:8.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flows", nargs="*", default=list(FLOWS))
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    for name in given.flows:
        print(f"\n{name}")
        tabulate([scores(name, seed) for seed in range(given.seeds)])


if __name__ == "__main__":
    main()
