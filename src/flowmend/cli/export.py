"""The arguments of `flowmend export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(help="The model.flowmend that fit wrote.")]
Run = Annotated[int | None, Option(help="For a model of several runs: which one, from 1.")]


def export(
    model: Model,
    out: Annotated[
        list[Path],
        Option(help="A file to write: .csv, .nc (NetCDF), .vtu, .vtk or .pvd. May be repeated."),
    ],
    grid: Annotated[
        int | None,
        Option(help="Nodes along the longest side.", show_default="200; unsteady 100; 3D 40"),
    ] = None,
    time: Annotated[
        str | None, Option(help='Times, as "0, 5, 10 ms".', show_default="up to 100, evenly")
    ] = None,
    run: Run = None,
    std: Annotated[
        bool, Option(help="Add standard deviations, which take most of the time.")
    ] = True,
) -> None:
    """Write velocity, pressure and vorticity on a grid, as CSV, NetCDF or VTK."""
    from flowmend.jobs.export import export as write

    write(model, out, grid=grid, time=time, run=run, std=std)
