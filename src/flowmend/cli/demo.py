"""The arguments of `flowmend demo`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from flowmend.errors import InputError


def demo(
    out: Annotated[
        Path | None, Option(help="The folder for the example's inputs and results.")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Guard a simulated plant, and tamper with it in a browser.")
    ] = False,
    port: Annotated[int, Option(help="Of the live demo's dashboard.")] = 8750,
) -> None:
    """Fit the bundled example, a lid-driven cavity; or with --live, watch the guard at work."""
    if not (out or live):
        raise InputError("The demo needs a folder for its results. Add --out DIR, or --live.")
    from flowmend.jobs.demo import demo as run

    flow = run(out, live=live, port=port, progress=True)
    if out and not live:
        typer.echo("\n".join(flow.summary["verdict"]))
        report = typer.format_filename(out / "report.html")
        typer.echo(f"Open {report} in a browser to see the flow.")
