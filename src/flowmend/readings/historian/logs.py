"""From a table's cells to its records: a time, as yet in words, and values or a tag and a value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from flowmend.errors import InputError
from flowmend.readings.dates import REMEDY, are_times
from flowmend.readings.historian.cells import BAD, doubted, values_of
from flowmend.readings.historian.headings import Group, find_groups, matches, split
from flowmend.readings.historian.tables import Chunk, Table, Untidy
from flowmend.readings.numbers import NumberReader, ambiguous, is_number

_FEW = 3  # distinct cells that show how a column is written
_SAMPLE = 200  # rows from which the columns' roles are told


@dataclass(frozen=True)
class Log:
    """Rows that share a column of times. A wide log has a value of each tag in a row."""

    table: Table
    heading: str  # of the time
    moments: pl.Series  # the distinct texts of the times
    moment: np.ndarray  # (rows,) which of those each row has
    lines: np.ndarray  # (rows,)
    tags: list[str]
    symbols: list[str]  # the unit of each tag, or ""
    tag: np.ndarray | None  # (rows,) which tag each row of a long log is of
    values: np.ndarray  # (tags, rows), or (1, rows) if long; NaN is no record, `BAD` no value
    reader: NumberReader
    doubted: int  # values that their quality ruled out

    def place(self, moment: int) -> str:
        return self.table.place(self.lines[np.argmax(self.moment == moment)])

    def reversed(self) -> "Log":
        tag = None if self.tag is None else self.tag[::-1]
        moment, lines, values = self.moment[::-1], self.lines[::-1], self.values[:, ::-1]
        return replace(self, moment=moment, lines=lines, tag=tag, values=values)


class _Words:
    """A column of text that repeats itself, as its distinct cells and a code for each row."""

    def __init__(self) -> None:
        self.distinct = pl.Series([], dtype=pl.String)
        self._codes: list[np.ndarray] = []

    def add(self, cells: pl.Series) -> None:
        cells = cells.cast(pl.String).fill_null("")
        self.distinct = pl.concat([self.distinct, cells.unique(maintain_order=True)]).unique(
            maintain_order=True
        )
        numbers = np.arange(len(self.distinct), dtype=np.int32)
        self._codes.append(cells.replace_strict(self.distinct, numbers).to_numpy())

    def codes(self) -> np.ndarray:
        return np.concatenate(self._codes)


def logs_of(table: Table, wanted: Sequence[str] | None) -> tuple[list[Log], list[str]]:
    """A log for each column of times, with the `wanted` tags; and all the table's tags."""
    if not table.labels:
        raise InputError(
            f"{table.name}: is empty. Give a header of the time and the tags, and rows."
        )
    try:
        return _read(table, table.ways[0](), wanted)
    except Untidy:
        return _read(table, table.ways[1](), wanted)


def _read(
    table: Table, chunks: Iterator[Chunk], wanted: Sequence[str] | None
) -> tuple[list[Log], list[str]]:
    if (first := next(chunks, None)) is None:
        raise no_rows(table)
    sample = [c.head(_SAMPLE).drop_nulls().cast(pl.String).to_list() for c in first.columns]
    groups = find_groups(table.labels, sample, wanted, table.stem, table.header)
    names = [channel.tag for group in groups for channel in group.channels if channel.tag]
    if names:
        chosen = set(names)
        if wanted is not None:
            chosen = {names[i] for found in matches(names, wanted).values() for i in found}
        for name in chosen:
            if names.count(name) > 1:
                raise InputError(
                    f"{table.header}: has {names.count(name)} columns {name!r}. Keep one."
                )
        groups = [replace(g, channels=[c for c in g.channels if c.tag in chosen]) for g in groups]
    reader = NumberReader(comma_is_likely=table.comma_is_likely)
    collectors = [_Collector(table, group, reader) for group in groups if group.channels]
    for chunk in chain([first], chunks) if collectors else ():
        for collector in collectors:
            collector.add(chunk)
            if wanted is not None:  # else some columns may rightly hold text
                collector.check(chunk)
    logs = [collector.log() for collector in collectors]
    return logs, names or [tag for log in logs for tag in log.tags]


def no_rows(table: Table) -> InputError:
    return InputError(f"{table.name}: has no rows. Give a row for each time under the header.")


