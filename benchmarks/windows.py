"""Steady flows seen through a window: blind, 20% noise, viscosity unknown.

Each is read on a 50 × 50 grid and scored on an 83 × 83 one, beside a Gaussian-process smoother
whose kernel, two length scales and noise are tuned against the truth for each component.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from process import DATA, fit_and_predict, relative
from scipy.integrate import solve_bvp
from scipy.interpolate import CloughTocher2DInterpolator


def kovasznay(x, y, viscosity=0.05):
    rate = 0.5 / viscosity - np.sqrt(0.25 / viscosity**2 + 4 * np.pi**2)
    decay, phase = np.exp(rate * x), 2 * np.pi * y
    return 1 - decay * np.cos(phase), rate / (2 * np.pi) * decay * np.sin(phase), -(decay**2) / 2


def hiemenz(x, y, viscosity=0.02):
    """Flow onto a wall."""
    mesh = np.linspace(0, 12, 400)
    profile = solve_bvp(
        lambda _, f: np.array([f[1], f[2], f[1] ** 2 - f[0] * f[2] - 1]),
        lambda wall, far: np.array([wall[0], wall[1], far[1] - 1]),
        mesh,
        np.array([mesh, 1 - np.exp(-mesh), np.exp(-mesh)]),
        tol=1e-8,
        max_nodes=10_000,
    )
    f, slope, _ = profile.sol(y / np.sqrt(viscosity))
    return x * slope, -np.sqrt(viscosity) * f, -(x**2) / 2 - viscosity * (f**2 / 2 + slope)


def tabulated(name: str):
    if name.endswith(".npz"):
        table = np.hstack([np.load(DATA / name)[key] for key in "xyuvP"])
    else:
        table = np.loadtxt(DATA / name, comments="%", encoding="utf-8")
    interpolate = CloughTocher2DInterpolator(table[:, :2], table[:, 2:], rescale=True)
    return lambda x, y: interpolate(x, y).T


FLOWS = {  # the flow or its file, the window, and the viscosity
    "Kovasznay, Re 20": (kovasznay, [[-0.5, 1], [-0.5, 1]], 0.05),
    "Hiemenz": (hiemenz, [[-0.5, 1], [0.02, 0.8]], 0.02),
    "PINNacle's cavity, whole": ("cavity/lid_driven_a4.dat", [[0, 1], [0, 1]], 0.01),
    "PINNacle's cavity, inside": ("cavity/lid_driven_a4.dat", [[0.1, 0.9], [0.3, 0.95]], 0.01),
    "Behind the step": ("step/ns_0_obstacle.dat", [[2.05, 3.5], [0.05, 1.95]], 0.01),
    "Stenosis": ("stenosis/stenosis_hard_coord.npz", [[0.2, 0.8], [-0.027, 0.027]], 0.001),
}
KERNELS = [
    lambda r: np.exp(-(r**2) / 2),
    lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
]
READ, SCORED = np.linspace(0, 1, 50), np.linspace(0, 1, 83)


def sample(flow, window, along: np.ndarray) -> pd.DataFrame:
    x, y = (a.ravel() for a in np.meshgrid(*(a + (b - a) * along for a, b in window)))
    return pd.DataFrame(dict(zip("xyuvp", (x, y, *flow(x, y)), strict=True)))


def smoother_mse(readings: pd.Series, truth: pd.Series) -> float:
    """The least error of any product kernel, found by diagonalising each axis."""
    read = readings.to_numpy().reshape(len(READ), -1) - readings.mean()
    wanted = truth.to_numpy().reshape(len(SCORED), -1) - readings.mean()
    best = np.inf
    for kernel in KERNELS:
        axes = []
        for length in np.geomspace(0.05, 8, 14):
            sizes, vectors = np.linalg.eigh(kernel(np.abs(READ[:, None] - READ) / length))
            axes.append((sizes, vectors, kernel(np.abs(SCORED[:, None] - READ) / length) @ vectors))
        for (rows, left, onto_rows), (columns, right, onto_columns) in product(axes, repeat=2):
            spectrum = left.T @ read @ right
            for noise in np.geomspace(1e-6, 10, 15):
                fit = onto_rows @ (spectrum / (np.outer(rows, columns) + noise)) @ onto_columns.T
                best = min(best, np.mean((fit - wanted) ** 2))
    return best


def trial(flow, window, viscosity: float, seed: int, folder: Path) -> dict[str, float]:
    truth, readings = sample(flow, window, SCORED), sample(flow, window, READ).drop(columns="p")
    spread = 0.2 * truth[["u", "v"]].std().to_numpy()
    readings[["u", "v"]] += np.random.default_rng(seed).normal(0, spread, (len(readings), 2))
    at, summary, cost = fit_and_predict(folder, readings, truth[["x", "y"]], "--no-report")
    errors = (at[["u", "v"]] - truth[["u", "v"]]).to_numpy()
    smoother = np.mean([smoother_mse(readings[name], truth[name]) for name in "uv"])
    found = summary["viscosity"]["value"]
    return {
        "smoother's MSE / ours": smoother / np.mean(errors**2),
        "p, %": relative(at.p - at.p.mean(), truth.p - truth.p.mean()),
        "viscosity, %": 100 * abs(found / viscosity - 1) if found else np.nan,
        "identified": float(bool(found)),
        "inside 95%": np.mean(np.abs(errors) < 1.96 * at[["u_std", "v_std"]].to_numpy()),
        "seconds": cost.seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds, rows = range(100, 100 + parser.parse_args().seeds), {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (flow, window, viscosity) in FLOWS.items():
            if isinstance(flow, str):
                if not (DATA / flow).exists():
                    print(f"{name}: left out, as {DATA / flow} is absent")
                    continue
                flow = tabulated(flow)
            trials = pd.DataFrame(trial(flow, window, viscosity, s, Path(folder)) for s in seeds)
            rows[name] = (
                trials.median().to_dict() | trials[["identified", "inside 95%"]].mean().to_dict()
            )
    print("Medians over seeds; the shares are means. Targets: 5 or more, 3% and 10%.")
    print(pd.DataFrame(rows).T.round(2).to_string())


if __name__ == "__main__":
    main()
