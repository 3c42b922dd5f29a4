"""What a historian's cells say: numbers, states such as ON, and marks of quality."""

import re
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np
import polars as pl
from fastnumbers import try_float

from flowmend.readings.numbers import NumberReader, is_number

BAD = np.inf  # a record that holds no value, as against NaN for no record
_STATES = dict.fromkeys(
    ["on", "open", "opened", "run", "running", "started", "active", "true", "yes"], 1.0
) | dict.fromkeys(
    ["off", "closed", "close", "shut", "stop", "stopped", "inactive", "false", "no"], 0.0
)
_GOOD = re.compile(r"good|ok|valid|normal|approved|raw|measured|gut", re.I)
_DOUBTED = re.compile(
    r".*(bad|uncertain|question|suspect|doubt|invalid|fail|err|time.?out|stale|missing|not |no data"
    r"|offline|shutdown)",
    re.I,
)
_MARKS = (-9999.0, -99999.0, -999.0, -999.9, -999.99, -32768.0)  # that loggers write for no value


def is_value(cell: str) -> bool:
    return is_number(cell) or cell.strip().lower() in _STATES


def value_of(cell: object) -> float | None:
    """The same as `values_of` for one live reading, with None for no value."""
    if isinstance(cell, str):
        cell = _STATES.get(cell.strip().lower(), cell)
    value = cell if type(cell) is float else try_float(cell, on_fail=BAD, on_type_error=BAD)
    return value if abs(value) < 1e30 and value not in _MARKS else None


def values_of(columns: Sequence[pl.Series], reader: NumberReader) -> np.ndarray:
    """(columns, rows): NaN for an empty cell, and `BAD` for one that holds no number or state."""
    texts = [column for column in columns if column.dtype == pl.String]
    reader.learn_mark(
        column.drop_nulls().gather_every(len(column) // 100 + 1).to_list() for column in texts
    )
    values = np.empty((len(columns), len(columns[0])))
    for row, column in zip(values, columns, strict=True):
        row[:] = _parsed(column, reader) if column.dtype == pl.String else column.to_numpy()
    values[(np.abs(values) >= 1e30) | np.isin(values, _MARKS)] = BAD
    return values


def _parsed(column: pl.Series, reader: NumberReader) -> np.ndarray:
    plain = column
    if reader.has_decimal_comma:
        plain = plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    if numbers.null_count() > len(column) // 10 + column.null_count():
        numbers = plain.str.strip_chars().cast(pl.Float64, strict=False)
    if numbers.null_count() > column.null_count():
        words = column.filter(numbers.is_null()).drop_nulls().unique().to_list()
        meanings = [
            _STATES.get(word.strip().lower(), BAD) if word.strip() and np.isnan(number) else number
            for word, number in zip(
                words, reader.read_or_lose([normalize("NFKC", w) for w in words]), strict=True
            )
        ]
        spelled = column.replace_strict(words, meanings, default=None, return_dtype=pl.Float64)
        return numbers.fill_nan(BAD).fill_null(spelled).to_numpy()
    return numbers.fill_nan(BAD).to_numpy()


def doubted(marks: list[str], counts: np.ndarray, heading: str) -> np.ndarray:
    """Which of a quality column's distinct marks say that the value is not to be used.

    Systems disagree on numbers: good is 192 in OPC Classic, and 0 in OPC UA. Where no mark is
    known to be good, the commonest is.
    """
    marks = [mark.strip().lower().removesuffix(".0") for mark in marks]
    empty = np.array([not mark for mark in marks])
    states = np.array([_STATES.get(mark, {"0": 0.0, "1": 1.0}.get(mark, np.nan)) for mark in marks])
    if re.search("questionable|good", heading, re.I):
        return states == float("good" not in heading.lower())
    bad = np.array([bool(_DOUBTED.match(mark)) for mark in marks])
    good = ~bad & [
        bool(_GOOD.match(mark)) or (mark.isdecimal() and mark.zfill(3) in _OPC_GOOD)
        for mark in marks
    ]
    if not good.any():
        usual = np.argmax(counts * ~bad)
        good = ~bad & [mark == marks[usual] for mark in marks]
    restated = [mark in _STATES and mark not in ("false", "no") for mark in marks]
    return ~(good | empty | restated)


_OPC_GOOD = {str(code) for code in range(192, 220)}
