"""A case and its readings, checked against each other and ready to fit."""

from dataclasses import dataclass

import numpy as np

from flowmend.case import Boundary, Case, Domain
from flowmend.errors import InputError
from flowmend.flow.coverage import covered
from flowmend.flow.scales import GAUGES, Scales
from flowmend.flow.sentinels import tamed, wild, without_sentinels
from flowmend.readings import Readings
from flowmend.units import Unit

_FLAT = 1e-6  # of the longer extent
_LONGEST = 2000  # times as long as wide
_LARGEST = 1e30
_STEEPEST = 1e10


@dataclass(frozen=True)
class Problem:
    case: Case
    readings: Readings
    columns: dict[
        str, np.ndarray
    ]  # of the rows in the fluid: x, y, any of u, v, p, and t if it varies
    domain: Domain
    boundaries: tuple[Boundary, ...]
    scales: Scales
    kept: np.ndarray  # which rows of the readings `columns` holds
    wild: np.ndarray  # the rows of `columns` that are too fast to count towards the scales

    @classmethod
    def pose(cls, case: Case, readings: Readings) -> "Problem":
        columns = _plane_columns(readings)
        xy = np.column_stack([columns["x"], columns["y"]])
        domain = case.domain or _default_domain(xy, case, readings)
        keep = np.logical_or.reduce([np.isfinite(columns[c]) for c in "uvp" if c in columns])
        if case.domain:
            _check_overlap(keep := keep & domain.contains(xy), xy, case, readings)
        if not keep.all():
            columns = {name: values[keep] for name, values in columns.items()}
        columns = without_sentinels(columns, case.density or 1.0)
        if not any(np.isfinite(columns[name]).any() for name in "uv" if name in columns):
            raise InputError(f"{readings.name}: has no u or v in the fluid. A fit needs velocity.")
        if "t" in columns and not np.ptp(columns["t"]):
            del columns["t"]
        boundaries = case.boundaries(domain)
        given = any(b.kind == "pressure" and b.value[0] for b in boundaries)
        if case.density is None and ("p" in readings.units or (case.dimensional and given)):
            raise InputError(
                f"{case.name}: a pressure is given in units, which needs the fluid's density. "
                'Add --density "998 kg/m^3", or density under [fluid].'
            )
        fast = wild(columns)
        scales = Scales.of(tamed(columns, fast), domain, boundaries, case.density or 1.0)
        if np.any(np.abs(scales.value("p", columns.get("p", np.array(np.nan)))) > _STEEPEST):
            raise InputError(
                f"{readings.name}: column p varies by over {_STEEPEST:g} times density × speed², "
                "which no flow can balance. Check the units of p, u and v, and the density."
            )
        return cls(case, readings, columns, domain, boundaries, scales, keep, fast)

    @property
    def units(self) -> dict[str, Unit]:
        """The units of the results: the readings' own, and SI where only the case has any."""
        units = {name: unit for name, unit in self.readings.units.items() if name in "xytuvp"}
        if units or self.case.dimensional:
            speed = units.get("u") or units.get("v") or Unit("m/s", 1.0)
            pressure = Unit("Pa" if self.case.density else "m^2/s^2", 1.0)
            units = {"u": speed, "v": speed, "p": pressure} | units
        return units

    @property
    def gauge(self) -> str:
        """What fixes the level of the pressure."""
        if "p" in self.columns and np.isfinite(self.columns["p"]).any():
            return "readings"
        return "boundary" if any(b.kind in GAUGES for b in self.boundaries) else "zero mean"


def _plane_columns(readings: Readings) -> dict[str, np.ndarray]:
    columns = {name: values for name, values in readings.columns.items() if name in "xytuvp"}
    for name, values in columns.items():
        if name in "xyzt" and np.nanmax(np.abs(values)) > _LARGEST:
            raise InputError(
                f"{readings.name}: column {name} holds {np.nanmax(np.abs(values)):g}, which is no "
                "reading. Empty the cells that mark missing values."
            )
    extent = max(np.ptp(columns["x"]), np.ptp(columns["y"]))
    if "z" in readings.columns and np.ptp(readings.columns["z"]) > _FLAT * extent:
        raise InputError(
            f"{readings.name}: column z varies, and flowmend fits plane flow only. "
            "Keep the rows of one plane."
        )
    return columns


def _default_domain(xy: np.ndarray, case: Case, readings: Readings) -> Domain:
    widths = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(xy.T, bias=True)), 0))
    if widths[0] * _LONGEST <= widths[1]:
        raise InputError(
            f"{readings.name}: the readings lie at one place or along one line, so they cover no "
            "region. Give the fluid's extent as box = [[x0, x1], [y0, y1]] under [domain] in a "
            "case file, and check that x and y are in one unit."
        )
    if case.sides:
        return Domain.box(np.column_stack([xy.min(axis=0), xy.max(axis=0)]))
    return covered(xy)


def _check_overlap(inside: np.ndarray, xy: np.ndarray, case: Case, readings: Readings) -> None:
    assert case.domain
    (x0, x1), (y0, y1) = case.domain.bounds
    (a0, b0), (a1, b1) = xy.min(axis=0), xy.max(axis=0)
    unit = readings.units.get("x")
    # A box typed in the readings' millimetres and taken as metres holds them all, in one corner.
    speck = (
        unit
        and unit.factor < 1
        and 0 < max(a1 - a0, b1 - b0) < 2 * unit.factor * max(x1 - x0, y1 - y0)
    )
    if speck or not inside.any():
        raise InputError(
            f"{case.name}: domain: has x from {x0:g} to {x1:g} and y from {y0:g} to {y1:g}, but "
            f"{readings.name} has x from {a0:g} to {a1:g} and y from {b0:g} to {b1:g}, in SI. "
            'Correct the domain, or give its unit, as in unit = "mm".'
        )
