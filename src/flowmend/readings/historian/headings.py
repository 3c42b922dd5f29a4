"""Which line of a historian's table is its header, and what each column holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile

from flowmend.errors import InputError
from flowmend.readings.columns import listed
from flowmend.readings.historian.cells import is_value
from flowmend.readings.layout import SEPARATORS, SPACES, Layout, labels_of, with_units
from flowmend.readings.numbers import is_missing, is_number

_UNIT = re.compile(r"(.*?)\s*[\[(]([^\[\]]*)[\])]")
_TIME = re.compile(
    r"t|ts|tstamp|seconds|minutes|tsec|(time|timestamp|elapsed|elapsedtime)(s|sec|ms|min|h)"
    r"|(local|utc|event|sample|reading|elapsed)?"
    r"(date|datum|data|fecha|day)?(time|zeit|uhrzeit|ora|hora|heure|tijd|hours?)?"
    r"(stamp|stempel)?(local|utc)?|horodatage"
)
_DAY = re.compile(r"\d{1,4}([-/.]) ?\w{1,9}\1 ?\d{2,4}|[A-Za-z]{3}.{0,8}\b(19|20)\d\d\b")
_CLOCK = re.compile(r"(?<![-+\d])\d+:\d\d")  # and not a zone, as in a heading's GMT+01:00
_TAG = re.compile(
    r"(tag|point|sensor|signal|variable|var|item|channel|measurement|parameter|series|source|field)"
    r"(name|id|path)?|name|id|messstelle"
)
_VALUE = re.compile(
    r"(tag|point|var|raw|measured)?(value|val|reading)|v|wert|messwert|valor|valore|valeur"
)
_QUALITY = re.compile(
    r"(opc|data)?(quality|qual|qualität)(code|flag)?|status(code)?|flags?|q|questionable|(is)?good"
    r"|validity"
)
_OWN_QUALITY = re.compile(r"(.+?)[\W_]+(quality|qual)\W*", re.I)
_OWN_VALUE = re.compile(r"(.+?)[\W_]+valuey?\W*", re.I)
_OWN_TIME = re.compile(r".+[\W_]time\W*", re.I)
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_REACH = 100  # lines within which the header stands


@dataclass(frozen=True)
class Channel:
    """A column of values."""

    tag: str | None  # None where another column names the tag of each row
    symbol: str  # the unit in its heading
    value: int
    quality: int | None


@dataclass(frozen=True)
class Group:
    """Columns that share their times."""

    time: tuple[int, ...]  # one column; or the date and the time of day; or the year and so on
    channels: list[Channel]
    tag: int | None = None  # these two in a long table
    unit: int | None = None


def split(label: str) -> tuple[str, str]:
    """A label's name, and the unit in its brackets."""
    match = _UNIT.fullmatch(label.strip())
    return (match[1], match[2].strip("- ")) if match else (label.strip(), "")


def matches(labels: Sequence[str], tags: Sequence[str]) -> dict[str, list[int]]:
    """The labels that bear each tag: exactly, or else without a unit, or else in any case."""
    exact: dict[str, list[int]] = {}
    bare: dict[str, list[int]] = {}
    lower: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        exact.setdefault(label.strip(), []).append(index)
        bare.setdefault(split(label)[0], []).append(index)
        lower.setdefault(split(label)[0].lower(), []).append(index)
    return {tag: exact.get(tag) or bare.get(tag) or lower.get(tag.lower(), []) for tag in tags}


def unknown(tag: str, labels: Sequence[str], wanted: Sequence[str], where: str) -> InputError:
    close = get_close_matches(tag, [x for x in labels if x.strip() not in wanted], n=1)
    return InputError(
        f"{where}: the tag {tag!r} is unknown here: it is not among {listed(labels)}. "
        + (f"Is it {close[0].strip()!r}? " if close else "")
        + "Give each tag a column of its own name, which may be empty."
    )


def _word(label: str) -> str:
    return re.sub(r"[\W_]+", "", split(label)[0].lower())


def _is_time(label: str) -> bool:
    return bool(_word(label) and _TIME.fullmatch(_word(label)))


