import numpy as np
import pandas as pd
import pytest


class Exact:
    """A solution of the equations, which can be read with noise and can score a fit."""

    def __init__(self, fields, bounds, viscosity):
        self.fields, self.bounds, self.viscosity = fields, np.array(bounds, float), viscosity

    def at(self, points):
        u, v, p = np.broadcast_arrays(*self.fields(*(points[name].to_numpy() for name in points)))
        return points.assign(u=u, v=v, p=p)

    def sample(self, count, seed=99):
        points = np.random.default_rng(seed).uniform(*self.bounds.T, (count, len(self.bounds)))
        return self.at(pd.DataFrame(points, columns=[*"xyt"][: len(self.bounds)]))

    def read(self, count, noise, seed=0):
        table = self.sample(count, seed).drop(columns="p")
        table[["u", "v"]] += np.random.default_rng([seed, 1]).normal(0, noise, (count, 2))
        return table

    def errors(self, flow, truth=None, gauge=True):
        """Relative L2 errors of velocity and pressure, and the share of velocities inside 95%."""
        truth = self.sample(1500) if truth is None else truth
        at = flow.predict(truth.drop(columns=[*"uvp"]))
        miss, pressure = (at[[*"uv"]] - truth[[*"uv"]]).to_numpy(), at.p - truth.p
        pressure -= pressure.mean() * gauge
        return (
            np.linalg.norm(miss) / np.linalg.norm(truth[[*"uv"]]),
            np.sqrt(np.mean(pressure**2)) / truth.p.std(),
            np.mean(np.abs(miss) < 1.96 * at[["u_std", "v_std"]].to_numpy()),
        )


@pytest.fixture(scope="session")
def exact():
    return Exact


@pytest.fixture(scope="session")
def kovasznay():
    rate = 20 - np.sqrt(400 + 4 * np.pi**2)

    def fields(x, y):
        decay, phase = np.exp(rate * x), 2 * np.pi * y
        return 1 - decay * np.cos(phase), rate / 2 / np.pi * decay * np.sin(phase), -(decay**2) / 2

    return Exact(fields, [[-0.5, 1], [-0.5, 1.5]], 1 / 40)


@pytest.fixture(scope="session")
def poiseuille():
    return Exact(lambda x, y: (4 * y * (1 - y), 0, 0.08 * (4 - x)), [[0, 4], [0, 1]], 0.01)
