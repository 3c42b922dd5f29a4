"""What the fits of all windows found, as if one fit had."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flowmend.flow.long.piece import Piece
from flowmend.flow.pooling import Summary, weighted_mean
from flowmend.flow.problem import Problem
from flowmend.flow.rejects import REASONS, Rejects
from flowmend.flow.summary import Findings


def pooled_viscosity(problem: Problem, pieces: Sequence[Piece]) -> tuple[float, float]:
    """Dimensionless, with its standard deviation."""
    if problem.case.viscosity:
        return problem.case.viscosity / problem.scales.viscosity, 0.0
    sound = [piece for piece in pieces if piece.facts["summary"]["equations"]["hold"]] or pieces
    values, stds = np.transpose([piece.facts["viscosity"] for piece in sound])
    mean, std, _ = weighted_mean(values, stds)
    # Noise can feign a viscosity in every window alike, so many that cannot tell it do not add up.
    if not any(piece.facts["summary"]["viscosity"]["identifiable"] for piece in sound):
        return mean, max(mean, float(stds.min()))
    # Nor does the network's own error average out.
    imbalance = min(piece.facts["summary"]["equations"]["imbalance"] for piece in sound)
    return mean, float(np.hypot(std, 0.6 * imbalance * mean))


def pooled_findings(
    problem: Problem,
    windows: Sequence[Summary],
    rejects: Rejects,
    viscosity: float,
    viscosity_std: float,
) -> Findings:
    scales, equations = problem.scales, [window["equations"] for window in windows]
    noise = _by_name([window["noise"] for window in windows])
    held_out = _by_name([window["held_out"] for window in windows])
    redundancy = _by_name([window["redundancy"] for window in windows])
    sensors = _by_name([window.get("noise_by_sensor", {}) for window in windows])
    by_sensor = [_by_name(sensors.get(label, [])) for label in problem.readings.sensors]
    details = [window.get("detail", 0.0) for window in windows]
    frames = problem.columns["t"][rejects.rows[rejects.reasons == REASONS.index("bad frame")]]
    return Findings(
        viscosity=viscosity,
        viscosity_std=viscosity_std,
        noise={name: _rms(stds) / scales.unit(name) for name, stds in noise.items()},
        held_out={
            name: (
                sum(part["error"] ** 2 * part["count"] for part in parts) / scales.unit(name) ** 2,
                sum(part["count"] for part in parts),
            )
            for name, parts in held_out.items()
        },
        imbalance=_rms([own["imbalance"] for own in equations]),
        conserves_mass=all(own["conserves_mass"] for own in equations),
        overruled=not all(own["hold"] for own in equations),
        rows=len(problem.columns["t"]) - len(rejects.rows),
        set_aside=rejects.counts,
        frames_set_aside=np.unique(frames).tolist(),
        redundancy={name: float(np.mean(values)) for name, values in redundancy.items()},
        sensors={
            name: np.array([_rms(own.get(name, [np.nan])) for own in by_sensor]) ** 2
            / _rms(stds) ** 2
            for name, stds in noise.items()
            if any(name in own for own in by_sensor)
        },
        detail=_rms(details) / scales.speed,
        network={"windows": len(windows)}
        | {name: max(sizes) for name, sizes in _by_name([w["network"] for w in windows]).items()},
    )


def _by_name(tables: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: [table[name] for table in tables if name in table] for name in names}


def _rms(values: Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
