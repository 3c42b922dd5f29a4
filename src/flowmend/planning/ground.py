"""What the planner needs to know of a flow or a network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from flowmend.planning.catalogue import Kind
from flowmend.planning.worth import Part, Sensor


@dataclass
class Room:
    """Where sensors may go, and which of those places the sensors so far have taken."""

    places: np.ndarray  # (places, axes)
    allowed: Mapping[Kind, np.ndarray]  # of bool
    spacing: float
    _crowds: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._axes = np.ascontiguousarray(self.places.T)
        self.hold([])

    def hold(self, sensors: Sequence[Sensor]) -> None:
        """Start again with these."""
        self._crowds = np.zeros(len(self.places), int)
        for sensor in sensors:
            self.take(sensor.place)

    def take(self, place: int, count: int = 1) -> None:
        """A count of -1 gives the place back."""
        self._crowds[place] += count
        if self.spacing:
            self._crowds += count * (self._squares(place) < self.spacing**2 * (1 - 1e-12))

    def free(self, kind: Kind) -> np.ndarray:
        return np.flatnonzero(self.allowed[kind] & (self._crowds == 0))

    def near(self, place: int, among: np.ndarray, count: int) -> np.ndarray:
        if len(among) <= count:
            return among
        return among[np.argpartition(self._squares(place)[among], count)[:count]]

    def _squares(self, place: int) -> np.ndarray:
        return ((self._axes - self._axes[:, [place]]) ** 2).sum(axis=0)


class Watch(NamedTuple):
    """What a guard would estimate, with each state in units of a notable change."""

    states: list[str]  # those that it must see. Any more are disturbances, with a variance of one.
    places: np.ndarray  # those that were asked about
    rows: dict[str, np.ndarray]  # each field's slopes, as (places, readings in time, all states)
    errors: dict[str, np.ndarray]  # (places, readings or 1) a variance that adds to the noise
    needs: dict[str, int]  # a state that there is no call to see unless a field is read


class Ground(Protocol):
    room: Room
    installed: list[Sensor]
    parts: list[Part]
    essential: tuple[str, ...]  # fields of which an estimate needs at least one reading
    target: str  # in words
    unit: str  # of the target's error
    notes: list[str]  # on what was assumed

    def rehearse(
        self, sensors: Sequence[Sensor], predicted: float, briefly: bool
    ) -> tuple[float, list[float]]:
        """The target's mean square error, given the linear model's, and that of any trial fits."""

    def taught(self, sensors: Sequence[Sensor]) -> list[Part]:
        """The parts as the trial fits of these sensors had them. None if too few were made."""

    def watch(self, first: Sequence[int]) -> Watch:
        """At these places, and at enough others to choose from."""

    def columns(self, places: np.ndarray) -> dict[str, Any]:
        """The columns of plan.csv that say where these are."""


Tell = Callable[[float, str], None]  # the share done, and what is under way
