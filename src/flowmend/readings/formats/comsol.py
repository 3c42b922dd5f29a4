"""COMSOL's spreadsheet export: the length unit stands apart, and each time has its own columns."""

import re
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import KINDS, Column, find_columns, split_label
from flowmend.readings.delimited import read_columns
from flowmend.readings.layout import SPACES, Layout, first_row, labels_of
from flowmend.readings.sheet import Sheet

_SETTING = r"[^\s=]+=[^\s,]+"
_LABEL = re.compile(rf"\S+(?: \(\S*\))?(?: @ (?:\d+: )?{_SETTING}(?:(?: \S+)?, {_SETTING})*)?")
_TIME = re.compile(r"\bt=([-+]?\d+\.?\d*(?:[eE][-+]?\d+)?)")


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    layout = _layout(path, head)
    where = f"{path}, line {layout.header_line}"
    stated = re.search(
        r"Length unit[:,;\s\"]+([^\s,;\"]+)", "".join(head[: layout.header_line]), re.I
    )
    unit = f" [{stated[1]}]" if stated and stated[1] != "null" and stated[1] != "%" else ""
    labels, solutions = [], []
    for label in layout.labels:
        label, _, solution = (part.strip() for part in label.partition("@"))
        labels.append(label + unit if split_label(label) in [(a, "") for a in "xyz"] else label)
        solutions.append(solution)
    distinct = list(dict.fromkeys(filter(None, solutions))) or [""]
    if len({_TIME.sub("", re.sub(r"^\d+:", "", solution)) for solution in distinct}) > 1:
        raise InputError(f"{where}: holds {len(distinct)} solutions of a sweep. Export one.")
    groups = [
        find_columns(
            [
                text if own in ("", solution) else ""
                for text, own in zip(labels, solutions, strict=True)
            ],
            KINDS,
            where,
        )
        for solution in distinct
    ]
    every = {str(c.index): c for group in groups for key, c in group.items() if key not in "xy"}
    place = {key: groups[0][key] for key in "xy"}
    table = read_columns(path, file, layout, place | every).numbers
    sheets = []
    for solution, columns in zip(distinct, groups, strict=True):
        numbers = {k: table[k if k in place else str(c.index)].copy() for k, c in columns.items()}
        if time := _TIME.search(solution):
            columns["t"] = Column(len(labels), "t", None)
            numbers["t"] = np.full(len(numbers["x"]), float(time[1]))
        sheets.append(Sheet(str(path), labels, columns, numbers, {}, "COMSOL"))
    return sheets


def _layout(path: Path, head: list[str]) -> Layout:
    """The labels stand in the last line that starts with x."""
    lines = [i for i, text in enumerate(head, 1) if re.match(r"[%\s\"]*x\b", text, re.I)]
    if not lines:
        raise InputError(
            f"{path}: has no header that starts with x and y. Export it from a Cartesian model, "
            "with the data format Spreadsheet."
        )
    line = lines[-1]
    separator, header = first_row(head, line)[0], head[line - 1]
    if separator == SPACES:
        labels = _LABEL.findall(header.lstrip("% \t"))
    else:
        labels = labels_of(header, separator)
    return Layout(labels, separator, line, line)
