"""The first part of a fit, on the readings alone: it chooses the network's shape and size."""

import numpy as np

from flowmend.flow import growth
from flowmend.flow.state import Setting, State

_NOTICEABLE = 0.01  # of the speed: less flow through the plane than this is left as noise


def first_aspect(ring: np.ndarray) -> float:
    width, height = np.ptp(ring, axis=0)
    return float((width / height) ** 0.6)


def smoothed(setting: Setting, most_units: int, tolerance: float) -> State:
    """A network that leaves no pattern in the readings, or the largest that is allowed."""

    def begun(aspect: float, curl: bool) -> State:
        state = State(setting, aspect, curl)
        state.smooth(3)
        return state

    aspect = first_aspect(setting.edges.rings[0])
    state = begun(aspect, curl=True)
    if abs(np.log((better := _aspect(state, aspect)) / aspect)) > 0.5:
        state = begun(aspect := better, curl=True)
    sources = _Sources(state)
    while True:
        lattice = state.lattice
        if np.sqrt(state.variances.max()) > tolerance:
            lattice = growth.finer(state, [growth.unexplained(state)], most_units)
        # While there is growth to come, some of what looks like a source is missing detail.
        if state.layer.curl and sources.share(state) > (0 if lattice is state.lattice else 0.2):
            state = begun(aspect, curl=False)
        elif lattice is state.lattice:
            return state
        else:
            state.grow(lattice)
            state.smooth(2)


def _aspect(state: State, usual: float) -> float:
    """The shape of cell that suits the flow: long in the direction in which it changes slowly."""
    places = state.setting.observations.places
    keys = [("psi", 2, 0), ("psi", 1, 1), ("psi", 0, 2)]
    features = state.layer.features(places[:: len(places) // 300 + 1], keys).values()
    smooth = slice(state.layer.first_monomial, None)
    xx, xy, yy = (np.sum((state.weights[1, :, smooth] @ f[smooth]) ** 2) + 1e-12 for f in features)
    return float(np.clip(((yy + xy) / (xx + xy)) ** 0.375, usual / 2.5, usual * 2.5))


class _Sources:
    """Tests whether fluid enters and leaves the plane, which no stream function can show."""

    def __init__(self, state: State) -> None:
        self._slopes: list[np.ndarray] = []
        if {"u", "v"} <= state.misfits.keys():
            places = state.setting.observations.places
            slopes = state.layer.features(places, [("psi", 1, 0), ("psi", 0, 1)]).values()
            self._slopes = [slope[state.layer.first_monomial :] for slope in slopes]

    def share(self, state: State) -> float:
        """How much of the misfit a potential would explain; zero unless clearly and noticeably."""
        if not self._slopes:
            return 0.0
        misfits = [state.misfits[name] for name in "uv"]
        counts = [
            np.einsum("pkk->p", m.moments.gram) * m.used / state.unknowns.modes for m in misfits
        ]
        gram, load = 0, 0
        for slope, count, misfit in zip(self._slopes, counts, misfits, strict=True):
            gram += state.setting.device.gram(slope * np.sqrt(count))
            load += slope @ misfit.excess(state.weights)
        ridge = np.diag(np.diagonal(gram)) * 1e-9 + 1e-12 * np.eye(len(gram))
        explained = np.vdot(load, np.linalg.solve(gram + ridge, load))
        total = sum(misfit.errors(state.weights) @ misfit.used for misfit in misfits)
        samples = sum(misfit.moments.samples @ misfit.used for misfit in misfits)
        by_chance = np.size(load) * max(state.variances[:2].max(), total / samples)
        clear = explained > 3 * by_chance and explained > _NOTICEABLE**2 * np.sum(counts)
        return float(explained / total) if clear else 0.0
