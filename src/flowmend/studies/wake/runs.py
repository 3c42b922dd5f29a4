"""Fit the wake at some places, and score the fit at the others."""

from typing import Any

import numpy as np

from flowmend.studies.model import FIELDS, Fit, Outcome, Run, Truth
from flowmend.studies.scoring import levelled, predicted

CASE: dict[str, Any] = {"viscosity": 0.01, "density": 1.0}
TRAINING = 0.7  # of the places
JUMP = 1.5


def split(truth: Truth, replicate: int) -> tuple[np.ndarray, np.ndarray]:
    """The places that train, and those that test."""
    places = np.random.default_rng(replicate).permutation(len(truth.xy))
    count = round(TRAINING * len(places))
    return np.sort(places[:count]), np.sort(places[count:])


def scored(truth: Truth) -> np.ndarray:
    """Which snapshots count. The first or the last is mistimed if the velocity changes `JUMP`
    times faster between it and its neighbour than over any of the next three intervals."""
    changes = np.sqrt(np.mean(np.diff(truth.values[..., :2], axis=0) ** 2, axis=(1, 2)))
    rates = changes / np.diff(truth.times)
    keep = np.ones(len(truth.times), dtype=bool)
    keep[[0, -1]] = [ends[0] <= JUMP * ends[1:4].max() for ends in (rates, rates[::-1])]
    return keep


def perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    train, test = split(truth, run.replicate)
    times = truth.times
    x, y = np.tile(truth.xy[train].T, len(times))
    u, v = truth.values[:, train, :2].reshape(-1, 2).T
    readings = {"x": x, "y": y, "t": np.repeat(times, len(train)), "u": u, "v": v}
    window = {"box": np.column_stack([truth.xy.min(axis=0), truth.xy.max(axis=0)]).tolist()}
    flow = fit(readings, domain=window, **CASE)

    keep = scored(truth)
    values = levelled(predicted(flow, truth.xy[test], times[keep]))
    true = levelled(truth.values[keep][:, test])
    errors = np.sqrt(((values - true) ** 2).sum(axis=(0, 1)) / (true**2).sum(axis=(0, 1)))
    scores = {f"{name}_relative_l2": error for name, error in zip(FIELDS, errors, strict=True)}
    scores["lbfgs_iterations"] = flow.summary["recipe"]["lbfgs_iterations"] if run.steps else 0
    snapshot = levelled(predicted(flow, truth.xy, times[[len(times) // 2]]))[0]
    return Outcome(scores, {"snapshot": snapshot, "series": values[:, probe(truth, test)]})


def probe(truth: Truth, test: np.ndarray) -> int:
    """Which of the test places is nearest the middle of the window."""
    return int(np.hypot(*(truth.xy[test] - truth.xy.mean(axis=0)).T).argmin())
