"""A case and its readings, checked against each other and ready to fit."""

from dataclasses import dataclass, replace

import numpy as np

from flowmend.case import Boundary, Case, Domain
from flowmend.errors import InputError
from flowmend.flow.coverage import covered
from flowmend.flow.form import Form
from flowmend.flow.posing import columns_of, form_of
from flowmend.flow.scales import GAUGES, Scales
from flowmend.flow.sentinels import tamed, wild, without_sentinels
from flowmend.readings import Readings
from flowmend.units import Unit

_LONGEST = 2000  # times as long as wide
_AT_AXIS = 0.15  # of the largest radius: readings so near the axis cover it
_LARGEST = 1e30
_STEEPEST = 1e10


@dataclass(frozen=True)
class Problem:
    case: Case
    readings: Readings
    form: Form
    columns: dict[str, np.ndarray]  # of the rows in the fluid; t is among them only if it varies
    domain: Domain
    boundaries: tuple[Boundary, ...]
    scales: Scales
    kept: np.ndarray  # which rows of the readings `columns` holds
    wild: np.ndarray  # the rows of `columns` that are too fast to count towards the scales

    @classmethod
    def pose(cls, case: Case, readings: Readings) -> "Problem":
        _check_sizes(readings)
        form = form_of(case, readings)
        columns = columns_of(readings, form)
        places = np.column_stack([columns[axis] for axis in form.coordinates])
        domain = case.domain or _default_domain(places, case, readings)
        if form.space == "3D" and not domain.depth:
            domain = replace(domain, depth=(float(places[:, 2].min()), float(places[:, 2].max())))
        keep = np.logical_or.reduce([np.isfinite(columns[c]) for c in form.fields if c in columns])
        if case.domain:
            _check_overlap(keep := keep & domain.contains(places), places[:, :2], case, readings)
        if not keep.all():
            columns = {name: values[keep] for name, values in columns.items()}
        columns = without_sentinels(columns, case.density or 1.0)
        if not any(np.isfinite(columns[name]).any() for name in form.axes if name in columns):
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
        scales = Scales.of(tamed(columns, fast), domain, boundaries, case.density or 1.0, form)
        if np.any(np.abs(scales.value("p", columns.get("p", np.array(np.nan)))) > _STEEPEST):
            raise InputError(
                f"{readings.name}: column p varies by over {_STEEPEST:g} times density × speed², "
                "which no flow can balance. Check the units of p, u and v, and the density."
            )
        return cls(case, readings, form, columns, domain, boundaries, scales, keep, fast)

    @property
    def units(self) -> dict[str, Unit]:
        """The units of the results: the readings' own, and SI where only the case has any."""
        names = (*self.form.coordinates, "t", *self.form.fields)
        units = {name: unit for name, unit in self.readings.units.items() if name in names}
        if units or self.case.dimensional:
            speed = units.get("u") or units.get("v") or Unit("m/s", 1.0)
            pressure = Unit("Pa" if self.case.density else "m^2/s^2", 1.0)
            units = dict.fromkeys(self.form.components, speed) | {"p": pressure} | units
        return units

    @property
    def gauge(self) -> str:
        """What fixes the level of the pressure."""
        if "p" in self.columns and np.isfinite(self.columns["p"]).any():
            return "readings"
        return "boundary" if any(b.kind in GAUGES for b in self.boundaries) else "zero mean"


def _check_sizes(readings: Readings) -> None:
    for name, values in readings.columns.items():
        if name in "xyzt" and np.nanmax(np.abs(values)) > _LARGEST:
            raise InputError(
                f"{readings.name}: column {name} holds {np.nanmax(np.abs(values)):g}, which is no "
                "reading. Empty the cells that mark missing values."
            )


def _default_domain(places: np.ndarray, case: Case, readings: Readings) -> Domain:
    widths = np.sqrt(np.maximum(np.linalg.eigvalsh(np.cov(places.T, bias=True)), 0))
    if widths[0] * _LONGEST <= widths[-1] and len(widths) == 3:
        raise InputError(
            f"{readings.name}: column z varies, but the readings lie in one plane or along one "
            "line. For a plane flow, name the plane's own axes x and y and its velocities u and v. "
            "For a 3D flow, give box = [[x0, x1], [y0, y1], [z0, z1]] under [domain]."
        )
    if widths[0] * _LONGEST <= widths[-1]:
        raise InputError(
            f"{readings.name}: the readings lie at one place or along one line, so they cover no "
            "region. Give the fluid's extent as box = [[x0, x1], [y0, y1]] under [domain] in a "
            "case file, and check that x and y are in one unit."
        )
    xy = places[:, :2]
    if case.axisymmetric and xy[:, 1].min() < _AT_AXIS * xy[:, 1].max():
        xy = np.vstack([xy, xy[xy[:, 1] < _AT_AXIS * xy[:, 1].max()] * [1, 0]])
    domain = Domain.box(np.column_stack([xy.min(axis=0), xy.max(axis=0)]))
    if not case.sides:
        domain = covered(xy)
    if case.axisymmetric:
        (x0, x1), (_, y1) = domain.bounds
        domain = Domain(domain.shape & Domain.box([[x0, x1], [0, y1]]).shape)
    return domain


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
