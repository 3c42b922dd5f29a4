"""What the guard made of a record, as its report needs it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

QUALITIES = ("measured", "substituted", "unavailable")
# The gravest first. The colours can be told apart by the colour-blind.
VERDICTS = {
    "attack": "#c2410c",
    "undetermined": "#b8860b",
    "fault": "#a8518a",
    "process": "#0072b2",
}


class Spell(NamedTuple):
    """An event, with its times as rows."""

    raised: int
    start: int
    end: int | None
    tags: tuple[str, ...]
    kind: str
    verdict: str
    evidence: str


@dataclass(frozen=True)
class Replay:
    name: str
    times: np.ndarray  # (rows,) rising
    stamps: np.ndarray  # (rows,) the same, as numbers or in ISO 8601
    tags: tuple[str, ...]
    captions: tuple[str, ...]  # what each tag measures, where, and in which unit
    readings: np.ndarray  # (rows, tags), as are the next three
    values: np.ndarray
    stds: np.ndarray
    qualities: np.ndarray  # places in `QUALITIES`
    events: list[Spell]
    notes: tuple[str, ...]

    def when(self, row: int) -> str:
        stamp = self.stamps[row].item()
        return stamp.replace("T", " ") if isinstance(stamp, str) else f"{stamp:.10g}"

    def last_row(self, event: Spell) -> int:
        return len(self.times) - 1 if event.end is None else event.end
