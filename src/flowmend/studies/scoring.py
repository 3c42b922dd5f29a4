"""What the scores of every flow share."""

from typing import TYPE_CHECKING

import numpy as np

from flowmend.errors import RunError
from flowmend.studies.model import FIELDS

if TYPE_CHECKING:
    from flowmend.flow.model import Flow


def predicted(flow: "Flow", xy: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The (times, places, 3) array of a fit's u, v and p."""
    at = flow.at(np.tile(xy, (len(times), 1)), np.repeat(times, len(xy)), std=False)
    values = np.column_stack([at[name] for name in FIELDS]).reshape(len(times), len(xy), 3)
    if not np.isfinite(values[..., :2]).all():
        raise RunError("the fit diverged: its velocity is not finite.")
    return values


def levelled(values: np.ndarray) -> np.ndarray:
    """With the pressure's mean over the places removed, as velocity cannot tell its level."""
    values = values.copy()
    values[..., 2] -= values[..., 2].mean(axis=-1, keepdims=True)
    return values
