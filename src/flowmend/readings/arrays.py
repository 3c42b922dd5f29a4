"""Tables that are in memory already: a DataFrame, or a mapping from labels to arrays."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import find_columns, split_label
from flowmend.readings.dated import are_dates, with_dates, with_start
from flowmend.readings.extras import QUALIFIERS, coded
from flowmend.readings.numbers import NumberReader
from flowmend.readings.sheet import Sheet
from flowmend.units import split_quantity


def read_arrays(
    table: Any, wanted: Collection[str], *, keep_others: bool = False, name: str = ""
) -> Sheet:
    name = name or ("the arrays" if isinstance(table, Mapping) else "the table")
    labels, given = [], []
    for key, values in _items(table):
        label, (values, symbol) = str(key), split_quantity(values)
        if _is_duration(values) and split_label(label)[0]:
            values, symbol = np.asarray(values) / np.timedelta64(1, "s"), "s"
        if symbol and symbol != split_label(label)[1]:
            label = f"{label} [{symbol}]"
        labels.append(label)
        given.append(values)
    columns = find_columns(labels, wanted, name)
    taken = {column.index for column in columns.values()}
    used = {i: values for i, values in enumerate(given) if keep_others or i in taken}
    flat = _flattened(used, labels, name)
    numbers = {}
    zoned = None  # unless the times are datetimes
    dates: dict[str, int] = {}
    sensors: dict[str, int] = {}
    for quantity, column in columns.items():
        values, where = flat.pop(column.index), f"{name}, column {column.label!r}"
        if quantity == "sensor" and values.dtype.kind not in "iuf":
            numbers[quantity] = coded(map(str, values.tolist()), sensors)
        elif quantity == "t" and values.dtype.kind == "M":
            instants = np.asarray(values, "datetime64[us]")  # in UTC, if they have a zone
            numbers["t"] = (instants - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            zoned = getattr(values, "tz", None) is not None
        elif quantity == "t" and values.dtype.kind not in "biuf" and are_dates(map(str, values)):
            numbers["t"] = coded(map(str, values), dates)
        else:
            numbers[quantity] = _numbers(values, where, strict=quantity not in QUALIFIERS)
    sheet = Sheet(name, labels, columns, numbers, flat, sensors=tuple(sensors))
    if dates:
        return with_dates(sheet, list(dates), lambda row: f"{name}, row {row + 1}")
    return sheet if zoned is None or np.isnan(numbers["t"]).all() else with_start(sheet, zoned)


def _items(table: Any) -> list[tuple[Any, Any]]:
    """The columns, and the levels of a DataFrame's index that name a quantity, such as t."""
    if isinstance(table, Mapping):
        return list(table.items())
    levels = [
        (level, table.index.get_level_values(level).array)
        for level in table.index.names
        if split_label(str(level))[0] and level not in table.columns
    ]
    return levels + [(label, series.array) for label, series in table.items()]


def _is_duration(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "") == "m"


def _flattened(columns: dict[int, Any], labels: list[str], name: str) -> dict[int, Any]:
    """Grids become columns, and a single number stands for every row."""
    arrays = {}
    for index, values in columns.items():
        values = getattr(values, "array", values)  # a Series counts by position
        try:
            arrays[index] = values if hasattr(values, "isna") else np.asanyarray(values)
        except ValueError:
            raise InputError(
                f"{name}, column {labels[index]!r}: its rows differ in length. Give one array."
            ) from None
    shapes = {values.shape for values in arrays.values()} - {()} or {(1,)}
    if len(shapes) > 1:
        sizes = ", ".join(f"{labels[i]} {values.shape}" for i, values in arrays.items())
        raise InputError(
            f"{name}: the shapes differ: {sizes}. Give every column a value for each point; "
            "numpy.meshgrid does that for the axes of a grid."
        )
    count = int(np.prod(shapes.pop()))
    return {i: v.ravel() if v.shape else v.repeat(count) for i, v in arrays.items()}


def _numbers(values: Any, where: str, *, strict: bool) -> np.ndarray:
    if hasattr(values, "isna") and values.dtype.kind in "biuf":
        return values.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if values.dtype.kind in "biuf":
        return np.ma.filled(values.astype(float), np.nan)
    if values.dtype.kind == "M":
        raise InputError(f"{where}: holds dates, as only the time may. Check the columns' names.")
    cells = [str(value) for value in values.tolist()]
    reader = NumberReader()
    reader.learn_mark([cells])
    if not strict:
        return reader.read_or_lose(cells)
    return reader.read(cells, lambda row: f"{where}, row {row + 1}")
