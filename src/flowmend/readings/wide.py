"""Sensors' records, in whatever shape they were exported, as a row a time and a column a tag."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.historian.cells import BAD
from flowmend.readings.historian.changes import Sign, carried, logged_on_change, sign_of
from flowmend.readings.historian.clocks import Clock
from flowmend.readings.historian.headings import matches, split, unknown
from flowmend.readings.historian.logs import Log, logs_of
from flowmend.readings.historian.settings import Historian
from flowmend.readings.historian.tables import Table, tables_of
from flowmend.readings.historian.timing import Timed, gathered, interval_for, timed

MOST_CELLS = 500_000_000
NUMBERS, ZONED, UNZONED = "numbers", "dates with a zone", "dates with no zone"


@dataclass(frozen=True)
class Manner:
    """What one record showed of its historian, which a later and shorter one may not show."""

    day_first: bool | None
    clock: Clock
    interval: float | None  # in which records were gathered into rows, if they were
    held: dict[str, float]  # the last value of each tag that is logged only when it changes
    until: tuple[float, float]  # the times between which a record goes on from this one
    times_are: str  # NUMBERS, ZONED or UNZONED


@dataclass(frozen=True)
class Wide:
    name: str
    times: np.ndarray  # (rows,) rising, in seconds or bare; dates count from 1970
    stamps: np.ndarray  # (rows,) as they are to be written: the numbers given, or ISO 8601
    values: np.ndarray  # (rows, tags) as given; NaN for a lost reading
    tags: tuple[str, ...]
    symbols: tuple[str, ...]  # the unit that the files give each tag, or ""
    # (tags,) which are logged only when they change. Each row has their last value, so a repeat
    # says that they have moved by less than their dead band: it is neither stuck nor lost.
    on_change: np.ndarray
    manner: Manner
    notes: tuple[str, ...]  # what was made of the files, for the user


class _Records(NamedTuple):
    """Those of one tag, in the order of time."""

    times: np.ndarray
    values: np.ndarray
    symbol: str


def read_wide(
    source: Any,
    wanted: Sequence[str] | None,
    historian: Historian | None = None,
    like: Manner | None = None,
    *,
    must_rise: bool = False,
) -> Wide:
    """Read the `wanted` tags, or all, from files, globs, DataFrames or mappings of arrays.

    Args:
        like: the manner of an earlier record from the same historian.
        must_rise: whether to refuse a wide table whose times repeat or run backwards.
    """
    historian = historian or Historian()
    logs, name, tags = _logs(source, wanted, like)
    usual, clock = (like.day_first, like.clock) if like else (None, None)
    timing = timed(logs, historian, usual, clock, turn=not must_rise)
    if must_rise:
        _refuse_disorder(timing)
    records, notes = _records(timing, tags)
    if strays := _strays(logs, tags):
        notes.append(f"Rows left out, since no sensor has their tag: {_some(strays, ', ')}.")

    times = np.unique(np.concatenate([np.unique(own) for own in timing.times]))
    interval = historian.interval
    if interval is None and (len(logs) > 1 or logs[0].tag is not None):
        interval = interval_for(times, [own.times for own in records])
        interval = interval and ((like and like.interval) or interval)
    if interval:
        times = gathered(times, interval)
        notes.append(f"Records are gathered into a row every {interval:g} s, of each tag the last.")
    if len(times) * len(tags) > MOST_CELLS:
        raise InputError(
            f"{name}: has {len(times):,} times for {len(tags):,} tags, and the limit is "
            f'{MOST_CELLS:,} values. Give less, or an interval such as "5 min" under [historian].'
        )

    values, signs = np.full((len(tags), len(times)), np.nan), []
    for column, own in zip(values, records, strict=True):
        rows = (
            np.arange(len(times))
            if np.array_equal(own.times, times)
            else times.searchsorted(own.times)
        )
        last = np.append(np.diff(rows) > 0, True)[: len(rows)]
        column[rows[last]] = own.values[last]
        signs.append(sign_of(rows, own.values, len(times)))
    on_change = _on_change(tags, np.array(signs), historian, like)
    before = like.held if like and like.until[0] <= times[0] <= like.until[1] else {}
    for index in np.flatnonzero(on_change):
        values[index] = carried(values[index], before.get(tags[index], np.nan))
    values[values == BAD] = np.nan

    held = {tags[index]: float(values[index, -1]) for index in np.flatnonzero(on_change)}
    if held:
        notes.append(f"Logged only on a change, and carried forward: {_some(list(held))}.")
    if timing.clock.zone and np.ptp((timing.clock.local(times) - times).round()):
        notes.append(f"The clock changes for daylight saving as it does in {timing.clock.zone}.")
    until = times[-1], times[-1] + 10 * np.median(np.diff(times[-100:], prepend=times[-100:][0]))
    dates = ZONED if timing.is_zoned or historian.time_zone else UNZONED
    times_are = NUMBERS if timing.given else dates
    manner = Manner(timing.day_first, timing.clock, interval, held, until, times_are)
    symbols, stamps = tuple(own.symbol for own in records), timing.stamps(times)
    return Wide(name, times, stamps, values.T, tags, symbols, on_change, manner, tuple(notes))


def _logs(
    source: Any, wanted: Sequence[str] | None, like: Manner | None
) -> tuple[list[Log], str, tuple[str, ...]]:
    """The logs, a name for them all, and the tags to take from them."""
    logs: list[Log] = []
    labels: list[str] = []
    tables: list[Table] = []
    refusals = []
    for table in tables_of(source, wanted):
        try:
            found, names = logs_of(table, wanted)
        except InputError as error:
            if not table.is_optional or any(matches(table.labels, wanted or ()).values()):
                raise
            refusals.append(error)
            continue
        logs, labels, tables = logs + found, labels + names, [*tables, table]
    if not tables:
        raise refusals[0]
    name = tables[0].name + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    labels = [label for label in dict.fromkeys(labels) if label]
    if wanted is None:
        wanted = list(dict.fromkeys(split(label)[0] or label for label in labels))
    # A long file has no trace of a tag that was silent throughout.
    may_lack = like is not None and any(log.tag is not None for log in logs)
    absent = [tag for tag, found in matches(labels, wanted).items() if not found]
    if absent and not (may_lack and len(absent) < len(wanted)):
        raise unknown(absent[0], labels, wanted, name if tables[1:] else tables[0].header)
    if not logs:
        raise InputError(f"{name}: has no tags. Give the time first, and then a column a tag.")
    return logs, name, tuple(wanted)


def _strays(logs: list[Log], tags: Sequence[str]) -> list[str]:
    """The other tags of long logs. The rarest come first, since those may be misspelt."""
    counts: Counter[str] = Counter()
    for log in logs:
        if log.tag is not None:
            taken = {index for found in matches(log.tags, tags).values() for index in found}
            rows = enumerate(np.bincount(log.tag).tolist())
            counts += Counter({log.tags[i]: count for i, count in rows if i not in taken})
    return [f"{count:,} of {tag!r}" for tag, count in counts.most_common()[::-1]]


def _refuse_disorder(timing: Timed) -> None:
    for log, times in zip(timing.logs, timing.times, strict=True):
        for row in np.flatnonzero(np.diff(times) <= 0)[: int(log.tag is None)] + 1:
            fault = "repeats" if times[row] == times[row - 1] else "runs backwards from"
            before, now = log.moments.gather(log.moment[row - 1 : row + 1])
            raise InputError(
                f"{log.table.place(log.lines[row])}: the time {now} {fault} that of the row "
                f"before, {before}. Sort the rows by time, and keep one row for each time."
            )


def _parts(log: Log, times: np.ndarray, tags: Sequence[str]) -> Iterator[tuple[str, _Records]]:
    """Each tag's records in one log, in the order of its rows."""
    if log.tag is not None:
        order = np.argsort(log.tag, kind="stable")
        rows = np.split(order, np.cumsum(np.bincount(log.tag, minlength=len(log.tags)))[:-1])
    for tag, found in matches(log.tags, tags).items():
        for index in found:
            symbol = "" if log.tags[index] == tag and split(tag)[1] else log.symbols[index]
            if log.tag is not None:
                yield tag, _Records(times[rows[index]], log.values[0, rows[index]], symbol)
                continue
            empty = np.isnan(log.values[index])
            given = ~empty if empty.any() else slice(None)
            yield tag, _Records(times[given], log.values[index, given], symbol)