class _Collector:
    """Gathers one group of columns, chunk by chunk."""

    def __init__(self, table: Table, group: Group, reader: NumberReader) -> None:
        self.table, self.group, self.reader = table, group, reader
        self.times = _Words()
        others = (group.tag, group.unit, *(channel.quality for channel in group.channels))
        self.words = {index: _Words() for index in others if index is not None}
        self.values: list[np.ndarray] = []
        self.lines: list[np.ndarray] = []

    def add(self, chunk: Chunk) -> None:
        time, *rest = (chunk.columns[i].cast(pl.String) for i in self.group.time)
        for mark, part in zip("-- ::" if rest[1:] else " ", rest, strict=False):
            time = time + mark + part.str.strip_chars().str.zfill(2 * bool(rest[1:])).fill_null("")
        self.times.add(time)
        for index, words in self.words.items():
            words.add(chunk.columns[index])
        columns = [chunk.columns[channel.value] for channel in self.group.channels]
        self.values.append(values_of(columns, self.reader))
        self.lines.append(chunk.lines)

    def check(self, chunk: Chunk) -> None:
        """Refuse the chunk just added if its numbers would be lost for the way they are written."""
        for values, channel in zip(self.values[-1], self.group.channels, strict=True):
            cells, lost = chunk.columns[channel.value], values == BAD
            if cells.dtype != pl.String or not lost.any():
                continue
            unread = cells.filter(lost).unique(maintain_order=True)
            # One with an exponent was read, and is beyond any sensor's range.
            unread = unread.filter(unread.str.contains(r"^\s*[-+−]?\d[\d.,]*($|[^\d.,eE])"))
            is_void = len(unread) >= _FEW and not np.isfinite(values).any()
            for cell in unread.head(_SAMPLE):
                if self.reader.is_ambiguous(cell) or is_void:
                    line = self.table.place(chunk.lines[(cells == cell).arg_true()[0]])
                    place = f"{line}, column {self.table.labels[channel.value].strip()!r}"
                    if is_number(cell):  # it may have another decimal mark than the file's
                        raise ambiguous(place, cell)
                    raise InputError(
                        f"{place}: {cell[:40]!r} is not a number, nor are the others there. "
                        "Export plain values, with any unit in the header."
                    )

    def log(self) -> Log:
        table, group = self.table, self.group
        values, lines = np.hstack(self.values), np.concatenate(self.lines)
        self.values.clear()
        ruled_out = 0
        for row, channel in zip(values, group.channels, strict=True):
            if channel.quality is not None:
                words = self.words[channel.quality]
                codes, heading = words.codes(), table.labels[channel.quality]
                bad = doubted(words.distinct.to_list(), np.bincount(codes), heading)[codes]
                ruled_out += int((bad & np.isfinite(row)).sum())
                row[bad] = BAD
        tags = [channel.tag or "" for channel in group.channels]
        symbols, tag = [channel.symbol for channel in group.channels], None
        if group.tag is not None:
            values[np.isnan(values)] = BAD  # a row of its own is a record
            tags, symbols, tag = self._tags(values[0], lines)

        heading = " ".join(table.labels[index].strip() for index in group.time)
        moments, moment = self.times.distinct.str.strip_chars(), self.times.codes()
        keep = self._timed(moments, moment, values, lines, heading)
        if not keep.all():
            used, moment = np.unique(moment[keep], return_inverse=True)
            moments, values, lines = moments.gather(used), values[:, keep], lines[keep]
            tag = None if tag is None else tag[keep]
        return Log(
            table,
            heading,
            moments,
            moment,
            lines,
            tags,
            symbols,
            tag,
            values,
            self.reader,
            ruled_out,
        )

    def _timed(
        self,
        moments: pl.Series,
        moment: np.ndarray,
        values: np.ndarray,
        lines: np.ndarray,
        heading: str,
    ) -> np.ndarray:
        """The rows that are neither empty, nor the header again, nor a footer such as a total."""
        timed = are_times(moments)[moment]
        end = len(timed) - timed[::-1].argmax()
        for row in np.flatnonzero(~timed & np.isfinite(values).any(axis=0)).tolist():
            text = moments[int(moment[row])]
            if text != heading and not (row >= end and re.fullmatch(r"\D+", text)):
                fault = f"{text[:40]!r} is not a time" if text else "has no time"
                raise InputError(f"{self.table.place(lines[row])}: {fault}. {REMEDY}")
        if not timed.any():
            raise no_rows(self.table)
        return timed

    def _tags(
        self, values: np.ndarray, lines: np.ndarray
    ) -> tuple[list[str], list[str], np.ndarray]:
        """The tags of a long table, their units, and the tag of each row."""
        assert self.group.tag is not None
        words = self.words[self.group.tag]
        labels, codes = [label.strip() for label in words.distinct], words.codes()
        tags = list(dict.fromkeys(labels))
        numbers = {tag: number for number, tag in enumerate(tags)}
        tag = np.array([numbers[label] for label in labels], np.min_scalar_type(len(tags)))[codes]
        symbols = [split(label)[1] or self.group.channels[0].symbol for label in tags]
        if self.group.unit is not None:
            units = self.words[self.group.unit]
            codes, texts = units.codes(), [text.strip("[()]- ") for text in units.distinct]
            given = np.flatnonzero(np.isfinite(values) & np.array([*map(bool, texts)])[codes])
            own = np.full(len(tags), -1)
            own[tag[given]] = codes[given]
            for row in given[own[tag[given]] != codes[given]][:1]:
                raise InputError(
                    f"{self.table.place(lines[row])}: {tags[tag[row]]} is in {texts[codes[row]]} "
                    f"here and in {texts[own[tag[row]]]} later. Export each tag in one unit."
                )
            symbols = [texts[c] if c >= 0 else s for c, s in zip(own, symbols, strict=True)]
        return tags, symbols, tag
