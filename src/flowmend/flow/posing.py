"""From a case and the columns of its readings, which form of the equations applies."""

import numpy as np

from flowmend.case import Case
from flowmend.errors import InputError
from flowmend.flow.form import Form
from flowmend.readings import Readings
from flowmend.readings.extras import STRESSES

_FLAT = 1e-3  # of the longer extent: readings that vary less in z lie in a plane
_STIRRED = 0.005  # of the mean square speed: weaker fluctuations do not move the pressure


def form_of(case: Case, readings: Readings) -> Form:
    columns = readings.columns
    extent = max(np.ptp(columns["x"]), np.ptp(columns["y"]))
    deep = bool(case.domain and case.domain.depth)
    if deep and "z" not in columns:
        raise InputError(
            f"{readings.name}: has no column z, and the domain of {case.name} has a depth. Add "
            "the column, or give the domain in x and y alone."
        )
    deep = deep or ("z" in columns and bool(np.ptp(columns["z"]) > _FLAT * extent))
    if deep and case.axisymmetric:
        raise InputError(
            f"{readings.name}: column z varies, and the flow is said to be axisymmetric. Give one "
            "plane through the axis, with x along it, or remove axisymmetric."
        )
    measured = not deep and set(STRESSES) <= columns.keys()
    turbulence = case.turbulence
    if turbulence == "auto":
        turbulence = "measured" if measured and _stirred(columns) else "none"
    if turbulence == "measured" and not measured:
        raise InputError(
            f'{readings.name}: turbulence = "measured" needs a plane with the columns uu, uv and '
            'vv. Add them, or average frames, or choose turbulence = "eddy".'
        )
    if turbulence == "eddy" and case.viscosity is None:
        raise InputError(
            f"{case.name}: no readings can tell the fluid's own viscosity from an eddy viscosity. "
            'Give it, as in --viscosity "1.0 cSt", or viscosity under [fluid].'
        )
    # Plane solvers export a w of zeros.
    has_w = deep or ("w" in columns and bool(np.any(np.abs(columns["w"]) > 0)))
    return Form(
        "3D" if deep else "axisymmetric" if case.axisymmetric else "plane", has_w, turbulence
    )


def columns_of(readings: Readings, form: Form) -> dict[str, np.ndarray]:
    """Without those that the form has no use for, and with both sides of an axis folded."""
    unused = [] if form.turbulence == "measured" else [*STRESSES]
    unused += ["z"] * (form.space != "3D") + ["w", "w_std"] * (not form.has_w)
    columns = {name: values for name, values in readings.columns.items() if name not in unused}
    if form.space == "axisymmetric":
        side = np.where(columns["y"] < 0, -1.0, 1.0)
        columns |= {name: columns[name] * side for name in columns.keys() & {"y", "v", "w", "uv"}}
    return columns


def _stirred(columns: dict[str, np.ndarray]) -> bool:
    """Noise alone would give the same fluctuation everywhere, which exerts no force."""
    low, high = np.nanpercentile(columns["uu"] + columns["vv"], [10, 98])
    mean_square = sum(np.nanmedian(columns[name] ** 2) for name in "uv" if name in columns)
    return bool(high > 3 * low and high - low > _STIRRED * mean_square)
