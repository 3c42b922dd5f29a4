"""The page of a plan: the layout, the error against the budget, and the types compared."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.ticker import LogFormatter

from flowmend.planning.flows import FlowGround
from flowmend.planning.planner import Proposal
from flowmend.planning.result import Plan
from flowmend.planning.trial import sampled
from flowmend.plants.sketch import of_network
from flowmend.report.maps import BARE, STYLE, Colours, Maps, panels
from flowmend.report.page import Plot, Section, Table, page
from flowmend.report.samples import Raster

_COLOURS = ("#d55e00", "#ffffff", "#f0e442", "#cc79a7", "#56b4e9", "#009e73")
_MARKERS = "os^DvP*"
_MOST_ROWS = 300


class _Names(dict[str, int]):
    """The names in one figure. Those that its font cannot draw are numbered, for the caption."""

    def shown(self, name: str) -> str:
        if all(map(get_font(findfont("DejaVu Sans")).get_char_index, map(ord, name))):
            return name
        return f"[{self.setdefault(name, len(self) + 1)}]"

    @property
    def key(self) -> str:
        return "".join(f" [{number}] is {name}." for name, number in self.items())


def plan_report(proposal: Proposal, plan: Plan) -> str:
    summary, table = plan.summary, plan.table.head(_MOST_ROWS)
    with style.context(["default", STYLE]):
        sections = [Section("The layout", [_layout(proposal)])]
        if proposal.curves:
            sections.append(Section("Error against budget", [_curves(proposal, summary)]))
            sections.append(Section("Which sensors", list(_types(proposal, summary))))
        rows = table.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else cell)
        listed: list[str | Table] = [Table(list(table), rows.to_numpy().tolist())]
        listed += ["plan.csv has the rest."] * (len(plan.table) > _MOST_ROWS)
        return page("flowmend plan", summary["verdict"], [*sections, Section("Places", listed)])


def _layout(proposal: Proposal) -> Plot:
    ground, names = proposal.ground, _Names()
    drawn = _flow(ground) if isinstance(ground, FlowGround) else _map(ground, names)
    figure, factors, caption = drawn
    axes, places = figure.axes[0], ground.room.places[:, :2] / factors
    for area in proposal.catalogue.forbidden:
        if area.shape:
            outline = (area.shape.rings[0] / factors).T
            axes.fill(*outline, fill=False, hatch="///", color="0.4", linewidth=0.5, zorder=2.6)
    if shape := proposal.catalogue.target.area.shape:
        axes.plot(*(shape.rings[0] / factors).T, "--", color="#c2410c", label="target", zorder=2.7)
    _sensors(axes, proposal, places, names)
    caption += " Hatching is forbidden." * bool(proposal.catalogue.forbidden)
    return Plot(figure, caption + names.key)


def _flow(ground: FlowGround) -> tuple[Figure, np.ndarray, str]:
    flow, maps = ground.flow, Maps(ground.flow.domain, ground.flow.units)
    raster = Raster.over(flow.domain, maps.shape, 6000)
    places, caption = raster.places, "The sensors, on the flow's speed"
    if flow.domain.depth:
        places = np.insert(places, 2, np.mean(flow.domain.depth), axis=1)
        caption += " halfway along z"
    values = sampled(flow, places, ground.trials.times(3)[-2:][:1])
    speed = np.hypot(values["u"], values["v"])[:, 0]
    colours = Colours.spanning(flow.units.get("u", BARE), speed, 0.01 * flow.scales.speed)
    figure = panels([maps.field("Speed", raster, speed, colours)], 1, maps.shape, right=2.6)
    factors = np.array([flow.units.get(axis, BARE).factor for axis in "xy"])
    return figure, factors, caption + ("." if flow.steady else " halfway through the record.")


def _map(ground: Any, names: _Names) -> tuple[Figure, np.ndarray, str]:
    sketch = of_network(ground.network, {})
    width, height = np.ptp(sketch.bounds, axis=1)
    figure = Figure(figsize=(10, float(np.clip(7.5 * height / (width or 1), 3, 8))))
    axes = figure.add_axes((0.02, 0.02, 0.72, 0.96), aspect="equal")
    axes.add_collection(LineCollection(sketch.lines, color="#7d8896", linewidth=0.7))
    for mark in sketch.marks:
        if mark["kind"] in ("tank", "reservoir"):
            axes.plot(*mark["place"], "s", color="#9ecae1", markersize=11)
            name = names.shown(mark["id"])
            axes.annotate(name, mark["place"], (7, 7), textcoords="offset points", zorder=6)
    axes.autoscale()
    axes.set_axis_off()
    return figure, np.ones(2), "The sensors on the model's map. Blue squares hold water."


def _sensors(axes: Axes, proposal: Proposal, places: np.ndarray, names: _Names) -> None:
    groups = {"": proposal.chosen.sensors, ", installed": proposal.ground.installed}
    size = float(np.clip(4000 / (len(proposal.chosen.sensors) + 1), 6, 40))
    for number, kind in enumerate(proposal.catalogue.kinds):
        for suffix, sensors in groups.items():
            if own := [sensor.place for sensor in sensors if sensor.kind is kind]:
                axes.scatter(
                    places[own, 0],
                    places[own, 1],
                    s=size,
                    marker=_MARKERS[number % len(_MARKERS)],
                    facecolor="0.6" if suffix else _COLOURS[number % len(_COLOURS)],
                    edgecolor="black",
                    linewidth=0.6,
                    label=f"{len(own)} × {names.shown(kind.name)}{suffix}",
                    clip_on=False,
                    zorder=4,
                )
    if proposal.blows:
        lost = places[[sensor.place for sensor in proposal.blows[0].lost]]
        ring: dict = {"facecolor": "none", "edgecolor": "red", "clip_on": False, "zorder": 5}
        axes.scatter(lost[:, 0], lost[:, 1], s=5 * size, label="the worst to lose", **ring)
    axes.figure.legend(loc="center right", frameon=False)


def _curves(proposal: Proposal, summary: dict) -> Plot:
    figure, names = Figure(figsize=(8, 3.8), layout="constrained"), _Names()
    label = f"RMSE [{summary['unit']}]" if summary["unit"] else "RMSE"
    axes = figure.add_subplot(xlabel="Cost", ylabel=label, xscale="log", yscale="log")
    for kind, curve in proposal.curves.items():
        line: dict = {"linewidth": 1} if kind else {"linewidth": 2.5, "color": "#1c2430"}
        axes.plot(
            *curve.T, ".-", label=f"only {names.shown(kind.name)}" if kind else "the plan", **line
        )
    axes.plot(summary["cost"], summary["expected_rmse"], "o", color="#1c2430", markersize=9)
    axes.axvline(proposal.budget, color="0.5", linestyle=":", label="the budget")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(_Plain(minor_thresholds=(3, 0.7)))
    axes.grid(which="both", color="#e6e9ee")
    figure.legend(loc="outside right upper", frameon=False)
    return Plot(
        figure,
        "The linear estimate as sensors are left out or added, scaled to pass through the expected "
        "error. Plan again for a budget that is far from this one." + names.key,
    )


class _Plain(LogFormatter):
    """Labels the ticks that its parent would, as plain numbers."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


def _types(proposal: Proposal, summary: dict) -> Iterator[str | Table]:
    rows = []
    for kind, price in proposal.catalogue.for_sale.items():
        alone = summary["one_type"].get(kind.name)
        count = alone["counts"][kind.name] if alone else 0
        error = f"{alone['expected_rmse']:.3g}" if alone else ""
        planned = summary["counts"].get(kind.name, 0)
        rows.append([kind.name, ", ".join(kind.noise), f"{price:.12g}", planned, count, error])
    yield Table(["Sensor", "Measures", "Cost", "Best count", "Count alone", "RMSE alone"], rows)
    yield "The last two columns spend the whole budget on that type" + (
        ", with no thought of losses." if proposal.losses else "."
    )
