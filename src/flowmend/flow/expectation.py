"""What a fit would expect of a flow before any reading, given the equations linearised about it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from flowmend.flow.prior import Prior
from flowmend.flow.scales import Scales
from flowmend.flow.state import State
from flowmend.solve.gauss_newton import Squares, Step

_GROUPS = (0, 1, 3, 5)  # the first mode of each; waves come in pairs, and the rest are alike


@dataclass(frozen=True, eq=False)
class Expectation:
    """The prior of a finished fit, over the weights of one mode in time."""

    state: State
    scales: Scales
    plenty: float = 1.0  # the information in that fit's readings, over that in those foreseen

    def roots(self) -> list[tuple[np.ndarray, int]]:
        """For each group of modes, R with R.T @ R the covariance of one, and how many there are.

        A fit to fewer readings cannot tune its prior as far from the one that it starts with, so
        the first's covariance is then added to that of the tuned prior.
        """
        state = self.state
        by_mode = self._by_mode(state.prior)
        if self.plenty > 1:
            by_mode += self._by_mode(
                Prior.first(state.lattice, state.layer, state.prior.steps, state.setting.amplitudes)
            )
        edges = [*(start for start in _GROUPS if start < len(by_mode)), len(by_mode)]
        root = state.setting.device.root
        return [(root(by_mode[a:b].mean(axis=0)), b - a) for a, b in pairwise(edges)]

    def responses(self, places: np.ndarray, fields: Iterable[str]) -> dict[str, np.ndarray]:
        """What each weight adds to each field, as (weights, places). Both are in SI."""
        layer, unknowns = self.state.layer, self.state.unknowns
        result = {}
        for name, response in layer.responses(self.scales.place(places), fields).items():
            by_head = np.zeros((len(unknowns.heads), *response.shape))
            by_head[layer.head_of(name) - unknowns.eliminates_pressure] = response
            result[name] = by_head.reshape(-1, len(places)) * self.scales.unit(name)
        return result

    @cached_property
    def _equations(self) -> Squares:
        """Fewer readings hold them less firmly, but not where the network's miss sets the limit."""
        assert self.state.physics
        trust, squares = self.state.trust, self.state.physics.squares()
        slack = 1 + (self.plenty - 1) * min(np.median(trust.firmness) / trust.level, 1)
        return Squares(0 * squares.gradient, squares.times, [b / slack for b in squares.blocks])

    def _by_mode(self, prior: Prior) -> np.ndarray:
        state, unknowns = self.state, self.state.unknowns
        penalty = prior.penalty(unknowns, state.weights, state.viscosity)
        centred = replace(penalty, offset=0 * penalty.offset)
        unread = Squares(0 * penalty.offset, np.zeros_like, [np.zeros(())] * len(unknowns.blocks))
        step = Step(
            unknowns.blocks, self._equations, centred, [unread], np.ones(1), state.setting.device
        )
        if not unknowns.whole:
            return np.array(step.covariances[:-1])
        index = np.arange(len(unknowns) - 1).reshape(-1, unknowns.modes, unknowns.units)
        own = index.swapaxes(0, 1).reshape(unknowns.modes, -1)
        return step.covariances[0][own[:, :, None], own[:, None, :]]
