"""Stored runs as a table, and the questions that claims and figures ask of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from flowmend.report.page import Table
from flowmend.studies.model import Subject, Truth
from flowmend.studies.store import Stored


def tabulate(stored: Sequence[Stored]) -> pd.DataFrame:
    """A row a run: what it was, then its scores. The order does not depend on when runs ended."""
    return _indexed(stored).reset_index(drop=True)


def _indexed(stored: Sequence[Stored]) -> pd.DataFrame:
    """Each row is labelled with its run's place in `stored`."""
    what = pd.DataFrame(
        {"study": s.run.study, "truth": s.truth.name, "method": s.run.method}
        | {"replicate": s.run.replicate, "steps": s.run.steps}
        | dict(sorted(s.run.settings.items()))
        for s in stored
    ).convert_dtypes()
    order = [name for name in what if name != "replicate"] + ["replicate"] * len(stored[:1])
    return what.sort_values(order).join(pd.DataFrame(s.outcome.scores for s in stored))


class Results:
    """The runs on one truth."""

    def __init__(self, subject: Subject, truth: Truth, stored: Sequence[Stored]) -> None:
        self.subject, self.truth, self._stored = subject, truth, stored
        self.table = _indexed(stored).astype({"method": pd.CategoricalDtype(subject.methods)})

    def where(self, **conditions: Any) -> pd.DataFrame:
        rows = self.table
        for name, value in conditions.items():
            rows = rows[rows[name] == value]
        return rows

    def longest(self, **conditions: Any) -> pd.DataFrame:
        """Of the runs that meet the conditions, those with the most Adam steps."""
        rows = self.where(**conditions)
        return rows[rows["steps"] == rows["steps"].max()] if len(rows) else rows

    def fields(self, **conditions: Any) -> tuple[str, dict[str, np.ndarray]]:
        """A label, and the fields of the longest such run that kept them: none, if none did."""
        rows = self.longest(replicate=0, **conditions)
        if rows.empty:
            return conditions["method"], {}
        stored = self._stored[rows.index[0]]
        return self.label(stored.run.method, stored.run.steps), stored.outcome.fields

    def stacked(self, name: str) -> np.ndarray:
        """That field of every run, a row each."""
        return np.array([self._stored[index].outcome.fields[name] for index in self.table.index])

    def shortened(self, steps: int) -> bool:
        return 0 < steps < self.subject.steps

    def label(self, method: str, steps: int) -> str:
        length = f", {steps:,} steps" if steps else ""
        return method + length + (" (shortened)" if self.shortened(steps) else "")

    def summary(self, rows: pd.DataFrame, by: dict[str, str], scores: dict[str, str]) -> Table:
        """Medians and ranges over the replicates. `by` and `scores` map columns to headings."""
        lines = [
            [*values, self.label(method, steps), len(group)]
            + [_spread(group[score]) for score in [*scores, "seconds"]]
            for (*values, method, steps), group in rows.groupby(
                [*by, "method", "steps"], observed=True
            )
        ]
        return Table([*by.values(), "Method", "Runs", *scores.values(), "Seconds"], lines)


def _spread(values: pd.Series) -> str:
    if values.isna().all():
        return "none"
    extent = f" ({figure(values.min())} to {figure(values.max())})" if len(values) > 1 else ""
    return figure(values.median()) + (extent if values.name != "seconds" else "")


def figure(value: float) -> str:
    """Three significant digits, without a long run of zeros."""
    if 0 < abs(value) < 0.01:
        return f"{value:.2e}"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
