"""The arguments of `flowmend simulate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def simulate(
    case: Annotated[str, Argument(help="cavity, cylinder, or a case file.")],
    out: Annotated[
        list[Path],
        Option(help="A file to write: .csv, .nc (NetCDF) or .pvd (ParaView). May be repeated."),
    ],
    reynolds: Annotated[
        float | None, Option(help="A preset's Reynolds number.", show_default="100")
    ] = None,
    walls: Annotated[
        bool, Option("--walls", help="No-slip sides for the cylinder's channel, in place of slip.")
    ] = False,
    grid: Annotated[int | None, Option(help="Cells along the output's longer side.")] = None,
    steady: Annotated[
        bool | None,
        Option("--steady/--unsteady", help="By default, steady if a stable steady flow exists."),
    ] = None,
    refine: Annotated[
        float | None, Option(help="Divide the size of the triangles by this.")
    ] = None,
    spin_up: Annotated[
        str | None,
        Option(help="The time before the first snapshot.", show_default="until periodic"),
    ] = None,
    snapshots: Annotated[int | None, Option(help="How many to keep.", show_default="200")] = None,
    interval: Annotated[str | None, Option(help="The time between snapshots.")] = None,
    sensors: Annotated[
        str | None,
        Option(help="In place of the grid: a file with x and y, or a number of random places."),
    ] = None,
    noise: Annotated[
        float, Option(help="Gaussian noise, as a fraction of each field's standard deviation.")
    ] = 0.0,
    seed: Annotated[int | None, Option(help="For the noise and the random places.")] = None,
) -> None:
    """Solve a flow by finite elements, to make ground truth or mock readings."""
    from flowmend.jobs.simulate import simulate as run

    simulation = run(
        case,
        out,
        reynolds=reynolds,
        walls=walls,
        sensors=int(sensors) if sensors and sensors.isdecimal() else sensors,
        noise=noise,
        seed=seed,
        grid=grid,
        steady=steady,
        refine=refine,
        spin_up=spin_up,
        snapshots=snapshots,
        interval=interval,
    )
    typer.echo(simulation, err=True)
