"""Finding the header, the units and the separator at the top of a delimited text file."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from flowmend.readings.columns import names_of, split_label
from flowmend.readings.numbers import is_missing, is_number

SPACES = " "  # as a separator: any run of spaces and tabs
COMMENT_MARKS = ("#", "%")
SEPARATORS = (";", "\t", ",", "|", SPACES)
_BRACKETS = r"\[[^\]]{0,40}\]|\([^)]{0,40}\)"
_SPACED_LABEL = re.compile(rf'"([^"]*)"|({_BRACKETS}|[^\s\[(]+(?:\s*(?:{_BRACKETS}))?)')
_SPACED_CELL = re.compile(r'"([^"]*)"|(\S+)')
_NEARBY = 50  # lines within which a header's rivals and its first row are sought


@dataclass(frozen=True)
class Layout:
    labels: list[str]
    separator: str
    header_line: int  # counted from 1
    lines_before_rows: int
    ungrouped: bool = False  # the program that wrote it never separates thousands


def find_layout(lines: Sequence[str]) -> Layout:
    """The line that is most like a header: it names x and y, and rows of its width follow."""
    best, best_rank, last = Layout([], ",", 1, 0), (False, False, -1), len(lines)
    for index, line in enumerate(lines):
        if index > last:
            break
        if not line.strip() or (
            best.labels and not re.search(r"[xyuv]|point|\br\b|radi", line, re.I)
        ):
            continue
        splits = {separator: labels_of(line, separator) for separator in SEPARATORS}
        separator = max(splits, key=lambda sep: _merit(splits[sep], sep))
        labels = splits[separator]
        names = names_of(labels)
        has_place, fits = "x" in names and "y" in names, False
        layout = Layout(labels, separator, index + 1, index + 1)
        if has_place:
            last = min(last, index + _NEARBY)
            layout, fits = _with_rows(layout, lines, names)
        rank = (has_place, fits, len(set(names) - {None}))
        if rank > best_rank or (has_place and rank == best_rank and not fits):
            best, best_rank = layout, rank
    return best


def first_row(lines: Sequence[str], start: int) -> tuple[str, list[str]]:
    """The separator and the cells of the first row of numbers, for formats that have no header."""
    for line in lines[start : start + _NEARBY]:
        for separator in (";", "\t", SPACES, ",", "|"):
            cells = [cell for cell in _split(line, separator) if cell.strip()]
            if len(cells) > 2 and all(is_number(cell) or is_missing(cell) for cell in cells):
                return separator, cells
    return SPACES, []


def _merit(labels: list[str], separator: str) -> tuple[bool, bool, int, int]:
    """Spaces come last, since they also stand within labels and beside other separators."""
    names = set(names_of(labels)) - {None}
    return {"x", "y"} <= names, separator != SPACES and len(labels) > 1, len(names), len(labels)


def labels_of(line: str, separator: str) -> list[str]:
    line = re.sub(r"^\s*(#|%|//)+ *(?=[^,;\t|])", "", line)
    return _split(line, separator, _SPACED_LABEL)


def _split(line: str, separator: str, spaced: re.Pattern[str] = _SPACED_CELL) -> list[str]:
    if separator == SPACES:
        return [quoted or bare for quoted, bare in spaced.findall(line)]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _with_rows(
    header: Layout, lines: Sequence[str], names: list[str | None]
) -> tuple[Layout, bool]:
    """The layout completed from the lines below a header, and whether a row there fits it."""
    labels, start = header.labels, header.header_line
    known = [i for i, name in enumerate(names) if name]
    place = [names.index("x"), names.index("y")]
    for index, line in enumerate(lines[start : start + _NEARBY], start):
        commented = line.lstrip().startswith(COMMENT_MARKS)
        # numpy.savetxt writes the header as typed, whatever separates the rows.
        is_alike = header.separator == "\t" and line.count("\t") + 1 >= len(labels)
        for separator in (header.separator, *(() if is_alike else SEPARATORS)):
            cells = _split(line, separator)
            if len(cells) > max(place) and all(is_number(cells[i]) for i in place):
                width = len(cells) - (not cells[-1].strip())
                fits = len(labels) - 1 <= width <= len(labels)
                return Layout(labels, separator, header.header_line, start), fits
        cells = labels_of(line, header.separator)
        if re.fullmatch(r"[-=+|\s]*[-=]{3}[-=+|\s]*", line[:1000]):
            start = index + 1  # a rule under the header
        elif labels is header.labels and _holds_units(cells, known, commented):
            labels, start = with_units(labels, cells), index + 1
    return Layout(labels, header.separator, header.header_line, start), False


def _holds_units(cells: list[str], known: list[int], commented: bool) -> bool:
    given = [cells[i].strip() for i in known if i < len(cells) and not is_missing(cells[i])]
    if commented:  # a remark, unless it is made of units
        unit = r"[\[(].*[\])]|[mcµu]?(m|s|m/s)|k?Pa"
        return bool(given) and all(re.fullmatch(unit, cell) for cell in given)
    words = not any(is_number(cell) and cell != "1" for cell in given)
    return words and len(cells) > 1 and any(cell != "1" for cell in given)


def with_units(labels: list[str], units: list[str]) -> list[str]:
    """Labels that carry their units. Both stay where a label has one already, which then fails."""
    merged = list(labels)
    for i, (label, cell) in enumerate(zip(labels, units, strict=False)):
        symbol = re.sub(r"^[\[(](.*)[\])]$", r"\1", cell.strip())
        if not is_missing(symbol) and symbol != split_label(label)[1]:
            merged[i] = f"{label.strip()} [{symbol}]"
    return merged
