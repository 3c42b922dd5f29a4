"""Place sensors in the cavity, by plan or at random, fit their readings, and score the fit."""

from functools import lru_cache
from typing import Any

import numpy as np

from flowmend.flow.model import Flow
from flowmend.planning.catalogue import load_catalogue
from flowmend.planning.flows import FlowGround, noise_on
from flowmend.planning.planner import Option, propose
from flowmend.planning.trial import Trials
from flowmend.studies.cavity.runs import CASE, GRID, SENSORS, read
from flowmend.studies.model import Fit, Outcome, Run, Truth
from flowmend.studies.scoring import predicted

COUNTS = (10, 20, 40, 80, 160)
NOISES = (5, 10, 20, 40)  # percent
BOUNDARIES = ("known", "blind")
SURVEY = {"noise_percent": 10, "count": SENSORS}  # the readings of the model that is planned for
_EVERY = 3  # cells of the truth from one candidate to the next


def perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    count, percent, boundary = (run.settings[k] for k in ("sensors", "noise_percent", "boundary"))
    random = np.random.default_rng([run.replicate, count, percent])
    scores = {}
    if run.method == "random":
        rows = random.choice(_candidates(truth), count, replace=False)
    else:
        rows, option = _planned(truth, fit, boundary, count, percent)
        scores = {"expected_rmse": option.expected**0.5, "linear_rmse": option.linear**0.5}
    velocity = truth.values[0, :, :2]
    noisy = random.normal(velocity[rows], percent / 100 * velocity.std(axis=0))
    readings = dict(zip("xyuv", np.hstack([truth.xy[rows], noisy]).T, strict=True))
    flow = fit(readings, **_case(boundary), seed=run.replicate)
    mse = np.mean((predicted(flow, truth.xy, truth.times)[0, :, :2] - velocity) ** 2)
    return Outcome({"velocity_mse": mse, "rmse": np.sqrt(mse)} | scores)


def _case(boundary: str) -> dict[str, Any]:
    return CASE if boundary == "known" else CASE | {"boundary": None}


def _candidates(truth: Truth) -> np.ndarray:
    cells = np.floor(truth.xy * GRID)
    return np.flatnonzero((np.minimum(cells, GRID - 1 - cells) % _EVERY == 1).all(axis=1))


@lru_cache(len(BOUNDARIES))
def _surveyed(truth: Truth, fit: Fit, boundary: str) -> Flow:
    return fit(read(truth, 0, **SURVEY), **_case(boundary))


@lru_cache(200)
def _planned(
    truth: Truth, fit: Fit, boundary: str, count: int, percent: int
) -> tuple[np.ndarray, Option]:
    """The rows of the truth at which a plan puts the sensors. It is the same in each replicate."""
    flow, rows = _surveyed(truth, fit, boundary), _candidates(truth)
    noise = dict(zip("uv", percent / 100 * truth.values[0, :, :2].std(axis=0), strict=True))
    offer = {"sensor": {"name": "probe", "measures": ["u", "v"], "noise": noise, "cost": 1}}
    catalogue = load_catalogue(offer, flow.form.fields, noise_on(flow))
    trials = Trials(flow, CASE["viscosity"])
    ground = FlowGround(trials, catalogue, count, truth.xy[rows], add=False)
    option = propose(ground, catalogue, count, 0, lambda *_: None, curves=False).chosen
    first = len(ground.room.places) - len(rows)
    return rows[[sensor.place - first for sensor in option.sensors]], option
