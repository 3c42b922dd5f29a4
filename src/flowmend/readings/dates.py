"""A column of times: numbers, or dates as ISO 8601, a spreadsheet or a historian writes them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial

import numpy as np
import polars as pl

from flowmend.errors import InputError
from flowmend.readings.historian.headings import split
from flowmend.readings.numbers import NumberReader, is_number
from flowmend.units import parse_unit

DAY = 86_400
REMEDY = "Give a number, or a date such as 2024-02-01T13:45:00, in every row."
_EXCEL_1970 = 25_569  # the serial number of that year's first day
_SERIALS = (32_874, 73_051)  # from 1990 to 2100
_INTERVALS = np.array([5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600, 7200])
_PARTS = (
    r"(?i)^(?<day>\d{1,4}[-/.] ?\w{1,9}[-/.] ?\d{1,4}\.?|\d{8}|\d{5}|.*?[a-z]{3}.*?\d{2,4})"
    r"(?:(?:[T_:]|,?\s+(?:at |- )?)(?<hour>\d\d?)"
    r"(?:[:.h]?(?<minute>\d\d)(?:[:.]?(?<second>\d\d(?:[.,:]\d+)?))?)?\s*(?<half>[ap]\.?m\.?)?)?"
    r"\s*(?<zone>Z|[a-z]{3,4}|(?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?)?(?:\[[\w/]+\])?$"
)
_NUMBER = r"^[-+−]?[\d.,'\s]*\d\.?([eE][-+]?\d+)?$"
_SPAN = r"^(?:(\d+) days?,? )?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$"
_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d"
_RESPELLINGS = {
    r"^(\d{5}) 0?([.,]\d+)?$": "$1$2",  # Excel's day, and its fraction from another column
    r"[ T]0?0:00(?::00)? (\d)": " $1",  # a day at its midnight, and a time from another column
    rf"^({_COMPACT})(\d{{4}}|\d{{6}})$": "$1 $2",
    r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]": "$1-$2-$3",
    r"^(\d+:[\d:.]+(?: ?[AaPp][Mm])?),? (\d.*\d{2})$": "$2 $1",
    r"^(.*[a-z]{2} +\d+) (\d+:[\d:.]+(?: [A-Z]+)?) (\d{4})$": "$1 $3 $2",  # as C's ctime has it
}
_NUMERIC_DAY = re.compile(r"(\d{1,4})[-/.] ?(\d\d?)[-/.] ?(\d{1,4})\.?|(\d{4})(\d\d)(\d\d)")
_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])(\d\d?):?(\d\d)?")
_ZONES = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1},
    **{"MESZ": 2, "EET": 2, "EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7},
    **{"MDT": -6, "PST": -8, "PDT": -7, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}


@dataclass(frozen=True)
class Moments:
    """Times as they were given. Dates count seconds from 1970 on their own clock."""

    readings: dict[bool, np.ndarray]  # with the day first, and not; only those that can be
    stamps: np.ndarray | None = None  # as they are to be written, unless they are dates
    offsets: np.ndarray | None = None  # seconds ahead of UTC, of dates that have a zone


def are_times(texts: pl.Series) -> np.ndarray:
    """Which texts have the form of a time."""
    return _respelled(texts).str.contains(f"{_NUMBER}|{_SPAN}|{_PARTS}").to_numpy()


def read_moments(
    texts: pl.Series, heading: str, reader: NumberReader, place: Callable[[int], str]
) -> Moments:
    texts = _respelled(texts)
    is_compact = "dat" in heading.lower() and texts.str.contains(f"^{_COMPACT}$").all()
    if is_number(texts[0]) and not is_compact and not re.match(f"{_COMPACT} ", texts[0]):
        return _numbers(texts.to_list(), heading, reader, place)
    if texts.str.contains(_SPAN).all():
        parts = texts.str.extract_groups(_SPAN).struct.unnest().cast(pl.Float64).fill_null(0)
        seconds = parts.to_numpy() @ [DAY, 3600, 60, 1]
        _refuse_midnight(seconds, texts, place)
        return _either(seconds, texts.to_numpy().astype(str))
    return _dates(texts, heading, place)


def _respelled(texts: pl.Series) -> pl.Series:
    for pattern, spelling in _RESPELLINGS.items():
        texts = texts.str.replace(pattern, spelling)
    return texts


def _either(seconds: np.ndarray, stamps: np.ndarray | None = None) -> Moments:
    return Moments({True: seconds, False: seconds}, stamps)


def _numbers(
    cells: list[str], heading: str, reader: NumberReader, place: Callable[[int], str]
) -> Moments:
    name, symbol = split(heading.lower())
    reader.learn_mark([cells])
    numbers = reader.read(cells, place)
    if not np.isfinite(numbers).all():
        row = int(np.isfinite(numbers).argmin())
        raise InputError(f"{place(row)}: has no time. Give it one, or remove the row.")
    factor = None
    with suppress(InputError):
        unit = split(heading)[1] or re.sub(r"^((elapsed|time|timestamp|t)[ _/]+)+", "", name)
        factor = parse_unit(unit, "time")[0].factor if symbol or unit in _SPANS else None
    if factor is None and _are_serials(numbers, name):
        seconds = (numbers - _EXCEL_1970) * DAY
        # Five decimals of a day miss the minute by up to 0.43 s, and four by 4.3 s.
        slack = next(
            (0.51 * DAY / 10**n for n in (4, 5) if (numbers.round(n) == numbers).all()), 0.05
        )
        on_minutes = np.abs(seconds - 60 * np.round(seconds / 60)).max() <= slack
        on_seconds = np.abs(seconds - seconds.round()).max() <= slack
        return _either(
            60 * np.round(seconds / 60) if on_minutes else seconds.round(0 if on_seconds else 3)
        )
    for unix in (1e-3, 1e-6, 1e-9):  # Unix time in milli-, micro- or nanoseconds
        if factor is None and 6e8 < numbers.min() * unix <= numbers.max() * unix < 4e9:
            factor = unix
    whole = all(cell.removeprefix("-").isdecimal() for cell in cells)
    is_exact = whole and np.abs(numbers).max() < 2**62
    return _either(numbers * (factor or 1), np.array(cells, np.int64) if is_exact else numbers)


_SPANS = ("ms", "s", "min", "mins", "minute", "minutes", "h", "hr", "hrs", "hour", "hours", "days")


def _refuse_midnight(seconds: np.ndarray, texts: pl.Series, place: Callable[[int], str]) -> None:
    """Times of day that pass midnight would be sorted with the morning before the evening."""
    for row in np.flatnonzero(np.abs(np.diff(seconds)) > DAY / 2)[:1].tolist():
        parts = seconds[: row + 1], seconds[row + 1 :]
        turns = np.sign(np.diff(seconds)).sum() * (seconds[row + 1] - seconds[row]) < 0
        if turns and seconds.max() < DAY and max(map(min, parts)) > min(map(max, parts)):
            raise InputError(
                f"{place(row + 1)}: {texts[row + 1]} follows {texts[row]}, but on which day is "
                "not said. Export the dates too."
            )


def _are_serials(numbers: np.ndarray, name: str) -> bool:
    """Whether numbers are Excel's days since 1900: by their heading, or else by their spacing."""
    if not _SERIALS[0] < numbers.min() <= numbers.max() < _SERIALS[1] or name == "t":
        return False
    if re.search("dat[eua]|fecha", name) or ("stamp" in name and (numbers % 1).any()):
        return True
    steps = np.diff(np.sort(numbers))
    if not len(steps):
        return False
    usual = steps[np.abs(steps / np.median(steps) - 1) < 0.2]
    return bool(len(usual)) and np.abs(usual.mean() * DAY / _INTERVALS - 1).min() < 0.004


