"""One time axis for all the logs: the order of day and month, the zone, and the rows."""

import re
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.dates import Moments, iso, read_moments
from flowmend.readings.historian.clocks import Clock, Walled, in_utc, likely_zone
from flowmend.readings.historian.logs import Log
from flowmend.readings.historian.settings import Historian

_ROUND = np.array([1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600])  # intervals
_PHASES = 20


@dataclass(frozen=True)
class Timed:
    logs: list[Log]  # each with its oldest rows first
    times: list[np.ndarray]  # of each log's rows
    day_first: bool | None
    clock: Clock
    is_zoned: bool
    given: tuple[np.ndarray, np.ndarray] | None  # rising times and their stamps, unless dates

    def stamps(self, times: np.ndarray) -> np.ndarray:
        if self.given:
            return self.given[1][np.searchsorted(self.given[0], times)]
        local = self.clock.local(times)
        return iso(local, (local - times).round() if self.is_zoned else None)


def timed(
    logs: list[Log], historian: Historian, usual: bool | None, clock: Clock | None, turn: bool
) -> Timed:
    """`usual` and `clock` are the order of dates and the clock of an earlier file, if any.

    With `turn`, a log that has its newest rows first is turned round.
    """
    moments = [read_moments(log.moments, log.heading, log.reader, log.place) for log in logs]
    kinds = [
        "numbers" if m.stamps is not None else "dates" + " with a zone" * (m.offsets is not None)
        for m in moments
    ]
    if "numbers" in kinds or not historian.time_zone:
        for log, kind in zip(logs, kinds, strict=True):
            if kind != kinds[0]:
                raise InputError(
                    f"{log.table.name}: its times are {kind}, but those of {logs[0].table.name} "
                    f"are {kinds[0]}. Export them alike, or give time_zone under [historian]."
                )
    day_first = _order(logs, moments, historian.day_first, usual)
    seconds = [m.readings.get(bool(day_first), next(iter(m.readings.values()))) for m in moments]
    logs = [
        log.reversed() if turn and np.sign(np.diff(found[log.moment[:100_000]])).sum() < 0 else log
        for log, found in zip(logs, seconds, strict=True)
    ]
    rows = [Walled(found, log.moment, log.tag) for log, found in zip(logs, seconds, strict=True)]
    if kinds[0] == "numbers":
        times, first = np.unique(np.concatenate(seconds), return_index=True)
        given = times, np.concatenate([m.stamps for m in moments if m.stamps is not None])[first]
        return Timed(logs, [r.seconds[r.moment] for r in rows], None, Clock(), False, given)

    is_zoned = moments[0].offsets is not None
    if historian.time_zone:
        clock = Clock(historian.time_zone)
    elif is_zoned:
        offsets = np.unique(np.concatenate([m.offsets for m in moments if m.offsets is not None]))
        clock = Clock(timezone(timedelta(seconds=offsets[0])) if len(offsets) == 1 else UTC)
    elif not (clock and clock.zone):
        clock = _inferred(rows)
    each = [_times(*found, clock) for found in zip(logs, moments, rows, strict=True)]
    return Timed(logs, each, day_first, clock, is_zoned, None)


def _inferred(rows: list[Walled]) -> Clock:
    """A clock that keeps to a rule of daylight saving, and shows the guard's time at first."""
    if zone := likely_zone(rows):
        start = np.array([min(walled.seconds.min() for walled in rows)])
        return Clock(zone, float((start - in_utc(Walled(start, np.zeros(1, int), None), zone))[0]))
    return Clock()


def _times(log: Log, moments: Moments, rows: Walled, clock: Clock) -> np.ndarray:
    if moments.offsets is not None:
        return (rows.seconds - moments.offsets)[rows.moment]
    if clock.zone is None or (not clock.shift and re.search(r"(?<![a-z])utc", log.heading, re.I)):
        return rows.seconds[rows.moment]
    times = in_utc(rows, clock.zone) + clock.shift
    for moment in rows.moment[np.isnan(times)][:1]:
        raise InputError(
            f"{log.place(moment)}: clocks in {clock.zone} skip {log.moments[int(moment)]}. Give "
            'the right time_zone under [historian], or "UTC" if the clock never changes.'
        )
    return times


def _order(
    logs: list[Log], moments: list[Moments], asked: bool | None, usual: bool | None
) -> bool | None:
    """Whether the day stands first; None if no date depends on that."""
    shown, open_ = {}, []
    for log, found in zip(logs, moments, strict=True):
        ways = found.readings
        if len(ways) == 1:
            shown[next(iter(ways))] = log
        elif not np.array_equal(ways[True], ways[False]):
            open_.append((log, ways))
    if asked is not None:
        if log_against := shown.get(not asked):
            raise InputError(
                f"{log_against.table.name}: its dates can only be read with the "
                f"{'month' if asked else 'day'} first. Correct day_first, or leave it out."
            )
        return asked
    if len(shown) == 1 or not open_:
        return next(iter(shown)) if len(shown) == 1 else usual
    for log, ways in open_:
        signs = {way: np.sign(np.diff(found[log.moment])) for way, found in ways.items()}
        turns = {way: min((s < 0).sum(), (s > 0).sum()) for way, s in signs.items()}
        if turns[True] != turns[False] and not min(turns.values()):
            return bool(turns[True] < turns[False])
    if usual is None:
        log, ways = open_[0]
        moment = int((ways[True] != ways[False]).argmax())
        raise InputError(
            f"{log.place(moment)}: in {log.moments[moment]!r} the day and the month cannot be told "
            "apart. Add --day-first or --month-first, or day_first = true or false under "
            "[historian] in guard.toml."
        )
    return usual


def interval_for(times: np.ndarray, series: list[np.ndarray]) -> float | None:
    """The interval in which to gather tags that are each logged at times of their own.

    It is None if the tags share their times. `times` are the distinct ones of all the `series`.
    """
    spacings = [np.median(np.diff(own)) for own in series if len(own) > 2]
    if not spacings or sum(map(len, series)) >= 0.9 * len(times) * len(series):
        return None
    if len(times) <= max(map(len, series)):
        return None
    spacing, steps = np.quantile(spacings, 0.25, method="lower"), np.diff(times)
    multiples = steps / np.median(steps)
    if np.abs(multiples - multiples.round()).max() < 1e-3 and np.median(steps) >= spacing / 12:
        return None
    nearest = _ROUND[np.abs(np.log(_ROUND / max(spacing, 1e-9))).argmin()]
    return float(nearest if spacing >= 0.7 else spacing) or None


def gathered(times: np.ndarray, interval: float) -> np.ndarray:
    """The last time in each interval. Intervals end just after most tags are logged."""
    phases = (np.ceil(np.round(times % interval / interval * _PHASES, 6)) - 1).astype(int) % _PHASES
    counts = np.bincount(phases, minlength=_PHASES)
    busy = np.roll(counts, -counts.argmax()) > 2 * np.median(counts)
    end = (counts.argmax() + busy.argmin()) / _PHASES if busy.any() else 0
    slots = np.ceil(np.round(times / interval - end, 6))
    return times[np.append(np.diff(slots) > 0, True)]
