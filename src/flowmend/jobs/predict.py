"""Evaluate a fitted flow at points."""

from typing import TYPE_CHECKING, Any

from flowmend.files import PathLike
from flowmend.flow.family import Family
from flowmend.flow.model import Flow
from flowmend.flow.modelfile import load
from flowmend.readings import write_table
from flowmend.readings.write import check_table_path

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: Flow | Family | PathLike, points: Any, out: PathLike | None = None, *, std: bool = True
) -> "pd.DataFrame":
    """The points' table with velocity, pressure and their standard deviations added.

    Args:
        model: a fitted flow, or its file.
        points: a file, a DataFrame, named arrays, or an array of rows (x, y) or (x, y, t).
            For a model of several runs, a table that also has a column for each input.
        out: a CSV file to write the table to.
        std: whether to add the standard deviations, which take most of the time.
    """
    check_table_path(out, model, points)
    flow = model if isinstance(model, Flow | Family) else load(model)
    table = flow.predict(points, std=std)
    if out is not None:
        write_table(table, out)
    return table


def predict_to_file(model: PathLike, points: PathLike, out: PathLike, std: bool) -> None:
    """As `predict`, without a DataFrame: importing pandas takes as long as the rest."""
    check_table_path(out, model, points)
    given, added = load(model).predicted(points, std)
    given.write_beside(added, out)
