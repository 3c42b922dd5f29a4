"""A fit's summary in plain words."""

from typing import Any

import numpy as np

from flowmend.flow.form import Form
from flowmend.flow.problem import Problem

_EXACT = 1e-4  # of the speed
_SURPRISE = 1.5  # held-out error over noise
_SHARED = 1.5  # readings to an independent one
_REASONS = {
    "implausible": "with values that no flow here could have",
    "spurious vector": "with a spurious velocity",
    "spurious pressure": "with a spurious pressure",
    "bad frame": "in bad frames",
}


def verdict(problem: Problem, summary: dict[str, Any]) -> list[str]:
    """A line for each finding, the weightiest first."""
    return (_on_recipe if "recipe" in summary else _on_fit)(problem, summary)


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


def _on_fit(problem: Problem, summary: dict[str, Any]) -> list[str]:
    unit = problem.units.get("u")

    def speed(value: float) -> str:
        return f"{value / unit.factor:.2g} {unit.symbol}" if unit else f"{value:.2g}"

    equations, error = summary["equations"], summary["held_out_error"]
    noise = float(np.sqrt(np.mean([std**2 for n, std in summary["noise"].items() if n in "uvw"])))
    if equations["hold"]:
        lines = [f"The readings agree with the equations of {problem.form.space} flow."]
    elif not equations["conserves_mass"]:
        lines = [
            "The equations of plane flow fit badly: fluid enters and leaves the plane, so the fit "
            "trusts them less and follows the readings. If the flow is plane, check the sign of v "
            "and the scales of x and y. Treat the pressure as rough."
        ]
    else:
        lines = [
            f"The equations of {problem.form.space} flow fit badly, so the fit trusts them less: "
            f"{equations['imbalance']:.0%} of the forces stay unbalanced. Turbulence, flow through "
            "a plane, a wrong viscosity or boundary, or detail that needs more effort can cause "
            'this. Treat the pressure as rough; for a turbulent mean, try turbulence = "eddy".'
        ]
    if detail := summary.get("detail"):
        lines.append(
            f"Eddies of about {speed(detail)} are beyond the network. The velocity keeps them, by "
            "interpolating the frames; the pressure and all derived results do not."
        )
    elif error is None:
        lines.append("There were too few readings to hold any out, so the fit is unchecked.")
    elif error < _EXACT * problem.scales.speed:
        lines.append(f"It predicts held-out readings to {speed(error)}; they show no noise.")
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
        *_on_assumptions(problem.form),
        _on_viscosity(problem, summary),
        _on_pressure(problem),
        *_on_rows(problem, summary),
    ]


def _on_assumptions(form: Form) -> list[str]:
    lines = []
    if form.has_w and form.space == "plane":
        lines.append(
            "One plane cannot show a change along z, so the fit assumes none: the flow in the "
            "plane carries w, and w does not enter the pressure."
        )
    if form.turbulence == "measured":
        lines.append("The flow is a mean, and its measured Reynolds stresses enter the pressure.")
    if form.turbulence == "eddy":
        lines.append(
            "The flow is a mean, with an eddy viscosity inferred for it. The pressure includes "
            "the normal part of the turbulent stress, and its error bars assume that model."
        )
    return lines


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
    counts, aside = summary["readings"], summary["set_aside"]
    total = counts["rejected"] + counts["used"]
    if aside:
        causes = ", ".join(f"{count:,} {_REASONS[reason]}" for reason, count in aside.items())
        lines.append(f"{sum(aside.values()):,} of {total:,} rows were set aside: {causes}.")
    if unused := counts["rejected"] - sum(aside.values()):
        lines.append(
            f"{unused:,} of {total:,} rows were not used, being empty or outside the fluid."
        )
    if (redundancy := max(summary["redundancy"].values(), default=1)) > _SHARED:
        lines.append(
            f"Neighbouring readings share their noise: about {redundancy:.2g} of them count as one."
        )
    return lines
