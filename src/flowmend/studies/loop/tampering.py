"""What an attacker or a fault does to the readings."""

from dataclasses import dataclass, field

import numpy as np

SIZE = 0.1
KINDS = {
    "none": "Nothing is tampered with.",
    "dropout": "The meter is cut off.",
    "stuck": "The meter repeats its last reading.",
    "spikes": f"One reading in ten of the meter is {5 * SIZE:g} too high.",
    "bias": f"The meter reads {SIZE:g} too high.",
    "scaling": f"The meter reads {SIZE:.0%} too low.",
    "drift": f"The meter's error grows evenly from 0 to {SIZE:g}.",
    "replay": "The meter's readings from before the attack are played in a loop.",
    "coordinated": f"The meter and the next three sensors, if any, all read {SIZE:.0%} too high.",
}


@dataclass
class Tampering:
    """Falsifies the readings that pass through it from `start` until `end`."""

    kind: str
    start: float
    end: float
    random: np.random.Generator
    size: float = SIZE  # of a bias, in the first sensor's unit
    share: float = SIZE  # by which a scaling is off
    _recorded: list[float] = field(default_factory=list)

    def active(self, time: float) -> bool:
        return self.kind != "none" and self.start <= time < self.end

    def __call__(self, time: float, readings: np.ndarray) -> np.ndarray:
        if time < self.start:
            self._recorded.append(readings[0])
        if not self.active(time):
            return readings
        false = readings.copy()
        match self.kind:
            case "dropout":
                false[0] = np.nan
            case "stuck":
                false[0] = self._recorded[-1]
            case "spikes":
                false[0] += 5 * self.size * (self.random.random() < 0.1)
            case "bias":
                false[0] += self.size
            case "scaling":
                false[0] *= 1 - self.share
            case "drift":
                false[0] += self.size * (time - self.start) / (self.end - self.start)
            case "replay":
                false[0] = self._recorded.pop(0)
                self._recorded.append(false[0])
            case "coordinated":
                false[:4] *= 1 + self.share
        return false
