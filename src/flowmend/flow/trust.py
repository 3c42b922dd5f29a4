"""How firmly the equations are imposed: overall by the evidence, and locally by what they miss."""

import numpy as np

from flowmend.flow.physics import Rows
from flowmend.flow.terms import VISCOSITY, Terms
from flowmend.solve.gauss_newton import Strain, slack

_FIRST = 5e3
_LEAST = 100.0
# Real readings have systematic errors too. They may strain the equations three times as much as
# chance would, by up to this many variances.
_LENIENCE = 50.0
_STRIDE = 10.0
_LEAST_ON_BOUNDARIES = 1e4  # a wall stays a wall where the equations fit badly
_GIVE = 2.0  # a residual's variance is at least this many times its square


class Trust:
    """`level` is the precision of the weighted residuals, wherever the network can meet it."""

    def __init__(self, leaky: bool) -> None:
        """Where fluid is seen to leave the plane, the equations get no benefit of the doubt."""
        self.level, self._lenience = _FIRST, 0.0 if leaky else _LENIENCE
        self.firmness = np.zeros(1)  # the precision at each place of the momentum equations
        self._stepped = False
        self._corner_speeds = np.zeros(())  # the largest squared that each corner has shown
        self.restart()

    def restart(self) -> None:
        """Search anew, as a larger network may bear more."""
        self._stride, self._rose = _STRIDE, False
        self._foreseen: list[np.ndarray] | None = None

    def expect(self, residuals: list[np.ndarray]) -> None:
        """Note what a step leaves of `rows`, to first order."""
        self._foreseen = [
            np.sum(np.square(residuals[rows]), axis=(0, 1)) / firmness
            for rows, firmness in self._balances
        ]
        self._stepped = True

    def revise(self, strain: Strain, most: float) -> None:
        """Rise, unless the readings strain the equations by more than chance would."""
        strain = Strain(
            strain.found, strain.expected + np.clip(2 * strain.expected, 0, self._lenience)
        )
        if strain.found > strain.expected + 2 * np.sqrt(2 * abs(strain.expected)) + 4:
            self.level = max(self.level / float(np.exp(slack(*strain, 0.3))), _LEAST)
            self._stride **= 0.5 if self._rose else 1
            self._rose = False
        else:
            self.level, self._rose = min(self.level * self._stride, most), True

    def rows(
        self, terms: Terms, weights: np.ndarray, viscosity: float, infer: bool, power: float
    ) -> list[Rows]:
        """The weighted residuals, with their slopes by the viscosity if that is to be inferred.
        For those slopes, a residual is divided by the viscosity to this `power`."""
        # The first step finds a pressure. Until then the residual says nothing.
        infer, force, misses = infer and self._stepped, terms.force(viscosity), self._foreseen
        if misses is None:
            strains = (terms.strain(term, weights, viscosity) for term in terms.balances)
            misses = [strain * self._stepped / force**2 for strain in strains]
        allowance = self._at_corners(terms, weights) / force**2
        kept = [1 / (1 + _GIVE * self.level * _pooled(miss + allowance, terms)) for miss in misses]
        firmness = [self.level * share[terms.momentum.cells] for share in kept]
        self.firmness, firm = firmness[0], max(self.level, _LEAST_ON_BOUNDARIES)
        axes = len(terms.form.axes)
        other = axes + terms.form.leaky  # the row of the balance, if any, that follows momentum's
        self._balances = list(zip([slice(axes), slice(other, other + 1)], firmness, strict=False))
        precisions = [(t, f / force**2) for t, f in zip(terms.balances, firmness, strict=True)]
        # Boundaries give way with the equations, or they would push all the error into those.
        precisions += [(term, firm * kept[0][term.cells]) for term in terms.boundaries]
        precisions += [(term, np.array(firm / force**2)) for term in terms.identities]

        rows, instants = [], len(terms.modes[0])
        for term, precision in precisions:
            scale = (
                np.ones((instants, len(term.places))) * term.weights * np.sqrt(precision / instants)
            )
            for residual in term.residuals(weights, viscosity, terms.modes):
                residual *= scale
                slope = residual.slopes.pop(VISCOSITY, None)
                if slope is None or not infer:
                    slope = np.zeros(scale.shape)
                else:
                    slope = slope - power / viscosity * residual.value
                rows.append(Rows(term, residual.value, residual.slopes, slope))
        return rows

    def _at_corners(self, terms: Terms, weights: np.ndarray) -> np.ndarray:
        """The squared miss that a jump in velocity, found at an unknown corner, must cause.

        Its inertia grows as 1/r, which no Gaussian can balance within a few cells. Without this
        allowance the equations would erase the jump to be rid of it.
        """
        corners, term = terms.corners, terms.momentum
        if not corners:
            return np.zeros(())
        squares = (weights[1, :, : 2 * len(corners)] ** 2).sum(axis=0).reshape(-1, 2).sum(axis=1)
        found = squares * [not corner.jumps for corner in corners]
        self._corner_speeds = np.maximum(self._corner_speeds, found)
        sources = np.reshape([corner.source for corner in corners], (-1, 2))
        distances = np.hypot(*(term.places[:, None] - sources).T)
        fading = 1 + (distances / (2 * terms.lattice.sizes[term.cells])) ** 4
        return (0.2 * self._corner_speeds @ (1 / distances / fading) * term.weights) ** 2


def _pooled(misses: np.ndarray, terms: Terms) -> np.ndarray:
    """For each cell, the mean of its own misses and of its parent's."""
    lattice, cells = terms.lattice, terms.momentum.cells
    pooled = np.zeros(len(lattice))
    for pool in (np.arange(len(lattice)), lattice.parents):
        sums, counts = (np.bincount(pool[cells], part, len(pool)) for part in (misses, None))
        pooled += (sums / np.maximum(counts, 1))[pool] / 2
    return pooled
