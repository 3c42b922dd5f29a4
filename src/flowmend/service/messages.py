"""Readings as they arrive, and their times."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from fastnumbers import try_float

from flowmend.readings.historian.cells import value_of

MOST_BYTES = 1_000_000  # of a message
_LEAST_SECONDS, _MOST_SECONDS = 1e8, 1e11  # since 1970; a larger number counts finer units

Stamp = int | float | str  # a time as it is written: the number given, or ISO 8601
REFUSALS = {
    "malformed": 'a message that is not JSON with a "time", and "values" or a "value"',
    "oversized": f"a message of more than {MOST_BYTES:,} bytes",
    "unknown": "a message about no tag of this guard",
    "retained": "an old message that the broker had kept",
    "repeated": "a reading that has been taken already",
    "late": "a reading older than those taken",
    "future": "a reading far ahead of those around it",
    "too_frequent": "a reading too soon after the one before",
    "client": "a client that is not allowed",
}


class Refused(Exception):
    """Its arguments are one of `REFUSALS`, and what was seen."""


class Message(NamedTuple):
    time: float  # as the guard counts it
    stamp: Stamp
    values: dict[str, float | None]  # by tag or input column; None is lost
    # A "row" may be a whole sample and a "part" never is. A "change" stands until the next one.
    form: Literal["row", "part", "change"] = "row"


@dataclass(frozen=True)
class Dialect:
    """How this plant names its tags and writes its times."""

    names: tuple[str, ...]
    unit: float = 1.0  # of a time that is a number, as in the history
    end: float = 0.0  # of the history
    zone: str | float = 0.0  # of dates that have none: its name, or seconds ahead of UTC
    shift: float = 0.0  # from UTC to the guard's times, if the zone is known only by its rule
    is_local: bool = False  # whether the history's dates are those of a clock on the wall
    on_change: tuple[str, ...] = ()  # names that the history has only when they change

    def read(self, payload: bytes, name: str | None = None, due: float = 0.0) -> Message:
        """A message with many values, or with one for the `name` that its topic stands for."""
        if len(payload) > MOST_BYTES:
            raise Refused("oversized", f"{len(payload):,} bytes")
        try:
            body = json.loads(payload)
            time, stamp = self.time(body["time"], due)
            is_part = "values" not in body
            given = (
                [(str(name or body.get("tag")), body["value"])]
                if is_part
                else body["values"].items()
            )
        except (AttributeError, KeyError, OverflowError, RecursionError, TypeError, ValueError):
            raise Refused("malformed", repr(payload[:80])) from None
        known = self._spellings
        values = {
            tag: value_of(x) for k, x in given if (tag := known.get(k) or known.get(k.lower()))
        }
        if given and not values:
            raise Refused("unknown", repr(payload[:80]))
        return Message(time, stamp, values, "part" if is_part else "row")

    def time(self, given: Any, due: float = 0.0) -> tuple[float, Stamp]:
        """An hour that the clock shows twice is read as the one nearer to the time `due`."""
        if isinstance(given, str):
            given = try_float(given)
        if isinstance(given, str):
            date = datetime.fromisoformat(given.strip())
            if date.tzinfo:
                return date.timestamp(), date.isoformat()
            both = (
                date.replace(tzinfo=self._zone, fold=f).timestamp() + self.shift for f in (0, 1)
            )
            return min(both, key=lambda time: abs(time - due)), date.isoformat()
        if isinstance(given, bool) or not abs(given) < 1e20:
            raise ValueError(given)
        return given * self._scale(given), given

    def moment(self, date: datetime, due: float = 0.0) -> tuple[float, Stamp]:
        """The same for a true time, which is put on this machine's clock if the history was so."""
        return self.time(
            (date.astimezone().replace(tzinfo=None) if self.is_local else date).isoformat(), due
        )

    def stamp(self, time: float, like: Stamp) -> Stamp:
        """A time, written as another was."""
        if isinstance(like, str):
            zone = datetime.fromisoformat(like).tzinfo
            try:
                date = datetime.fromtimestamp(time - self.shift * (not zone), zone or self._zone)
            except (OSError, OverflowError, ValueError):
                return time
            return date.replace(tzinfo=zone).isoformat()
        scale = self._scale(like)
        given = time if scale == 1 else float(f"{time / scale:.15g}")
        return round(given) if isinstance(like, int) and abs(given - round(given)) < 1e-3 else given

    def _scale(self, given: float) -> float:
        """The history's unit, unless the number can only be a count since 1970 in another."""
        is_dated = _LEAST_SECONDS < self.end < _MOST_SECONDS
        if abs(given) > _LEAST_SECONDS and (
            is_dated or (self.unit == 1 and self.end < _MOST_SECONDS)
        ):
            return next((s for s in (1, 1e-3, 1e-6) if abs(given) * s < _MOST_SECONDS), 1e-9)
        return self.unit

    @cached_property
    def _zone(self) -> tzinfo:
        zone = self.zone
        return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.lower(): name for name in self.names} | {name: name for name in self.names}
