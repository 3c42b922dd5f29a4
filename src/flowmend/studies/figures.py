"""Box plots of scores, and grids of contours."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation

from flowmend.studies.results import Results

COLOURS = {"dnn": "#d55e00", "pinn": "#0072b2", "flowmend": "#009e73"}
_HATCHES = ("////", "....", "xxxx", "\\\\\\\\")
Column = tuple[str, np.ndarray | None]  # a title, and (places, fields) values if they were made


def boxes(results: Results, rows: pd.DataFrame, by: str, score: str, axes: Sequence[str]) -> Figure:
    """A box for each value of `by`, method and length of Adam. `axes` are the two labels."""
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    plot = figure.add_subplot(xlabel=axes[0], ylabel=axes[1], yscale="log")
    rows = rows[rows[score] > 0]
    values, series = sorted(set(rows[by])), rows.groupby(["method", "steps"], observed=True)
    short = sorted({steps for steps in rows["steps"] if results.shortened(steps)})
    width, legend = 0.8 / max(len(series), 1), []
    for index, ((method, steps), runs) in enumerate(series):
        colour = COLOURS[method]
        hatch = _HATCHES[short.index(steps) % len(_HATCHES)] if steps in short else None
        style = {"facecolor": "white" if hatch else (colour, 0.35), "edgecolor": colour}
        legend.append(Patch(label=results.label(method, steps), hatch=hatch, **style))  # type: ignore[arg-type]
        for value, scores in runs.groupby(by)[score]:
            place = values.index(value) - 0.4 + width * (index + 0.5)
            plot.boxplot(
                scores,
                positions=[place],
                widths=0.8 * width,
                showfliers=False,
                patch_artist=True,
                boxprops=style | {"hatch": hatch},
                medianprops={"color": colour, "linewidth": 2},
            )
            face = "white" if hatch else colour
            plot.plot([place] * len(scores), scores, "o", ms=4, mec=colour, mfc=face, zorder=3)
    plot.set_xticks(range(len(values)), [f"{value:,}" for value in values])
    plot.set_xticks(np.arange(len(values) + 1) - 0.5, minor=True)
    plot.grid(axis="x", which="minor", color="#d5dae1")
    plot.grid(axis="y", color="#e6e9ee")
    figure.legend(handles=legend, loc="outside right upper", frameon=False)
    return figure


def contours(xy: np.ndarray, columns: Sequence[Column], names: Sequence[str]) -> Figure:
    """A row a field, on the scale of the first column."""
    figure, plots = panels(xy, len(names), len(columns))
    x, y = np.unique(xy[:, 0]), np.unique(xy[:, 1])
    gridded = len(x) * len(y) == len(xy)
    mesh, order = ((x, y) if gridded else (Triangulation(*xy.T),)), np.lexsort(xy.T)
    for index, (name, row) in enumerate(zip(names, plots, strict=True)):
        assert columns[0][1] is not None
        # Pressure has no bound in a cavity's corners, and would leave the rest in one colour.
        reach = np.percentile(np.abs(columns[0][1][:, index]), 99) or 1
        style = {"levels": np.linspace(-reach, reach, 22), "cmap": "RdBu_r", "extend": "both"}
        for plot, (title, values) in zip(row, columns, strict=True):
            if index == 0:
                plot.set_title(title.replace(", ", "\n", 1), fontsize=10)
            if values is None or not np.isfinite(values[:, index]).all():
                absent = "not run" if values is None else f"gives no {name}"
                plot.text(0.5, 0.5, absent, ha="center", color="grey", transform=plot.transAxes)
            elif gridded:
                filled = plot.contourf(*mesh, values[order, index].reshape(len(y), -1), **style)
            else:
                filled = plot.tricontourf(*mesh, values[:, index], **style)
        ticks = float(f"{0.7 * reach:.1g}") * np.array([-1, 0, 1])
        figure.colorbar(filled, ax=row, label=name, ticks=ticks, aspect=12, pad=0.02)
    return figure


def panels(xy: np.ndarray, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    """A grid of plots, each in the shape of the places."""
    low, high = xy.min(axis=0), xy.max(axis=0)
    shape = min((high - low)[1] / (high - low)[0], 1)
    side = min(9.6 / columns, 2.4 / shape)
    figure = Figure(figsize=(side * columns + 1.4, side * shape * rows + 0.7), layout="compressed")
    limits = {"xlim": (low[0], high[0]), "ylim": (low[1], high[1]), "aspect": "equal"}
    plots = figure.subplots(
        rows, columns, sharex=True, sharey=True, squeeze=False, subplot_kw=limits
    )
    return figure, plots
