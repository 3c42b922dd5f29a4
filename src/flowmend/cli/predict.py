"""The arguments of `flowmend predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def predict(
    model: Annotated[Path, Argument(help="The model.flowmend that fit wrote.")],
    points: Annotated[Path, Argument(help="A table with x, y and, if the flow is unsteady, t.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    std: Annotated[
        bool, Option(help="Add standard deviations, which take most of the time.")
    ] = True,
) -> None:
    """Add velocity, pressure and their standard deviations to a table of points."""
    from flowmend.jobs.predict import predict_to_file

    predict_to_file(model, points, out, std)
