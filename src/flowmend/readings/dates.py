"""A column of dates, as ISO 8601 or as a spreadsheet writes them."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from flowmend.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_ZONE = r"\d:\d\d(?:[:.,]\d+)*\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


def read_dates(
    cells: list[str], dayfirst: bool | None, place: Callable[[int], str]
) -> "pd.DatetimeIndex":
    """The dates, with a zone if they have one: their own if they share it, and otherwise UTC."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    texts = pd.Index(cells).str.strip()
    zoned = texts.str.contains(_ZONE)
    if zoned.any() and not zoned.all():
        raise InputError(
            f"{place(int((zoned != zoned[0]).argmax()))}: some times have a zone and some have "
            "none. Give every time a zone, or none."
        )

    def parsed(form: str) -> "pd.DatetimeIndex":
        return pd.to_datetime(texts, format=form, errors="coerce", utc=bool(zoned[0]))

    readings = [parsed("ISO8601")]
    if readings[0].hasnans and not texts[0][:4].isdigit():
        orders = (False, True) if dayfirst is None else (dayfirst,)
        with warnings.catch_warnings(action="ignore"):  # that a date suits only the other order
            forms = {guess_datetime_format(texts[0], dayfirst=order) for order in orders}
            readings = [parsed(form) for form in forms if form]
            if all(dates.hasnans for dates in readings):  # as where midnight has no time of day
                readings = [
                    pd.to_datetime(
                        texts, format="mixed", dayfirst=order, errors="coerce", utc=bool(zoned[0])
                    )
                    for order in orders
                ]
    readings.sort(key=lambda dates: (dates.isna().sum(), not dates.is_monotonic_increasing))
    dates, other = readings[0], readings[-1]
    if dates.hasnans:
        row = int(dates.isna().argmax())
        raise InputError(
            f"{place(row)}: {cells[row][:40]!r} is not a time. "
            "Give a number, or a date such as 2024-02-01T13:45:00, in every row."
        )
    if not other.hasnans and other.is_monotonic_increasing and not other.equals(dates):
        row = int((dates != other).argmax())
        raise InputError(
            f"{place(row)}: in {cells[row]!r} the day and the month cannot be told apart. "
            "Add dayfirst = true, or false, under [plant]."
        )
    if zoned[0] and texts.str[-5:].nunique() == 1:
        dates = dates.tz_convert(pd.Timestamp(texts[0]).tzinfo)
    return dates
