"""Interpolation between operating points, by kriging over their inputs."""

import numpy as np

_REACH = 2.0  # the distance over which a flow changes character, in spans of the runs' inputs
_SAME = 1e-6  # inputs closer than this share of their span are one operating point


class Blending:
    """Weights that are exact at each run and for any field that is linear in the inputs."""

    def __init__(self, runs: np.ndarray) -> None:
        spans = np.ptp(runs, axis=0)
        self._origin, self._spans = runs[0], np.where(spans > 0, spans, np.abs(runs[0]) + 1e-12)
        self._runs = self._scaled(runs)
        self._kernel = _matern(self._distances(runs))
        _, sizes, directions = np.linalg.svd(self._runs, full_matrices=False)
        self._varied = directions[sizes > _SAME]

    def run_at(self, inputs: np.ndarray) -> np.ndarray:
        """For each row of inputs, the index of the run made there, or -1."""
        distances = self._distances(inputs)
        return np.where(distances.min(axis=1) < _SAME, distances.argmin(axis=1), -1)

    def explored(self, inputs: np.ndarray) -> np.ndarray:
        """Whether each row differs from the runs only in ways that they differ from each other."""
        scaled = self._scaled(inputs)
        return np.linalg.norm(scaled - scaled @ self._varied.T @ self._varied, axis=1) < 1e-3

    def weights(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The runs' weights as (runs, rows), and each row's variance at an amplitude of one."""
        near, trend = _matern(self._distances(inputs)).T, self._trend(self._runs)
        system = np.block([[self._kernel, trend.T], [trend, np.zeros((len(trend),) * 2)]])
        wanted = np.vstack([near, self._trend(self._scaled(inputs))])
        weights = np.linalg.solve(system, wanted)[: len(near)]
        variance = 1 + np.sum(weights * (self._kernel @ weights - 2 * near), axis=0)
        return weights, np.maximum(variance, 0)

    def amplitude(self, values: np.ndarray) -> np.ndarray:
        """The likeliest variance of a process that takes each column's values at the runs."""
        level = np.linalg.solve(self._kernel, np.ones(len(values)))
        change = values - level @ values / level.sum()
        return np.sum(change * np.linalg.solve(self._kernel, change), axis=0) / (len(values) - 1)

    def _scaled(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self._origin) / self._spans

    def _distances(self, inputs: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._scaled(inputs)[:, None] - self._runs, axis=2)

    def _trend(self, scaled: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(len(scaled)), self._varied @ scaled.T])


def _matern(distances: np.ndarray) -> np.ndarray:
    r = np.sqrt(5) * distances / _REACH
    return (1 + r + r**2 / 3) * np.exp(-r)
