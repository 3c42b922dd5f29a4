"""How often 95% intervals hold the truth: for velocity, pressure differences and viscosity.

Each flow is read many times, with new places and noise, and fitted with default settings and no
viscosity. All readings are simulated. The target for each share is 90 to 99%.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from exact import landau_jet
from process import DATA
from scipy.interpolate import RegularGridInterpolator
from scipy.io import loadmat
from scipy.ndimage import uniform_filter
from windows import kovasznay, tabulated

import flowmend

PLACES, PAIRS = 1000, 20  # scored in each fit


def taylor_green(x, y, t, viscosity=0.05, drift=0.3):
    x, decay = x - drift * t, np.exp(-2 * viscosity * t)
    u, v = drift - np.cos(x) * np.sin(y) * decay, np.sin(x) * np.cos(y) * decay
    return u, v, -(np.cos(2 * x) + np.cos(2 * y)) * decay**2 / 4


def gridded(table: pd.DataFrame, axes: str) -> Callable:
    lines = [np.unique(table[axis]) for axis in axes]
    values = table.sort_values([*axes])[[*"uvp"]].to_numpy().reshape(*map(len, lines), 3)
    interpolate = RegularGridInterpolator(lines, values, "cubic" if len(axes) == 2 else "nearest")
    return lambda *at: interpolate(np.column_stack(at)).T


@cache
def cavity() -> Callable:
    return gridded(flowmend.simulate("cavity", reynolds=400, grid=200).table, "xy")


@cache
def step() -> Callable:
    return tabulated("step/ns_0_obstacle.dat")


@cache
def wake() -> Callable:
    stored = loadmat(DATA / "cylinder_wake" / "cylinder_nektar_wake.mat")
    columns = np.broadcast_arrays(
        *stored["X_star"].T[:, :, None],
        stored["t"].T,
        *stored["U_star"].swapaxes(0, 1),
        stored["p_star"],
    )
    table = pd.DataFrame({name: c.ravel() for name, c in zip("xytuvp", columns, strict=True)})
    return gridded(table, "xyt")


@dataclass(frozen=True)
class Case:
    flow: Callable[[], Callable]
    bounds: list[list[float]]  # of x, y and perhaps t
    viscosity: float
    count: int
    noise: float  # of each component's spread
    piv: bool = False  # on a grid, with windows that overlap by half, and 3% spurious
    steps: tuple[float, ...] = ()  # between the nodes of a flow that is known only at those
    options: dict = field(default_factory=dict)
    share: float = 1.0  # of the seeds, for a slow case

    @property
    def available(self) -> bool:
        return self.flow not in (step, wake) or DATA.exists()

    def sample(self, count: int, random: np.random.Generator, grid: bool = False) -> pd.DataFrame:
        low, high = np.transpose(self.bounds)
        points = random.uniform(low, high, (count, len(low)))
        if grid:
            lines = np.linspace(low, high, round(count**0.5)).T
            points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
        if self.steps:
            points = np.minimum(low + np.round((points - low) / self.steps) * self.steps, high)
        return self.at(pd.DataFrame(points, columns=[*"xyt"][: len(low)]))

    def at(self, points: pd.DataFrame) -> pd.DataFrame:
        axes = [points[axis].to_numpy() for axis in "xyt" if axis in points]
        return points.assign(**dict(zip("uvp", self.flow()(*axes), strict=True)))

    def read(
        self, spreads: pd.Series, random: np.random.Generator, spurious: float = 0.03
    ) -> pd.DataFrame:
        table = self.sample(self.count, random, self.piv).drop(columns="p")
        false = self.piv & (random.random(len(table)) < spurious)
        for name, spread in spreads.items():
            noise = random.normal(size=len(table))
            if self.piv:
                side = round(self.count**0.5)
                noise = 2 * uniform_filter(noise.reshape(side, side), 2, mode="wrap").ravel()
            table[name] += self.noise * spread * noise
            table.loc[false, name] = random.uniform(-1, 1, false.sum())
        return table


WINDOW = [[-0.5, 1], [-0.5, 1]]
CASES = {
    "Kovasznay, Re 20": Case(lambda: kovasznay, WINDOW, 0.05, 1000, 0.1),
    "Cavity, Re 400": Case(cavity, [[0.003, 0.997]] * 2, 1 / 400, 2500, 0.1),
    "Behind a step, as PIV": Case(step, [[2.05, 3.5], [0.05, 1.95]], 0.01, 2500, 0.05, piv=True),
    "Landau's jet, axisymmetric": Case(
        lambda: landau_jet, [[1, 3], [0, 1.5]], 0.05, 1000, 0.05, options={"axisymmetric": True}
    ),
    "Taylor–Green, drifting": Case(lambda: taylor_green, [[0, 4], [0, 4], [0, 5]], 0.05, 3000, 0.1),
    "Raissi's wake, scattered": Case(
        wake,
        [[1, 8], [-2, 2], [0.1, 19.9]],
        0.01,
        5000,
        0.05,
        steps=(7 / 99, 4 / 49, 0.1),
        share=0.25,
    ),
    "Kovasznay, 15 readings": Case(
        lambda: kovasznay, WINDOW, 0.05, 15, 0.1, options={"domain": {"box": WINDOW}}
    ),
}


def trial(case: Case, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    truth = case.sample(PLACES, random)
    readings, start = case.read(truth[[*"uv"]].std(), random), time.process_time()
    flow = flowmend.fit(readings, **case.options)
    seconds, at = time.process_time() - start, flow.predict(truth.drop(columns=[*"uvp"]))
    errors = (at[[*"uv"]] - truth[[*"uv"]]).to_numpy()

    starts, ends = truth[:PAIRS], truth[PAIRS : 2 * PAIRS]
    if "t" in truth:
        ends = case.at(ends.assign(t=starts.t.to_numpy()))
    drops = []
    for a, b in zip(starts.itertuples(), ends.itertuples(), strict=True):
        value, std = flow.pressure_drop((a.x, a.y), (b.x, b.y), getattr(a, "t", None))
        drops.append((value - a.p + b.p) / std)
    value, std = (flow.summary["viscosity"][key] or np.nan for key in ("value", "std"))
    score = (value - case.viscosity) / std
    return {
        "velocity": np.mean(np.abs(errors) < 1.96 * at[["u_std", "v_std"]].to_numpy()),
        "pressure differences": np.mean(np.abs(drops) < 1.96),
        "viscosity": np.nan if np.isnan(score) else float(abs(score) < 1.96),
        "its mean score": score,
        "identified": float(np.isfinite(score)),
        "velocity error, %": 100 * np.linalg.norm(errors) / np.linalg.norm(truth[[*"uv"]]),
        "CPU seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", default="", help="a part of the names of the flows to run")
    options, rows = parser.parse_args(), {}
    for name, case in CASES.items():
        if options.only not in name or not case.available:
            continue
        seeds = range(1000, 1000 + max(round(case.share * options.seeds), 1))
        rows[name] = {"seeds": len(seeds), **pd.DataFrame(trial(case, s) for s in seeds).mean()}
        print(
            name,
            {key: round(float(value), 3) for key, value in rows[name].items()},
            file=sys.stderr,
        )
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
