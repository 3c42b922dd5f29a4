"""What a fit reports of its geometry without being asked: forces, flow rates and gaps."""

from dataclasses import replace
from typing import Any

import numpy as np

from flowmend.flow.model import Flow
from flowmend.flow.naming import Names, unit_of
from flowmend.readings import Readings

_GAP = 0.02  # of the grid, from which a masked region is worth a word


def with_loads(flow: Flow, readings: Readings) -> Flow:
    """The flow with `forces` and `flow_rates` in its summary, and a line on each in its verdict."""
    names = Names(flow)
    forces = {name: flow.force(name) for name in names.bodies}
    rates = {name: flow.flow_rate(name) for name in names.openings}
    mean, lines = "" if flow.steady else "mean ", []
    for name, force in list(forces.items())[:5]:
        axes = "x" if flow.form.space == "axisymmetric" else flow.form.coordinates
        unit = unit_of(flow, "force")
        parts = (f"{_spelled(v, s, unit)} along {a}" for a, v, s in zip(axes, *force, strict=False))
        lines.append(f"The {mean}force on {name} is {' and '.join(parts)}.")
    added = {
        "forces": {name: _plain(*force) for name, force in forces.items()},
        "flow_rates": {name: _plain(*rate) for name, rate in rates.items()},
        "verdict": flow.summary["verdict"] + _on_bodies(flow) + _on_gaps(flow, readings) + lines,
    }
    return replace(flow, summary=flow.summary | added)


def _on_bodies(flow: Flow) -> list[str]:
    if not flow.domain.doubt:
        return []
    found = ", ".join(
        f"{name} at ({hole.centroid.x:.3g}, {hole.centroid.y:.3g}) {unit_of(flow, 'x')}".strip()
        for name, hole in flow.domain.holes.items()
    )
    return [
        f"The flow goes round a gap in the readings as round a solid, so it was left out: {found}. "
        "Give the true shape under [domain] if you know it, or holes = [] if it is fluid."
    ]


def _on_gaps(flow: Flow, readings: Readings) -> list[str]:
    gaps = []
    for number, mask in enumerate(readings.masks() if readings.voids.size else [], 1):
        nodes = [axis[index] for axis, index in zip(mask.axes, mask.nodes.nonzero(), strict=True)]
        if flow.domain.contains(np.transpose(nodes)).sum() > _GAP * mask.nodes.size:
            gaps.append(number)
    return [
        f"A masked region was filled in as fluid. If it is solid, the pressure is wrong: declare "
        f"it under [domain], as holes.body = {{ mask = {number} }}."
        for number in gaps[:2]
    ]


def _spelled(value: float, std: float, unit: str) -> str:
    return f"{value:.4g} ± {std:.2g} {unit}".strip()


def _plain(value: Any, std: Any) -> dict[str, Any]:
    return {"value": np.asarray(value).tolist(), "std": np.asarray(std).tolist()}
