"""From the last Gauss–Newton matrix of a fit to a network with error bars."""

import numpy as np

from flowmend.flow.network import Network
from flowmend.flow.state import State

_FEW = 40  # values, at which the variance doubles


def network_of(
    state: State, shortfall: float, viscosity_known: bool, random: np.random.Generator
) -> Network:
    """The network, with the variance of its velocity multiplied by `shortfall`."""
    unknowns, covariances = state.unknowns, state.step.covariances
    covariance = covariances[0] if unknowns.whole else np.mean(covariances[:-1], axis=0)
    size = unknowns.units * (unknowns.modes if unknowns.whole else 1)
    parts = [slice(head * size, (head + 1) * size) for head in range(len(unknowns.heads))]
    by_head = [covariance[part, part].copy() for part in parts]
    if unknowns.eliminates_pressure:
        assert state.physics
        by_head.insert(0, state.physics.pressure_covariance(covariance))
    if not viscosity_known and unknowns.whole and state.physics:
        # The matrix overrates what it knows of such a viscosity: allow for an error of its size.
        doubt = max(state.viscosity, np.sqrt(covariance[-1, -1]))
        step = covariance[-1] / covariance[-1, -1] * doubt
        pressure = (state.physics.outcome(step)[0] - state.physics.outcome(0 * step)[0])[0].ravel()
        by_head[0] += np.outer(pressure, pressure)
    roots = np.array([state.setting.device.root(matrix) for matrix in by_head])
    roots *= np.sqrt(_widening(state))
    shares = np.ones(unknowns.shape[:2])
    if unknowns.whole:
        roots[1:] *= np.sqrt(shortfall)
    else:
        shares = _shares(state, roots, random) * _widening(state)
        shares[1:] *= max(shortfall / shares[1:].mean(), 1)
    if state.setting.learned:
        _add_missing_flow(state, roots, 1 - 1 / shortfall, random)
    roots[np.abs(roots) < 1e-20] = 0  # which would be subnormal in single-precision products
    timeline = state.setting.timeline
    return Network(state.layer, timeline, state.weights, roots.astype(np.float32), shares)


def viscosity_std(state: State) -> float:
    load = state.unknowns.vector_of(np.zeros(state.unknowns.shape), 1.0)
    variance = state.step.solve(load, tolerance=0.1)[-1] * _widening(state)
    return float(np.hypot(np.sqrt(variance), state.viscosity_bias * state.viscosity))


def sample_places(state: State, count: int, random: np.random.Generator) -> np.ndarray:
    """Places drawn evenly from the fluid."""
    areas = state.terms.areas
    return random.choice(state.terms.momentum.places, count, p=areas / areas.sum())


def _widening(state: State) -> float:
    """The factor on variances for the prior's own, which the same readings chose.

    Where a few readings decide the flow, they cannot tell its finer part from noise either.
    """
    freedom = state.freedom.sum()
    count = max(sum(misfit.moments.samples.sum() for misfit in state.misfits.values()), 10)
    doubt = _FEW / count * min(4 * freedom / count, 1)
    return min(1 + state.prior.tuned / max(freedom, 1), 2.0) * (1 + doubt)


def _add_missing_flow(
    state: State, roots: np.ndarray, share: float, random: np.random.Generator
) -> None:
    """Raise the velocity's variance by a share, in the shapes of the modes' own fields.

    What the modes miss lies where the flow is lively. What noise causes lies along the edges.
    """
    layer, places = state.layer, sample_places(state, 400, random)
    responses, units = layer.responses(places, layer.form.axes), len(layer)
    for head in {layer.head_of(name) for name in responses}:
        response = np.hstack([of for name, of in responses.items() if layer.head_of(name) == head])
        fields, modes = state.weights[head, 1:], len(roots[head]) // units
        shapes = fields / (np.linalg.norm(fields @ response, axis=1, keepdims=True) + 1e-300)
        size = np.sum((roots[head].reshape(-1, units) @ response) ** 2) / (modes * len(shapes))
        added = np.kron(np.eye(modes), shapes * np.sqrt(share * size))
        device = state.setting.device
        # Where missing flow is most of the variance, the misfit has already set its size.
        covariance = device.gram(np.vstack([roots[head], added]).T) / (1 + share**3)
        roots[head] = device.root(covariance)


def _shares(state: State, roots: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Scale the blocks' covariance, mode by mode, to a random draw from the exact posterior."""
    assert state.physics
    load, completed = state.physics.draw(random)
    load += state.step.penalty.draw(random)
    for misfit, variance in zip(state.misfits.values(), state.variances, strict=True):
        load += misfit.draw(random) / np.sqrt(variance)
    draw = completed(state.step.solve(-load, tolerance=0.1))

    drawn, expected = np.zeros(draw.shape[:2]), np.zeros((len(draw), 1))
    places, fields = sample_places(state, 400, random), state.layer.form.fields
    for name, response in state.layer.responses(places, fields).items():
        head = state.layer.head_of(name)
        drawn[head] += ((draw[head] @ response) ** 2).sum(axis=1)
        expected[head] += ((roots[head] @ response) ** 2).sum()
    return np.divide(drawn, expected, out=np.ones_like(drawn), where=expected > 0)
