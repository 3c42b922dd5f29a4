"""Paper A's figures and tables, with flowmend beside its two networks."""

from collections.abc import Iterator, Sequence

import numpy as np

from flowmend.report.page import Plot, Section, Table
from flowmend.studies.cavity.runs import SENSORS, SPARSE_NOISE, read
from flowmend.studies.figures import Column, boxes, contours, panels
from flowmend.studies.model import FIELDS, Truth
from flowmend.studies.results import Results
from flowmend.studies.scoring import levelled

_SCORES = {"velocity_mse": "Velocity MSE", "pressure_mse": "Pressure MSE"}
_BOUNDARIES = {"known": "boundary known", "blind": "no boundary given"}
_SCORING = (
    "The velocity MSE is Σ(Δu² + Δv²) / 2n on the 200 × 200 grid. Pressure is compared with its "
    "mean removed; nothing in the DNN's loss trains its pressure. Noise is a percentage of each "
    "component's standard deviation over the cavity. Tables give the median and the range."
)


def sections(results: Results) -> list[Section]:
    found = []
    if len(results.where(study="noise")):
        found.append(Section("Noise: the readings", [_SCORING, _noisy_readings(results.truth)]))
        found += _by_boundary(
            results, "noise", "noise_percent", "Noise, %", (0, 20, 100), "{}% noise"
        )
    if len(results.where(study="sparsity")):
        found.append(Section("Sparsity: the readings", [_SCORING, _sparse_readings(results.truth)]))
        found += _by_boundary(
            results, "sparsity", "readings", "Readings", (2000, 500), "{:,} readings"
        )
    return found


def _by_boundary(
    results: Results, study: str, varied: str, label: str, shown: Sequence[int], wording: str
) -> Iterator[Section]:
    for boundary, heading in _BOUNDARIES.items():
        rows = results.where(study=study, boundary=boundary)
        if rows.empty:
            continue
        parts: list[str | Table | Plot] = [
            Plot(boxes(results, rows, varied, score, (label, name)), f"{name}. A dot is a run.")
            for score, name in _SCORES.items()
            if rows[score].notna().any()
        ]
        parts.append(results.summary(rows, {varied: label}, _SCORES))
        for value in shown:
            columns: list[Column] = [("truth", levelled(results.truth.values)[0])]
            for method in results.subject.methods:
                title, fields = results.fields(
                    study=study, method=method, boundary=boundary, **{varied: value}
                )
                columns.append((title, fields.get("values")))
            caption = f"u, v and p with {wording.format(value)}, in the first replicate."
            parts.append(Plot(contours(results.truth.xy, columns, FIELDS), caption))
        yield Section(f"{study.capitalize()}: {heading}", parts)


def _noisy_readings(truth: Truth) -> Plot:
    sets = {noise: read(truth, 0, noise, SENSORS) for noise in (0, 20, 50, 100)}
    columns = [(f"{n}% noise", np.column_stack([s["u"], s["v"]])) for n, s in sets.items()]
    figure = contours(np.column_stack([sets[0]["x"], sets[0]["y"]]), columns, FIELDS[:2])
    return Plot(figure, f"The {SENSORS:,} readings of the first replicate.")


def _sparse_readings(truth: Truth) -> Plot:
    figure, plots = panels(truth.xy, 2, 3)
    for column, count in zip(plots.T, (500, 1000, 2000), strict=True):
        readings = read(truth, 0, SPARSE_NOISE, count)
        column[0].set_title(f"{count:,} readings", fontsize=10)
        for plot, name, reach in zip(column, "uv", (1, 0.5), strict=True):
            style = {"s": 9, "cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "linewidths": 0}
            plot.set_facecolor("#aab2bd")
            plot.scatter("x", "y", c=name, data=readings, **style)
    for row, name in zip(plots, "uv", strict=True):
        figure.colorbar(row[0].collections[0], ax=row, label=name, aspect=12, pad=0.02)
    return Plot(figure, f"The readings of the first replicate, with {SPARSE_NOISE}% noise.")
