"""Running a flow until it has forgotten how it started."""

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline

from flowmend.reference.equations import Equations
from flowmend.reference.sizing import Scales, diameter
from flowmend.reference.stepper import Stepper

_REPEATS = 1e-3  # of the swing: how far a period may differ from the one before
_RESTS = 1e-5  # of the speed: how far a steady flow may move in a unit of the flow's time
_LOOKS = 10  # in a unit of the flow's time


def kicked(equations: Equations, scales: Scales) -> np.ndarray:
    """Creeping flow with an eddy behind each body, so that shedding need not grow from rounding."""
    space, free = equations.space, equations.conditions.free
    kick = np.zeros(space.size)
    for body in scales.bodies:
        width = diameter(body)
        x, y = (space.nodes - body.centroid.coords[0] - width * scales.direction).T / width
        space.velocity(kick)[:] += 2 * np.array([-y, x]) * np.exp(-2 * (x**2 + y**2))
    return equations.creeping + equations.speed(equations.creeping) * free @ (free.T @ kick)


def settle(
    stepper: Stepper, nodes: np.ndarray, scales: Scales, limit: float, tell: Callable[[str], None]
) -> float | None:
    """Advance until the velocity at `nodes` repeats itself, or for `limit` at most.

    The result is the period: infinite if the flow came to rest, and None if it did neither.
    """
    space, step = stepper.equations.space, scales.time / _LOOKS
    seen: deque[np.ndarray] = deque(maxlen=40 * _LOOKS)
    while stepper.time < limit:
        tell(f"Spinning up, t = {stepper.time:.4g}")
        for _ in range(_LOOKS):
            stepper.advance(step)
            seen.appendleft(space.velocity(stepper.state)[:, nodes].ravel())
        past = np.array(seen)
        if np.ptp(past[: 3 * _LOOKS], axis=0).max() < 3 * _RESTS * scales.speed:
            return np.inf
        if lag := _recurrence(past):
            return lag * step
    return None


def _recurrence(past: np.ndarray) -> float | None:
    """How many rows back the first row is found again, if it is."""
    distance = np.linalg.norm(past - past[0], axis=1)
    swing = np.maximum.accumulate(distance)
    for near in range(3, len(past) - 3):
        if distance[near] <= min(distance[near - 1], distance[near + 1], swing[near] / 4):
            around = np.arange(near - 3, near + 4)
            lags = np.linspace(near - 0.6, near + 0.6, 601)
            miss = np.linalg.norm(CubicSpline(around, past[around])(lags) - past[0], axis=1)
            if miss.min() < _REPEATS * swing[near]:
                return float(lags[miss.argmin()])
    return None
