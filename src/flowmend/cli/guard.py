"""The arguments of `flowmend guard`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from flowmend.errors import InputError


def guard(
    config: Annotated[Path, Argument(help="guard.toml: the model, the history and the sensors.")],
    replay: Annotated[
        Path | None, Option(help="Readings to check: the time first, then a column a tag.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The folder for trusted.csv and events.csv, or audit.json.")
    ] = None,
    audit: Annotated[
        bool,
        Option("--audit", help="Tell which sensors can be replaced, and which lies go unseen."),
    ] = False,
) -> None:
    """Find sensors that lie, and stand in for them."""
    if replay and not out:
        raise InputError("--replay needs a folder for its results. Add --out DIR.")
    from flowmend.jobs.guard import guard as run

    typer.echo(run(config, replay, out, audit, progress=True))
