"""The closed loop's targets, and the table and figures behind them."""

from dataclasses import replace

from flowmend.report.page import Plot, Section, Table
from flowmend.studies.attack import figures
from flowmend.studies.attack.runs import ATTACK, COMMANDS, DROP, FALL
from flowmend.studies.claims import Check, Claim, Measure
from flowmend.studies.loop import rig
from flowmend.studies.loop.survey import SURVEY
from flowmend.studies.loop.tampering import KINDS
from flowmend.studies.results import Results, figure

_RIG = (
    "A PI controller holds the flow through the cylinder's channel by following one meter. The "
    "pump has a head curve and a lag, and the channel is solved by finite elements. Tampering "
    f"lasts from t = {ATTACK[0]} to {ATTACK[1]}. From t = {FALL[0]} to {FALL[1]} the supply's "
    f"head falls by {DROP:.0%} of the pump's, and no sensor measures that head. The guard's model "
    f"is fitted to surveys with {SURVEY['noise']:.0%} noise at {len(COMMANDS)} pump commands, and "
    "its history is from normal operation of the same loop. Its settings are the defaults."
)
_FAIRNESS = (
    "The guard must find the attack by itself. Hold-last-value is told of it at the first "
    "tampered sample, and of its end, which no real detector could do; the controller then stops "
    "integrating. It does the same when a reading is missing or a stand-in is unavailable. "
    "With the meter as its only sensor the guard cannot see the supply change either."
)


def claims(results: Results) -> list[Claim]:
    def error(method: str, kind: str, score: str, words: str = "") -> Measure:
        conditions = {"method": method, "tampering": kind, "sensors": len(rig.SENSORS)}
        found = Measure.of(results, words or figures.NAMES[method], score, **conditions)
        return replace(found, value=100 * found.value)

    def closer(method: str, score: str, least: float) -> list[Check]:
        return [
            Check(
                error(method, kind, score, f"{kind}: RMS error, {figures.NAMES[method]}")
                / error("flowmend", kind, score),
                least,
            )
            for kind in attacks
        ]

    attacks = [kind for kind in KINDS if kind != "none"]
    worst = [error("flowmend", k, "worst_error", f"{k}: worst error, %") for k in attacks]
    return [
        Claim(
            "L1",
            "Target: with eight sensors the guard keeps the flow within 1% of its set point.",
            [Check(measure, most=1) for measure in worst],
        ),
        Claim(
            "L2",
            "Target: the flow is 10 times closer to it than with no guard.",
            closer("unguarded", "rms_error", 10),
        ),
        Claim(
            "L3",
            "Target: once the supply changes, it is 5 times closer than with hold-last-value.",
            closer("hold", "rms_error_changed_supply", 5),
        ),
    ]


def story(results: Results) -> list[Plot]:
    if drawn := figures.story(results):
        caption = (
            "The meter is falsified. With no guard the controller believes it and throttles the "
            "pump. Holding the last value works until the supply changes. The guard replaces the "
            "meter with a stand-in, which the other sensors keep true."
        )
        return [Plot(drawn, caption)]
    return []


def sections(results: Results) -> list[Section]:
    defences = figures.defences(results)

    def table(score: str, scale: float, chosen: list[figures.Defence]) -> Table:
        def cell(kind: str, defence: figures.Defence) -> str:
            values = results.where(tampering=kind, **defence.conditions)[score].dropna()
            return figure(scale * values.median()) if len(values) else "–"

        rows = [[kind, *(cell(kind, defence) for defence in chosen)] for kind in KINDS]
        return Table(["Tampering", *(defence.label for defence in chosen)], rows)

    guards = [defence for defence in defences if defence.conditions["method"] == "flowmend"]
    parts: list[str | Table | Plot] = [
        Table(["Tampering", "What it does"], list(KINDS.items())),
        Plot(figures.flows(results), "The true flow in the first replicate. Grey is the attack."),
        "The worst error of the flow from the start of the attack, in percent of the set point:",
        table("worst_error", 100, defences),
        "Its RMS error during the attack, in percent:",
        table("rms_error", 100, defences),
    ]
    if guards:
        parts += [
            "The time from the start of the attack until the guard distrusts the meter, which is "
            f"read every {rig.INTERVAL}. The first spike comes at random. A dash means never.",
            table("delay", 1, guards),
            "The share of the meter's stand-ins whose 95% interval holds the truth, in percent:",
            table("coverage", 100, guards),
        ]
    return [
        Section("The closed loop", [_RIG, _FAIRNESS]),
        Section("Each kind of tampering", parts),
    ]
