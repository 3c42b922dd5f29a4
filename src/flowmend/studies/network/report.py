"""The network loop's target, and the table and figure behind it."""

import numpy as np
from matplotlib.figure import Figure

from flowmend.report.page import Plot, Section, Table
from flowmend.studies.claims import Check, Claim, Measure
from flowmend.studies.figures import COLOURS
from flowmend.studies.network.runs import AFTER, ATTACK, HISTORY, KINDS, target, town_of
from flowmend.studies.network.town import DAY, DESIGN
from flowmend.studies.results import Results, figure

_NAMES = {"unguarded": "no guard", "flowmend": "the guard"}
_LOOP = (
    "All data is simulated. EPANET is the plant. Each pipe's roughness differs from the guard's "
    f"model by up to {DESIGN['roughness']:.0%} and each junction's demand by up to "
    f"{DESIGN['demand']:.0%}, and all demand wanders by as much again. Every "
    f"{DESIGN['interval'] // 60} minutes the model's controls and rules act on the tanks' levels "
    f"as they are read, or as the guard trusts them. The guard is calibrated on {HISTORY} days of "
    "normal operation, with the default settings, and must find each attack by itself. An attack "
    f"lasts {ATTACK} days, and harm is counted until {AFTER} day after it. Replicates attack the "
    "tanks in turn."
)


def claims(results: Results) -> list[Claim]:
    attacked = results.table[results.table["tampering"] != "none"]
    hours = attacked.pivot_table("hours", ["tampering", "replicate"], "method", observed=True)
    pairs = hours.reindex(columns=list(_NAMES)).dropna()
    without, guarded = pairs.sum()
    fewer = Measure(
        "Hours saved over all attacks and replicates, %",
        100 * (1 - guarded / without) if without else np.nan,
        (f"{len(pairs)} pairs: {guarded:,g} hours against {without:,g}",),
    )
    text = "Target: 95% fewer hours of overflow or empty tank than with no guard."
    return [Claim("N1", text, [Check(fewer, least=95)])]


def levels(results: Results) -> list[Plot]:
    town = town_of(results.truth)
    tank = target(town, 0)
    name, unit = town.network.nodes[town.tanks[tank]], town.network.units["level"].symbol
    drawn = Figure(figsize=(11, 8.5), layout="constrained")
    plots = drawn.subplots(len(KINDS) // 2, 2, sharex=True, sharey=True)
    for kind, plot in zip(KINDS, plots.flat, strict=True):
        plot.set_title(kind, loc="left", fontsize=10)
        plot.axvspan(0, ATTACK * (kind != "none"), color="0.93")
        for limit in town.limits[:, tank]:
            plot.axhline(limit, color="0.4", lw=0.8, ls=":")
        for method, colour in (("unguarded", "#d55e00"), ("flowmend", COLOURS["flowmend"])):
            if record := results.fields(tampering=kind, method=method)[1]:
                plot.plot(record["time"] / DAY, record["true"], color=colour, label=_NAMES[method])
    drawn.legend(handles=plots[0, 0].lines[2:], loc="outside upper center", ncols=2, frameon=False)
    drawn.supxlabel("days from the start of the attack", fontsize=10)
    drawn.supylabel(f"true level [{unit}]", fontsize=10)
    caption = f"The simulated level of {name} in the first replicate. Grey is the attack."
    return [Plot(drawn, f"{caption} The dotted lines are the tank's limits.")]


def sections(results: Results) -> list[Section]:
    columns = {
        "Hours, no guard": ("unguarded", "hours", 1),
        "Hours, guarded": ("flowmend", "hours", 1),
        "Delay, h": ("flowmend", "delay", 1),
        "Stand-in's error, m": ("flowmend", "stand_in_error", 1),
        "Within its 95% interval, %": ("flowmend", "coverage", 100),
        "Sound readings withheld, %": ("flowmend", "sound_withheld", 100),
    }

    def cell(kind: str, method: str, score: str, scale: float) -> str:
        values = results.where(tampering=kind, method=method)[score].dropna()
        return figure(scale * values.mean()) if len(values) else "–"

    rows = [[kind, *(cell(kind, *column) for column in columns.values())] for kind in KINDS]
    words = (
        "Means over the replicates. Hours are those in which some tank is full or empty that never "
        "is in normal operation. The delay is until the guard first distrusts the level."
    )
    parts: list[str | Table] = [words, Table(["Tampering", *columns], rows)]
    kinds = Table(["Tampering", "What it does"], list(KINDS.items()))
    return [Section("The network's loop", [_LOOP, kinds]), Section("Harm and defence", parts)]
