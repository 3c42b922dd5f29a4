"""A proposal as the table of plan.csv, the numbers of summary.json, and plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.planning.planner import Option, Proposal
from flowmend.planning.search import cost_of
from flowmend.planning.survival import CLEARLY
from flowmend.planning.worth import Sensor

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Plan:
    """`table` has a row for each sensor, as plan.csv does, and `summary` is summary.json."""

    table: "pd.DataFrame"
    summary: dict[str, Any]

    @property
    def cost(self) -> float:
        return self.summary["cost"]

    @property
    def expected_rmse(self) -> float:
        return self.summary["expected_rmse"]

    def __repr__(self) -> str:
        return "\n".join(self.summary["verdict"])


def plan_of(proposal: Proposal, notes: Sequence[str]) -> Plan:
    import pandas as pd

    ground, chosen = proposal.ground, proposal.chosen
    order = {kind: number for number, kind in enumerate(proposal.catalogue.kinds)}
    sensors = ground.installed + sorted(chosen.sensors, key=lambda s: (order[s.kind], s.place))
    columns = ground.columns(np.array([sensor.place for sensor in sensors], int))
    table = pd.DataFrame({"sensor": [sensor.kind.name for sensor in sensors]} | columns)
    if ground.installed:
        table["installed"] = table.index < len(ground.installed)
    summary = _scores(chosen) | {
        "budget": proposal.budget,
        "target": ground.target,
        "unit": ground.unit,
        "linear_rmse": float(np.sqrt(chosen.linear)),
        "trial_rmse": np.sqrt(chosen.trials).tolist(),
        "one_type": {kind.name: _scores(option) for kind, option in proposal.alone.items()},
        "survive": _survival(proposal, sensors),
    }
    if None in proposal.curves:
        summary["curve"] = [{"cost": c, "rmse": e} for c, e in proposal.curves[None].tolist()]
    summary["assumed"] = [*notes, *ground.notes]
    return Plan(table, {"status": "ok"} | summary | {"verdict": _verdict(summary)})


def _scores(option: Option) -> dict[str, Any]:
    return {
        "cost": cost_of(option.sensors),
        "expected_rmse": float(np.sqrt(option.expected)),
        "counts": dict(sorted(Counter(sensor.kind.name for sensor in option.sensors).items())),
    }


def _survival(proposal: Proposal, sensors: list[Sensor]) -> dict[str, Any] | None:
    if not proposal.blows:
        return None
    loss, with_liar = proposal.blows
    return {
        "losses": proposal.losses,
        "worst_rows": sorted(sensors.index(sensor) for sensor in loss.lost),
        "margin": with_liar.margin,
        "faintest": with_liar.faintest,
        "exhaustive": with_liar.exhaustive,
    }


def _verdict(summary: dict[str, Any]) -> list[str]:
    bought = " and ".join(f"{count:,} × {name}" for name, count in summary["counts"].items())
    error = f"{summary['expected_rmse']:.3g} {summary['unit']}".strip()
    lines = [
        f"Buy {bought or 'nothing'}, for {summary['cost']:,.12g} of {summary['budget']:,.12g}.",
        f"Expect an RMSE of {error} in {summary['target']}.",
    ]
    if len(trials := summary["trial_rmse"]) > 1:
        lines[1] += f" In {len(trials)} trial fits it was {min(trials):.2g} to {max(trials):.2g}."
    elif not trials:
        lines[1] += " That is a linear estimate, which no trial fit has checked."
    if survival := summary["survive"]:
        tried = "Every" if survival["exhaustive"] else "A search for the worst"
        lines.append(
            f"With any {survival['losses']} lost and one more lying, the rest see a notable change "
            f"in {survival['faintest']} at {survival['margin']:.3g} standard deviations, where "
            f"{CLEARLY:g} are needed, and all else better. {tried} such loss was tried."
        )
    return lines + summary["assumed"]
