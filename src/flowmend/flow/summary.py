"""What a fit found, as the numbers of summary.json and as a verdict in plain words."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmend.flow.problem import Problem

# Noise alone can feign a viscosity to within about a fifth of itself, so the bar is well below.
_IDENTIFIABLE = 0.1
_LOOSE = 0.15  # the share of the forces left unbalanced at which the equations fit badly
_SURPRISE = 1.5  # held-out error over noise


@dataclass(frozen=True)
class Findings:
    """Dimensionless, but for the times of the frames."""

    viscosity: float
    viscosity_std: float | None  # a recipe has no error bars
    noise: dict[str, float]
    held_out: dict[str, tuple[float, float]]  # each column's sum of squared errors, and count
    imbalance: float
    rows: int
    frames_set_aside: list[float]
    network: dict[str, int]
    conserves_mass: bool = True
    recipe: dict[str, Any] | None = None  # what was run, if it was a paper's method


def summarise(problem: Problem, found: Findings) -> dict[str, Any]:
    case, scales, readings = problem.case, problem.scales, problem.readings
    hold = found.imbalance < _LOOSE and found.conserves_mass
    given = case.viscosity is not None
    known = given or (hold and (found.viscosity_std or 0) < _IDENTIFIABLE * found.viscosity)
    if found.recipe and not found.recipe["physics"]:
        known = given
    spread = found.viscosity_std
    held_out = {name: sums for name, sums in found.held_out.items() if sums[1]}
    squares, count = np.reshape([s for n, s in held_out.items() if n != "p"], (-1, 2)).sum(axis=0)
    summary: dict[str, Any] = {
        "status": "ok",
        "viscosity": {
            "value": (case.viscosity or found.viscosity * scales.viscosity) if known else None,
            "std": spread * scales.viscosity if known and spread is not None else None,
            "identifiable": bool(known),
            "given": given,
        },
        "noise": {name: float(std * scales.unit(name)) for name, std in found.noise.items()},
        "readings": {
            "used": found.rows,
            "rejected": readings.rejected + len(readings.columns["x"]) - found.rows,
        },
        "held_out_error": float(np.sqrt(squares / count) * scales.speed) if count else None,
        "held_out": {
            name: {"error": float(np.sqrt(total / n) * scales.unit(name)), "count": int(n)}
            for name, (total, n) in held_out.items()
        },
        "equations": {
            "hold": hold,
            "imbalance": found.imbalance,
            "conserves_mass": found.conserves_mass,
        },
        "pressure": {"gauge": problem.gauge, "density": case.density},
        "frames_set_aside": found.frames_set_aside,
        "steady": "t" not in problem.columns,
        "network": found.network,
        "effort": case.effort,
        "seed": case.seed,
    }
    if found.recipe:
        summary["recipe"] = found.recipe
        return summary | {"verdict": _on_recipe(problem, summary)}
    return summary | {"verdict": _verdict(problem, summary)}


def _on_recipe(problem: Problem, summary: dict[str, Any]) -> list[str]:
    run = summary["recipe"]
    lines = [
        f"The recipe {run['name']} took {run['adam_steps']:,} Adam steps on {run['readings']:,} "
        f"readings, and leaves {summary['equations']['imbalance']:.0%} of the forces unbalanced.",
        "It has no error bars and holds no readings out, so the standard deviations are empty "
        "and the fit is unchecked.",
    ]
    if run["physics"]:
        lines += [_on_viscosity(problem, summary), _on_pressure(problem)]
    else:
        lines.append(
            "It uses no equations, so its pressure means nothing unless pressure was read."
        )
    return lines + _on_rows(problem, summary)


def _verdict(problem: Problem, summary: dict[str, Any]) -> list[str]:
    unit = problem.units.get("u")

    def speed(value: float) -> str:
        return f"{value / unit.factor:.2g} {unit.symbol}" if unit else f"{value:.2g}"

    equations, error = summary["equations"], summary["held_out_error"]
    noise = float(np.sqrt(np.mean([std**2 for n, std in summary["noise"].items() if n != "p"])))
    if equations["hold"]:
        lines = ["The readings agree with the equations of plane flow."]
    elif not equations["conserves_mass"]:
        lines = [
            "The equations of plane flow fit badly: fluid enters and leaves the plane, so the fit "
            "trusts them less and follows the readings. If the flow is plane, check the sign of v "
            "and the scales of x and y. Treat the pressure as rough."
        ]
    else:
        lines = [
            f"The equations of plane flow fit badly: {equations['imbalance']:.0%} of the forces "
            "stay unbalanced, so the fit trusts them less. Turbulence, flow through the plane, a "
            "wrong viscosity or a wrong boundary can cause this. Treat the pressure as rough."
        ]
    if error is None:
        lines.append("There were too few readings to hold any out, so the fit is unchecked.")
    elif error < _SURPRISE * noise:
        lines.append(
            f"It predicts held-out readings to {speed(error)}, about their noise of {speed(noise)}."
        )
    else:
        lines.append(
            f"It predicts held-out readings to {speed(error)}, against a noise of {speed(noise)}: "
            "the flow has detail between the readings."
        )
    return [
        *lines,
        _on_viscosity(problem, summary),
        _on_pressure(problem),
        *_on_rows(problem, summary),
    ]


def _on_viscosity(problem: Problem, summary: dict[str, Any]) -> str:
    viscosity, unit = summary["viscosity"], " m^2/s" if problem.units else ""
    if viscosity["given"]:
        return f"The viscosity was given as {viscosity['value']:.4g}{unit}."
    if viscosity["identifiable"] and viscosity["std"] is None:
        return f"The viscosity came out as {viscosity['value']:.4g}{unit}, with no error bar."
    if viscosity["identifiable"]:
        return f"The viscosity is {viscosity['value']:.4g} ± {viscosity['std']:.2g}{unit}."
    return (
        "The viscosity cannot be identified from these readings, nor can the part of the pressure "
        "that friction causes. Give the viscosity if you know it."
    )


def _on_pressure(problem: Problem) -> str:
    level = {
        "readings": "takes its level from the pressure readings",
        "boundary": "takes its level from the boundary",
        "zero mean": "is relative to its mean over the domain"
        + (" at each instant" if "t" in problem.columns else ""),
    }[problem.gauge]
    kinematic = (
        "" if problem.case.density else " No density was given, so it is divided by density."
    )
    return f"The pressure {level}.{kinematic}"


def _on_rows(problem: Problem, summary: dict[str, Any]) -> list[str]:
    lines = []
    if frames := summary["frames_set_aside"]:
        times = ", ".join(f"{time:.6g}" for time in frames[:5]) + (", …" if frames[5:] else "")
        lines.append(
            f"Frames that break with their neighbours in time were set aside: t = {times}."
        )
    if rejected := summary["readings"]["rejected"]:
        cause = (
            "empty, outside the fluid or in such a frame"
            if frames
            else "empty or outside the fluid"
        )
        lines.append(
            f"{rejected:,} of {rejected + summary['readings']['used']:,} rows were not used, being {cause}."
        )
    if "w" in problem.readings.columns:
        lines.append("The column w was not used: the fit is of plane flow.")
    return lines