def _are_alike(one: str, other: str) -> bool:
    """Whether two headings are the same, or each a tag's own time, as "L_T1 Time" is."""
    return _word(one) == _word(other) or all(map(_OWN_TIME.fullmatch, (one, other)))


def _is_moment(cell: str) -> bool:
    return len(cell) < 60 and bool(_DAY.search(cell) or _CLOCK.search(cell))


def find_header(head: Sequence[str], wanted: Sequence[str] | None) -> Layout:
    """The first line that names the most tags and has rows under it. Units may follow it."""
    tags = {tag.lower() for tag in wanted or ()}
    lines = [(i + 1, line) for i, line in enumerate(head[:_REACH]) if re.search(r"\w", line)]
    best, best_merit = Layout([], ",", 1, 0), None
    for separator in SEPARATORS:
        rows = [labels_of(line, separator) for _, line in lines]
        is_row = [any(map(_is_moment, row[:6])) or is_number(row[0]) for row in rows]
        for at, labels in enumerate(rows):
            if best.labels and is_row[at]:
                continue
            words = [_word(label) for label in labels]
            names = {name.lower() for label in labels for name in (label.strip(), split(label)[0])}
            names |= {own[1] for own in map(_OWN_VALUE.fullmatch, names) if own}
            below = next((i for i in range(at + 1, min(at + 6, len(rows))) if is_row[i]), None)
            merit = (
                not is_row[at],
                any(map(_TAG.fullmatch, words)) and any(map(_VALUE.fullmatch, words)),
                len(names & tags),
                separator != SPACES and len(labels) > 1,
                below is not None and len(labels) > 1 and len(labels) >= len(rows[-1]) - 1,
                sum(map(bool, words)) > 1 and any(map(_is_time, labels)),
                len(set(words) - {""}),
            )
            if best_merit is None or merit > best_merit:
                number, best_merit = lines[at][0], merit
                between = list(takewhile(_holds_no_reading, rows[at + 1 : below or at + 1]))
                last, units = lines[at + len(between)][0], list(filter(_holds_units, between))
                labels = with_units(labels, units[0]) if units else labels
                best = Layout(labels, separator, number, last)
    return best


def _holds_no_reading(cells: list[str]) -> bool:
    """As against a first row whose time is spoilt. A lone 1 may be the unit of a ratio."""
    is_timed = any(map(str.isdigit, cells[0]))
    return not any(is_value(cell) and (is_timed or cell.strip() != "1") for cell in cells[1:])


def _holds_units(cells: list[str]) -> bool:
    """As against a row of descriptions, of which most are longer, or a rule."""
    given = [cell.strip() for cell in cells[1:] if not is_missing(cell)]
    return bool(given) and all(
        (len(cell) <= 12 and not is_number(cell)) or cell == "1" for cell in given
    )


def find_groups(
    labels: list[str], sample: list[list[str]], wanted: Sequence[str] | None, stem: str, where: str
) -> list[Group]:
    """The roles of the columns, whose first cells are in `sample`.

    A table that has only a column called value holds the tag `stem`.
    """
    sample = [[cell for cell in cells if cell.strip()] for cells in sample]
    if any(_DAY.fullmatch(label.split(" ")[0].split("T")[0]) and ":" in label for label in labels):
        raise InputError(f"{where}: is no header. Put a row of names on top, as in time,tag,value.")
    named = {i for found in matches(labels, wanted or ()).values() for i in found}
    times = _time_columns(labels, sample, named, where)
    rest = [i for i in range(len(labels)) if not any(i in columns for columns in times)]
    if not named and (long := _long(labels, sample, rest, times[0], wanted)):
        return [long]

    names, qualities = {i: labels[i].strip() for i in rest if labels[i].strip()}, {}
    for index in sorted(names.keys() - named):
        before = max((i for i in names if i < index), default=None)
        if own := _OWN_QUALITY.fullmatch(names[index]):
            qualities[own[1]] = index
        elif before is not None and _word(names[index]) in ("quality", "qual"):
            qualities[split(names[before])[0]] = index
        else:
            continue
        del names[index]
    groups = [Group(columns, []) for columns in times]
    for index, label in names.items():
        name, symbol = (label, "") if label in (wanted or ()) else split(label)
        quality = qualities.get(name)
        if len(names) == 1 and not named and _VALUE.fullmatch(_word(name)):
            name = stem
        elif index not in named and (own := _OWN_VALUE.fullmatch(name)):
            name, quality = own[1], qualities.get(own[1], quality)
        group = next((g for g in reversed(groups) if g.time[0] < index), groups[0])
        group.channels.append(Channel(name, symbol, index, quality))
    return [group for group in groups if group.channels]


