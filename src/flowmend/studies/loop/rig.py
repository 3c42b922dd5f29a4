"""The cylinder's channel, fed by a pump and solved by finite elements, with its sensors."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from flowmend.reference import Stepper

REFINE = 0.5
INTERVAL = 0.1  # between samples
NOISE = 0.005  # of the sensors, in units of the nominal speed
LAG = 1.0  # of the pump's speed behind its command
SENSORS = {  # the first is the meter, beside the wake
    "U1": ("u", 1.5, 4.2),
    "U2": ("u", 2.0, -0.7),
    "V1": ("v", 2.5, 0.0),
    "U3": ("u", 3.0, 1.2),
    "U4": ("u", 4.0, -1.6),
    "V2": ("v", 4.5, 0.6),
    "U5": ("u", 6.0, 1.8),
    "V3": ("v", 6.5, -0.5),
}
PLACES = np.array([place for _, *place in SENSORS.values()])
DESIGN = {"refine": REFINE, "interval": INTERVAL, "noise": NOISE, "lag": LAG, "sensors": SENSORS}
Tamper = Callable[[float, np.ndarray], np.ndarray]


def channel() -> "Stepper":
    """The channel as it sheds steadily at a flow of one, with its clock at zero."""
    return copy(_spun_up())  # a step replaces the arrays that it changes, so they can be shared


@cache
def _spun_up() -> "Stepper":
    from flowmend.reference import Problem

    return Problem("cylinder", refine=REFINE).stepper()


def sensed(values: np.ndarray) -> np.ndarray:
    """What each sensor measures, from (..., sensors, 3) values of u, v and p at their places."""
    return values[..., np.arange(len(SENSORS)), ["uv".index(s[0]) for s in SENSORS.values()]]


def delivery(speed: float, supply: float) -> float:
    """The flow q at which the pump's head, 4/3 speed² - q²/3, and the rise of the supply's head
    meet the lift and the losses, 1/3 + 2/3 q². Each is in units of its nominal value."""
    return math.sqrt(max(4 / 3 * speed**2 + supply - 1 / 3, 0))


class Rig:
    """The plant of the closed loop. `supply` gives the rise of the supply's head at each time."""

    def __init__(
        self,
        supply: Callable[[float], float],
        random: np.random.Generator,
        sensors: int = len(SENSORS),
        tamper: Tamper = lambda time, readings: readings,
    ) -> None:
        self._supply, self._random, self._sensors, self._tamper = supply, random, sensors, tamper
        self._channel = channel()
        self._probe = self._channel.probe(PLACES)
        self.time, self.flow, self._speed = 0.0, 1.0, 1.0
        self.true: list[np.ndarray] = []  # u, v and p at the sensors, at each sample

    def read(self) -> np.ndarray:
        self.true.append(self._probe())
        readings = sensed(self.true[-1]) + self._random.normal(0, NOISE, len(SENSORS))
        return self._tamper(self.time, readings[: self._sensors])

    def advance(self, command: float) -> None:
        self.time = round(self.time + INTERVAL, 9)
        self._speed += (command - self._speed) * -math.expm1(-INTERVAL / LAG)
        self.flow = delivery(self._speed, self._supply(self.time))
        self._channel.advance(INTERVAL, self.flow)


def guard_of(model: Any, history: Mapping[str, np.ndarray], inputs: Mapping[str, str]) -> Any:
    """A guard with default settings over the sensors that the history has."""
    import pandas as pd

    from flowmend.plants import build_guard

    sensors = {
        tag: {"measures": field, "at": [x, y]}
        for tag, (field, x, y) in SENSORS.items()
        if tag in history
    }
    plant = {"model": model, "history": pd.DataFrame(history)}
    return build_guard({"plant": plant, "sensors": sensors, "inputs": inputs})
