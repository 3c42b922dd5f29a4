"""One Gauss–Newton step, with the covariance and the evidence's slopes from the same matrix.

The sum of squares has two kinds of terms. Readings are data. Constraints and penalties together
are the prior: the evidence is the probability of the readings given them, so a constraint earns
weight by predicting readings, and not by being easy to satisfy.

A small problem is one block, solved directly. A large one gives blocks that approximate the
matrix's diagonal. They precondition conjugate gradients on the exact matrix.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowmend.solve.device import Device

_MOST_ITERATIONS = 150


@dataclass(frozen=True)
class Squares:
    """‖r + J step‖² as a function of the step."""

    gradient: np.ndarray  # Jᵀ r
    times: Callable[[np.ndarray], np.ndarray]  # step → JᵀJ step
    blocks: Sequence[np.ndarray]  # JᵀJ on each block

    def slope_at(self, step: np.ndarray) -> np.ndarray:
        return self.gradient + self.times(step)


@dataclass(frozen=True)
class Penalty:
    """Σ precision · offset² + Σ strength · (rows @ group)², over the leading groups of unknowns."""

    offset: np.ndarray  # (unknowns,): the present distance from the prior's centre
    precision: np.ndarray  # (unknowns,)
    rows: np.ndarray  # (rows, size of a group)
    strength: np.ndarray  # (groups, rows)

    @property
    def grouped(self) -> int:
        return len(self.strength) * self.rows.shape[1]

    def along_rows(self, vector: np.ndarray) -> np.ndarray:
        return vector[: self.grouped].reshape(len(self.strength), -1) @ self.rows.T

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self.precision * vector + self._spread(self.strength * self.along_rows(vector))

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """A random vector whose covariance is the penalty's matrix."""
        own = np.sqrt(self.precision) * random.standard_normal(len(self.precision))
        shared = np.sqrt(self.strength) * random.standard_normal(self.strength.shape)
        return own + self._spread(shared)

    def groups_in(self, block: np.ndarray) -> list[tuple[int, slice]]:
        """Each group that a block holds, and where it lies in the block."""
        size = self.rows.shape[1]
        starts = np.flatnonzero((block % size == 0) & (block < self.grouped))
        return [(block[start] // size, slice(start, start + size)) for start in starts]

    def _spread(self, on_rows: np.ndarray) -> np.ndarray:
        flat = (on_rows @ self.rows).ravel()
        return np.pad(flat, (0, len(self.precision) - len(flat)))


class Strain(NamedTuple):
    """What the readings do to one part of the prior. The evidence peaks where the two agree."""

    found: np.ndarray  # how much they raise its sum of squares
    expected: np.ndarray  # how much they would, were its weight right


class Evidence(NamedTuple):
    unknowns: Strain
    rows: Strain
    constraints: Strain
    freedom: np.ndarray  # for each set of readings, how many parameters it pays for


class Step:
    """The minimum of constraints + penalty + Σ readings / variance, and its covariance."""

    def __init__(
        self,
        blocks: Sequence[np.ndarray],
        constraints: Squares | None,
        penalty: Penalty,
        readings: Sequence[Squares],
        variances: np.ndarray,
        device: Device,
    ) -> None:
        self.blocks, self.constraints, self.penalty = blocks, constraints, penalty
        self._device = device
        self._readings = list(zip(readings, 1 / variances, strict=True))
        self._squares = self._readings + ([(constraints, 1.0)] if constraints else [])
        self._priors = [self._prior(number) for number in range(len(blocks))]
        matrices = (
            sum((s.blocks[number] * w for s, w in self._readings), prior)
            for number, prior in enumerate(self._priors)
        )
        gradient = penalty.times(penalty.offset) + sum(s.gradient * w for s, w in self._squares)
        if len(blocks) == 1 and constraints and constraints.gradient[penalty.grouped :].any():
            self._settle(next(matrices), gradient)
            return
        self.covariances = [device.inverse(matrix) for matrix in matrices]
        # A draw from the posterior is len(gradient) away in the matrix's norm: aim well inside.
        self.step = self.solve(-gradient, 0.02, 1e-3 * len(gradient))

    def _settle(self, matrix: np.ndarray, gradient: np.ndarray) -> None:
        """Solve one block, letting only the readings speak on its last unknown, a parameter.

        Constraints that cannot be met exactly would pull it to wherever they are easiest. The
        evidence divides that pull out: it is what remains of their slope and curvature once the
        other unknowns have followed without the readings.
        """
        penalty, way = self.penalty, self._unread[0][-1]
        own = gradient - sum(s.gradient * weight for s, weight in self._readings)
        gradient[-1] -= way @ own / way[-1] - penalty.precision[-1] * penalty.offset[-1]
        matrix[-1, -1] -= 1 / way[-1] - penalty.precision[-1]
        self.covariances = [covariance := self._device.inverse(matrix)]
        self.step = -covariance @ gradient
        # The penalty shrinks the others, and the parameter should not make up for that.
        left = np.sum([s.slope_at(self.step) * weight for s, weight in self._readings], axis=0)
        left[-1] += penalty.precision[-1] * (penalty.offset[-1] + self.step[-1])
        self.step -= covariance[-1] * (covariance[-1] @ left / covariance[-1, -1])

    def within(self, low: float, high: float) -> np.ndarray:
        """The best step whose last unknown lies between these bounds."""
        if not (excess := self.step[-1] - np.clip(self.step[-1], low, high)):
            return self.step
        way = self.solve(np.eye(1, len(self.step), len(self.step) - 1)[0], tolerance=0.1)
        return self.step - excess * way / way[-1]

    @cached_property
    def _unread(self) -> list[np.ndarray]:
        """Each block's covariance without the readings."""
        return [self._device.inverse(prior) for prior in self._priors]

    def solve(self, load: np.ndarray, tolerance: float, enough: float = 0.0) -> np.ndarray:
        """The matrix's inverse times `load`, to a relative error or an absolute squared one."""
        if len(self.blocks) == 1:
            return self._by_blocks(self.covariances, load)
        with self._device.working_on(len(load) ** 2 * 10):
            return self._conjugate_gradients(load, tolerance, enough)

    def _conjugate_gradients(self, load: np.ndarray, tolerance: float, enough: float) -> np.ndarray:
        direction = self._by_blocks(self.covariances, load)
        solution, left = np.zeros_like(load), load.copy()
        size, gains = left @ direction, [0.0]
        while size > 0 and len(gains) <= _MOST_ITERATIONS:
            image = self.penalty.times(direction)
            image += sum(squares.times(direction) * weight for squares, weight in self._squares)
            length = size / (direction @ image)
            solution += length * direction
            left -= length * image
            # The last gains in the quadratic estimate the error in the matrix's own norm.
            gains.append(length * size)
            if sum(gains[-3:]) < max(tolerance**2 * sum(gains), enough):
                break
            descent = self._by_blocks(self.covariances, left)
            size, earlier = left @ descent, size
            direction = descent + size / earlier * direction
        return solution

    def spread(self, blocks: Sequence[np.ndarray]) -> float:
        """The total variance of the residuals whose JᵀJ has these blocks."""
        return float(sum(np.vdot(*pair) for pair in zip(self.covariances, blocks, strict=True)))

    def evidence(self) -> Evidence:
        penalty = self.penalty
        before = list(map(self._given_parameters, self.blocks, self._unread))
        after = list(map(self._given_parameters, self.blocks, self.covariances))
        del self._unread
        fitted = penalty.offset + self.step
        pull = self.constraints.slope_at(self.step) if self.constraints else np.zeros_like(fitted)
        # Without the readings, the solution would move by this much.
        release = -self._by_blocks(before, pull + penalty.times(fitted))
        free = fitted + release
        unknowns, rows = np.zeros_like(fitted), np.zeros_like(penalty.strength)
        found = -2 * release @ pull
        expected = 0.0
        for number, block in enumerate(self.blocks):
            learned = before[number] - after[number]
            unknowns[block] = learned.diagonal()
            for group, part in penalty.groups_in(block):
                rows[group] = np.einsum(
                    "ri,ri->r", penalty.rows @ learned[part, part], penalty.rows
                )
            if self.constraints:
                matrix = self.constraints.blocks[number]
                found -= release[block] @ matrix @ release[block]
                expected += np.vdot(learned, matrix)
        along = penalty.along_rows(fitted) ** 2 - penalty.along_rows(free) ** 2
        return Evidence(
            Strain(penalty.precision * (fitted**2 - free**2), penalty.precision * unknowns),
            Strain(penalty.strength * along, penalty.strength * rows),
            Strain(np.asarray(found), np.asarray(expected)),
            np.array([self.spread(s.blocks) * weight for s, weight in self._readings]),
        )

    def _given_parameters(self, block: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Hold still the unknowns after the groups, which are parameters of the constraints.

        Left free without the readings, they would go wherever the constraints are easiest.
        """
        for index in np.flatnonzero(block >= self.penalty.grouped):
            column = covariance[index]
            covariance = covariance - np.outer(column, column / column[index])
        return covariance

    def _prior(self, number: int) -> np.ndarray:
        block, penalty = self.blocks[number], self.penalty
        matrix = np.diag(penalty.precision[block])
        if self.constraints:
            matrix += self.constraints.blocks[number]
        for group, part in penalty.groups_in(block):
            if penalty.strength[group].any():
                matrix[part, part] += self._device.gram(
                    penalty.rows.T * np.sqrt(penalty.strength[group])
                )
        return matrix

    def _by_blocks(self, matrices: Sequence[np.ndarray], vector: np.ndarray) -> np.ndarray:
        result = np.zeros_like(vector)
        for block, matrix in zip(self.blocks, matrices, strict=True):
            result[block] = matrix @ vector[block]
        return result


def slack(
    found: np.ndarray, expected: np.ndarray, doubt: float, lift: np.ndarray | float = 1.0
) -> np.ndarray:
    """The logarithm of the factor by which the evidence would raise a variance.

    This is the Fellner–Schall update. `doubt` is the weight, in parameters, of the belief that
    the variance should change by the factor `lift` instead.
    """
    negative = np.maximum(-found, 0) + np.maximum(-expected, 0)
    ratio = (found + negative + doubt * lift) / (expected + negative + doubt)
    return np.clip(np.log(ratio), -2.0, 2.0)