def _dates(texts: pl.Series, heading: str, place: Callable[[int], str]) -> Moments:
    def refuse(bad: np.ndarray) -> None:
        for row in map(int, np.flatnonzero(bad)[:1]):
            raise InputError(f"{place(row)}: {texts[row][:40]!r} is not a time. {REMEDY}")

    def each(name: str, meaning: Callable[[str], float]) -> np.ndarray:
        """A part has few distinct texts, so each is read once."""
        distinct = parts[name].drop_nulls().unique()
        meanings = pl.Series([meaning(text) for text in distinct], dtype=pl.Float64)
        if distinct.is_empty():
            return np.full(len(parts), np.nan)
        return parts[name].replace_strict(distinct, meanings, default=None).to_numpy()

    parts = texts.str.extract_groups(_PARTS).struct.unnest()
    hour, minute, second = (
        parts[name].str.replace("[,:]", ".").cast(pl.Float64, strict=False).fill_null(0).to_numpy()
        for name in ("hour", "minute", "second")
    )
    afternoon = each("half", lambda text: text[0] in "pP")
    hour = np.where(np.isnan(afternoon) | (hour > 12), hour, hour % 12 + 12 * afternoon)
    clock = 3600 * hour + 60 * minute + second
    refuse((clock > DAY) | (minute > 59) | (second >= 61))

    offsets, zoned = each("zone", _offset), parts["zone"].is_not_null().to_numpy()
    refuse(zoned & np.isnan(offsets))
    if zoned.any() and not zoned.all():
        raise InputError(
            f"{place(int((zoned != zoned[0]).argmax()))}: some times have a zone and some have "
            "none. Give every time a zone, or none."
        )
    days = {order: each("day", partial(_day, order=order)) for order in ("dmy", "mdy", "ymd")}
    refuse(np.isnan(min(days.values(), key=lambda found: np.isnan(found).sum())))
    days = {order: found for order, found in days.items() if not np.isnan(found).any()}
    # A year of two digits in front, as in 24/01/05, would have a year pass each day.
    by_year = days.pop("ymd", None)
    if by_year is not None and all(20 * np.ptp(by_year) < np.ptp(found) for found in days.values()):
        days = {"dmy": by_year, "mdy": by_year}
    for order, form in (("dmy", r"dd?\W?mm?\W?yy"), ("mdy", r"mm?\W?dd?\W?yy")):
        if order in days and re.search(form, heading, re.I):
            days = {order: days[order]}
    readings = {order == "dmy": found * DAY + clock for order, found in days.items()}
    return Moments(readings, offsets=offsets if zoned[0] else None)


