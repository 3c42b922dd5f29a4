"""Numbers as people and spreadsheets spell them."""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from fastnumbers import try_array, try_float

from flowmend.errors import InputError

_MISSING = re.compile(
    r"|-+|[–—.,?]|n[.,/]?a[.,]?|<na>|nat|null|none|nil|missing|[-+]?nan\(\w*\)|[-+]?1[.,]#(ind|inf|qnan)0*"
    r"|#(n/a|nv|div/0!|value!|num!)",
    re.I,
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d*|(,\d{3}){2,}|([\s'’]\d{3})+(\.\d*)?)")
_DOUBTFUL = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")  # 1,234: thousands or decimals?
_DECIMAL_MARK = re.compile(r"\s*[-+−]?(?:\d*|[\d\s']+|[\d.]+(?=,)|[\d,]+(?=\.))([.,])\d+\s*(?:$|e)")
SWAP_MARKS = str.maketrans(",.", ".,")
_RESPELL = str.maketrans("−dD", "-ee")  # a typeset minus, and Fortran's exponent
_LONGEST_NUMBER = 400


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, with either decimal mark."""
    return any(_respelled(text) is not None for text in (cell, cell.translate(SWAP_MARKS)))


def _respelled(cell: str) -> float | None:
    text = cell.strip().translate(_RESPELL)
    if _GROUPED.fullmatch(text):
        text = re.sub(r"[,\s'’]", "", text)
    return try_float(text, on_fail=None)


@lru_cache(maxsize=256)
def _unusual(cell: str) -> float:
    value = math.nan if is_missing(cell) else _respelled(cell)
    if value is None:
        raise ValueError(cell)
    return value


def ambiguous(place: str, cell: str) -> InputError:
    return InputError(
        f"{place}: the mark in {cell!r} may stand for decimals or for thousands. "
        "Save every number with a decimal point and no thousands separator."
    )


class NumberReader:
    """Turns the number columns of one table into floats, with one decimal mark for them all."""

    def __init__(self, *, comma_is_likely: bool = False) -> None:
        self._comma_is_likely = comma_is_likely
        self._mark: str | None = None

    @property
    def has_decimal_comma(self) -> bool:
        return self._mark == ","

    def learn_mark(self, columns: Iterable[list[str]]) -> None:
        """Settle the decimal mark by a vote of the first cells that show one."""
        if self._mark:
            return
        votes = {",": 0, ".": 0}
        for cells in columns:
            text = "".join(cells)
            if "," not in text:
                votes["."] += text.count(".")
                continue
            for cell in cells:
                match = _DECIMAL_MARK.match(cell[:_LONGEST_NUMBER].lower())
                if match and (self._comma_is_likely or not _DOUBTFUL.fullmatch(cell)):
                    votes[match[1]] += 1
        if any(votes.values()):
            self._mark = "," if votes[","] > votes["."] else "."

    def is_ambiguous(self, cell: str) -> bool:
        """As 1,234 is, while no other cell has shown the decimal mark."""
        return not self._mark and "," in cell and _DOUBTFUL.fullmatch(cell) is not None

    def _with_points(self, cells: list[str]) -> list[str]:
        if not self.has_decimal_comma:
            return cells
        return "\0".join(cells).translate(SWAP_MARKS).split("\0")[: len(cells)]

    def read_or_lose(self, cells: list[str]) -> np.ndarray:
        """NaN stands for any cell that is not a number."""

        def unusual(cell: str) -> float:
            thousands = self._mark and _DOUBTFUL.fullmatch(cell)  # other cells show the decimals
            value = _respelled(cell.replace(",", "") if thousands else cell)
            return math.nan if value is None else value

        return try_array(self._with_points(cells), on_fail=unusual)

    def read(self, cells: list[str], place: Callable[[int], str]) -> np.ndarray:
        """NaN stands for an empty cell. `place` words the position of a cell for an error."""
        spelled = self._with_points(cells)
        try:
            return try_array(spelled, on_fail=_unusual)
        except ValueError as error:
            row = spelled.index(error.args[0])
        cell = cells[row].strip()
        if is_number(cell):
            raise ambiguous(place(row), cell)
        raise InputError(
            f"{place(row)}: {cell[:40]!r} is not a number. Correct it, or leave the cell empty."
        )
