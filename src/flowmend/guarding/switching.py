"""What the guard needs to know of a plant that switches, as a network's pumps and valves do.

Such a plant can take a step in several ways. It offers each as a `Course`, at a cost that is minus
the log of its odds, and the guard takes the one that the readings bear out. All methods are pure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from flowmend.guarding.plant import Belief, Outlook, Upset, Verdict


class Scene(NamedTuple):
    time: float
    span: float  # since the belief's time; negative where the record starts anew
    readings: np.ndarray  # NaN where lost or not trusted
    doubted: np.ndarray  # which sensors are not trusted
    inputs: np.ndarray
    price: float  # the cost of one thing going wrong


class Course(NamedTuple):
    cost: float
    belief: Belief  # the forecast
    slopes: np.ndarray  # (states, states): its derivatives by the state at the start
    detail: Any  # the plant's own


@dataclass(frozen=True)
class Condition:
    """Something that is really amiss in the plant. The readings that show it are sound."""

    key: str  # the same for as long as it lasts
    start: float
    sensors: tuple[int, ...]
    kind: str
    verdict: Verdict
    evidence: str


class SwitchedPlant(Protocol):
    @property
    def upsets(self) -> tuple[Upset, ...]:
        """The first jump of each is tested for. The others may come with it, in proportion."""

    @property
    def scales(self) -> np.ndarray:
        """The size of a notable change in each state; zero for one that needs no observing."""

    @property
    def noise(self) -> np.ndarray:
        """The variance of each sensor's noise, less what an outlook adds."""

    @property
    def binary(self) -> np.ndarray:
        """Which sensors read only off or on."""

    @property
    def stocks(self) -> np.ndarray:
        """(states, sensors): for a sensor that reads a state which accumulates, as a level does,
        the change of the state for a unit of its reading."""

    @property
    def kin(self) -> np.ndarray:
        """(sensors, sensors): 1 for two of one station and 2 for two of one device, or else 0."""

    @property
    def credit(self) -> np.ndarray:
        """The extra cost of blaming each sensor, where real changes often look like its lies."""

    def odds(self, upset: int, size: float, course: Course) -> float:
        """What an upset costs for being so many times its first jump."""

    def absurdity(self, course: Course, mean: np.ndarray) -> float:
        """What an estimate costs for lying outside the states that this course allows."""

    def resting(self, readings: np.ndarray) -> np.ndarray:
        """Which readings may well stay exactly the same, as the flow of a stopped pump does."""

    def pardoned(self, belief: Belief, time: float, blamed: np.ndarray) -> Belief:
        """The belief without what rests on earlier upsets, or on these sensors' being wrong."""

    def course(self, belief: Belief, scene: Scene) -> Course:
        """The likeliest way to go on, on the face of the trusted readings."""

    def variants(self, course: Course, troubled: np.ndarray | None) -> Iterator[Course]:
        """Other ways: those that are always worth a look, and those that bear on `troubled`."""

    def observe(self, course: Course, belief: Belief, about: np.ndarray | None) -> Outlook:
        """The outlook of a belief, from a linearisation about a state, or else from any at hand."""

    def settled(
        self,
        course: Course,
        belief: Belief,
        about: np.ndarray,
        upsets: list[int],
        wrong: np.ndarray,
    ) -> tuple[Belief, tuple[Condition, ...]]:
        """The belief to go on from, given the `upsets` just found, and what is amiss now."""

    def doubt(self, wrong: np.ndarray, sound: np.ndarray) -> str:
        """The real change, if any, that the sound sensors cannot tell from these being wrong."""
