"""The arguments of `flowmend demo`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option


def demo(
    out: Annotated[Path, Option(help="The folder for the example's inputs and results.")],
) -> None:
    """Fit the bundled example: a lid-driven cavity, from noisy readings."""
    from flowmend.jobs.demo import demo as run

    typer.echo("\n".join(run(out, progress=True).summary["verdict"]))
    typer.echo(f"Open {typer.format_filename(out / 'report.html')} in a browser to see the flow.")
