"""What the fit expects of a flow before the equations, and how the evidence revises it.

Each unit has a variance in each mode: that of its level of detail, times a local factor. Each
step along an unknown edge has a stiffness against a change in velocity, so that a wall, a lid or
an even inflow is found where the readings support one.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flowmend.flow.gaussians import POWERS
from flowmend.flow.lattice import Lattice
from flowmend.flow.layer import Layer
from flowmend.flow.unknowns import Unknowns
from flowmend.flow.volume import Spectrum
from flowmend.solve.gauss_newton import Evidence, Penalty, Strain, slack

USUAL_VISCOSITY = 0.02
_FINER = 1 / 16  # a new unit's variance, over that of the unit that it refines
_STEEPEST = 1 / 256  # the evidence may not starve a level below this share of the one above
_FIRST_STIFFNESS = 0.1
# How many parameters' worth of evidence it takes to move each kind of variance.
_LEVEL_DOUBT, _PLACE_DOUBT, _EDGE_DOUBT = 0.3, 1.0, 0.003


@dataclass(eq=False)
class Prior:
    lattice: Lattice | Spectrum
    layer: Layer
    steps: tuple[np.ndarray, np.ndarray, np.ndarray]  # see `Edges.unknown`
    variances: np.ndarray  # (heads, modes, units)
    stiffness: (
        np.ndarray
    )  # (heads but the pressure, modes, steps for each component that a head gives)
    tuned: float = 0.0  # about how many of these the readings have decided

    @classmethod
    def first(
        cls,
        lattice: Lattice | Spectrum,
        layer: Layer,
        steps: tuple[np.ndarray, np.ndarray, np.ndarray],
        amplitudes: np.ndarray,
    ) -> "Prior":
        variances = np.ones((len(layer.heads), 1, len(layer))) * amplitudes[:, None] ** 2
        variances[..., : layer.first_monomial] *= 0.1
        if isinstance(lattice, Spectrum):
            variances *= (2 * lattice.sizes) ** 6
        else:
            variances[..., layer.first_gaussian :] *= (
                4 * lattice.sizes ** (2 + 2 * _orders(layer))[..., None]
            )
        variances[0] *= 10
        # The steps' rows give u and v. They mean nothing to a head that is read otherwise.
        given = [head in ("psi", "u", "v") or not layer.curl for head in layer.heads[1:]]
        stiffness = np.outer(given, _FIRST_STIFFNESS / amplitudes**2)[..., None]
        stiffness = np.repeat(stiffness, len(steps[0]) * (1 + layer.curl), axis=2)
        return cls(lattice, layer, steps, variances, stiffness)

    def grown(self, lattice: Lattice | Spectrum, layer: Layer) -> "Prior":
        variances = np.pad(self.variances, [(0, 0), (0, 0), (0, len(layer) - len(self.layer))])
        new, first = np.arange(len(self.lattice), len(lattice)), layer.first_gaussian
        finer = _FINER * 4.0 ** (1 - _orders(layer))
        for cell in new[np.argsort(lattice.levels[new], kind="stable")]:
            variances[..., first + cell] = variances[..., first + lattice.parents[cell]] * finer
        return replace(self, lattice=lattice, layer=layer, variances=np.maximum(variances, 1e-30))

    def pressure_precision(self, force: float, weights: np.ndarray) -> np.ndarray:
        """A wide prior for a pressure that only the equations see, in a flow of this force."""
        sizes = np.r_[np.full(self.layer.first_gaussian, 10.0), self.lattice.sizes]
        needed = self._typical(weights[0]).max(axis=0)
        return 1 / np.maximum((10 * force * sizes) ** 2, 100 * needed)

    def penalty(
        self, unknowns: Unknowns, weights: np.ndarray, viscosity: float, drawn: bool = False
    ) -> Penalty:
        """Readings cannot tell one creeping flow from the next, so the viscosity's logarithm may be
        `drawn` down towards the usual one, with a standard deviation of one."""
        excess = viscosity * max(np.log(viscosity / USUAL_VISCOSITY), 0) * drawn
        strength = np.pad(self.stiffness, [(1 - unknowns.eliminates_pressure, 0), (0, 0), (0, 0)])
        return Penalty(
            unknowns.vector_of(weights, excess),
            1 / unknowns.vector_of(self.variances, max(viscosity, USUAL_VISCOSITY) ** 2),
            self._changes,
            np.concatenate(strength),
        )

    def revise(
        self, evidence: Evidence, unknowns: Unknowns, weights: np.ndarray, stiffest: float
    ) -> None:
        by_head = (len(unknowns.heads), *self.stiffness.shape[1:])
        units = Strain(*(unknowns.weights_of(part) for part in evidence.unknowns))
        edges = Strain(*(part.reshape(by_head)[-len(self.stiffness) :] for part in evidence.rows))
        self.tuned = self._revise_units(units, weights) + self._revise_edges(
            edges, weights, stiffest
        )

    def _revise_units(self, strain: Strain, weights: np.ndarray) -> float:
        (found, expected), (members, coarser, nearby) = strain, self._pools
        levels = np.log(self.variances) @ (members / members.sum(axis=0))
        least = np.where(coarser < 0, np.log(1e-10), levels[..., coarser] + np.log(_STEEPEST))
        lift = np.exp(np.maximum(least - levels, 0))
        by_level = np.exp(
            slack(found @ members, expected @ members, _LEVEL_DOUBT, lift) @ members.T
        )
        to_mean = np.exp(levels @ members.T) / self.variances
        by_place = np.exp(
            slack(found / by_level @ nearby, expected @ nearby, _PLACE_DOUBT, to_mean)
        )
        # Whatever the readings say, the equations may need a unit: never hold it below that,
        # and leave ample room on a level where the readings have no say.
        undecided = np.exp(-np.abs(expected @ members))
        needed = self._typical(weights) * (3 + 30 * undecided @ members.T)
        self.variances = np.maximum(self.variances * by_level * by_place, needed)
        return float(np.sum(1 - undecided))

    def _revise_edges(self, strain: Strain, weights: np.ndarray, stiffest: float) -> float:
        found, expected = (part @ self._along for part in strain)
        revised = self.stiffness / np.exp(slack(found, expected, _EDGE_DOUBT))
        # Likewise an edge is never stiffer than the flow along it can bear.
        changes = (weights[1:] @ self._changes.T) ** 2 @ self._along / self._along.sum(axis=0)
        needed = changes * (3 + 300 * np.exp(-np.abs(expected) / 0.1))
        self.stiffness = np.minimum(revised, 1 / (1 / stiffest + needed))
        return float(np.sum(-np.expm1(-np.abs(expected))) / 9)  # `_along` counts a step nine times

    def _typical(self, weights: np.ndarray) -> np.ndarray:
        """The mean square of the weights near each, on its level."""
        nearby = self._pools[2]
        return weights**2 @ nearby / nearby.sum(axis=0)

    @cached_property
    def _pools(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each level's units, the level above each, and how near the units of a level are."""
        lattice, first = self.lattice, self.layer.first_gaussian
        corners = self.layer.first_monomial // 2
        degrees = np.maximum(POWERS.sum(axis=1) - 1, 0)
        level = np.r_[np.repeat(np.arange(corners), 2), corners + degrees][:first]
        coarsest = level.max(initial=-1) + 1
        level = np.r_[level, coarsest + lattice.levels]
        numbers = np.arange(level.max() + 1)
        nearby = (level[:, None] == level).astype(float)
        apart = sum((axis[:, None] - axis) ** 2 for axis in lattice.indices.T)
        nearby[first:, first:] *= np.exp(-np.minimum(apart / (2 * 1.5**2), 50))
        coarser = np.where(numbers > coarsest, numbers - 1, -1)
        return (level[:, None] == numbers).astype(float), coarser, nearby

    @cached_property
    def _changes(self) -> np.ndarray:
        """The change in u, then in v, over each step, scaled so that squares sum to an integral."""
        starts, ends, _ = self.steps
        names = "uv" if self.layer.curl else "u"
        before, after = (self.layer.responses(places, names) for places in (starts, ends))
        lengths = np.linalg.norm(ends - starts, axis=1)
        return np.concatenate([((after[n] - before[n]) / np.sqrt(lengths)).T for n in names])

    @cached_property
    def _along(self) -> np.ndarray:
        """How near the steps of one side are to each other."""
        sides = self.steps[2]
        apart = np.subtract.outer(np.arange(len(sides)), np.arange(len(sides)))
        near = (sides[:, None] == sides) * np.exp(-0.5 * np.minimum(apart / 3.6, 9) ** 2)
        return np.kron(np.eye(2 if self.layer.curl else 1), near)


def _orders(layer: Layer) -> np.ndarray:
    """As (heads, 1): one for the stream function and its pressure, which are the smoother."""
    return np.array([[layer.curl and head in ("p", "psi")] for head in layer.heads], dtype=int)
