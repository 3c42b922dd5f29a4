"""Where the network needs more units: where readings or equations are missed."""

import numpy as np

from flowmend.flow.lattice import Lattice
from flowmend.flow.polynomials import Polynomials
from flowmend.flow.state import State
from flowmend.flow.volume import Spectrum

_LEAST = 0.3  # of the units, that one round of growth adds
_SHARE = 0.7  # of the misfit, that one round of growth sets out to remove
_COST = {2: 1.0, 3: 1.6, 4: 1.8, 5: 2.2, 6: 2.6, 7: 3.0}  # by which so many heads divide the units


def unexplained(state: State) -> np.ndarray:
    """For each cell, the pattern left in its readings; all zero if noise could explain it."""
    lattice, places = state.lattice, state.setting.observations.places
    if isinstance(lattice, Spectrum):
        return np.full(len(lattice.grid), _unheard(state, lattice))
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


def _unheard(state: State, spectrum: Spectrum) -> float:
    """What the next polynomials, which are nearly orthogonal, would explain beyond chance."""
    more = Polynomials(
        spectrum.finer(100).indices[len(spectrum) :], spectrum.halves, state.layer.form
    )
    shapes = more.responses(state.setting.observations.places, "p")["p"]
    excess = np.zeros(state.unknowns.modes)
    for misfit, variance in zip(state.misfits.values(), state.variances, strict=True):
        counts = shapes**2 @ (np.einsum("pkk->pk", misfit.moments.gram) * misfit.used[:, None])
        squares = (shapes @ misfit.excess(state.weights)) ** 2 / (variance * counts + 1e-300)
        excess += (squares - 1).sum(axis=0)
    return float(excess.max() > 4 * np.sqrt(2 * len(more) * len(state.misfits)))


def unbalanced(state: State) -> np.ndarray:
    """For each cell, the squared residual of the equations and the boundary conditions."""
    terms, weights, viscosity = state.terms, state.weights, state.viscosity
    parts = [
        (terms.momentum, terms.force(viscosity) ** -2),
        *((term, 1.0) for term in terms.boundaries),
    ]
    cells = np.concatenate([term.cells for term, _ in parts])
    strains = [scale * terms.strain(term, weights, viscosity) for term, scale in parts]
    return np.bincount(cells, np.concatenate(strains), len(terms.lattice))


def finer(state: State, misses: list[np.ndarray], most_units: int) -> Lattice | Spectrum:
    """Split the cells that hold most of each miss. Returns the same lattice if there is no call."""
    lattice, unknowns = state.lattice, state.unknowns
    # Work grows as modes × (heads × units)³.
    most = most_units * min(1, 14 / unknowns.modes) ** (1 / 3) / _COST[len(state.layer.heads)]
    room = min(int(most) - unknowns.units, unknowns.units)
    shares = sum((miss / miss.sum() for miss in misses if miss.any()), np.zeros(len(lattice.grid)))
    if not shares.any() or room < len(lattice) / 8:
        return lattice
    if isinstance(lattice, Spectrum):
        return lattice.finer(room)
    order = np.argsort(-shares)
    count = np.searchsorted(np.cumsum(shares[order]), _SHARE * shares.sum()) + 1
    grown = lattice.split(order[:count], room)
    # A round costs as much however little it adds.
    least = min(int(_LEAST * len(lattice)), room)
    if len(grown) < len(lattice) + least:
        grown = lattice.split(order[shares[order] > 0], least)
    return grown