def _time_columns(
    labels: list[str], sample: list[list[str]], named: set[int], where: str
) -> list[tuple[int, ...]]:
    """The time's one or two columns; or several such, where each heads its own values."""

    def all_match(index: int, pattern: re.Pattern[str]) -> bool:
        return bool(sample[index]) and all(map(pattern.search, sample[index][:3]))

    def is_day(index: int) -> bool:
        cells = sample[index][:50]
        return all_match(index, _DAY) and not any(
            re.search(r"[1-9]\d?:\d\d|:\d?[1-9]", c) for c in cells
        )

    free = [i for i in range(len(labels)) if i not in named]
    words = {_word(labels[i]): i for i in free}
    if len(parts := [*takewhile(words.__contains__, _CALENDAR)]) >= 3:
        return [tuple(words[part] for part in parts)]
    dated = [i for i in free if all_match(i, _DAY)]
    headed = [i for i in free if _is_time(labels[i])]
    headed.sort(key=lambda i: _word(labels[i]) in ("sample", "event", "reading"))  # may be a count
    firsts = [i for i in dated if i in headed] or dated or headed or [0]
    if firsts[0] in named:
        raise InputError(f"{where}: has no time. Put it in the first column, headed time.")
    # As in time, A, time, B. Other dates, such as that of the export, head nothing.
    heads = [i for i in dated if i > firsts[0] + 1 and _are_alike(labels[i], labels[firsts[0]])]
    if wanted_dates := [i for i in dated if i + 1 in named and i - 1 in named]:
        heads = wanted_dates
    found: list[tuple[int, ...]] = []
    for first in [firsts[0], *heads]:
        clocks = [
            i
            for i in (first + 1, first - 1)
            if i in free and i not in dated and (i in headed or all_match(i, _CLOCK))
        ]
        serial = _word(labels[first]) in ("date", "datum") and first not in dated
        found.append((first, *clocks[: is_day(first) or serial]))
    return found


def _long(
    labels: list[str],
    sample: list[list[str]],
    rest: list[int],
    time: tuple[int, ...],
    wanted: Sequence[str] | None,
) -> Group | None:
    """The roles in a table that has a row for each reading, if this is one."""

    def headed(pattern: re.Pattern[str]) -> list[int]:
        return [i for i in rest if pattern.fullmatch(_word(labels[i]))]

    qualities, units = headed(_QUALITY), headed(re.compile(r"(eng)?(units?|uom)|einheit"))
    others = [i for i in rest if sample[i] and i not in qualities + units]
    numbers = [i for i in others if any(map(is_value, sample[i])) and labels[i].strip()]
    values = headed(_VALUE) or (numbers if len(numbers) == 1 else [])
    known = {tag.lower() for tag in wanted or ()}
    tags = [i for i in others if known & {split(cell)[0].lower() for cell in sample[i]}]
    tags = [i for i in tags if i not in values] or sorted(
        headed(_TAG), key=lambda i: (i in numbers, -len(set(sample[i])))
    )
    if not tags and not headed(_VALUE):
        tags = [i for i in others if i not in numbers and len(set(sample[i])) > 1]
    if not (tags and values) or tags[0] == values[0]:
        return None
    qualities.sort(key=lambda i: "qual" not in _word(labels[i]))
    channel = Channel(None, split(labels[values[0]])[1], values[0], next(iter(qualities), None))
    return Group(time, [channel], tags[0], next(iter(units), None))
