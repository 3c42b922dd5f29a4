"""Show what flowmend understands of a file of readings."""

from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import FLAGS, split_label
from flowmend.readings.extras import number_sensors
from flowmend.readings.masks import masked_regions
from flowmend.readings.read import joined, usable_rows
from flowmend.readings.sheet import Sheet
from flowmend.readings.sources import name_of, read_sheets


def inspect(source: Any) -> dict[str, Any]:
    """Describe readings in their own axes and units, with no scale and no frame rate.

    Args:
        source: a file, a zip archive, a glob, a list of files, a DataFrame, an xarray Dataset,
            or named arrays.

    The result has `name`, `format`, `parts` (files, frames or zones), `rows`, `valid` (the rows
    that the file itself does not reject), and `columns: {name: {unit, min, max, mean}}` over the
    valid rows. `pulse_interval`, in seconds, is null unless the file states it. `sensors` lists
    their labels, and `masks` the regions of a grid that have no reading in any frame.
    `ignored` lists the headings of the first table that give no quantity. `start` is the date
    from which t counts, if the times are dates.
    """
    sheets = read_sheets(source)
    units, ignored = _one_unit(sheets), _ignored(sheets[0])
    sensors = number_sensors(sheets)
    columns = joined(sheets)
    columns.pop("sensor", None)
    valid = usable_rows(columns)
    kept = columns if valid.all() else {name: values[valid] for name, values in columns.items()}
    voids = np.array([columns[axis][~valid] for axis in "xy"])
    masks = masked_regions((kept["x"], kept["y"]), voids)
    return {
        "name": name_of(sheets),
        "format": ", ".join(dict.fromkeys(sheet.format for sheet in sheets)),
        "parts": len(sheets),
        "rows": len(valid),
        "valid": int(valid.sum()),
        "pulse_interval": sheets[0].pulse_interval,
        "start": next((sheet.start.isoformat() for sheet in sheets if sheet.start), None),
        "sensors": list(sensors),
        "ignored": ignored,
        "columns": {name: {"unit": units[name]} | _spread(values) for name, values in kept.items()},
        "masks": [{"mask": number} | mask.described() for number, mask in enumerate(masks, 1)],
    }


def _ignored(sheet: Sheet) -> list[str]:
    if sheet.is_frame:  # a PIV program's other columns are its flags
        return []
    used = {column.index for column in sheet.columns.values()}
    others = (label.strip() for index, label in enumerate(sheet.labels) if index not in used)
    return [label for label in others if label and split_label(label)[0] not in FLAGS]


def _one_unit(sheets: list[Sheet]) -> dict[str, str | None]:
    """Convert each quantity to the unit of the first sheet that has it, and name that unit."""
    first = {key: column for sheet in reversed(sheets) for key, column in sheet.columns.items()}
    for sheet in sheets:
        for key, column in sheet.columns.items():
            lead = first[key]
            if (column.in_pixels, column.per_pulse) != (lead.in_pixels, lead.per_pulse):
                raise InputError(
                    f"{sheet.name}: has {column.label!r} where another file has {lead.label!r}. "
                    "Inspect them one at a time."
                )
            own, shared = (c.unit.factor if c.unit else 1 for c in (column, lead))
            sheet.numbers[key] *= own / shared
    return {key: column.unit.symbol if column.unit else None for key, column in first.items()}


def _spread(values: np.ndarray) -> dict[str, float | None]:
    values = values[np.isfinite(values)]
    if not len(values):
        return dict.fromkeys(["min", "max", "mean"])
    mean = (values / len(values)).sum()  # which cannot overflow
    return {"min": float(values.min()), "max": float(values.max()), "mean": float(mean)}
