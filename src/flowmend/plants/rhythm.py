"""How a fitted flow goes on beyond the times that were read: a cycle, or modes that fade.

A rhythm has a small state, and shapes in time that are functions of it. Any field at any place is
a constant plus a sum of those shapes. Neither rhythm can grow without bound.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import expm
from scipy.optimize import minimize_scalar

_HARMONICS = 6
_CYCLIC = 0.12  # the share of the fluctuation that a cycle may leave unexplained
_MOST_MODES = 16
_STILL = 1e-3  # a fluctuation, over the speed, that is none


@dataclass(frozen=True, eq=False)
class Cycle:
    """A limit cycle. Its state is the phase, to which every harmonic is locked."""

    frequency: float  # radians in a unit of time
    harmonics: int = _HARMONICS
    size = 1

    @cached_property
    def _orders(self) -> np.ndarray:
        return np.arange(1, self.harmonics + 1)

    def course(self, times: np.ndarray) -> np.ndarray:
        """The shapes, as (times, shapes), with a phase of zero at the time zero."""
        return np.exp(1j * self.frequency * times[:, None] * self._orders).view(float)

    def shapes(self, state: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, ...]:
        """Their means, their slopes by the state, and the variances that the slopes miss.

        As the phase becomes unknown the means fade, so the estimate tends to the mean flow.
        """
        blur = self._orders**2 * covariance[0, 0]
        waves = np.exp(1j * self._orders * state[0] - blur / 2)
        missed = np.maximum(1 - np.exp(-blur) * (1 + blur), 0) / 2
        return waves.view(float), (1j * self._orders * waves).view(float)[:, None], missed.repeat(2)

    def advance(self, state: np.ndarray, time: float) -> tuple[np.ndarray, ...]:
        """The state, its slopes by the state and by the time, and the covariance added."""
        return state + self.frequency * time, _ONE, _ONE[0] * self.frequency, _ONE * 0


_ONE = np.ones((1, 1))


@dataclass(frozen=True, eq=False)
class Modes:
    """Amplitudes of unit variance that turn into each other and fade, as noise renews them.

    With no modes this is a steady flow.
    """

    rates: np.ndarray  # (modes, modes): skew, less a positive diagonal

    @property
    def size(self) -> int:
        return len(self.rates)

    def shapes(self, state: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, ...]:
        return state, np.eye(self.size), np.zeros(self.size)

    def advance(self, state: np.ndarray, time: float) -> tuple[np.ndarray, ...]:
        values, vectors, inverse = self._spectrum
        slopes = ((vectors * np.exp(values * time)) @ inverse).real
        moved = slopes @ state
        return moved, slopes, self.rates @ moved, np.eye(self.size) - slopes @ slopes.T

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, ...]:
        values, vectors = np.linalg.eig(self.rates)
        return values, vectors, np.linalg.inv(vectors)


Rhythm = Cycle | Modes


def rhythm_of(times: np.ndarray, velocities: np.ndarray) -> tuple[Rhythm, np.ndarray]:
    """The rhythm of (times, places) velocities, and its shapes at those times."""
    swings = velocities - velocities.mean(axis=0)
    courses, sizes, _ = np.linalg.svd(swings, full_matrices=False)
    count = min(np.count_nonzero(sizes > _STILL * np.linalg.norm(velocities)), _MOST_MODES)
    if not count:
        return Modes(np.zeros((0, 0))), np.zeros((len(times), 0))
    if cycle := _cycle(times, courses[:, :count] * sizes[:count]):
        return cycle, cycle.course(times)
    amplitudes = courses[:, :count] * np.sqrt(len(times))
    return _modes(times, amplitudes), amplitudes


def _cycle(times: np.ndarray, amplitudes: np.ndarray) -> Cycle | None:
    def misfit(frequency: float, harmonics: int = _HARMONICS) -> float:
        design = np.column_stack([np.ones(len(times)), Cycle(frequency, harmonics).course(times)])
        left = amplitudes - design @ np.linalg.lstsq(design, amplitudes)[0]
        return float(np.linalg.norm(left) / np.linalg.norm(amplitudes))

    once = 2 * np.pi / np.ptp(times)  # one period in the record
    trials = once * np.arange(0.5, len(times) / 8, 0.25)
    strongest = min(trials, key=lambda frequency: misfit(frequency, 1))
    for guess in (strongest, strongest / 2):  # the strongest wave may be the second harmonic
        low, high = max(guess - once / 5, 1.05 * once), guess + once / 5
        if low < high:
            best = minimize_scalar(misfit, bounds=(low, high), options={"xatol": 1e-7 * once})
            # In less than two periods, harmonics can follow much that does not repeat.
            if best.fun < _CYCLIC * np.clip(best.x / once - 1, 0, 1):
                return Cycle(float(best.x))
    return None


def _modes(times: np.ndarray, amplitudes: np.ndarray) -> Modes:
    """Each mode fades as fast as it must for the error bars to cover the errors of forecasts."""
    rates = np.linalg.lstsq(amplitudes, np.gradient(amplitudes, times, axis=0))[0].T
    turning, step = (rates - rates.T) / 2, float(np.median(np.diff(times)))
    fading = np.full(len(rates), 0.02 / np.ptp(times))
    for lag in len(times) // np.array([64, 16, 4]) + 1:
        even = np.isclose(times[lag:] - times[:-lag], lag * step, rtol=0.01)
        errors = (amplitudes[lag:] - amplitudes[:-lag] @ expm(turning * lag * step).T)[even]
        squares = (errors**2).sum(axis=0) / max(len(errors), 1)
        fading = np.maximum(fading, -np.log(1 - np.minimum(squares / 2, 0.9)) / (lag * step))
    return Modes(turning - np.diag(fading))
