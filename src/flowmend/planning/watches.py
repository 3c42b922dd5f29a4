"""What a guard would watch on a flow: how each reading moves with each of its states."""

from collections.abc import Sequence

import numpy as np

from flowmend.flow.model import Flow
from flowmend.guarding.contest import LIFETIME
from flowmend.planning.ground import Watch
from flowmend.plants.rhythm import Cycle
from flowmend.plants.survey import survey

_SHARE, _SHIFT = 0.05, 0.3  # a notable change: of a size, and of a phase or a mode's amplitude


def flow_watch(
    flow: Flow, fields: Sequence[str], indices: np.ndarray, places: np.ndarray, interval: float
) -> Watch:
    """Over as many readings as the guard keeps a decision open."""
    each = np.repeat(fields, len(places))
    found = survey([flow], each.tolist(), np.tile(places, (len(fields), 1)))
    rhythm, means, swings = found.rhythm, found.table[:, 0, 0], found.table[:, 0, 1:]
    is_tap, still = each == "p", np.zeros(rhythm.size)
    rows = []
    for time in interval * np.arange(LIFETIME):
        state, carried, rate, _ = rhythm.advance(still, time)
        shapes, by_state, _ = rhythm.shapes(state, np.diag(still))
        swing, slopes = swings @ shapes, swings @ by_state
        columns = {
            "the flow's speed": _SHARE * (1 + is_tap) * (means + swing),
            "the pressure's level": _SHARE * is_tap * found.units,
        }
        if isinstance(rhythm, Cycle):
            columns["the flow's phase"] = _SHIFT * slopes[:, 0]
            columns["the flow's frequency"] = _SHARE * time * slopes @ rate
            columns["the flow's amplitude"] = _SHARE * swing
        else:
            moved = enumerate((slopes @ carried).T, 1)
            columns |= {f"the flow's mode {number}": _SHIFT * column for number, column in moved}
        rows.append(np.column_stack(list(columns.values())))
    by_field = np.split(np.stack(rows, axis=1), len(fields))
    errors = np.split(found.errors[:, None], len(fields))
    return Watch(
        list(columns),
        indices,
        dict(zip(fields, by_field, strict=True)),
        dict(zip(fields, errors, strict=True)),
        {"p": 1},
    )
