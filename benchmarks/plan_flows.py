"""The flows that benchmarks/plan.py plans for, each with a truth that can be read anywhere."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import KDTree

import flowmend
from flowmend.studies.wake.matlab import read_wake

SURVEY_NOISE = 0.1  # of the velocity's standard deviation, in the readings of the model
Velocity = Callable[[np.ndarray], np.ndarray]  # (places, 2) → (times, places, 2)


def cells(box, across: int, down: int) -> np.ndarray:
    axes = (
        np.linspace(*ends, 2 * n + 1)[1::2] for ends, n in zip(box, (across, down), strict=True)
    )
    return np.reshape(np.meshgrid(*axes), (2, -1)).T


class Scene:
    times = np.zeros(1)

    def __init__(
        self, name: str, velocity: Velocity, case: dict, count: int, noise: float, cache: Path
    ) -> None:
        self.name, self.velocity, self.case = name, velocity, case
        self.count, self.noise, self.box = count, noise, case["domain"]["box"]
        self.path = cache / f"{''.join(filter(str.isalnum, name))}.flowmend"
        self.candidates, self.scored = cells(self.box, 64, 64), cells(self.box, 100, 100)
        self.surveyed = cells(self.box, 50, 50)

    @cached_property
    def model(self):
        if not self.path.exists():
            spread = self.velocity(self.surveyed).std(axis=(0, 1)).mean()
            self.fit(self.surveyed, SURVEY_NOISE * spread, 0).save(self.path)
        return flowmend.load(self.path)

    def fit(self, xy: np.ndarray, noise: float, seed: int):
        u, v = np.random.default_rng(seed).normal(self.velocity(xy), noise).reshape(-1, 2).T
        x, y = np.tile(xy.T, len(self.times))
        readings = {"x": x, "y": y, "t": self.times.repeat(len(xy)), "u": u, "v": v}
        return flowmend.fit(readings, **self.case)

    def mse(self, xy: np.ndarray, seed: int) -> float:
        places, times = self.scored, self.times
        at = self.fit(xy, self.noise, seed).at(
            np.tile(places, (len(times), 1)), times.repeat(len(places)), std=False
        )
        found = np.column_stack([at["u"], at["v"]])
        return np.mean((found - self.velocity(places).reshape(-1, 2)) ** 2)

    def grid(self) -> np.ndarray:
        """With exactly as many sensors, and cells as nearly square as that allows."""
        width, height = np.ptp(self.box, axis=1)
        counts = [n for n in range(1, self.count + 1) if self.count % n == 0]
        across = min(counts, key=lambda n: abs(np.log(width / n / (height * n / self.count))))
        return cells(self.box, across, self.count // across)

    def snapshots(self, places: np.ndarray) -> np.ndarray:
        """A steady flow has one. These are the true flow, shifted, stretched and scaled."""
        random, (low, high) = np.random.default_rng(0), np.transpose(self.box)
        snapshots = []
        for _ in range(200):
            start, stop = low + (high - low) * random.uniform([[0], [0.85]], [[0.15], [1]], (2, 2))
            moved = start + (places - low) / (high - low) * (stop - start)
            snapshots.append(random.normal(1, 0.1) * self.velocity(moved)[0])
        return np.array(snapshots)


def simulated(case, cache: Path, name: str, **settings) -> Velocity:
    if not (file := cache / f"{name}.npz").exists():
        simulation = flowmend.simulate(case, **settings)
        x, y = simulation.places.axes
        np.savez(file, x=x, y=y, uv=simulation.values[0, :, :2].reshape(len(y), len(x), 2))
    x, y, uv = (np.load(file)[key] for key in ("x", "y", "uv"))
    read = RegularGridInterpolator((x, y), uv.swapaxes(0, 1), bounds_error=False, fill_value=None)
    return lambda xy: read(xy)[None]


def cavity(cache: Path, boundary: dict | None = None) -> Scene:
    case = {"viscosity": 0.01, "domain": {"box": [[0, 1], [0, 1]]}, "boundary": boundary}
    name = f"Cavity, Re 100, {'boundary known' if boundary else 'blind'}"
    return Scene(name, simulated("cavity", cache, "cavity"), case, 49, 0.05, cache)


def kovasznay(cache: Path) -> Scene:
    def velocity(xy: np.ndarray) -> np.ndarray:
        rate = 20 - np.sqrt(400 + 4 * np.pi**2)
        decay, phase = np.exp(rate * xy[:, 0]), 2 * np.pi * xy[:, 1]
        return np.dstack([1 - decay * np.cos(phase), rate / 2 / np.pi * decay * np.sin(phase)])

    case = {"viscosity": 1 / 40, "domain": {"box": [[-0.5, 1], [-0.5, 1.5]]}}
    return Scene("Kovasznay's flow, Re 40", velocity, case, 35, 0.05, cache)


def step(cache: Path) -> Scene:
    inflow = {"velocity": [1, 0], "profile": "parabolic"}
    channel = {
        "fluid": {"viscosity": 0.005},
        "domain": {"box": [[-1, 7], [0, 1]], "holes": [{"box": [[-1, 0], [0, 0.5]]}]},
        "boundary": {"left": inflow, "right": "outflow", "rest": "wall"},
    }
    window = [[0.1, 3.1], [0, 1]]
    velocity = simulated(channel, cache, "step", steady=True, window=window, grid=300)
    case = {"viscosity": 0.005, "domain": {"box": window}}
    return Scene("Behind a step, Re 100", velocity, case, 27, 0.03, cache)


FLOWS = {
    "cavity": cavity,
    "kovasznay": kovasznay,
    "step": step,
    "known": partial(cavity, boundary={"top": {"velocity": [1, 0]}, "rest": "wall"}),
}


class Wake(Scene):
    """Snapshots 1 to 100 of Raissi's wake. A sensor reads at the nearest of its places."""

    def __init__(self, path: Path, cache: Path) -> None:
        self.truth = truth = read_wake(path)
        self.nearest, self.times = KDTree(truth.xy).query, truth.times[1:101]
        case = {"viscosity": 0.01, "density": 1, "domain": {"box": [[1, 8], [-2, 2]]}}

        def velocity(xy: np.ndarray) -> np.ndarray:
            return truth.values[1:101, self.nearest(xy)[1], :2]

        super().__init__("Raissi's wake, 100 times", velocity, case, 45, 0.05, cache)
        self.candidates, self.scored, self.surveyed = truth.xy, truth.xy[::7], truth.xy[::3]

    def grid(self) -> np.ndarray:
        return self.truth.xy[self.nearest(super().grid())[1]]

    def snapshots(self, places: np.ndarray) -> np.ndarray:
        return self.velocity(places)
