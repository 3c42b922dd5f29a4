"""What a study is made of: a truth, runs, their outcomes, and the claims that they test."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.flow.recipes.presets import RECIPES

if TYPE_CHECKING:
    from flowmend.report.page import Plot, Section
    from flowmend.studies.claims import Claim
    from flowmend.studies.results import Results

FIELDS = ("u", "v", "p")
Fit = Callable[..., Any]  # flowmend.fit, which lies in a layer above


@dataclass(frozen=True, eq=False)
class Truth:
    """A flow against which fits are scored."""

    name: str
    xy: np.ndarray  # (places, 2)
    times: np.ndarray  # one, if the flow is steady
    values: np.ndarray  # (times, places, 3): u, v and p
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # what else all its runs share

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256(str(self.values.shape).encode())
        for array in (self.xy, self.times, self.values):
            digest.update(np.ascontiguousarray(array, dtype="<f8").tobytes())
        for name, array in sorted(self.extras.items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Run:
    """One fit or closed loop. Its fields and settings are the first columns of results.csv."""

    study: str
    method: str
    replicate: int
    steps: int  # of Adam; none for flowmend's own method
    settings: Mapping[str, Any]

    def __str__(self) -> str:
        settings = [f"{name} {value}" for name, value in self.settings.items()]
        length = [f"{self.steps:,} steps"] if self.steps else []
        return ", ".join([self.method, *settings, *length, f"replicate {self.replicate}"])


@dataclass(frozen=True)
class Outcome:
    scores: dict[str, float]
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # what the figures need


@dataclass(frozen=True)
class Subject:
    """A flow and the way in which runs on it are made and judged. Studies may share one."""

    name: str
    title: str
    simulation: Mapping[str, Any]  # the arguments of `simulate`, or all that `make` depends on
    case: Mapping[str, Any]  # all else, besides a run's own settings, that its outcome depends on
    recipes: Mapping[str, str]  # by method
    perform: Callable[[Run, Truth, Fit], Outcome]
    claims: Callable[["Results"], Sequence["Claim"]]
    sections: Callable[["Results"], Sequence["Section"]]
    read: Callable[[Path], Truth] | None = None  # for a truth that the user brings
    make: Callable[[Fit], Truth] | None = None  # for a truth that `simulate` cannot give
    opening: Callable[["Results"], Sequence["Plot"]] | None = None  # shown above the claims
    baselines: tuple[str, ...] = ()  # methods that are not recipes
    draws_all: bool = False  # whether figures need the fields of every replicate, or of the first

    @property
    def methods(self) -> tuple[str, ...]:
        return (*self.recipes, *self.baselines, "flowmend")

    @property
    def steps(self) -> int:
        """The recipes' full length."""
        return max((RECIPES[name].steps for name in self.recipes.values()), default=0)

    def method(self, run: Run) -> dict[str, Any]:
        """The arguments of `fit` that choose the run's method."""
        if run.method not in self.recipes:
            return {"seed": run.replicate}
        return {"seed": run.replicate, "recipe": self.recipes[run.method], "steps": run.steps}


@dataclass(frozen=True)
class Study:
    """Runs on a subject, at each of the `values` of the setting that is `varied`."""

    subject: Subject
    fixed: Mapping[str, Any] = field(default_factory=dict)
    varied: str | None = None
    values: Sequence[int] = ()
    limits: tuple[int, int] = (0, 0)  # of the values that a user may ask for
    blinds: bool = False  # whether it has a boundary to withhold
    crossed: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # settings run in full
    replicates: int = 10
