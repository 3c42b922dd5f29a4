"""What the guard needs to know of a plant: how its state moves, and what each sensor should read.

A plant may be nonlinear: it gives its own linearisation about the belief at hand. All its methods
are pure. Sensors are numbered as the guard's tags are, and read in their tags' own units.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

Verdict = Literal["fault", "attack", "process", "undetermined"]


@dataclass(frozen=True, eq=False)
class Belief:
    mean: np.ndarray  # (states,)
    covariance: np.ndarray  # (states, states)
    memo: dict[str, np.ndarray] = field(default_factory=dict)  # what a switched plant keeps besides


class Motion(NamedTuple):
    mean: np.ndarray  # (states,) at the end of the step
    slopes: np.ndarray  # (states, states): its derivatives by the state at the start
    noise: np.ndarray  # (states, states): the covariance that the step adds
    unwatched: np.ndarray | float = 0.0  # and what it adds besides while no trusted sensor reads


class Outlook(NamedTuple):
    values: np.ndarray  # (sensors,) without noise
    slopes: np.ndarray  # (sensors, states)
    variance: np.ndarray  # (sensors,) of the model's own error, which does not average out
    common: np.ndarray | float = 0.0  # (sensors, sensors) of further errors, which they share


class Upset(NamedTuple):
    """A way in which the process itself may change, with no command behind it."""

    name: str
    jumps: np.ndarray  # (states, ways): independent jumps of the state, each of a typical size


class Finding(NamedTuple):
    kind: str
    verdict: Verdict
    evidence: str


class Plant(Protocol):
    @property
    def upsets(self) -> tuple[Upset, ...]: ...

    @property
    def scales(self) -> np.ndarray:
        """The size of a notable change in each state; zero for one that needs no observing."""

    def advance(self, mean: np.ndarray, time: float, span: float, inputs: np.ndarray) -> Motion:
        """Move on by `span`, to `time`, under these commands."""

    def observe(self, belief: Belief, time: float, inputs: np.ndarray) -> Outlook: ...

    def guesses(self, belief: Belief, afresh: bool) -> list[Belief]:
        """Narrow beliefs that share out one too wide to linearise about; none if it is not.

        With `afresh`, the plant forgets whatever a break in the record would make it forget.
        """

    def describe(self, upset: int, before: np.ndarray, after: Belief, sound: np.ndarray) -> Finding:
        """Put an upset into words, given which sensors are sound."""

    def doubt(self, wrong: np.ndarray, sound: np.ndarray) -> str:
        """The real change, if any, that the sound sensors cannot tell from these being wrong."""
