"""By what factor the solver's variance of the velocity falls short, as the residuals show.

The solver knows the error that noise causes. It does not know the flow that the network lacks.
"""

import numpy as np

from flowmend.flow.observations import VELOCITY
from flowmend.flow.state import State
from flowmend.flow.timeline import Modes

_MOST_VALUES = 1_000_000


def take_in_held_out(state: State) -> float:
    """Returns the factor by which errors at the held-out places clearly passed their variance."""
    earlier = state.misfits
    state.use_all_readings()
    excess, spread, foreseen = 0.0, 0.0, 0.0
    for (name, misfit), noise in zip(earlier.items(), state.variances, strict=True):
        if name in VELOCITY:
            pattern, count = misfit.unused_pattern(state.weights)
            excess, spread = excess + pattern - count * noise, spread + 2 * count * noise**2
            foreseen += state.step.spread(state.misfits[name].blocks) - state.step.spread(
                misfit.blocks
            )
    if foreseen <= 0 or excess < 3 * np.sqrt(spread):
        return 1.0
    return max(1.0, (excess - 9 * spread / excess) / foreseen)


def left_out(state: State, modes: Modes, white: float) -> float:
    """The factor for the misfit that is not `white` noise, and for the modes' own parameters.

    The modes are learned from the readings, and the solver takes them as exact.
    """
    pairs = zip(state.misfits, state.variances, strict=True)
    misfit = np.mean([variance for name, variance in pairs if name in VELOCITY])
    if modes.learned:
        white = min(1.15 * modes.white_noise**2, misfit * _share_of_noise(state))
    return 1 + (modes.learned + max(misfit - white, 0) * state.information) / max(
        state.freedom.sum(), 1
    )


def _share_of_noise(state: State) -> float:
    """At most, in the misfit of frames: noise is new in each, and flow that is missed lasts."""
    observations, total, lasting, count = state.setting.observations, 0.0, 0.0, 0
    modes = state.setting.timeline.at(observations.times)
    some = slice(None, None, len(observations.places) * len(modes) // _MOST_VALUES + 1)
    for name, column in observations.velocities.items():
        if isinstance(column.counts, np.ndarray):
            fitted = state.misfits[name].fields(state.weights)[some] @ modes.T
            counts = column.counts[some]
            misses = (column.sums[some] - counts * fitted) / np.sqrt(np.maximum(counts, 1e-100))
            pairs = (counts[:, 1:] > 0) & (counts[:, :-1] > 0)
            total += np.sum((misses[:, 1:] ** 2 + misses[:, :-1] ** 2) * pairs) / 2
            lasting, count = lasting + np.vdot(misses[:, 1:], misses[:, :-1]), count + pairs.sum()
    return 1 - max(lasting / total - 1 / np.sqrt(count), 0) if total else 1.0


def unbalanced(state: State) -> float:
    """The factor for a flow that known boundaries and the equations decide.

    What the network cannot balance then moves the flow as a whole, most where the readings have
    hardly any say.
    """
    ratio = 0.8 * state.imbalance / max(state.error, 1e-12)
    return 1 + min(ratio**2, 2.0) * max(float(np.exp(-((state.freedom.sum() / 20) ** 2))), 0.4)
