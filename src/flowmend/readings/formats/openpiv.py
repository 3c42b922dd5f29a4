"""OpenPIV text: x, y, u, v, then flags and a mask in which anything but zero rejects the row."""

from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import KINDS, Column, find_columns
from flowmend.readings.delimited import read_columns
from flowmend.readings.extras import EXTRAS
from flowmend.readings.layout import Layout, find_layout, first_row
from flowmend.readings.sheet import Sheet

_MARKS = ("flag", "flags", "mask")
_IN_PIXELS = ["x [px]", "y [px]", "u [px/frame]", "v [px/frame]"]


def read(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    layout = replace(find_layout(head), ungrouped=True)
    names = [label.strip().lower() for label in layout.labels]
    sheet, marks = _read(path, file, layout, [i for i, name in enumerate(names) if name in _MARKS])
    if not marks or ("#" not in head[layout.header_line - 1] and "flags" not in names):
        if not np.any(marks):
            return [sheet]
        raise InputError(
            f"{path}, column 'mask': 1 may mark the good rows or the bad ones. If the good ones, "
            "rename it isValid. If the bad ones, as in OpenPIV, start the header with #."
        )
    return [_completed(sheet, marks)]


def read_bare(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    """Older versions wrote no header. Only a grid of pixels shows that a file is one of these."""
    separator, cells = first_row(head, 0)
    if not 4 <= len(cells) <= 6:
        return []
    labels = ["x", "y", "u", "v", "fifth", "sixth"][: len(cells)]
    layout = Layout(labels, separator, 1, 0, ungrouped=True)
    sheet, extras = _read(path, file, layout, list(range(4, len(cells))))
    x, y, u = (sheet.numbers[name] for name in "xyu")
    if not (_is_pixel_grid(x, y) and y[0] == y[1] and len(np.unique(u)) > 1):
        return []
    # The other column that may stand here is the signal-to-noise ratio.
    return [_completed(sheet, [extra for extra in extras if np.isin(extra, (0, 1)).all()])]


def _read(
    path: Path, file: TextIO, layout: Layout, extras: list[int]
) -> tuple[Sheet, list[np.ndarray]]:
    columns = find_columns(layout.labels, (*KINDS, *EXTRAS), f"{path}, line {layout.header_line}")
    more = {str(index): Column(index, layout.labels[index], None) for index in extras}
    sheet = read_columns(path, file, layout, columns | more)
    return replace(sheet, columns=columns), [np.nan_to_num(sheet.numbers.pop(k)) for k in more]


def _completed(sheet: Sheet, marks: list[np.ndarray]) -> Sheet:
    for mark in marks:
        sheet.reject(mark != 0)
    is_bare = not any(column.unit for column in sheet.columns.values())
    if is_bare and _is_pixel_grid(sheet.numbers["x"], sheet.numbers["y"]):
        pixels = find_columns(_IN_PIXELS, KINDS, sheet.name)
        assumed = {
            key: replace(pixels[key], label=key, assumed=True)
            for key in pixels.keys() & sheet.columns.keys()
        }
        sheet = replace(sheet, columns=sheet.columns | assumed)
    return replace(sheet, format="OpenPIV", is_frame=True, si_if_bare=False)


def _is_pixel_grid(x: np.ndarray, y: np.ndarray) -> bool:
    """Windows' centres lie on whole or half pixels, at least four apart."""
    axes = np.unique(x), np.unique(y)
    return len(axes[0]) * len(axes[1]) == len(x) and all(
        len(axis) > 2 and axis[0] > 0 and not (axis % 0.5).any() and np.diff(axis).min() >= 4
        for axis in axes
    )
