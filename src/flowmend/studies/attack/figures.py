"""The closed loop in time."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from flowmend.studies.attack.runs import ATTACK, END, FALL
from flowmend.studies.figures import COLOURS
from flowmend.studies.loop import rig, survey
from flowmend.studies.loop.tampering import KINDS
from flowmend.studies.results import Results

NAMES = {"unguarded": "no guard", "hold": "hold-last-value", "flowmend": "the guard"}
_COLOURS = {"unguarded": "#d55e00", "hold": "#0072b2", "flowmend": COLOURS["flowmend"]}
_TOLD = "bias"  # the tampering whose story is told


class Defence(NamedTuple):
    label: str
    colour: str
    conditions: dict[str, Any]


def defences(results: Results) -> list[Defence]:
    """Those that were run. Only the guard's outcome depends on the number of sensors."""
    found = []
    for method, name in NAMES.items():
        counts = sorted(set(results.where(method=method)["sensors"]))
        for count in counts if method == "flowmend" else counts[-1:]:
            label = f"guard, {count} sensor{'s' * int(count > 1)}" if method == "flowmend" else name
            colour = _COLOURS[method] if count == counts[-1] else "#cc79a7"
            found.append(Defence(label, colour, {"method": method, "sensors": count}))
    return found


def story(results: Results) -> Figure | None:
    """Where the sensors are, what the meter says, and what becomes of the flow."""
    best = defences(results)[-1].conditions
    record = results.fields(tampering=_TOLD, **best)[1]
    if best["method"] != "flowmend" or best["sensors"] == 1 or not record:
        return None
    figure = Figure(figsize=(11, 7), layout="constrained")
    plots = figure.subplot_mosaic("ab;cc", width_ratios=(1, 2), height_ratios=(1, 1.1))
    _rig(plots["a"], results.truth.extras["frame"], best["sensors"])

    plot, time = plots["b"], record["time"]
    stand_in = np.where(record["quality"] == "substituted", record["value"], np.nan)
    band, green = 2 * record["std"], _COLOURS["flowmend"]
    _timeline(plot, "2. It lies, and the guard stands in for it")
    plot.plot(time, record["reading"], ".", ms=2, color=_COLOURS["unguarded"], label="reading")
    plot.fill_between(time, stand_in - band, stand_in + band, color=green, alpha=0.25, lw=0)
    plot.plot(time, stand_in, color=green, label="stand-in ± 2 std")
    plot.plot(time, record["true"], color="black", lw=0.8, label="truth")
    low, high = np.percentile(record["reading"], (0, 100)) + np.array([-0.01, 0.025])
    plot.set(xlabel="t", ylabel="u at the meter", ylim=(low, high))
    plot.legend(loc="upper center", frameon=False, ncols=3, markerscale=4)

    plot = plots["c"]
    _flows(plot, results, _TOLD, "3. So the pump keeps the flow, even as the supply falls")
    if calm := results.fields(tampering="none", method="unguarded")[1]:
        plot.plot(time, 100 * (calm["flow"] - 1), "k:", lw=1.2, label="no attack")
    plot.axvspan(*FALL, 0.92, 1, color="#f0e442", alpha=0.5, lw=0)
    above: dict[str, Any] = {"transform": plot.get_xaxis_transform(), "va": "center"}
    plot.text(sum(FALL) / 2, 0.96, "the supply's head falls", ha="center", **above)
    plot.text(ATTACK[0] + 0.5, 0.96, "attack", **above)
    plot.set(xlabel="t", ylabel="flow less set point, %", ylim=(None, max(plot.get_ylim()[1], 3)))
    figure.legend(*plot.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def flows(results: Results) -> Figure:
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    plots = figure.subplots(3, 3, sharex=True, sharey=True)
    for plot, kind in zip(plots.flat, KINDS, strict=True):
        _flows(plot, results, kind, kind if kind != "none" else "no attack")
    figure.supxlabel("t", fontsize=10)
    figure.supylabel("flow less set point, %", fontsize=10)
    figure.legend(*plots[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _flows(plot: Axes, results: Results, kind: str, title: str) -> None:
    _timeline(plot, title, attacked=kind != "none")
    plot.axhspan(-1, 1, color=_COLOURS["flowmend"], alpha=0.12, lw=0)
    for index, defence in enumerate(defences(results)):
        if record := results.fields(tampering=kind, **defence.conditions)[1]:
            # Earlier lines are wider, so that they show where later ones lie on them.
            style: dict[str, Any] = {"color": defence.colour, "lw": max(3 - 0.6 * index, 1.4)}
            plot.plot(record["time"], 100 * (record["flow"] - 1), label=defence.label, **style)


def _timeline(plot: Axes, title: str, attacked: bool = True) -> None:
    if attacked:
        plot.axvspan(*ATTACK, color="#f1f2f5", zorder=0)
    plot.set_xlim(0, END)
    plot.set_title(title, fontsize=11, loc="left")


def _rig(plot: Axes, frame: np.ndarray, sensors: int) -> None:
    levels = np.linspace(-1, 1, 20) * np.abs(frame[:, 1]).max()
    x, y = survey.places().T
    plot.tricontourf(x, y, frame[:, 1], levels, cmap="RdBu_r", alpha=0.6)
    plot.add_patch(Circle((0, 0), 0.5, color="0.4"))
    plot.plot(*rig.PLACES[1:sensors].T, "o", color="black", mec="white")
    plot.plot(*rig.PLACES[0], "s", color=_COLOURS["unguarded"], mec="white", ms=8)
    plot.annotate("meter", rig.PLACES[0], (8, -4), textcoords="offset points")
    plot.set(aspect="equal", xlabel="x", ylabel="y", xlim=(-0.8, None))
    plot.set_title("1. The pump follows one meter", fontsize=11, loc="left")
