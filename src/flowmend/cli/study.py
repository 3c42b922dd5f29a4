"""The arguments of `flowmend study`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option


def study(
    name: Annotated[
        str, Argument(help="noise, sparsity, wake, attack, horizon, network or tradeoff.")
    ],
    out: Annotated[
        Path, Option(help="A folder for results.csv and report.html. Runs in it are not repeated.")
    ],
    replicates: Annotated[
        int | None,
        Option(
            help="How often to repeat each setting.",
            show_default="10; attack 1, horizon and tradeoff 5, network 4",
        ),
    ] = None,
    steps: Annotated[
        int | None, Option(help="Adam steps for dnn and pinn.", show_default="the full length")
    ] = None,
    blind: Annotated[
        bool, Option("--blind", help="Add the cavity runs that are given no boundary.")
    ] = False,
    methods: Annotated[
        list[str] | None,
        Option(
            help="Some of dnn,pinn,flowmend, or for attack of unguarded,hold,flowmend.",
            show_default="all",
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            help="Noise levels in percent, or numbers of readings or of sensors, as in 10,100.",
            show_default="the paper's",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option(help="For wake, a .mat file like Raissi's. For network, an EPANET .inp."),
    ] = None,
    workers: Annotated[
        int | None, Option(help="Processes on this machine.", show_default="one a core")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="Run on this Dask scheduler, as in tcp://host:8786.")
    ] = None,
) -> None:
    """Repeat a paper's experiment, with flowmend's own method beside the paper's."""
    from flowmend.jobs.study import study as run

    table = run(
        name,
        out,
        replicates=replicates,
        steps=steps,
        blind=blind,
        methods=_items(methods),
        settings=_items(settings),
        data=data,
        workers=workers,
        scheduler=scheduler,
        progress=True,
    )
    typer.echo(f"{out / 'results.csv'} and report.html cover {len(table):,} runs.", err=True)


def _items(lists: list[str] | None) -> list[Any]:
    """The items of an option that has commas, or is repeated."""
    items = [item.strip() for listed in lists or () for item in listed.split(",")]
    return [int(item) if item.isdecimal() else item for item in items]
