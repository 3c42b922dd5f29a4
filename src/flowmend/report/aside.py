"""The part of a fit's report that shows the readings that were set aside."""

import numpy as np
from matplotlib.axes import Axes

from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem
from flowmend.flow.rejects import REASONS, Rejects
from flowmend.report.maps import BARE, Maps, Panel, labelled
from flowmend.report.page import Plot, Section, Table

_LISTED, _MARKED = 12, 3000
_RED = "#d62728"


def set_aside(flow: Flow, problem: Problem, rejects: Rejects, maps: Maps, under: Panel) -> Section:
    """`under` draws the map on which they are marked."""
    single = rejects.rows[rejects.reasons != REASONS.index("bad frame")]
    marked = single[:: len(single) // _MARKED + 1]

    def where(axes: Axes) -> None:
        under(axes)
        x, y = (problem.columns[a][marked] / flow.units.get(a, BARE).factor for a in "xy")
        size = np.clip(4000 / max(len(marked), 1), 6, 40)
        axes.scatter(x, y, size, _RED, marker="x", linewidths=0.9, zorder=3, clip_on=False)

    def when(axes: Axes) -> None:
        unit = flow.units.get("t", BARE)
        times = problem.columns["t"] / unit.factor
        bins = min(flow.summary["times"], 200)
        rim = np.ptp(times) / (bins - 1) / 2
        every, edges = np.histogram(times, bins, (times.min() - rim, times.max() + rim))
        aside = np.histogram(times[rejects.rows], edges)[0]
        axes.stairs(100 * aside / np.maximum(every, 1), edges, fill=True, color=_RED)
        axes.set(title="Set aside in time", xlabel=labelled("t", unit), ylabel="% of rows")

    caption = "Each cross is a row that was set aside"
    caption += ", at any time and depth." if not flow.steady or flow.domain.depth else "."
    caption += " Only a sample is marked." * (len(marked) < len(single))
    listed = [
        [f"{cell:.5g}".replace("nan", "") if isinstance(cell, float) else cell for cell in row]
        for row in zip(*(cells[:_LISTED] for cells in rejects.columns.values()), strict=True)
    ]
    words = "rejected.csv lists them all. " if len(listed) < len(rejects.rows) else ""
    return Section(
        "Readings set aside",
        [
            Plot(maps.figure([where] if flow.steady else [where, when]), caption),
            f"{words}Rows are counted from zero, without the header.",
            Table(list(rejects.columns), listed),
        ],
    )
