"""ParaView's CSV: a vector's components are numbered, as in U:0 or Velocity_0."""

import re
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from flowmend.readings.columns import split_label
from flowmend.readings.delimited import read_table
from flowmend.readings.layout import find_layout
from flowmend.readings.sheet import Sheet

_COMPONENT = re.compile(r"\s*(U\w*|(?i:u|vel\w*))[:_]([012xyz])\s*")


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    return [replace(read_numbered(path, file, head), format="ParaView")]


def read_numbered(path: Path, file: TextIO, head: list[str]) -> Sheet:
    """The velocity is U or Velocity, or else the only vector named like them, such as UMean."""
    layout = find_layout(head)
    found = [_COMPONENT.fullmatch(label) for label in layout.labels]
    fields = {match[1] for match in found if match}
    fields = {field for field in fields if field.lower() in ("u", "velocity")} or fields
    labels = list(layout.labels)
    named = any(
        not m and split_label(text)[0] == "v" for m, text in zip(found, labels, strict=True)
    )
    for index, match in enumerate(found):
        if match and {match[1]} == fields and not named:
            labels[index] = "uvwuvw"["012xyz".index(match[2])]
    return read_table(path, file, replace(layout, labels=labels))
