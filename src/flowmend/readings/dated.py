"""Readings whose column of times holds dates, as a probe's logger writes them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.numbers import NumberReader, is_missing
from flowmend.readings.sheet import Sheet
from flowmend.units import Unit

_DATE = re.compile(r"\s*\d{1,4}([-/.])\w{1,3}\1\d{1,4}")


def are_dates(cells: Iterable[str]) -> bool:
    """As the first that is not empty shows."""
    return bool(_DATE.match(next((cell for cell in cells if not is_missing(cell)), "")))


def with_dates(sheet: Sheet, texts: Sequence[str], place: Callable[[int], str]) -> Sheet:
    """For a sheet whose t says which of the `texts` each row has. `place` words a row's."""
    import polars as pl

    from flowmend.readings.dates import read_moments

    codes, given = sheet.numbers["t"], np.flatnonzero([not is_missing(text) for text in texts])

    def place_of(index: int) -> str:
        return place(int(np.argmax(codes == given[index])))

    label = sheet.columns["t"].label
    moments = read_moments(pl.Series(texts).gather(given), label, NumberReader(), place_of)
    first, *others = moments.readings.values()
    for index in np.flatnonzero(first != others[0])[:1] if others else ():
        raise InputError(
            f"{place_of(index)}: in {texts[given[index]]!r} the day and the month cannot be told "
            "apart. Write dates with the year first, as in 2024-02-01T13:45:00."
        )
    seconds = np.full(len(texts), np.nan)
    seconds[given] = first if moments.offsets is None else first - moments.offsets
    sheet.numbers["t"] = np.append(seconds, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]
    return with_start(sheet, zoned=moments.offsets is not None)


def with_start(sheet: Sheet, zoned: bool) -> Sheet:
    """For a sheet whose t is in seconds from 1970: that is counted from its earliest instead."""
    first = np.nanmin(sheet.numbers["t"])
    sheet.numbers["t"] = (sheet.numbers["t"] - first).round(6)  # as much as such a float holds
    sheet.columns["t"] = replace(sheet.columns["t"], unit=Unit("s", 1.0))
    origin = datetime(1970, 1, 1, tzinfo=UTC if zoned else None)
    return replace(sheet, start=origin + timedelta(seconds=first))


def on_one_clock(sheets: list[Sheet]) -> list[Sheet]:
    """With the times of dated sheets counted from the earliest of them all."""
    if not (starts := [sheet.start for sheet in sheets if sheet.start]):
        return sheets
    kinds = {
        f"dates with {'a' if s.start.tzinfo else 'no'} zone" if s.start else "numbers": s.name
        for s in sheets
        if "t" in s.numbers
    }
    if len(kinds) > 1:
        (one, name), (other, rival), *_ = kinds.items()
        raise InputError(
            f"{name}: its times are {one}, but those of {rival} are {other}. Write them alike."
        )
    first = min(starts)
    for sheet in sheets:
        if sheet.start:
            sheet.numbers["t"] = (sheet.numbers["t"] + (sheet.start - first).total_seconds()).round(
                6
            )
    return [replace(sheet, start=sheet.start and first) for sheet in sheets]
