"""What a fit found, as the numbers of summary.json."""

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from flowmend.case.schema import SideTable
from flowmend.flow.problem import Problem
from flowmend.flow.verdict import verdict

# Noise alone can feign a viscosity to within about a fifth of itself, so the bar is well below.
_IDENTIFIABLE = 0.1
_LOOSE = 0.15  # the share of the forces left unbalanced at which the equations fit badly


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
    overruled: bool = False  # whether the equations were met at a heavy cost to the readings
    recipe: dict[str, Any] | None = None  # what was run, if it was a paper's method
    set_aside: dict[str, int] = field(default_factory=dict)  # how many rows for each reason
    redundancy: dict[str, float] = field(default_factory=dict)  # readings to an independent one
    sensors: dict[str, np.ndarray] = field(default_factory=dict)  # variance over the column's
    detail: float | None = None  # the velocity that is kept beyond the network

    @property
    def hold(self) -> bool:
        return self.imbalance < _LOOSE and self.conserves_mass and not self.overruled


def identifiable(problem: Problem, found: Findings) -> bool:
    """Whether the viscosity is known."""
    if problem.case.viscosity is not None or (found.recipe and not found.recipe["physics"]):
        return problem.case.viscosity is not None
    return found.hold and (found.viscosity_std or 0) < _IDENTIFIABLE * found.viscosity


def summarise(problem: Problem, found: Findings) -> dict[str, Any]:
    case, scales, readings = problem.case, problem.scales, problem.readings
    given, known = case.viscosity is not None, identifiable(problem, found)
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
            "hold": found.hold,
            "imbalance": found.imbalance,
            "conserves_mass": found.conserves_mass,
        },
        "pressure": {"gauge": problem.gauge, "density": case.density},
        "set_aside": found.set_aside,
        "redundancy": found.redundancy,
        "frames_set_aside": found.frames_set_aside,
        "steady": "t" not in problem.columns,
        "times": len(np.unique(problem.columns.get("t", 0.0))),
        "case": {
            "boundary": {name: _as_written(side) for name, side in case.sides.items()},
            "axisymmetric": case.axisymmetric,
            "turbulence": case.turbulence,
        },
        "network": found.network,
        "effort": case.effort,
        "seed": case.seed,
    }
    if found.detail:
        summary["detail"] = found.detail * scales.speed
    if found.sensors:
        summary["noise_by_sensor"] = {
            label: {
                name: summary["noise"][name] * float(shares[number]) ** 0.5
                for name, shares in found.sensors.items()
                if number < len(shares) and np.isfinite(shares[number])
            }
            for number, label in enumerate(readings.sensors)
        }
    if found.recipe:
        summary["recipe"] = found.recipe
    return summary | {"verdict": verdict(problem, summary)}


def _as_written(side: SideTable) -> dict[str, Any]:
    """A side's entry as a case file would have it, in SI."""
    entry = side.model_dump(by_alias=True, exclude_defaults=True, warnings=False)
    return json.loads(json.dumps(entry), parse_constant=lambda _: "unknown")
