"""Overlapping windows in time, each a problem of its own on the scales of the whole."""

from dataclasses import dataclass, replace

import numpy as np

from flowmend.flow.problem import Problem

_OVERLAP = 0.12  # of a window, with each neighbour


@dataclass(frozen=True)
class Window:
    """The times of its first and last readings, in SI."""

    start: float
    end: float

    def rows(self, problem: Problem) -> np.ndarray:
        times = problem.columns["t"]
        return np.flatnonzero((times >= self.start) & (times <= self.end))


def windows_over(times: np.ndarray, count: int) -> list[Window]:
    """Each has as many of these distinct, ascending times as the next."""
    starts = np.arange(count) * (1 - _OVERLAP)
    ends = np.column_stack([starts, starts + 1]) / (starts[-1] + 1) * (len(times) - 1)
    return [Window(*pair) for pair in times[ends.round().astype(int)].tolist()]


def count_of(share: float) -> int:
    """The most windows of which each still holds this share of the times."""
    return int((1 / share - _OVERLAP) / (1 - _OVERLAP))


def part_of(problem: Problem, rows: np.ndarray) -> Problem:
    """Some rows, with the domain and the scales of all, so that the fits can be blended."""
    # Rows that follow each other need no copy.
    chosen = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
    columns = {name: values[chosen] for name, values in problem.columns.items()}
    readings = replace(
        problem.readings, columns=columns, rejected=0, voids=np.empty((2, 0)), usable=None
    )
    return replace(
        problem,
        readings=readings,
        columns=columns,
        scales=replace(problem.scales, start=float(columns["t"].min())),
        kept=np.ones(len(rows), dtype=bool),
        wild=np.flatnonzero(np.isin(rows, problem.wild)),
    )
