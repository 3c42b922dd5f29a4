"""The arguments of `flowmend derive`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from flowmend.cli.export import Model, Run

Several = list[str] | None


def derive(
    model: Model,
    force: Annotated[Several, Option(help="On a hole or a side, by its name.")] = None,
    flow_rate: Annotated[
        Several, Option(help='In through a side, or through a line such as "1, 0 to 1, 2".')
    ] = None,
    pressure_drop: Annotated[
        Several, Option(help='As "150, 200 mm to 250, 200 mm", or "left to right".')
    ] = None,
    wall_shear: Annotated[Several, Option(help="Along a hole or a side.")] = None,
    vorticity: Annotated[Several, Option(help='At a place such as "0.5, 0.2".')] = None,
    time: Annotated[
        str | None, Option(help='Times, as "0, 5, 10 ms".', show_default="the mean over time")
    ] = None,
    run: Run = None,
    out: Annotated[Path | None, Option(help="A CSV file to write, in place of printing.")] = None,
) -> None:
    """Give forces, flow rates, pressure drops, wall shear and vorticity, with error bars."""
    from flowmend.jobs.derive import derive as work_out

    table = work_out(
        model,
        out,
        force=force or (),
        flow_rate=flow_rate or (),
        pressure_drop=pressure_drop or (),
        wall_shear=wall_shear or (),
        vorticity=vorticity or (),
        time=time,
        run=run,
    )
    if out is None:
        typer.echo(table.to_string(index=False, na_rep="", float_format="{:.5g}".format))
