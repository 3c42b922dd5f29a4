"""Readings and points from any source, in SI."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.errors import InputError
from flowmend.files import PathLike
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import KINDS
from flowmend.readings.cylindrical import transverse
from flowmend.readings.delimited import read_delimited
from flowmend.readings.extras import EXTRAS, number_sensors
from flowmend.readings.formats import BY_SUFFIX
from flowmend.readings.masks import Region, masked_regions
from flowmend.readings.recording import Recording, calibrated
from flowmend.readings.sheet import COORDINATES, VALUES, Sheet
from flowmend.readings.sources import is_table, name_of, read_sheets
from flowmend.readings.write import write_columns
from flowmend.units import Unit, split_quantity

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Readings:
    """The usable rows: those with finite coordinates and at least one finite value.

    Beside x, y and any of z, t, u, v, w and p, `columns` may hold the stated uncertainties u_std,
    v_std, w_std and p_std, the kinematic Reynolds stresses uu, uv and vv, and sensor.
    """

    name: str
    columns: dict[str, np.ndarray]  # in SI; NaN is an empty cell
    units: dict[str, Unit]  # of the columns that came with one
    rejected: int
    window: tuple[float, float] | None = None  # the sides of the PIV window
    gridded: bool = False  # whether they are PIV fields
    sensors: tuple[str, ...] = ()  # the label of each number in the column sensor
    voids: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # rejected rows' x and y
    usable: np.ndarray | None = None  # which rows of the source these are, if not all

    def masks(self) -> list[Region]:
        return masked_regions((self.columns["x"], self.columns["y"]), self.voids)


@dataclass(frozen=True)
class Points:
    """Places at which values are wanted, with the user's table to add those to."""

    name: str
    given: "pd.DataFrame | list[tuple[str, Any]]"  # or each label with its cells
    columns: dict[str, np.ndarray]  # x, y and perhaps z and t, in SI; NaN is an empty cell
    units: dict[str, Unit]

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        if not isinstance(self.given, list):
            return self.given.copy()
        table = pd.DataFrame(dict(enumerate(cells for _, cells in self.given)), copy=True)
        table.columns = pd.Index([label for label, _ in self.given])
        return table

    def beside(self, added: dict[str, np.ndarray]) -> "pd.DataFrame":
        return self.table.rename(columns=_making_way(added)).assign(**added)

    def write_beside(self, added: dict[str, np.ndarray], path: PathLike) -> None:
        """The same as a CSV file, with no time spent on importing pandas."""
        given = self.given if isinstance(self.given, list) else self.given.items()
        renamed = _making_way(added)
        own = [(renamed.get(label, label), cells) for label, cells in given]
        write_columns([*own, *added.items()], path)


def _making_way(added: Iterable[str]) -> dict[Any, str]:
    """A column of the user's that has one of the added names stays, under another."""
    return {name: f"given {name}" for name in added}


def read_readings(source: Any, **recording: Any) -> Readings:
    """Read a path, a glob, a sequence of those, a DataFrame, a Dataset or a mapping of arrays.

    `recording` holds what the files do not say, as the arguments of `Recording.of`.
    """
    told = Recording.of(**recording)
    sheets = [calibrated(sheet, told) for sheet in read_sheets(source)]
    name = name_of(sheets)
    for sheet in sheets:
        _as_cartesian(sheet, told)
    sensors = number_sensors(sheets)
    if len(sheets) > 1 or told.frame_rate or told.flip_v or sheets[0].is_frame:
        from flowmend.readings.frames import arrange

        arrange(sheets, told)
    units = {key: unit for sheet in reversed(sheets) for key, unit in _units(sheet).items()}
    columns = joined(sheets)
    if told.average:
        from flowmend.readings.ensemble import averaged

        columns = averaged(columns, name)
    usable = usable_rows(columns)
    if not usable.any():
        raise InputError(
            f"{name}: has no finite reading in its {len(usable)} rows. "
            "A row needs numbers for its coordinates and for one of u, v, w and p."
        )
    voids = np.array([columns[axis][~usable] for axis in "xy"])
    if not usable.all():
        for key in columns:
            columns[key] = columns[key][usable]
    for key in columns:
        if key.endswith("_std"):  # programs write zero where they have no estimate
            columns[key][columns[key] <= 0] = np.nan
    columns = {key: values for key, values in columns.items() if not np.isnan(values).all()}
    units = {key: units[key] for key in columns if key in units}
    framed = next((sheet for sheet in sheets if sheet.is_frame), None)
    window = told.window_in(framed or sheets[0])
    gridded, rejected = bool(framed or window), voids.shape[1]
    which = usable if rejected else None
    return Readings(name, columns, units, rejected, window, gridded, sensors, voids, which)


