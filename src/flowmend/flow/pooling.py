"""One summary from those of several runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Summary = dict[str, Any]
_DISCORD = 3  # the scatter of the runs' viscosities over their error bars that is worth a word


def spelled(inputs: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {value:.8g}" for name, value in inputs.items())


def pooled(runs: Sequence[Summary], inputs: Sequence[Mapping[str, float]]) -> Summary:
    """The keys of a single fit's summary over all runs, and under "runs" each one's own."""
    measured = dict.fromkeys(name for run in runs for name in run["noise"])
    viscosity, discord = _viscosity([run["viscosity"] for run in runs])
    summary = {
        "status": "ok",
        "viscosity": viscosity,
        "noise": {name: _rms(runs, [run["noise"].get(name) for run in runs]) for name in measured},
        "readings": {key: sum(run["readings"][key] for run in runs) for key in runs[0]["readings"]},
        "held_out_error": _rms(runs, [run["held_out_error"] for run in runs]),
        "equations": {"hold": all(run["equations"]["hold"] for run in runs)},
        "steady": all(run["steady"] for run in runs),
        "runs": [{"inputs": dict(given)} | run for given, run in zip(inputs, runs, strict=True)],
    }
    return summary | {"verdict": _verdict(summary, discord)}


def _rms(runs: Sequence[Summary], values: Sequence[float | None]) -> float | None:
    known = [
        (v, run["readings"]["used"]) for v, run in zip(values, runs, strict=True) if v is not None
    ]
    if not known:
        return None
    sizes, rows = np.transpose(known)
    return float(np.sqrt(np.average(sizes**2, weights=rows)))


def _viscosity(runs: Sequence[Summary]) -> tuple[Summary, float]:
    known = [run for run in runs if run["identifiable"]]
    if len(known) < 2 or known[0]["given"]:
        return (known or runs)[0], 1.0
    values = np.array([run["value"] for run in known])
    if not all(run["std"] for run in known):
        return known[0] | {"value": float(values.mean()), "std": None}, 1.0
    mean, std, discord = weighted_mean(values, np.array([run["std"] for run in known]))
    return known[0] | {"value": mean, "std": std}, discord


def weighted_mean(values: np.ndarray, stds: np.ndarray) -> tuple[float, float, float]:
    """With its error bar, and the factor by which their disagreement has widened that."""
    weights = stds**-2.0
    mean = float(np.average(values, weights=weights))
    discord = max(float(np.sqrt(weights @ (values - mean) ** 2 / max(len(values) - 1, 1))), 1.0)
    return mean, discord * float(weights.sum()) ** -0.5, discord


def _verdict(summary: Summary, discord: float) -> list[str]:
    runs, viscosity = summary["runs"], summary["viscosity"]
    poor = [run for run in runs if not run["equations"]["hold"]]
    lines = [f"At {spelled(run['inputs'])}: {run['verdict'][0]}" for run in poor or runs]
    if not poor and "recipe" not in runs[0]:
        lines = [f"The readings of every run ({len(runs)}) agree with the equations."]
    if viscosity["std"]:
        value, std = viscosity["value"], viscosity["std"]
        lines.append(f"Over all runs the viscosity is {value:.4g} ± {std:.2g}.")
    elif not viscosity["identifiable"]:
        lines.append("No run identifies the viscosity. Give it if you know it.")
    if discord > _DISCORD:
        lines.append("The runs disagree on it: check that they share one fluid and temperature.")
    if not summary["steady"]:
        lines.append("The flow is unsteady, so predict serves only the runs' own inputs.")
    elif len(runs) > 1:
        lines.append("Between the runs' inputs predict interpolates, with wider error bars.")
    return lines
