"""Unsteady flow, a step at a time, with an inflow that the caller sets."""

import math
from collections.abc import Callable

import numpy as np

from flowmend.errors import InputError, RunError
from flowmend.reference.equations import Equations, Solver

# The longest stable step over (ν / (speed × crossings of a triangle per unit of time)²)^⅓.
_STABLE = 0.6
_STEPS_BETWEEN_CHECKS = 10


class Stepper:
    """Second-order backward differences, with extrapolated convection.

    The matrix is constant, so a step costs one solve with stored factors. Each call is cut into
    as many steps as stability needs, and into none longer than `longest`.
    """

    def __init__(self, equations: Equations, state: np.ndarray, longest: float) -> None:
        self.equations, self.state, self.longest = equations, state, longest
        self.time, self.inflow, self.dt = 0.0, 1.0, math.inf
        self.period: float | None = None  # as found in the spin-up; infinite if it came to rest
        self._rate = np.zeros_like(state)
        self._before: tuple[np.ndarray, np.ndarray] | None = None  # a state and its convection
        self._factored: tuple[float, Solver] | None = None
        self._fastest = equations.speed(state)
        shapes = equations.space.pressure_basis.basis
        self._slopes = np.array([shape.grad[..., 0] for (shape,) in shapes])

    def advance(self, duration: float, inflow: float | None = None) -> None:
        """Go on for `duration`, while the inflow moves evenly to `inflow` times the case's.

        The factor applies to all that drives the flow: each given velocity and pressure.
        """
        start, target = self.inflow, self.inflow if inflow is None else inflow
        if not (0 < duration < math.inf and math.isfinite(target)):
            raise InputError(
                f"Cannot advance by {duration} with an inflow of {inflow}. "
                "Give a positive duration and a finite inflow."
            )
        left = duration
        while left > 1e-9 * duration:
            self._choose_step(left, abs(target - self.inflow))
            for _ in range(min(round(left / self.dt), _STEPS_BETWEEN_CHECKS)):
                left -= self.dt
                self._step(target + (start - target) * left / duration)
            if not self.equations.speed(self.state) <= 100 * self._fastest * max(1, abs(target)):
                raise RunError(
                    f"The flow diverged at t = {self.time:.4g}. Raise `refine`, move the outflow "
                    "further from the eddies, or lower the Reynolds number."
                )
        self.inflow = target

    def probe(self, xy: np.ndarray) -> Callable[[], np.ndarray]:
        """A function that reads u, v and p at fixed places, now, as a (places, 3) array."""
        read = self.equations.probe(xy)
        return lambda: read(self.state)

    def force(self, name: str) -> np.ndarray:
        """The present force on the body of that name, for a unit of depth."""
        return self.equations.force(name, self.state, self._rate)

    def _choose_step(self, left: float, rise: float) -> None:
        """Keep the step, and so the factors, while it is stable, not wasteful and fits `left`."""
        stable = self._stable_step(rise)
        limit = min(stable, self.longest)
        steps = left / self.dt
        fits = steps > 0.5 and abs(steps - round(steps)) < 1e-6
        wanted = left / math.ceil(left / min(0.9 * stable, self.longest) - 1e-9)
        if not (fits and 0.7 * wanted < self.dt <= limit * (1 + 1e-9)):
            self.dt, self._before = wanted, None

    def _stable_step(self, rise: float) -> float:
        """The longest step in which viscosity damps every ripple that extrapolation raises.

        `rise` is how much the inflow is about to change.
        """
        space, viscosity = self.equations.space, self.equations.viscosity
        now = space.velocity(self.state)
        velocity = now + np.copysign(rise * space.velocity(self.equations.creeping), now)
        velocity = velocity[:, space.velocity_basis.element_dofs[3:]]  # amid each triangle's sides
        crossings = np.abs(np.einsum("kie,ine->kne", self._slopes, velocity)).max(axis=0)
        speed = np.hypot(*velocity)
        finest = np.cbrt((crossings * speed) ** 2 / viscosity) / _STABLE
        any_size = speed**2 / viscosity  # this rate is safe however small the triangle is
        return 1 / max(np.minimum(finest, any_size).max(), 1e-300)

    def _step(self, inflow: float) -> None:
        equations, state = self.equations, self.state
        space, conditions = equations.space, equations.conditions
        convection = space.convection(state)
        if self._before is None:  # implicit Euler, for want of a history
            lead, trend, carried = 1.0, np.zeros_like(state), convection
        else:
            lead, trend = 1.5, state - self._before[0]
            carried = 2 * convection - self._before[1]
        if self._factored is None or self._factored[0] != lead / self.dt:
            matrix = equations.stokes + lead / self.dt * space.mass
            self._factored = lead / self.dt, equations.factor(matrix)

        guess = state + trend
        guess = inflow * conditions.lift + conditions.free @ (conditions.free.T @ guess)
        rate = (lead * (guess - state) - (lead - 1) * trend) / self.dt
        residual = space.mass @ rate + equations.stokes @ guess + carried - inflow * conditions.load
        change = self._factored[1](residual)
        self._before, self._rate = (state, convection), rate - lead / self.dt * change
        self.state, self.inflow, self.time = guess - change, inflow, self.time + self.dt
