"""The `[historian]` table of guard.toml: what a file cannot always say of itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from flowmend.errors import InputError, about
from flowmend.units import parse_quantity


@dataclass(frozen=True)
class Historian:
    """None leaves a matter to be told from the files."""

    day_first: bool | None = None
    time_zone: ZoneInfo | None = None
    on_change: bool | tuple[str, ...] | None = None
    interval: float | None = None  # in seconds

    @classmethod
    def of(cls, table: Any, name: str = "guard") -> "Historian":
        """The settings in a table of the file called `name`."""
        checks = {
            "day_first": _flag,
            "time_zone": _zone,
            "on_change": _tags,
            "interval": _interval,
        }
        if not isinstance(table or {}, Mapping):
            raise InputError(f"{name}: historian: is not a table. Put its keys under [historian].")
        found: dict[str, Any] = {}
        for key, given in (table or {}).items():
            with about(f"{name}: historian.{key}"):
                if key not in checks:
                    raise InputError(f"is not a key here. Use {', '.join(checks)}.")
                found[key] = None if given is None else checks[key](given)
        return cls(**found)


def _flag(given: Any) -> bool:
    if not isinstance(given, bool):
        raise InputError(f"{given!r} is neither true nor false. Write one of those, unquoted.")
    return given


def _zone(given: Any) -> ZoneInfo:
    known = {name.lower(): name for name in sorted(available_timezones())}
    wanted = str(given).strip().lower().replace(" ", "_")
    if wanted in known:
        return ZoneInfo(known[wanted])
    close = [name for name in known if name.endswith(f"/{wanted}")]
    close = close or get_close_matches(wanted, known, n=1) or ["europe/rome"]
    raise InputError(f'{given!r} is not a time zone. Give a name such as "{known[close[0]]}".')


def _tags(given: Any) -> bool | tuple[str, ...]:
    if isinstance(given, list | tuple) and all(isinstance(tag, str) for tag in given):
        return tuple(given)
    if not isinstance(given, bool):
        raise InputError(f'{given!r} will not do. Write true, false, or tags as in ["S_PU1"].')
    return given


def _interval(given: Any) -> float:
    seconds = parse_quantity(given, "time")[0]
    if seconds <= 0:
        raise InputError(f'{given!r} is not above zero. Give a time such as "5 min".')
    return seconds
