"""Read a wake in the layout of Raissi's cylinder_nektar_wake.mat."""

from pathlib import Path

import numpy as np

from flowmend.errors import InputError
from flowmend.studies.model import Truth

_NAMES = ("X_star", "t", "U_star", "p_star")
_LAYOUT = (
    "Give a MATLAB file (version 7.2 or older) with X_star (places × 2), t (times × 1), "
    "U_star (places × 2 × times) and p_star (places × times)."
)
_LEAST = 10  # places, and times


def read_wake(path: Path) -> Truth:
    from scipy.io import loadmat

    try:
        with path.open("rb") as file:
            content = loadmat(file, variable_names=_NAMES)
        xy, times, velocity, pressure = (np.asarray(content[name], float) for name in _NAMES)
    except KeyError as error:
        raise InputError(f"{path}: has no {error.args[0]}. {_LAYOUT}") from error
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({reason}). {_LAYOUT}") from error
    times = times.ravel()
    n, m = len(xy), len(times)
    if (xy.shape, velocity.shape, pressure.shape) != ((n, 2), (n, 2, m), (n, m)):
        raise InputError(f"{path}: the shapes of its arrays do not agree. {_LAYOUT}")
    values = np.concatenate([velocity, pressure[:, None]], axis=1).transpose(2, 0, 1)
    if not all(np.isfinite(array).all() for array in (xy, times, values)):
        raise InputError(f"{path}: has values that are not finite. Remove those places or times.")
    if min(n, m) < _LEAST or (np.diff(times) <= 0).any() or np.linalg.matrix_rank(xy - xy[0]) < 2:
        raise InputError(
            f"{path}: give at least {_LEAST} places, not all in a line, at {_LEAST} or more "
            "times in rising order."
        )
    return Truth(f"file {path.name}", xy, times, values)
