"""Judge a claim by stated bounds on the results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flowmend.studies.results import Results, figure


@dataclass(frozen=True)
class Measure:
    """A number, the words for it, and the runs from which it comes. NaN if they are missing."""

    name: str
    value: float
    basis: tuple[str, ...] = ()
    shortened: bool = False

    @classmethod
    def of(cls, results: Results, name: str, score: str, **conditions: Any) -> "Measure":
        """The median over the longest runs that meet the conditions."""
        rows = results.longest(**conditions)
        if rows.empty:
            return cls(name, math.nan)
        steps = int(rows["steps"].iloc[0])
        basis = f"{len(rows)} × {results.label(conditions['method'], steps)}"
        return cls(name, float(rows[score].median()), (basis,), results.shortened(steps))

    def __truediv__(self, other: "Measure") -> "Measure":
        return Measure(
            f"{self.name} ÷ {other.name}",
            self.value / other.value if other.value else self.value * math.inf,
            tuple(dict.fromkeys(self.basis + other.basis)),
            self.shortened or other.shortened,
        )


@dataclass(frozen=True)
class Check:
    measure: Measure
    least: float = -math.inf
    most: float = math.inf

    @property
    def tested(self) -> bool:
        return not math.isnan(self.measure.value)

    @property
    def met(self) -> bool:
        return self.least <= self.measure.value <= self.most

    def row(self) -> list[str]:
        """The criterion, the measurement, whether it is met, and the runs."""
        bounds = [f"at least {self.least:.3g}"] if math.isfinite(self.least) else []
        bounds += [f"at most {self.most:.3g}"] if math.isfinite(self.most) else []
        criterion, measure = f"{self.measure.name}: {' and '.join(bounds)}", self.measure
        if not self.tested:
            return [criterion, "", "", "missing"]
        met = "yes" if self.met else "no"
        return [criterion, figure(measure.value), met, "; ".join(measure.basis)]


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    checks: Sequence[Check]

    @property
    def verdict(self) -> str:
        """One failed check refutes a claim; it holds only if all were made and met."""
        failed = [check for check in self.checks if check.tested and not check.met]
        if failed:
            shortened = all(check.measure.shortened for check in failed)
            return "does not hold" + " with Adam shortened" * shortened
        if all(check.tested for check in self.checks):
            shortened = any(check.measure.shortened for check in self.checks)
            return "holds" + " with Adam shortened" * shortened
        return "not tested" + " in full" * any(check.tested for check in self.checks)
