"""The closed loop, which knows nothing of what its plant is or where its guard runs."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np


class Trusted(NamedTuple):
    """Arrays over the tags, as the guard gives them."""

    value: np.ndarray
    std: np.ndarray
    quality: np.ndarray


Step = Callable[[float, np.ndarray, np.ndarray], Any]  # time, readings, inputs -> as `Trusted`


class Plant(Protocol):
    time: float
    flow: float  # the true one, which only the record sees

    def read(self) -> np.ndarray:
        """What the sensors report now. The first is the meter that the controller follows."""

    def advance(self, command: float) -> None:
        """Go on to the next sample."""


@dataclass
class Controller:
    """Proportional and integral. Without a value to follow it rests on its integral."""

    interval: float
    meter: float  # what the meter reads at a flow of one
    gain: float = 0.3
    rate: float = 0.4
    limits: tuple[float, float] = (0.75, 1.25)
    integral: float = 1.0

    def __call__(self, set_point: float, value: float) -> float:
        error = 0.0 if math.isnan(value) else set_point - value / self.meter
        low, high = self.limits
        self.integral = min(max(self.integral + self.rate * self.interval * error, low), high)
        return min(max(self.integral + self.gain * error, low), high)


def close_loop(
    plant: Plant, controller: Controller, step: Step, set_points: Iterable[float]
) -> dict[str, np.ndarray]:
    """Take a sample for each set point, and return the record of all.

    `step` stands between the sensors and the controller. Its input is the command that has been
    in force since the sample before.
    """
    command, rows = controller.integral, []
    for set_point in set_points:
        readings = plant.read()
        trusted = step(plant.time, readings, np.array([command]))
        rows.append(
            {"time": plant.time, "set_point": set_point, "flow": plant.flow, "command": command}
            | {"reading": readings}
            | {name: np.array(getattr(trusted, name)) for name in Trusted._fields}
        )
        usable = trusted.quality[0] != "unavailable"
        command = controller(set_point, trusted.value[0] if usable else math.nan)
        plant.advance(command)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def unguarded(time: float, readings: np.ndarray, inputs: np.ndarray) -> Trusted:
    """Believes whatever arrives."""
    quality = np.where(np.isnan(readings), "unavailable", "measured")
    return Trusted(readings, np.zeros(len(readings)), quality)


@dataclass
class Holding:
    """Holds the last values for as long as it is told of an attack, and stops the controller from
    integrating them, which would run the pump to a limit."""

    attacked: Callable[[float], bool]
    last: Any = math.nan

    def __call__(self, time: float, readings: np.ndarray, inputs: np.ndarray) -> Trusted:
        if not self.attacked(time):
            self.last = readings
            return unguarded(time, readings, inputs)
        count = len(readings)
        return Trusted(self.last + np.zeros(count), np.zeros(count), np.full(count, "unavailable"))


class Guarding:
    """A guard with its state."""

    def __init__(self, guard: Any) -> None:
        self.guard, self.state = guard, guard.start()

    def __call__(self, time: float, readings: np.ndarray, inputs: np.ndarray) -> Any:
        self.state, trusted, _ = self.guard.step(self.state, time, readings, inputs)
        return trusted
