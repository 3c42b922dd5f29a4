"""Steady flow by Newton's method, and whether such a flow would last."""

from collections.abc import Callable

import numpy as np

from flowmend.errors import RunError
from flowmend.reference.equations import Equations


def solve_steady(equations: Equations, reynolds: float, tell: Callable[[str], None]) -> np.ndarray:
    """Raise the inertia from creeping flow to its full value, in strides that Newton can take."""
    state, reached = equations.creeping, 0.0
    stride = 400 / max(reynolds, 400)
    failures = 0
    while reached < 1:
        inertia = 1.0 if reached + 1.2 * stride > 1 else reached + stride
        tell(f"Solving at Re {inertia * reynolds:.4g}")
        solved = _newton(equations, state, inertia, tolerance=1e-9 if inertia == 1 else 1e-2)
        if solved is not None:
            state, reached, stride = solved, inertia, 1.6 * stride
        elif (failures := failures + 1) < 10:
            stride = (inertia - reached) / 3
        else:
            raise RunError(
                f"the steady solve diverged beyond Re {reached * reynolds:.4g}, short of "
                f"{reynolds:.4g}. The flow may have no steady state: set `steady = false`, "
                "or raise `refine`."
            )
    return state


def _newton(
    equations: Equations, state: np.ndarray, inertia: float, tolerance: float
) -> np.ndarray | None:
    """The solution, or None as soon as the steps stop shrinking."""
    speed, last, solve = equations.speed(state), np.inf, None
    for _ in range(30):
        solve = solve or equations.factor(equations.jacobian(state, inertia))
        change = solve(equations.residual(state, inertia))
        state, size = state - change, equations.speed(change)
        if size <= tolerance * speed:
            return state
        if not size < min(1.5 * last, 3 * speed):
            break
        if size > min(0.01 * speed, 0.3 * last):  # close to the solution, old factors will do
            solve = None
        last = size
    return None


def is_stable(equations: Equations, state: np.ndarray, step: float, steps: int) -> bool:
    """Whether a small random disturbance of a steady state dies away.

    It is followed by the trapezoidal rule, under which a mode grows exactly if it truly does,
    however long the step.
    """
    mass = equations.space.mass
    solve = equations.factor(mass + step / 2 * equations.jacobian(state))
    disturbance = np.random.default_rng(0).normal(size=len(state))
    for _ in range(4):  # implicit Euler removes the rough part, which the rule would keep
        disturbance = solve(mass @ disturbance)
    energy = []
    for _ in range(steps):
        weighted = mass @ disturbance
        energy.append(disturbance @ weighted)
        if energy[-1] > 1e12 * energy[0]:
            return False
        disturbance = 2 * solve(weighted) - disturbance
    *_, earlier, later = np.array_split(energy, 5)
    return bool(later.max() <= 1.01 * earlier.max())
