"""A solved flow, and its values on a grid or at sensors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from flowmend.errors import InputError
from flowmend.reference.problem import Problem

_MAX_ROWS = 50_000_000
FIELDS = ("u", "v", "p")


@dataclass(frozen=True)
class Places:
    """Where a flow is read: in the fluid at the cell centres of a grid, or at sensors."""

    xy: np.ndarray
    axes: tuple[np.ndarray, np.ndarray] | None = None  # a grid's x and y

    @classmethod
    def grid(cls, problem: Problem, timed: bool) -> "Places":
        """Cells that are nearly square; x varies fastest."""
        low, high = np.reshape(problem.window.bounds, (2, 2))
        longest = problem.settings.grid or (100 if timed else 200)
        counts = np.maximum(np.round(longest * (high - low) / (high - low).max()), 1)
        x, y = (
            a + (b - a) * (np.arange(n) + 0.5) / n
            for a, b, n in zip(low, high, counts, strict=True)
        )
        xy = np.reshape(np.meshgrid(x, y), (2, -1)).T
        xy = xy[problem.domain.contains(xy)]
        if not len(xy):
            raise InputError(
                f"{problem.case.name}: no cell centre of the grid lies in the fluid. "
                "Raise `grid`, or move `window`."
            )
        return cls(xy, (x, y))

    def check_size(self, snapshots: int) -> None:
        if len(self.xy) * snapshots > _MAX_ROWS:
            raise InputError(
                f"{len(self.xy):,} places at {snapshots:,} times pass the limit of {_MAX_ROWS:,} "
                "rows. Lower `grid`, `sensors` or `snapshots`."
            )


@dataclass(frozen=True, repr=False)
class Simulation:
    """`table` has the values at `places`, with their noise; `sample` reads the truth anywhere."""

    problem: Problem
    states: np.ndarray  # the solver's unknowns, a row a snapshot
    times: np.ndarray | None  # None for a steady flow
    period: float | None  # as found in the spin-up; infinite if the flow came to rest
    places: Places
    noise: float = 0.0
    seed: int = 0

    def sample(self, xy: np.ndarray) -> np.ndarray:
        """The (snapshots, places, 3) array of u, v and p, without noise; NaN outside the fluid."""
        xy = np.asarray(xy, dtype=float)
        inside = self.problem.domain.contains(xy)
        read = self.problem.equations.probe(xy[inside])
        values = np.full((len(self.states), len(xy), 3), np.nan)
        for snapshot, state in zip(values, self.states, strict=True):
            snapshot[inside] = read(state)
        return values

    @cached_property
    def values(self) -> np.ndarray:
        """`sample` at the places, plus `noise` times each field's deviation over the grid."""
        values = self.sample(self.places.xy)
        if self.noise:
            field = values
            if self.places.axes is None:
                field = self.sample(Places.grid(self.problem, self.times is not None).xy)
            draws = np.random.default_rng(self.seed).normal(size=values.shape)
            values += self.noise * field.std(axis=(0, 1)) * draws
        return values

    @property
    def units(self) -> dict[str, str]:
        """Empty if the case has none. Without a density, p is the pressure over the density."""
        if not self.problem.dimensional:
            return {}
        units = {"x": "m", "y": "m", "t": "s", "u": "m/s", "v": "m/s"}
        return units | ({"p": "Pa"} if self.problem.case.density else {})

    @cached_property
    def table(self) -> pd.DataFrame:
        """x, y[, t], u, v, p: all places at the first time, then all at the next."""
        columns = dict(zip("xy", np.tile(self.places.xy.T, len(self.states)), strict=True))
        if self.times is not None:
            columns["t"] = np.repeat(self.times, len(self.places.xy))
        columns |= zip(FIELDS, self.values.reshape(-1, 3).T, strict=True)
        names = {name: f"{name} [{unit}]" for name, unit in self.units.items()}
        return pd.DataFrame(columns).rename(columns=names)

    def __repr__(self) -> str:
        scales, space = self.problem.scales, self.problem.equations.space
        kind = "steady" if self.times is None else f"{len(self.times)} snapshots"
        if self.period == np.inf:
            kind += " of a flow that has become steady"
        elif self.period:
            kind += f", period {self.period:.4g} (Strouhal number {scales.time / self.period:.4f})"
        elif self.times is not None and self.problem.settings.spin_up is None:
            kind += " of a flow that did not become periodic in the spin-up"
        return (
            f"{self.problem.case.name}: Re {scales.reynolds:.4g}, {kind}, at "
            f"{len(self.places.xy):,} places, from {space.mesh.nelements:,} triangles"
        )
