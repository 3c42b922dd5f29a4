"""Columns that qualify the readings: uncertainties, Reynolds stresses and the sensors' labels."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from flowmend.units import Kind

if TYPE_CHECKING:
    from flowmend.readings.sheet import Sheet

STRESSES = ("uu", "uv", "vv")
# Each with its kind, and the column whose unit it takes if it has none.
QUALIFIERS: dict[str, tuple[Kind, str]] = {
    **{f"{name}_std": ("velocity", name) for name in "uvw"},
    "p_std": ("pressure", "p"),
    **{name: ("kinematic stress", name[0]) for name in STRESSES},
}
EXTRAS = (*QUALIFIERS, "sensor")

_SPELLINGS = {"u": "u ux vx", "v": "v uy vy", "w": "w uz vz", "p": "p pressure"}
_DOUBT = "std stdev stddev sd sigma σ unc uncertainty err error stderr"
_STRESS = "{n} {a}'{b} <{n}> <{a}'{b}'> {n}mean mean{n} r{n} r{xy} reynoldsstress{xy}"
NAMES = {
    **{
        f"{name}_std": " ".join(
            f"{field}{word} {word}{field}" for field in fields.split() for word in _DOUBT.split()
        )
        for name, fields in _SPELLINGS.items()
    },
    **{
        n: _STRESS.format(n=n, a=n[0], b=n[1], xy=xy) + f" uprime2mean:{index}"
        for n, xy, index in zip(STRESSES, ("xx", "xy", "yy"), (0, 3, 1), strict=True)
    },
    "sensor": " ".join(
        word + end
        for word in ("sensor", "probe", "lab", "laboratory", "instrument")
        for end in ("", "id", "name", "no", "number")
    ),
}


def coded(labels: Iterable[str], codes: dict[str, int]) -> np.ndarray:
    """A number for each label. New labels are added to `codes`."""
    return np.array([codes.setdefault(label.strip(), len(codes)) for label in labels], float)


def number_sensors(sheets: "list[Sheet]") -> tuple[str, ...]:
    """Give all sheets one numbering, and list its labels. A sheet with none is one sensor."""
    codes: dict[str, int] = {}
    if any("sensor" in sheet.numbers for sheet in sheets):
        for sheet in sheets:
            labels, index = [sheet.name], np.zeros(len(sheet.numbers["x"]), int)
            if "sensor" in sheet.numbers:
                own, index = np.unique(sheet.numbers["sensor"], return_inverse=True)
                labels = [sheet.sensors[int(n)] if sheet.sensors else f"{n:.15g}" for n in own]
            sheet.numbers["sensor"] = coded(labels, codes)[index]
    return tuple(codes)
