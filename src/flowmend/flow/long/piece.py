"""The fit of one window, as plain data that can cross a cluster and be kept on disk."""

import hashlib
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from flowmend import keeping
from flowmend.flow.fitting import fit_flow
from flowmend.flow.problem import Problem
from flowmend.flow.state import State
from flowmend.flow.training import Progress
from flowmend.flow.uncertainty import viscosity_std
from flowmend.solve.device import Device

_FORMAT = 1


class Piece(NamedTuple):
    facts: dict[str, Any]  # the summary, the form, the reach and the viscosity
    arrays: dict[str, np.ndarray]  # the network's tensors, and the rows that were set aside


def fit_piece(part: Problem, device: str, progress: Progress = lambda *_: None) -> Piece:
    states: list[State] = []
    processor = Device.named(device)
    flow = fit_flow(part, processor, progress, states=states)
    assert flow.rejects
    facts: dict[str, Any] = {"form": asdict(flow.form), "reach": asdict(flow.reach)}
    arrays = flow.network.tensors() | {"rows": flow.rejects.rows, "reasons": flow.rejects.reasons}
    if part.case.viscosity is None:
        with processor.working_on(0):
            facts["viscosity"] = [flow.fitted_viscosity, viscosity_std(states[0])]
            arrays["by viscosity"] = _by_viscosity(states[0])
    return Piece(facts | {"summary": flow.summary}, arrays)


def name_of(part: Problem) -> str:
    """A digest of the readings and of every setting that a window's fit depends on."""
    case, readings, digest = part.case, part.readings, hashlib.sha256()
    for values in (*(part.columns[name] for name in sorted(part.columns)), part.wild):
        digest.update(np.ascontiguousarray(values).data)
    return keeping.key(
        _FORMAT,
        [sorted(part.columns), digest.hexdigest()],
        [readings.window, readings.gridded, readings.sensors],
        [case.viscosity, case.effort, case.seed, repr(case.sides)],
        [asdict(part.form), asdict(part.scales), part.domain.to_json()],
    )


def _by_viscosity(state: State) -> np.ndarray:
    """How the weights would change for each unit of viscosity, had it been given."""
    assert state.physics
    load = state.unknowns.vector_of(np.zeros(state.unknowns.shape), 1.0)
    step = state.step.solve(load, tolerance=0.03)
    return state.physics.outcome(step / step[-1])[0] - state.physics.outcome(0 * step)[0]
