"""A fit under way: the network as it stands, and the moves that improve it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flowmend.flow.edges import Edges
from flowmend.flow.gaussians import Gaussians, Rings
from flowmend.flow.lattice import Lattice
from flowmend.flow.layer import Layer
from flowmend.flow.misfit import Misfit, Moments, noise_of
from flowmend.flow.observations import Observations
from flowmend.flow.physics import Physics
from flowmend.flow.polynomials import Polynomials
from flowmend.flow.prior import USUAL_VISCOSITY, Prior
from flowmend.flow.terms import Terms
from flowmend.flow.timeline import Timeline
from flowmend.flow.trust import Trust
from flowmend.flow.unknowns import Unknowns
from flowmend.flow.volume import Spectrum
from flowmend.solve.device import Device
from flowmend.solve.gauss_newton import Step, Strain

_WIDTH = 1.2  # of a Gaussian, in cells
_LONGEST_STEP = 0.5  # of the speed
_FACTORS = np.array([0.12, 3.0])  # the least and the most by which a step may change the viscosity


@dataclass
class Setting:
    """What the states of one fit share."""

    observations: Observations
    edges: Edges
    timeline: Timeline
    amplitudes: np.ndarray  # roughly, the velocity in each mode
    viscosity: float | None
    used: np.ndarray  # the places that are not held out
    device: Device
    review: Callable[["State"], bool]  # which may `reweigh` a state, and says if that matters
    across: int = 8  # cells, in the first lattice
    learned: bool = False  # whether the modes came from the readings

    @cached_property
    def moments(self) -> dict[str, Moments]:
        modes = self.timeline.at(self.observations.times)
        return {name: Moments(column, modes) for name, column in self.observations.columns.items()}


def layer_on(lattice: Lattice | Spectrum, edges: Edges, leaky: bool = False) -> Layer:
    form = replace(edges.form, leaky=leaky)
    if isinstance(lattice, Spectrum):
        return Polynomials(lattice.indices, lattice.halves, form)
    corners = np.reshape([(*c.source, c.inwards) for c in edges.singular if not leaky], (-1, 3))
    kind = Gaussians if form.space == "plane" else Rings
    return kind(corners, lattice.centres, _WIDTH * lattice.sides, form)


class State:
    step: Step  # the latest
    unknowns: Unknowns
    _alone: tuple[np.ndarray, np.ndarray, np.ndarray]  # weights, variances and freedom
    misfits: dict[str, Misfit]
    weights: np.ndarray  # (heads, modes, units)

    def __init__(self, setting: Setting, aspect: Any, leaky: bool = False) -> None:
        self.setting, self.used = setting, setting.used
        self.viscosity = setting.viscosity or USUAL_VISCOSITY
        self.variances = np.full(len(setting.moments), 0.1)  # of each column's noise
        self.freedom = np.zeros(len(setting.moments))  # the parameters that each pays for
        self.trust, self.retimings = Trust(leaky), 0
        self.physics: Physics | None = None
        lattice = setting.edges.first_lattice(aspect, setting.across)
        layer = layer_on(lattice, setting.edges, leaky)
        self.prior = Prior.first(lattice, layer, setting.edges.unknown, setting.amplitudes)
        self.weights = np.zeros(self.prior.variances.shape)
        self._lay_out()

    @property
    def lattice(self) -> Lattice | Spectrum:
        return self.prior.lattice

    @property
    def layer(self) -> Layer:
        return self.prior.layer

    @cached_property
    def terms(self) -> Terms:
        modes = self._modes()
        pace = float(np.sqrt(np.mean((modes[-1][:, 1:] @ self.setting.amplitudes[1:]) ** 2)))
        gauged = not self.unknowns.eliminates_pressure
        return Terms.on(self.lattice.grid, self.layer, self.setting.edges, modes, pace, gauged)

    @property
    def imbalance(self) -> float:
        return self.terms.imbalance(self.weights, self.viscosity)

    @property
    def information(self) -> float:
        """The total precision of the velocity readings."""
        velocity = np.array([name in self.layer.form.axes for name in self.misfits])
        counts = np.array([misfit.moments.samples.sum() for misfit in self.misfits.values()])
        return float(counts[velocity].sum() / self.variances[velocity].mean())

    @property
    def error(self) -> float:
        """About the error in the velocity vector that the noise causes."""
        return float(np.sqrt(len(self.layer.form.axes) * self.freedom.sum() / self.information))

    @property
    def viscosity_bias(self) -> float:
        """As a share of it. What the network cannot balance is a pattern, which does not average
        out as noise does."""
        return 0.6 * self.imbalance

    @property
    def viscosity_doubt(self) -> float:
        """About its relative error, without a solve."""
        return np.sqrt(self.step.covariances[-1][-1, -1]) / self.viscosity + self.viscosity_bias

    @property
    def creep(self) -> float:
        """From zero to one, how far friction outweighs the inertia that alone can tell the
        viscosity. Such a flow is linear in one over the viscosity."""
        free = self.setting.viscosity is None and self.unknowns.eliminates_pressure
        return self.terms.friction(self.weights, self.viscosity) if free else 0.0

    def grow(self, lattice: Lattice | Spectrum) -> None:
        layer = layer_on(lattice, self.setting.edges, self.layer.form.leaky)
        self.weights = np.pad(self.weights, [(0, 0), (0, 0), (0, len(layer) - len(self.layer))])
        self.prior = self.prior.grown(lattice, layer)
        self.trust.restart()
        self._lay_out()

    def use_all_readings(self) -> None:
        self.used = np.ones_like(self.used)
        self.misfits = {name: misfit.of_all() for name, misfit in self.misfits.items()}

    def reweigh(self, observations: Observations) -> None:
        """Go on with the same places and times, but other weights on their readings."""
        self.setting.observations = observations
        del self.setting.moments
        self._read()

    def retime(self, timeline: Timeline, mix: np.ndarray) -> None:
        """Go on with slightly different modes, in which the weights are `mix` times the old."""
        self.setting.timeline, self.weights = timeline, mix @ self.weights
        self._alone = mix @ self._alone[0], *self._alone[1:]
        self.retimings += 1
        self.terms = replace(self.terms, modes=self._modes())
        self.reweigh(self.setting.observations)

    def smooth(self, revisions: int) -> None:
        """Fit the readings without the equations."""
        while True:
            self._solve(revisions)
            self.weights = self.weights + self.unknowns.weights_of(self.step.step)
            if not self.setting.review(self):
                break
        self._alone = self.weights, self.variances, self.freedom

    def couple(self) -> None:
        """Make ready for the equations."""
        alone, self.unknowns = self.unknowns, replace(self.unknowns, coupled=True)
        if self.unknowns.whole != alone.whole:
            self._read()

    def improve(self, revisions: int) -> float:
        """Take one Gauss–Newton step with the equations. Returns its size, as a speed."""
        terms, trust = self.terms, self.trust
        infer, power = self.setting.viscosity is None, self.creep
        rows = trust.rows(terms, self.weights, self.viscosity, infer, power)
        self.physics = None  # free the last step's matrices before the next are formed
        vars(self).pop("step", None)
        self.physics = Physics(
            rows,
            terms.modes,
            self.weights,
            self.prior.pressure_precision(terms.force(self.viscosity), self.weights),
            self.unknowns,
            self.setting.device,
        )
        self._solve(revisions)
        # A relative step s changes the viscosity by the factor 1 + s / (1 − power s).
        least, most = (_FACTORS - 1) / (1 + power * (_FACTORS - 1)) * self.viscosity
        step = self.step.within(least, most)
        change, left = self.physics.outcome(step)
        trust.expect(left)
        size = terms.speed(change)
        share = _LONGEST_STEP / max(size, _LONGEST_STEP)
        shrink = 1 - power * share * step[-1] / self.viscosity
        change[0] /= shrink
        self.weights = self.weights + share * change
        self.viscosity += float(share * step[-1] / shrink)
        if not np.isfinite(self.weights).all():
            raise FloatingPointError("the weights are no longer finite")
        return size

    def revise_trust(self) -> None:
        most = float(np.clip(self.information, 1e4, 1e9))  # past which rounding would rule
        if self.unknowns.whole:
            self.trust.revise(self._evidence.constraints, 10 * most)
        else:  # blocks by mode cannot weigh the equations' evidence
            self.trust.revise(self.sacrifice, most)

    @property
    def sacrifice(self) -> Strain:
        """How much misfit the equations have added to that of the readings alone, in variances.

        True equations take away parameters that fitted noise, and add no more than their number.
        """
        weights, variances, freedom = self._alone
        newer = len(self.layer) - weights.shape[-1]
        errors = self._errors(np.pad(weights, [(0, 0), (0, 0), (0, newer)]))
        return Strain(((self._errors(self.weights) - errors) / variances).sum(), 2 * freedom.sum())

    def _modes(self) -> list[np.ndarray]:
        timeline = self.setting.timeline
        return [timeline.at(timeline.instants(), n) for n in range(2 if timeline.span else 1)]

    def _solve(self, revisions: int) -> None:
        """Solve the linearised problem, each revision retuning the prior and the noise to it."""
        unknowns = self.unknowns
        constraints = self.physics.squares() if self.physics else None
        readings = [misfit.squares(self.weights) for misfit in self.misfits.values()]
        drawn = self.setting.viscosity is None
        for _ in range(max(revisions, 1)):
            vars(self).pop("step", None)
            penalty = self.prior.penalty(unknowns, self.weights, self.viscosity, drawn)
            self.step = Step(
                unknowns.blocks, constraints, penalty, readings, self.variances, self.setting.device
            )
            weights = self.weights + unknowns.weights_of(self.step.step)
            if revisions:
                self._evidence = self.step.evidence()
                self.freedom = self._evidence.freedom
                self.prior.revise(self._evidence, unknowns, weights, 100 * self.information)
            self._estimate_noise(weights)

    def _lay_out(self) -> None:
        moments, layer = self.setting.moments, self.layer
        shape = layer.heads, len(self.setting.timeline), len(layer)
        self.unknowns = Unknowns(*shape, "p" not in moments, coupled=self.physics is not None)
        vars(self).pop("terms", None)
        self._responses = self.setting.observations.responses(layer, moments)
        self._read()

    def _read(self) -> None:
        shared = self.used, self.unknowns, self.setting.device
        self.misfits = {
            name: Misfit(self.layer.head_of(name), moments, self._responses[name], *shared)
            for name, moments in self.setting.moments.items()
        }

    def _errors(self, weights: np.ndarray) -> np.ndarray:
        return np.array([misfit.errors(weights) @ self.used for misfit in self.misfits.values()])

    def _estimate_noise(self, weights: np.ndarray) -> None:
        self.variances = noise_of(self.misfits, weights, self.freedom, self.variances)
