"""Fluent's ASCII export: the coordinates stand twice if they were also chosen as quantities."""

from dataclasses import replace
from pathlib import Path
from typing import TextIO

from flowmend.readings.delimited import read_table
from flowmend.readings.layout import find_layout
from flowmend.readings.sheet import Sheet


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    layout = find_layout(head)
    names = [label.strip() for label in layout.labels]
    labels = ["" if name in names[:index] else name for index, name in enumerate(names)]
    return [replace(read_table(path, file, replace(layout, labels=labels)), format="Fluent")]
