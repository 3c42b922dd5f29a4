"""The first part of a fit, on the readings alone: it chooses the network's shape and size."""

from typing import Any

import numpy as np

from flowmend.flow import growth
from flowmend.flow.state import Setting, State
from flowmend.flow.volume import Spectrum

_POTENTIALS = 160
_NOTICEABLE = 0.01  # of the speed: less flow through the plane than this is left as noise


def smoothed(setting: Setting, most_units: int, tolerance: float) -> State:
    """A network that leaves no pattern in the readings, or the largest that is allowed."""

    def begun(aspect: Any, leaky: bool = False) -> State:
        state = State(setting, aspect, leaky)
        state.smooth(3)
        return state

    aspect = setting.edges.usual_aspect
    state = begun(aspect)
    if (
        state.freedom.sum() > 15
        and np.abs(np.log((better := _aspect(state, aspect)) / aspect)).max() > 0.5
    ):
        state = begun(aspect := better)
    while True:
        lattice = state.lattice
        if np.sqrt(state.variances.max()) > tolerance:
            lattice = growth.finer(state, [growth.unexplained(state)], most_units)
        # While there is growth to come, some of what looks like a source is missing detail.
        if _through_plane(state) > (0 if lattice is state.lattice else 0.2):
            state = begun(aspect, leaky=True)
        elif lattice is state.lattice:
            return state
        else:
            state.grow(lattice)
            state.smooth(2)


def _aspect(state: State, usual: Any) -> Any:
    """The shape of cell that suits the flow: long in the direction in which it changes slowly."""
    places = state.setting.observations.places
    places, lattice = places[:: len(places) // 300 + 1], state.lattice
    if isinstance(lattice, Spectrum):
        slopes = state.layer.features(places, [state.layer.source("u", by)[1] for by in "xyz"])
        sizes = [np.linalg.norm(state.weights[1:] @ of) + 1e-12 for of in slopes.values()]
        shares = np.sqrt(lattice.halves * sizes)
        shares = np.clip(shares / np.cbrt(shares.prod()), usual / 2.5, usual * 2.5)
        return shares / np.cbrt(shares.prod())
    keys = [("psi", 2, 0), ("psi", 1, 1), ("psi", 0, 2)]
    features = state.layer.features(places, keys).values()
    smooth = slice(state.layer.first_monomial, None)
    xx, xy, yy = (np.sum((state.weights[1, :, smooth] @ f[smooth]) ** 2) + 1e-12 for f in features)
    return float(np.clip(((yy + xy) / (xx + xy)) ** 0.375, usual / 2.5, usual * 2.5))


def _through_plane(state: State) -> float:
    """The share of the misfit that a potential would explain; zero unless clear and noticeable.

    Fluid that enters or leaves the plane has one, and no stream function can show it.
    """
    form = state.layer.form
    if form.space != "plane" or form.leaky or not {"u", "v"} <= state.misfits.keys():
        return 0.0
    u, v, modes = state.misfits["u"], state.misfits["v"], state.unknowns.modes
    samples = sum(misfit.moments.samples @ state.used for misfit in (u, v))
    # The coarsest units come first. Take no more than the readings can test.
    first = state.layer.first_monomial + 1
    some = slice(first, first + min(int(samples / (8 * modes)) + 1, _POTENTIALS))
    gram, load = 0, 0
    # A unit's gradient is its curl turned by a right angle.
    for misfit, slope in ((u, -v.features.dense(some)), (v, u.features.dense(some))):
        counts = np.einsum("pkk->p", misfit.moments.gram) * state.used / modes
        gram += state.setting.device.gram(slope * np.sqrt(counts))
        load += slope @ misfit.excess(state.weights)
    ridge = np.diag(np.diagonal(gram) * 1e-9 + 1e-12)
    explained = np.vdot(load, np.linalg.solve(gram + ridge, load))
    total = sum(misfit.errors(state.weights) @ state.used for misfit in (u, v))
    spare = samples - np.size(load) - state.freedom.sum()
    if spare < 50 or explained < _NOTICEABLE**2 * samples:
        return 0.0
    by_chance = np.size(load) * (total - explained) / spare
    return float(explained / total) * (explained > by_chance * (2 + 10 / np.sqrt(np.size(load))))