def _records(timing: Timed, tags: Sequence[str]) -> tuple[list[_Records], list[str]]:
    """Each tag's records from all the logs, with one for each time, and notes on the rest."""
    parts: dict[str, list[tuple[str, _Records]]] = {tag: [] for tag in tags}
    for log, times in zip(timing.logs, timing.times, strict=True):
        for tag, part in _parts(log, times, tags):
            parts[tag].append((log.table.name, part))
    records, disputed = [], 0
    for tag in tags:
        own = parts.pop(tag) or [("", _Records(np.zeros(0), np.zeros(0), ""))]
        units = {part.symbol: name for name, part in own if part.symbol}
        if len(units) > 1:
            found = " and ".join(f"{symbol} in {name}" for symbol, name in units.items())
            raise InputError(f"The unit of {tag} is {found}. Export it in one unit.")
        times, values = own[0][1][:2] if len(own) == 1 else np.hstack([part[:2] for _, part in own])
        if (np.diff(times) <= 0).any():
            order = np.lexsort((np.isfinite(values), times))
            times, values = times[order], values[order]
            last = np.append(np.diff(times) > 0, True)
            differ = np.flatnonzero(
                ~last[:-1] & np.isfinite(values[:-1]) & (values[:-1] != values[1:])
            )
            if len(differ) > max(0.25 * len(times), 2):
                raise InputError(
                    f"{own[-1][0]}: {tag} has different values for the same time {len(differ):,} "
                    f"times, first at {timing.stamps(times[differ[:1]])[0]}. Export the times in "
                    "full, and give each sensor a tag of its own."
                )
            times, values, disputed = times[last], values[last], disputed + len(differ)
        records.append(_Records(times, values, next(iter(units), "")))
    counts = {
        "Values set aside for a later one with the same time": disputed,
        "Values lost for their bad quality": sum(log.doubted for log in timing.logs),
    }
    return records, [f"{what}: {count:,}." for what, count in counts.items() if count]


def _on_change(
    tags: tuple[str, ...], signs: np.ndarray, historian: Historian, like: Manner | None
) -> np.ndarray:
    if isinstance(historian.on_change, bool):
        return np.full(len(tags), historian.on_change)
    if historian.on_change is not None:
        for tag in [tag for tag in historian.on_change if tag not in tags][:1]:
            raise InputError(f"historian.on_change: {tag!r} is not among the tags. Correct it.")
        return np.isin(tags, historian.on_change)
    known = np.isin(tags, list(like.held) if like else []) & (signs != Sign.AGAINST)
    return known | logged_on_change(signs)


def _some(tags: list[str], between: str = " ") -> str:
    return between.join(tags[:8]) + (f" and {len(tags) - 8} more" if len(tags) > 8 else "")
