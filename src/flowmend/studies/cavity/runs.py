"""Read the cavity with noise, fit the readings, and score the fit."""

from typing import Any

import numpy as np

from flowmend.studies.model import Fit, Outcome, Run, Truth
from flowmend.studies.scoring import levelled, predicted

GRID = 200
EVERY = 4  # cells from one sensor to the next
SENSORS = (GRID // EVERY) ** 2
NOISES = (0, 10, 20, 30, 40, 50, 100)  # percent
COUNTS = (500, 1000, 1500, 2000)
SPARSE_NOISE = 10
CASE: dict[str, Any] = {
    "viscosity": 0.01,
    "density": 1.0,
    "domain": {"box": [[0, 1], [0, 1]]},
    "boundary": {"top": {"velocity": [1, 0]}, "rest": "wall"},
}


def read(truth: Truth, replicate: int, noise_percent: int, count: int) -> dict[str, np.ndarray]:
    """u and v at `count` of the sensors. No argument tells the method, so all read the same."""
    random = np.random.default_rng([replicate, noise_percent, count])
    sensors = np.flatnonzero((np.floor(truth.xy * GRID) % EVERY == EVERY // 2).all(axis=1))
    chosen = np.sort(random.choice(sensors, count, replace=False))
    velocity = truth.values[0, :, :2]
    noisy = random.normal(velocity[chosen], noise_percent / 100 * velocity.std(axis=0))
    return dict(zip("xyuv", np.hstack([truth.xy[chosen], noisy]).T, strict=True))


def perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    settings = run.settings
    readings = read(truth, run.replicate, settings["noise_percent"], settings["readings"])
    case = CASE if settings["boundary"] == "known" else CASE | {"boundary": None}
    flow = fit(readings, **case)
    values = levelled(predicted(flow, truth.xy, truth.times))[0]
    squares = (values - levelled(truth.values)[0]) ** 2
    scores = {"velocity_mse": squares[:, :2].mean(), "pressure_mse": squares[:, 2].mean()}
    return Outcome(scores, {"values": values.astype(np.float32)})
