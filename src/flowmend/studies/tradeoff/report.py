"""The error over the grid of counts and noises, with lines of equal cost and the plan's promise."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from flowmend.report.page import Plot, Section, Table
from flowmend.studies.claims import Check, Claim, Measure
from flowmend.studies.results import Results, figure
from flowmend.studies.tradeoff.runs import BOUNDARIES, SURVEY

_CELL = ["boundary", "sensors", "noise_percent"]
_TITLES = {"known": "Boundary known", "blind": "No boundary given"}
_METHOD = (
    "Each sensor reads u and v once in the simulated cavity at Re 100, with noise in percent of "
    "each component's standard deviation. The planner is given a fit to a separate survey of "
    f"{SURVEY['count']:,} readings at {SURVEY['noise_percent']}% noise, and not the truth. The "
    "RMSE is the root of Σ(Δu² + Δv²) / 2n on the 200 × 200 grid, averaged over the replicates."
)


def _cells(results: Results, boundary: str) -> pd.DataFrame:
    """For each count and noise: the planned layout's RMSE, its promise, and a random layout's."""
    rows = results.where(boundary=boundary)
    rows = rows.reindex(columns=[*_CELL, "method", "velocity_mse", "expected_rmse"])
    planned, random = (rows[rows["method"] == m].groupby(_CELL[1:]) for m in ("flowmend", "random"))
    columns = {
        "measured": np.sqrt(planned["velocity_mse"].mean()),
        "promised": planned["expected_rmse"].mean(),
        "random": np.sqrt(random["velocity_mse"].mean()),
    }
    return pd.DataFrame(columns, dtype=float)


def claims(results: Results) -> list[Claim]:
    def typical(name: str, ratios: pd.Series) -> Measure:
        known = ratios.dropna()
        return Measure(name, known.median() if len(known) else np.nan, (f"{len(known)} settings",))

    cells = {boundary: _cells(results, boundary) for boundary in BOUNDARIES}
    promises = [
        typical(f"{name}: promised ÷ measured RMSE", each["promised"] / each["measured"])
        for name, each in cells.items()
    ]
    gains = (cells["blind"]["measured"] / cells["blind"]["random"]) ** 2
    return [
        Claim(
            "T1",
            "Target: the planner's promised error is within 30% of the measured one.",
            [Check(promise, 0.7, 1.3) for promise in promises],
        ),
        Claim(
            "T2",
            "Target: with no boundary given, a planned layout has half the MSE of a random one.",
            [Check(typical("blind: planned ÷ random MSE", gains), most=0.5)],
        ),
    ]


def opening(results: Results) -> list[Plot]:
    if results.where(method="flowmend").empty:
        return []
    drawing = Figure(figsize=(11, 8), layout="constrained")
    for (above, below), boundary in zip(drawing.subplots(2, 2).T, BOUNDARIES, strict=True):
        if len(cells := _cells(results, boundary).dropna(subset="measured")):
            _grid(above, cells, _TITLES[boundary])
            _lines(below, cells)
    caption = (
        "Above: the measured RMSE, with the promised one under it in brackets. A dashed line joins "
        "layouts of equal cost, if halving a sensor's noise doubles its price. Below: the measured "
        "RMSE as dots, and the planner's promise as lines."
    )
    return [Plot(drawing, caption)]


def _grid(axes: Axes, cells: pd.DataFrame, title: str) -> None:
    counts, noises = (cells.index.get_level_values(name).to_numpy(float) for name in _CELL[1:])
    errors = cells["measured"].to_numpy()
    scale = LogNorm(min(errors.min(), errors.max() / 10), 8 * errors.max())
    axes.scatter(counts, noises, 2000, errors, marker="s", norm=scale, cmap="YlOrRd", zorder=2)
    for count, noise, cell in zip(counts, noises, cells.itertuples(), strict=True):
        text = f"{cell.measured:.2g}\n({cell.promised:.2g})"
        axes.text(count, noise, text, ha="center", va="center", fontsize=8)
    ends = np.array([counts.min() / 1.5, counts.max() * 1.5])
    for cost in np.unique(counts / noises):
        axes.plot(ends, ends / cost, "--", color="0.5", linewidth=0.8, zorder=1)
    axes.set(title=title, xscale="log", yscale="log", xlabel="Sensors", ylabel="Noise, %")
    axes.set(xlim=ends, ylim=(noises.min() / 1.5, noises.max() * 1.5))
    for axis, ticks in ((axes.xaxis, np.unique(counts)), (axes.yaxis, np.unique(noises))):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_ticks([], minor=True)


def _lines(axes: Axes, cells: pd.DataFrame) -> None:
    for noise, row in cells.reset_index().groupby("noise_percent"):
        (line,) = axes.loglog(row["sensors"], row["promised"], "_-", label=f"{noise}% noise")
        axes.plot(row["sensors"], row["measured"], "o", color=line.get_color())
    counts = cells.index.unique("sensors")
    axes.set_xticks(list(counts), list(map(str, counts)))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="Sensors", ylabel="RMSE")
    axes.legend(frameon=False)


def sections(results: Results) -> list[Section]:
    parts: list[str | Table] = [_METHOD]
    for boundary, title in _TITLES.items():
        if len(cells := _cells(results, boundary)):
            rows = [
                [count, noise, *("" if np.isnan(value) else figure(value) for value in values)]
                for (count, noise), *values in cells.itertuples()
            ]
            header = ["Sensors", "Noise, %", "RMSE, planned", "Promised", "RMSE, random"]
            parts += [f"{title}. {_exchange(cells['measured'].dropna())}", Table(header, rows)]
    return [Section("Count against noise", parts)]


def _exchange(errors: pd.Series) -> str:
    """How many noisy sensors a good one is worth, from a power law through the grid."""
    design = np.column_stack([np.ones(len(errors)), np.log(errors.index.to_frame().astype(float))])
    (_, by_count, by_noise), _, rank, _ = np.linalg.lstsq(design, np.log(errors.to_numpy()))
    if rank < 3:
        return ""
    law = f"The RMSE goes as count^{by_count:.2f} × noise^{by_noise:.2f}"
    if by_count > -0.1:
        return f"{law}, so more sensors hardly help."
    worth = 2 ** (-by_noise / by_count)
    return f"{law}, so a sensor with half the noise is worth up to {worth:.1f} times the price."
