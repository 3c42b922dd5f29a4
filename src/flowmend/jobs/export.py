"""Write a fitted flow on a grid, for other programs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowmend.errors import InputError
from flowmend.files import PathLike
from flowmend.flow.family import Family
from flowmend.flow.gridded import Gridded
from flowmend.flow.model import Flow
from flowmend.jobs.derive import one_flow
from flowmend.readings import write_table
from flowmend.readings.write_fields import write_netcdf, write_vtk, write_vtk_series

if TYPE_CHECKING:
    import pandas as pd

_ENDINGS = (".csv", ".nc", ".vtu", ".vtk", ".pvd")


def export(
    model: Flow | Family | PathLike,
    out: PathLike | Sequence[PathLike] = (),
    *,
    grid: int | None = None,
    time: Any = None,
    run: int | None = None,
    std: bool = True,
) -> "pd.DataFrame":
    """Velocity, pressure, vorticity and their standard deviations on a grid, in SI.

    Args:
        model: a fitted flow, or its file.
        out: files to write, each ending in .csv, .nc (NetCDF), or .vtu, .vtk or .pvd (VTK).
        grid: nodes along the longest side: 200 if steady, 100 if not, and 40 in 3D.
        time: a time or a list of them; by default up to 100, over those that were read.
        run: for a model of several runs, which one, from 1.
        std: whether to add the standard deviations, which take most of the time.

    The result is the table that the CSV file holds.
    """
    paths = [Path(out)] if isinstance(out, str | os.PathLike) else [Path(path) for path in out]
    for path in paths:
        if path.suffix.lower() not in _ENDINGS or path.is_dir():
            raise InputError(
                f"{path}: cannot be written. Name a file that ends in one of {', '.join(_ENDINGS)}."
            )
    flow = one_flow(model, run)
    gridded = Gridded.of(flow, grid, time, std)
    for path in paths:
        if path.suffix.lower() in (".vtu", ".vtk") and len(gridded.fields["u"]) > 1:
            raise InputError(f"{path}: holds one time only. Give one --time, or end it in .pvd.")
    table = gridded.table()
    for path in paths:
        match path.suffix.lower():
            case ".csv":
                write_table(table, path)
            case ".nc":
                write_netcdf(path, gridded.variables(), **_attributes(flow))
            case ".pvd":
                write_vtk_series(path, gridded.cells(), gridded.snapshots())
            case _:
                write_vtk(path, gridded.cells(), next(gridded.snapshots())[1])
    return table


def _attributes(flow: Flow) -> dict[str, Any]:
    known = {
        "source": "flowmend",
        "geometry": flow.form.space,
        "kinematic_viscosity": flow.viscosity,
        "density": flow.summary["pressure"]["density"],
        "pressure_gauge": flow.summary["pressure"]["gauge"],
    }
    return {key: value for key, value in known.items() if value is not None}
