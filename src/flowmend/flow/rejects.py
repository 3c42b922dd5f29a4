"""The rows that a fit set aside, listed for the user."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flowmend.flow.observations import VELOCITY
from flowmend.flow.problem import Problem

if TYPE_CHECKING:
    import pandas as pd

REASONS = ("implausible", "spurious vector", "spurious pressure", "bad frame")


@dataclass(frozen=True)
class Rejects:
    rows: np.ndarray  # of the problem's columns, ascending
    reasons: np.ndarray  # as places in REASONS
    given: dict[str, np.ndarray]  # their numbers in the source and their values, by heading

    @classmethod
    def of(
        cls, problem: Problem, vectors: np.ndarray, taps: np.ndarray, frames: np.ndarray
    ) -> "Rejects":
        """From the rows of spurious vectors, of spurious pressures and of bad frames."""
        readings, reasons = problem.readings, np.full(len(problem.columns["x"]), -1, dtype=np.int8)
        reasons[taps], reasons[vectors], reasons[frames] = 2, 1, 3
        for name in problem.columns.keys() & {*VELOCITY, "p"}:
            if (empty := np.isnan(problem.columns[name])).any():
                reasons[empty & np.isfinite(readings.columns[name][problem.kept])] = 0
        rows = np.flatnonzero(reasons >= 0)
        read = np.flatnonzero(problem.kept)[rows] if len(rows) else rows
        given = {"row": read if readings.usable is None else np.flatnonzero(readings.usable)[read]}
        for name in (name for name in "xyztuvwp" if name in readings.columns):
            unit, values = readings.units.get(name), readings.columns[name][read]
            given[f"{name} [{unit.symbol}]" if unit else name] = values / (
                unit.factor if unit else 1
            )
        return cls(rows, reasons[rows], given)

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.reasons, minlength=len(REASONS))
        return {reason: int(count) for reason, count in zip(REASONS, counts, strict=True) if count}

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return self.given | {"reason": np.array(REASONS, dtype=object)[self.reasons]}

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.columns)
