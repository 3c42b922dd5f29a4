"""The arguments of `flowmend plan`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def plan(
    source: Annotated[
        str,
        Argument(help="model.flowmend, an EPANET .inp, or the table, case or preset of simulate."),
    ],
    catalogue: Annotated[Path, Option(help="sensors.toml: what can be bought, and what for.")],
    budget: Annotated[float, Option(help="The most to spend.")],
    out: Annotated[Path, Option(help="A folder for plan.csv, summary.json and report.html.")],
    survive: Annotated[
        int, Option(help="How many sensors may be lost, with the rest still able to find a liar.")
    ] = 0,
    spacing: Annotated[
        str | None, Option(help='The least distance between sensors, as in "20 mm".')
    ] = None,
    candidates: Annotated[
        str | None,
        Option(help="A file of the places to choose from, or their number.", show_default="4000"),
    ] = None,
    add: Annotated[
        bool, Option("--add", help="Add to the readings that the model was fitted to.")
    ] = False,
    viscosity: Annotated[
        str | None,
        Option(help='What the new fit will be told, or "auto".', show_default="as the model was"),
    ] = None,
    report: Annotated[bool, Option(help="Write report.html.")] = True,
) -> None:
    """Say which sensors to buy, and where to put them."""
    from flowmend.jobs.plan import plan as run

    result = run(
        source,
        catalogue,
        budget,
        out,
        survive=survive,
        spacing=spacing,
        candidates=int(candidates) if candidates and candidates.isdecimal() else candidates,
        add=add,
        viscosity=viscosity,
        report=report,
        progress=True,
    )
    typer.echo(result)
