"""Local clocks, which skip an hour in spring and repeat one in autumn."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

# One zone for each common rule of daylight saving. Zones that share a rule are alike here.
_RULES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
    "America/Santiago",
    "Asia/Jerusalem",
    "Africa/Cairo",
)
_HOUR = 3600


@dataclass(frozen=True)
class Clock:
    """How the guard's times, which run evenly, stand to the clock on the wall."""

    zone: tzinfo | None = None
    shift: float = 0.0  # from UTC to the guard's times, where the zone is only known by its rule

    def local(self, times: np.ndarray) -> np.ndarray:
        """Seconds from 1970 on the wall."""
        if self.zone is None:
            return times
        import pandas as pd

        dates = pd.to_datetime(np.floor(times - self.shift), unit="s", utc=True)
        ahead = dates.tz_convert(self.zone).tz_localize(None) - dates.tz_localize(None)
        return times - self.shift + ahead.total_seconds().to_numpy()


class Walled(NamedTuple):
    """Rows in the order of their file, with times on the wall."""

    seconds: np.ndarray  # of each distinct time
    moment: np.ndarray  # (rows,) which of those
    tag: np.ndarray | None  # (rows,) in a long file


def _readings(seconds: np.ndarray, zone: tzinfo) -> np.ndarray:
    """(2, times): UTC if each is the first time that the clock shows it, and if it is the second.

    NaN stands for a time that the clock skips.
    """
    import pandas as pd

    dates = pd.to_datetime(np.floor(seconds), unit="s")
    found = []
    for summer in (True, False):
        zoned = dates.tz_localize(zone, ambiguous=np.full(len(dates), summer), nonexistent="NaT")
        found.append(seconds + (zoned.tz_convert(None) - dates).total_seconds().to_numpy())
    return np.sort(found, axis=0)


def _second_pass(rows: Walled, twice: np.ndarray) -> np.ndarray:
    """The rows that follow the clock's turning back, among those whose time it shows `twice`."""
    found, seen, latest, turned, before = [], set(), -np.inf, False, -2
    for row in np.flatnonzero(twice[rows.moment]).tolist():
        time = rows.seconds[rows.moment[row]]
        if row != before + 1 or abs(time - latest) > _HOUR:
            latest, turned = time, False
        record = time, None if rows.tag is None else rows.tag[row]
        turned |= time < latest
        if turned or record in seen:
            found.append(row)
        seen.add(record)
        latest, before = time, row
    return np.array(found, int)


def in_utc(rows: Walled, zone: tzinfo) -> np.ndarray:
    """The time of each row. NaN stands for one that the zone's clock never shows."""
    first, second = _readings(rows.seconds, zone)
    times, later = first[rows.moment], _second_pass(rows, second > first)
    times[later] = second[rows.moment[later]]
    return times


def likely_zone(files: list[Walled]) -> tzinfo | None:
    """A zone at whose changes these times skip or repeat an hour, if they never defy it."""
    seconds = np.unique(np.concatenate([rows.seconds for rows in files]))
    steps = np.diff(seconds)
    if len(steps) < 3 or (step := np.median(steps)) > _HOUR:
        return None
    skips = np.flatnonzero((steps > _HOUR) & (steps <= _HOUR + np.quantile(steps, 0.95)))
    repeats = any(rows.tag is not None or (np.diff(rows.moment) <= 0).any() for rows in files)
    best, most = None, 0
    for zone in map(ZoneInfo, _RULES if len(skips) or repeats else ()):
        # Clocks change between 23:00 and 04:00, and from Thursday to Sunday.
        near = seconds[((seconds + _HOUR) % 86_400 < 5 * _HOUR) & (seconds // 86_400 % 7 < 4)]
        first, second = _readings(near, zone)
        if np.isnan(first).any():
            continue
        before, after = (_readings(seconds[skips + side], zone)[0] for side in (0, 1))
        signs = int((after - before <= steps[skips] - _HOUR + 1e-3).sum())
        twice = near[second > first]
        turns = sum(len(_second_pass(rows, np.isin(rows.seconds, twice))) for rows in files)
        signs += turns >= max(1, _HOUR / step / 2)
        if signs > most:
            best, most = zone, signs
    return best
