"""What a fit leaves of each single reading."""

from dataclasses import dataclass

import numpy as np

from flowmend.flow.ledger import Ledger
from flowmend.flow.state import State

_CHUNK = 1 << 15
_FEW = 800  # readings, among which one can pull the fit far towards itself


@dataclass(frozen=True)
class Residuals:
    """Of one column, at some rows of a ledger."""

    fitted: np.ndarray
    misses: np.ndarray  # reading minus fit; NaN where nothing was read
    squares: np.ndarray  # of the misses, each scaled to have the variance of its noise
    freedom: float  # the parameters that the column pays for

    @classmethod
    def of(
        cls, state: State, ledger: Ledger, name: str, rows: slice, weights: np.ndarray | None
    ) -> "Residuals":
        """`weights` are those of all rows in the fit, where they differ."""
        misfit, place, time = state.misfits[name], ledger.place[rows], ledger.time[rows]
        fields = misfit.fields(state.weights)
        if len(ledger.times) == 1:
            fitted = fields[:, 0][place]
        else:
            modes, fitted = state.setting.timeline.at(ledger.times), np.empty(len(place))
            fields = np.ascontiguousarray(fields)
            for part in (slice(start, start + _CHUNK) for start in range(0, len(place), _CHUNK)):
                fitted[part] = np.einsum("nk,nk->n", fields[place[part]], modes[time[part]])
        misses = ledger.values(name, rows) - fitted
        if name == "p" and np.isfinite(misses).any():  # one wrong tap moves the level for all
            misses -= np.nanmedian(misses)
        number, count = list(state.misfits).index(name), misfit.moments.samples.sum()
        freedom, squares = float(state.freedom[number]), misses**2
        uneven = weights is not None and weights.max() > 10 * weights.mean()
        if len(ledger.times) > 1 or (count > _FEW and not uneven):
            return cls(fitted, misses, squares / max(1 - freedom / max(count, 1), 0.1), freedom)
        leverage = _variances(state, name, place[np.isfinite(misses)])[place]
        leverage /= state.variances[number]
        if weights is not None:
            leverage *= np.where(weights[rows] > 0, weights[rows], 1)
        inside = state.used[place] & (True if weights is None else weights[rows] > 0)
        squares /= np.where(inside, np.maximum(1 - leverage, 0.02), 1 + leverage)
        return cls(fitted, misses, squares, freedom)


def _variances(state: State, name: str, places: np.ndarray) -> np.ndarray:
    """Of a steady fit at each place, where that is among `places`."""
    misfit, unknowns = state.misfits[name], state.unknowns
    start = (misfit.head - unknowns.eliminates_pressure) * unknowns.units
    own, read = slice(start, start + unknowns.units), np.zeros(len(misfit.used), dtype=bool)
    read[places] = True
    covariance, result = state.step.covariances[0][own, own], np.zeros(len(read))
    for tile, (held, block) in misfit.features.blocks.items():
        features, near = block[:, read[held]], covariance[tile.units][:, tile.units]
        result[np.arange(len(read))[held][read[held]]] = ((near @ features) * features).sum(axis=0)
    return np.maximum(result, 0)