def _offset(zone: str) -> float:
    if match := _OFFSET.fullmatch(zone.upper()):
        seconds = int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3] or 0))
        return seconds if abs(seconds) < DAY else np.nan
    return 3600 * _ZONES.get(zone.upper(), np.nan)


def _day(text: str, order: str) -> float:
    """Days since 1970, or NaN. `order` counts only where the text leaves it open."""
    try:
        if text.isdecimal() and len(text) == 5:
            return int(text) - _EXCEL_1970
        if match := _NUMERIC_DAY.fullmatch(text):
            numbers = [part for part in match.groups() if part]
            given = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
            year = int(given["y"])
            year += (2000 if year < 69 else 1900) * (len(given["y"]) <= 2)
            found = date(year, int(given["m"]), int(given["d"]))
        else:
            import pandas as pd

            found = pd.Timestamp(text).date()
        return (found - date(1970, 1, 1)).days if 1900 <= found.year <= 2200 else np.nan
    except (ValueError, OverflowError):
        return np.nan


def iso(seconds: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
    """ISO 8601 for seconds on a local clock, which is `offsets` ahead of UTC if those are given."""
    moments = np.round(seconds * 1e6).astype("datetime64[us]")
    texts = np.char.replace(np.datetime_as_string(moments), ".000000", "")
    if offsets is None:
        return texts
    distinct, which = np.unique(offsets.astype(int) // 60, return_inverse=True)
    zones = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in distinct]
    return np.char.add(texts, np.array(zones)[which])
