"""The arguments of `flowmend guard`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from flowmend.errors import InputError


def guard(
    files: Annotated[
        list[Path] | None,
        Argument(
            help="guard.toml: the model, the history and the sensors. With --init, the history.",
            metavar="FILE...",
            show_default=False,
        ),
    ] = None,
    replay: Annotated[
        list[Path] | None, Option(help="Readings to check, in CSV or Excel: one file or several.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The folder for trusted.csv, events.csv and report.html, or other results."),
    ] = None,
    audit: Annotated[
        bool,
        Option("--audit", help="Tell which sensors can be replaced, and which lies go unseen."),
    ] = False,
    init: Annotated[
        Path | None, Option(help="Draft guard.toml for this EPANET model and a history.")
    ] = None,
    example: Annotated[
        Path | None, Option(help="Write a small town's model and simulated exports to this folder.")
    ] = None,
    day_first: Annotated[
        bool | None,
        Option("--day-first/--month-first", help="How to read 01/02/2024.", show_default=False),
    ] = None,
    time_zone: Annotated[
        str | None, Option(help="The zone of times that have none, as in Europe/Rome.")
    ] = None,
    report: Annotated[bool, Option(help="Write report.html for a replay.")] = True,
) -> None:
    """Find sensors that lie, and stand in for them."""
    if replay and not out:
        raise InputError("--replay needs a folder for its results. Add --out DIR.")
    from flowmend.jobs.guard import guard as run

    files = files or []
    given: dict[str, Any] = {"history": files, "replay": replay}
    if not init and files:
        # A shell turns --replay *.csv into one option, and further arguments.
        config = next((file for file in files if file.suffix.lower() == ".toml"), files[0])
        others = [file for file in files if file is not config]
        given = {"config": config, "replay": replay and replay + others}
        if others and not replay:
            raise InputError(f"{others[0]}: what is it for? Put --replay before it, or use --init.")
    options: dict[str, Any] = {"day_first": day_first, "time_zone": time_zone, "report": report}
    typer.echo(
        run(**given, out=out, audit=audit, init=init, example=example, **options, progress=True)
    )
