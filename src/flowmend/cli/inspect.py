"""The arguments of `flowmend inspect`."""

import json
from typing import Annotated

import typer
from typer import Argument, Option


def inspect(
    source: Annotated[list[str], Argument(help="Files of readings, a glob or a zip archive.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what is understood of a file: its format, valid rows, columns and units."""
    from flowmend.jobs.inspect import inspect as run

    found = run(source)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
        return
    typer.echo(f"{found['name']}: {found['format']}")
    typer.echo(f"{found['valid']:,} of {found['rows']:,} rows are valid.")
    if found["pulse_interval"]:
        typer.echo(f"The pulse interval is {found['pulse_interval']:g} s.")
    if found["start"]:
        typer.echo(f"t counts the seconds from {found['start']}.")
    typer.echo(f"\n      {'unit':<12}{'min':>14}{'max':>14}{'mean':>14}")
    for name, column in found["columns"].items():
        figures = (column[key] for key in ("min", "max", "mean"))
        cells = "".join(f"{'-' if value is None else f'{value:.6g}':>14}" for value in figures)
        typer.echo(f"{name:<6}{column['unit'] or '-':<12}{cells}")
    if found["ignored"]:
        typer.echo(f"\nNot read as a quantity: {', '.join(map(repr, found['ignored']))}")
    if found["masks"]:
        typer.echo(
            "\nThese regions have no reading. A fit takes them for fluid, unless the case file "
            "declares one solid\nunder [domain], as in: holes.body = { mask = 1 }"
        )
    for mask in found["masks"][:10]:
        ranges = ", ".join(f"{a} from {mask[a][0]:.6g} to {mask[a][1]:.6g}" for a in "xy")
        typer.echo(f"mask {mask['mask']}: {mask['nodes']:,} nodes, {ranges}")
    if len(found["masks"]) > 10:
        typer.echo("--json lists the smaller ones too.")
