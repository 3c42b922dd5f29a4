"""Where the network needs more units: where readings or equations are missed."""

import numpy as np

from flowmend.flow.lattice import Lattice
from flowmend.flow.state import State

_LEAST = 0.3  # of the units, that one round of growth adds
_SHARE = 0.7  # of the misfit, that one round of growth sets out to remove


def unexplained(state: State) -> np.ndarray:
    """For each cell, the pattern left in its readings; all zero if noise could explain it."""
    lattice, places = state.lattice, state.setting.observations.places
    cells = lattice.leaves(places)
    quarters = 4 * cells + (places > lattice.centres[cells]) @ [1, 2]
    excess, bins = np.zeros(4 * len(lattice)), 0
    for misfit, variance in zip(state.misfits.values(), state.variances, strict=True):
        counts = np.einsum("pkk->kp", misfit.moments.gram) * misfit.used
        for left, count in zip(misfit.excess(state.weights).T, counts, strict=True):
            total, weight = (np.bincount(quarters, part, len(excess)) for part in (left, count))
            read = weight > 1e-9
            excess[read] += total[read] ** 2 / (variance * weight[read]) - 1
            bins += read.sum()
    significant = excess.sum() > 3 * np.sqrt(2 * bins) + 10
    return np.maximum(excess.reshape(-1, 4).sum(axis=1), 0) * significant


def unbalanced(state: State) -> np.ndarray:
    """For each cell, the squared residual of the equations and the boundary conditions."""
    lattice, terms, weights, viscosity = state.lattice, state.terms, state.weights, state.viscosity
    parts = [
        (terms.momentum, terms.force(viscosity) ** -2),
        *((term, 1.0) for term in terms.boundaries),
    ]
    cells = np.concatenate([term.cells for term, _ in parts])
    strains = [scale * terms.strain(term, weights, viscosity) for term, scale in parts]
    return np.bincount(cells, np.concatenate(strains), len(lattice))


def finer(state: State, misses: list[np.ndarray], most_units: int) -> Lattice:
    """Split the cells that hold most of each miss. Returns the same lattice if there is no call."""
    lattice, unknowns = state.lattice, state.unknowns
    # Work grows as modes × (heads × units)³.
    most = most_units * min(1, 14 / unknowns.modes) ** (1 / 3) / (1 if state.layer.curl else 1.6)
    room = min(int(most) - unknowns.units, unknowns.units)
    shares = sum((miss / miss.sum() for miss in misses if miss.any()), np.zeros(len(lattice)))
    if not shares.any() or room < len(lattice) / 8:
        return lattice
    order = np.argsort(-shares)
    count = np.searchsorted(np.cumsum(shares[order]), _SHARE * shares.sum()) + 1
    grown = lattice.split(order[:count], room)
    # A round costs as much however little it adds.
    least = min(int(_LEAST * len(lattice)), room)
    if len(grown) < len(lattice) + least:
        grown = lattice.split(order[shares[order] > 0], least)
    return grown
