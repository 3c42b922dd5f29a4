import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend.solve.device import Device
from flowmend.solve.gauss_newton import Penalty, Squares, Step
from flowmend.solve.linear import Linear

SIZE, NOISE = 12, 0.3
seeds = st.integers(0, 10**6)


class Problem:
    """A random linear problem, and its evidence by the textbook formula."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.design, self.data = random.normal(size=(30, SIZE)), random.normal(size=30)
        self.laws, self.targets = random.normal(size=(5, SIZE)), random.normal(size=5)
        self.start, self.precision = random.normal(size=SIZE), random.uniform(0.5, 2, SIZE)
        self.rows, self.strength = random.normal(size=(3, 6)), random.uniform(0.5, 2, (2, 3))

    def step(self, blocks):
        def squares(matrix, values):
            gram = matrix.T @ matrix
            gradient = matrix.T @ (matrix @ self.start - values)
            return Squares(gradient, gram.dot, [gram[np.ix_(b, b)] for b in blocks])

        penalty = Penalty(self.start, self.precision, self.rows, self.strength)
        readings = [squares(self.design, self.data)]
        laws = squares(self.laws, self.targets)
        return Step(blocks, laws, penalty, readings, np.array([NOISE]), Device())

    def prior(self, on_laws=1.0, on_units=1.0, on_rows=1.0):
        rows = np.kron(np.eye(2), self.rows)
        matrix = np.diag(self.precision * on_units) + on_laws * self.laws.T @ self.laws
        matrix += rows.T * (self.strength * on_rows).ravel() @ rows
        return matrix, on_laws * self.laws.T @ self.targets

    def posterior(self):
        matrix, load = self.prior()
        matrix = matrix + self.design.T @ self.design / NOISE
        return np.linalg.solve(matrix, load + self.design.T @ self.data / NOISE), matrix

    def deviance(self, **factors):
        """−2 log p(data | prior), but for a constant."""
        matrix, load = self.prior(**factors)
        miss = self.data - self.design @ np.linalg.solve(matrix, load)
        spread = NOISE * np.eye(30) + self.design @ np.linalg.solve(matrix, self.design.T)
        return np.linalg.slogdet(spread)[1] + miss @ np.linalg.solve(spread, miss)


@given(seeds)
def test_one_block_gives_the_posterior(seed):
    problem = Problem(seed)
    step, (mean, matrix) = problem.step([np.arange(SIZE)]), problem.posterior()
    np.testing.assert_allclose(problem.start + step.step, mean, atol=1e-9)
    np.testing.assert_allclose(step.covariances[0], np.linalg.inv(matrix), atol=1e-9)


@given(seeds)
def test_several_blocks_solve_the_same_system(seed):
    problem = Problem(seed)
    load = problem.random.normal(size=SIZE)
    found = problem.step(np.split(np.arange(SIZE), 2)).solve(load, tolerance=1e-7)
    np.testing.assert_allclose(found, np.linalg.solve(problem.posterior()[1], load), atol=1e-7)


@given(seeds)
def test_strains_are_the_slopes_of_the_evidence(seed):
    problem, tiny = Problem(seed), 1e-6
    evidence = problem.step([np.arange(SIZE)]).evidence()
    for name, (found, expected) in [
        ("on_laws", evidence.constraints),
        ("on_units", evidence.unknowns),
        ("on_rows", evidence.rows),
    ]:
        direction = problem.random.normal(size=np.shape(found))
        up, down = (problem.deviance(**{name: np.exp(s * tiny * direction)}) for s in (1, -1))
        slope = np.sum((found - expected) * direction)
        assert slope == pytest.approx((up - down) / (2 * tiny), abs=1e-4)


@given(seeds, st.integers(2, 300))
def test_elimination_leaves_the_schur_complement(seed, size):
    rows = np.random.default_rng(seed).normal(size=(size, 3 * size))
    matrix, count = rows @ rows.T, size // 2
    parts = matrix[:count, :count], matrix[None, :count, count:], matrix[count:, count:]
    reduced, root, (coupling,) = Device().eliminate(*parts)
    np.testing.assert_allclose(
        np.linalg.inv(reduced), np.linalg.inv(matrix)[count:, count:], atol=1e-8
    )
    np.testing.assert_allclose(root.T @ root @ matrix[:count, :count], np.eye(count), atol=1e-8)
    np.testing.assert_allclose(coupling, root @ matrix[:count, count:], atol=1e-8)


def test_an_indefinite_matrix_fails_loudly():
    with pytest.raises(FloatingPointError, match="positive definite"):
        Device().inverse(np.array([[1.0, 2.0], [2.0, 1.0]]))


@given(st.floats(-5, 5), st.floats(-5, 5))
def test_linear_values_obey_the_product_rule(a, b):
    x, y = Linear(a, {"x": 1.0}), Linear(b, {"y": 1.0})
    result = np.array(2.0) * x * x * y - y + 3
    assert result.value == pytest.approx(2 * a * a * b - b + 3)
    assert result.slopes == pytest.approx({"x": 4 * a * b, "y": 2 * a * a - 1})
