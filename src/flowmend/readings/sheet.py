"""What every format's reader returns."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from flowmend.readings.columns import FLAGS, Column

COORDINATES = ("x", "y", "z", "t")
VALUES = ("u", "v", "w", "p")


@dataclass(frozen=True)
class Sheet:
    """One source's table, with the wanted columns as numbers in their own units."""

    name: str
    labels: list[str]
    columns: dict[str, Column]
    numbers: dict[str, np.ndarray]
    others: dict[int, Any]  # the remaining columns by position, as given, if they were asked for
    format: str = "table"
    is_frame: bool = False  # one instant of a field, as PIV gives
    is_packed: bool = False  # from an archive
    si_if_bare: bool = True  # false for programs that write in any units and do not say which
    pulse_interval: float | None = None  # in seconds, if the file states it
    time: float | None = None  # of the whole sheet, if the file states it
    epoch: str = ""  # the date from which t counts, if the file states it
    start: datetime | None = None  # of t = 0, if the times were written as dates
    sensors: tuple[str, ...] = ()  # the label of each number in the column sensor, unless itself
    pixel: float | None = None  # its length in metres, if the file states it
    window: int | None = None  # PIV's, in pixels, if the file states it

    def reject(self, rows: np.ndarray) -> None:
        for name in self.numbers.keys() & VALUES:
            self.numbers[name][rows] = np.nan

    def reject_flagged(self) -> None:
        """Empty the rows that a column of flags rejects, and drop that column."""
        for name in self.columns.keys() & FLAGS:
            del self.columns[name]
            self.reject(~FLAGS[name](self.numbers.pop(name)))

    def repeats(self, other: "Sheet") -> bool:
        """Whether both give the same quantities at the same places."""
        return self.numbers.keys() == other.numbers.keys() and all(
            np.array_equal(self.numbers[axis], other.numbers[axis], equal_nan=True)
            for axis in self.numbers.keys() & {"x", "y", "z", "sensor"}
        )

    def velocities(self) -> list[np.ndarray]:
        return [self.numbers[name] for name in "uvw" if name in self.numbers]
