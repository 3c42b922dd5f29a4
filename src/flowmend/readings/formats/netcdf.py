"""NetCDF files and xarray Datasets, whose named dimensions say how the arrays line up."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from flowmend.errors import InputError, needs_extra
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import READINGS, find_columns, split_label
from flowmend.readings.formats.binary import check_size, opened_as
from flowmend.readings.sheet import COORDINATES, Sheet

_FRAMES = r"(?i)^t$|time|frame|snapshot|sample|image|pair|step"


def read(path: Path) -> list[Sheet]:
    with needs_extra("netcdf"):
        import netCDF4  # noqa: F401
        import xarray as xr

    with opened_as(path, "NetCDF") as file:
        source = path if isinstance(path, Path) else file.read()
        with xr.open_dataset(
            source, engine="netcdf4", decode_times=False, decode_timedelta=False
        ) as dataset:
            return read_dataset(dataset, str(path))


def read_dataset(dataset: Any, name: str) -> list[Sheet]:
    """A dimension that no coordinate has counts the frames."""
    import xarray as xr

    labelled, epoch = {}, ""
    for key, variable in dataset.variables.items():
        quantity, own = split_label(str(key))
        unit, _, since = str(variable.attrs.get("units", "")).partition(" since ")
        epoch = since if quantity == "t" else epoch
        unit = re.sub(r"^(none|dimensionless|unitless)$", "", unit.strip(), flags=re.I)
        labelled[f"{key} [{unit}]" if unit and not own else str(key)] = variable
    columns = find_columns(list(labelled), READINGS, name)
    arrays = {c.label: xr.DataArray(list(labelled.values())[c.index]) for c in columns.values()}
    placed = {dim for q, c in columns.items() if q in COORDINATES for dim in arrays[c.label].dims}
    spread = xr.broadcast(*arrays.values())
    check_size(name, 8 * spread[0].size * len(spread))
    loose = [dim for dim, size in spread[0].sizes.items() if dim not in placed and size > 1]
    if len(loose) > 1 or (loose and ("t" in columns or not re.search(_FRAMES, str(loose[0])))):
        raise InputError(
            f"{name}: the dimension {loose[-1]!r} has no coordinate x, y, z or t. "
            "Give it one, or select one index along it, or name it frame."
        )
    frames = [{loose[0]: index} for index in range(spread[0].sizes[loose[0]])] if loose else [{}]
    sheets = []
    for number, frame in enumerate(frames, 1):
        table = {label: a.isel(frame).data for label, a in zip(arrays, spread, strict=True)}
        sheet = read_arrays(table, READINGS, name=f"{name}, frame {number}" if loose else name)
        sheets.append(replace(sheet, format="NetCDF", epoch=epoch))
    return sheets
