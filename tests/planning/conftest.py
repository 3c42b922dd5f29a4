"""Kovasznay's exact flow, and a fit of it to plan for."""

import numpy as np
import pytest

import flowmend
from flowmend.planning import rehearsal

BOX = [[-0.5, 1], [-0.5, 1.5]]
CASE = {"viscosity": 1 / 40, "density": 1, "domain": {"box": BOX}}


class Exact:
    grid = np.random.default_rng(0).uniform(*np.transpose(BOX), (1500, 2))

    def velocity(self, xy):
        rate = 20 - np.sqrt(400 + 4 * np.pi**2)
        decay, phase = np.exp(rate * xy[:, 0]), 2 * np.pi * xy[:, 1]
        return np.column_stack(
            [1 - decay * np.cos(phase), rate / 2 / np.pi * decay * np.sin(phase)]
        )

    def fit(self, xy, noise, seed=0, **options):
        read = np.random.default_rng(seed).normal(self.velocity(xy), noise)
        return flowmend.fit(
            dict(zip("xyuv", np.hstack([xy, read]).T, strict=True)), **CASE | options
        )

    def mse(self, flow):
        at = flow.at(self.grid, std=False)
        return np.mean((np.column_stack([at["u"], at["v"]]) - self.velocity(self.grid)) ** 2)


@pytest.fixture(scope="session")
def exact():
    return Exact()


@pytest.fixture(scope="session")
def model(exact):
    return exact.fit(exact.grid, 0.05, effort="quick")


@pytest.fixture
def hasty(monkeypatch):
    """One trial fit, for tests that do not look at the promise."""
    monkeypatch.setattr(rehearsal, "MOST_TRIALS", 1)


@pytest.fixture
def cheap():
    return {"name": "cheap", "measures": ["u", "v"], "noise": 0.05, "cost": 10}
