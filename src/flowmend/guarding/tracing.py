"""Follow what each possible fault would have done to the filter since it began.

A tank's level remembers. If its sensor drifts, the estimate drifts along, and it is the other
sensors that seem wrong. So the sums of evidence are kept along each fault's own signature, as it
works its way through the filter (Willsky and Jones's generalised likelihood ratio). The same
signature then takes the fault back out of the estimate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowmend.guarding.estimator import Correction
from flowmend.guarding.plant import Belief, Outlook
from flowmend.guarding.switching import SwitchedPlant

# Onsets kept for each fault: now, the likeliest of late, and two that are renewed after so long.
LIVES = np.array([1, 12, 16, 128])[:, None]
_PROMISING, _REPRIEVE = 2.5, 4  # a score at which an onset is kept for so many lives


@dataclass(frozen=True, eq=False)
class Trace:
    errors: np.ndarray  # (states, onsets, faults) of the estimate, for a unit of each fault
    pulls: np.ndarray  # (onsets, faults) the innovations, weighed by the signature
    weights: np.ndarray  # (onsets, faults) the signature weighed by itself
    ages: np.ndarray  # (onsets, faults) readings heard


class Faults(NamedTuple):
    """Each sensor's offset and drift, an offset that crept into a stock unseen, and each upset."""

    jumps: np.ndarray  # (states, faults) of the state at the onset
    sensors: np.ndarray  # (faults,) whose reading is off, or -1
    offsets: np.ndarray  # (faults,) by how much
    ramps: np.ndarray  # (faults,) 1 if by that much more with each reading
    upsets: np.ndarray  # (faults,) which of the plant's it is, or -1
    surcharges: np.ndarray  # (faults,) on the price of a lasting error

    @classmethod
    def of(cls, plant: SwitchedPlant) -> "Faults":
        none, found = np.zeros(len(plant.scales)), list[tuple]()
        for sensor in np.flatnonzero(~plant.binary):
            stock, credit = plant.stocks[:, sensor], plant.credit[sensor]
            # A stock that drifts is much like a leak, and a real change is the safer guess.
            found += [(none, sensor, 1, 0, -1, credit)]
            found += [(none, sensor, 1, 1, -1, credit + 1 + 2 * stock.any())]
            found += [(stock, sensor, -1, 0, -1, 4)] * int(stock.any())
        found += [(upset.jumps[:, 0], -1, 0, 0, i, 2) for i, upset in enumerate(plant.upsets)]
        jumps, *others = map(np.array, zip(*found, strict=True))
        return cls(np.ascontiguousarray(jumps.T), *others)

    @property
    def steady(self) -> np.ndarray:
        """Which faults are a sensor's plain offset."""
        return (self.offsets == 1) & (self.ramps == 0)

    def blank(self) -> Trace:
        errors = np.repeat(self.jumps[:, None], len(LIVES), axis=1)
        return Trace(errors, *np.zeros((3, *errors.shape[1:])))

    def moved(self, trace: Trace, slopes: np.ndarray) -> Trace:
        """The trace one step on. Onsets that have heard nothing yet begin at its end."""
        errors = (slopes @ trace.errors.reshape(len(slopes), -1)).reshape(trace.errors.shape)
        onsets, faults = np.nonzero(trace.ages == 0)
        errors[:, onsets, faults] = self.jumps[:, faults]
        return Trace(errors, trace.pulls, trace.weights, trace.ages)

    def heard(self, trace: Trace, belief: Belief, outlook: Outlook, result: Correction) -> Trace:
        """The trace after a correction of `belief`."""
        shape, own = trace.pulls.shape, np.flatnonzero(self.sensors >= 0)
        errors = trace.errors.reshape(len(belief.mean), -1)
        signatures = outlook.slopes @ errors
        sizes = self.offsets * (1 + self.ramps * trace.ages)
        signatures.reshape(-1, *shape)[self.sensors[own], :, own] += sizes.T[own]
        weighed = result.precision @ signatures
        errors = errors - (belief.covariance @ outlook.slopes.T) @ weighed
        return Trace(
            errors.reshape(trace.errors.shape),
            trace.pulls + (result.innovations @ weighed).reshape(shape),
            trace.weights + np.einsum("ij,ij->j", weighed, signatures).reshape(shape),
            trace.ages + 1,
        )

    def scores(self, trace: Trace, floors: np.ndarray) -> np.ndarray:
        """(onsets, faults) sizes in deviations. `floors` are errors of the model that may last."""
        lasting = floors / (1 + self.ramps * np.maximum(trace.ages - 1, 0))
        weights = np.maximum(trace.weights, 1e-12)
        return np.abs(trace.pulls) / np.sqrt(weights + (weights * lasting) ** 2)

    def renewed(self, trace: Trace, scores: np.ndarray, ended: np.ndarray) -> Trace:
        """With the newest onsets kept where they beat the likeliest, and old ones begun afresh.
        It takes over the arrays of `trace`."""
        better = (scores[0] > scores[1]) | (trace.ages[1] >= LIVES[1] * _REPRIEVE)
        for array in (trace.errors, trace.pulls, trace.weights, trace.ages):
            array[..., 1, better] = array[..., 0, better]
        kept = (trace.ages < LIVES * np.where(scores > _PROMISING, _REPRIEVE, 1)) & ~ended
        kept[0] = False
        return Trace(trace.errors, trace.pulls * kept, trace.weights * kept, trace.ages * kept)