def _as_cartesian(sheet: Sheet, told: Recording) -> None:
    named = [column for column in sheet.columns.values() if column.cylindrical]
    if named and not told.axisymmetric:
        raise InputError(
            f"{sheet.name}, column {named[0].label!r}: belongs to a flow round an axis. "
            "Give --axisymmetric, or axisymmetric = true in the case file."
        )
    if "v" in sheet.columns and sheet.columns["v"].cylindrical:
        x, y, v = (sheet.numbers[key] for key in "xyv")
        sheet.numbers["v"] = transverse(x, y, sheet.numbers.get("u", 0 * v), v)


def read_points(source: Any, *, depth: bool = False) -> Points:
    """Read a path, a DataFrame, a mapping of arrays, or an array of rows (x, y) or (x, y, t).

    With `depth`, for a 3D flow, z is a coordinate too, and rows are (x, y, z) or (x, y, z, t).
    """
    axes = tuple("xyzt" if depth else "xyt")
    if isinstance(source, str | os.PathLike):
        source = Path(source)
    elif not is_table(source):
        source = _named_axes(source, axes)
    reader: Callable[..., Sheet] = read_delimited if isinstance(source, Path) else read_arrays
    if isinstance(source, Path) and BY_SUFFIX.get(source.suffix.lower()) == "excel":
        from flowmend.readings.formats.excel import read_one

        reader = read_one
    sheet = reader(source, axes, keep_others=True)
    if depth and "z" not in sheet.columns:
        raise InputError(f"{sheet.name}: has no column z, and the flow is 3D. Add one.")
    if sheet.start:
        raise InputError(
            f"{sheet.name}, column {sheet.columns['t'].label!r}: holds dates, and a model knows "
            "none. Give the seconds since its first reading, whose date `flowmend inspect` shows "
            "for the readings. For a steady flow, rename the column."
        )
    for column in sheet.columns.values():
        if column.in_pixels:
            raise InputError(
                f"{sheet.name}, column {column.label!r}: points cannot be in pixels. "
                "Multiply them by the camera's scale, and name that unit."
            )
    # Copies, since the numbers are about to be put in SI.
    given = sheet.others | {c.index: sheet.numbers[key].copy() for key, c in sheet.columns.items()}
    labelled = [(sheet.labels[index].strip(), given[index]) for index in sorted(given)]
    table = source if hasattr(source, "iloc") else labelled
    return Points(sheet.name, table, _in_si(sheet), _units(sheet))


def usable_rows(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    has_place = np.logical_and.reduce(
        [np.isfinite(columns[c]) for c in COORDINATES if c in columns]
    )
    has_value = np.logical_or.reduce([np.isfinite(columns[c]) for c in VALUES if c in columns])
    return has_place & has_value


def _named_axes(source: Any, axes: tuple[str, ...]) -> dict[str, np.ndarray]:
    rows, symbol = split_quantity(source)
    rows = np.atleast_2d(rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object))
    if rows.ndim != 2 or rows.shape[1] not in (len(axes) - 1, len(axes)):
        raise InputError(
            f"the points: have the shape {rows.shape}. "
            f"Give rows of ({', '.join(axes[:-1])}) or of ({', '.join(axes)})."
        )
    suffix = f" [{symbol}]" if symbol else ""
    return {name + suffix: axis for name, axis in zip(axes, rows.T, strict=False)}


def _units(sheet: Sheet) -> dict[str, Unit]:
    return {key: column.unit for key, column in sheet.columns.items() if column.unit}


def _in_si(sheet: Sheet) -> dict[str, np.ndarray]:
    """The sheet's numbers, converted in place. An infinite one counts as empty."""
    for key, unit in _units(sheet).items():
        sheet.numbers[key] *= unit.factor
    for values in sheet.numbers.values():
        values[np.isinf(values)] = np.nan
    return sheet.numbers


def joined(sheets: list[Sheet]) -> dict[str, np.ndarray]:
    """The sheets' rows in one table. A z or t that is empty throughout counts as absent."""
    tables = [sheet.numbers for sheet in sheets]
    sizes = [len(table["x"]) for table in tables]
    for key in "zt":
        has = [key in table and not np.isnan(table[key]).all() for table in tables]
        for sheet, size, has_it in zip(sheets, sizes, has, strict=True):
            if size and not has_it and any(has):
                raise InputError(
                    f"{sheet.name}: gives no {key}, but {sheets[has.index(True)].name} does. "
                    f"Add a column {key}."
                )
            if not has_it:
                sheet.numbers.pop(key, None)
    if len(tables) == 1:
        return tables[0]
    return {
        key: np.concatenate(
            [t.pop(key, np.full(size, np.nan)) for t, size in zip(tables, sizes, strict=True)]
        )
        for key in (*KINDS, *EXTRAS)
        if any(key in table for table in tables)
    }
