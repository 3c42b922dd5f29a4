"""The report of a replay. Its drawings are SVG, whose size does not grow with the record."""

from flowmend.report.guard.replay import Replay
from flowmend.report.guard.sections import guard_report

__all__ = ["Replay", "guard_report"]
