"""What a fitted flow, or a family of them, says that each sensor should read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowmend.flow.model import Flow
from flowmend.plants.rhythm import Cycle, Rhythm, rhythm_of

POWERS = 3  # of the speed's departure from the reference, on which the pattern may depend
_PLACES = 100  # spread over the flow, to find its rhythm
_DOUBT = 2.0  # on the variance of a fit, whose own error bars leave out what it cannot represent
_LEAST_ERROR = 5e-4  # of a fit, over the speed


@dataclass(frozen=True, eq=False)
class Survey:
    """A sensor reads speed^power times a table's weights on the rhythm's shapes, 1 being first."""

    rhythm: Rhythm
    table: np.ndarray  # (sensors, POWERS, shapes) in SI
    errors: np.ndarray  # (sensors,) the variance of the fit
    steepness: np.ndarray  # (sensors,) how much a reading varies over the flow's own length
    units: np.ndarray  # (sensors,) the flow's typical speed, or twice its dynamic pressure
    passage: float  # the time that the flow takes to cross its domain
    speeds: np.ndarray  # (runs,) over the reference's
    pitches: np.ndarray  # (runs,) the frequency over the speed, likewise; NaN without a cycle
    reference: int


class _Run(NamedTuple):
    rhythm: Rhythm
    sensors: np.ndarray  # (sensors, shapes)
    spread: np.ndarray  # (places, shapes) the velocity all over the flow
    errors: np.ndarray
    steepness: np.ndarray


def survey(flows: Sequence[Flow], fields: Sequence[str], places: np.ndarray) -> Survey:
    spread = flows[0].domain.scattered(50 * _PLACES)[:_PLACES]
    runs = [_run(flow, fields, places, spread) for flow in flows]

    sizes = np.array([np.linalg.norm(run.spread[:, 0]) for run in runs])
    lively = np.array([run.rhythm.size > 0 for run in runs])
    index = int(np.lexsort((np.abs(sizes - np.median(sizes)), ~lively))[0])
    reference, scales = runs[index], flows[index].scales
    speeds = sizes / sizes[index] if sizes[index] else np.ones(len(runs))
    powers = np.array([2 if field == "p" else 1 for field in fields])[:, None]
    tables = np.array(
        [
            _aligned(run, reference, s**powers) / s**powers
            for run, s in zip(runs, speeds, strict=True)
        ]
    )
    table = np.zeros((POWERS, *tables.shape[1:]))
    fit = trend(speeds, tables.reshape(len(runs), -1))
    table[: len(fit)] = fit.reshape(-1, *tables.shape[1:])
    table[0, :, 0] -= scales.pressure_offset * (powers[:, 0] == 2)

    frequencies = np.array([getattr(run.rhythm, "frequency", np.nan) for run in runs])
    units = np.array([scales.unit(field) for field in fields])
    return Survey(
        reference.rhythm,
        table.transpose(1, 0, 2),
        _DOUBT * np.mean([run.errors for run in runs], axis=0) + (_LEAST_ERROR * units) ** 2,
        reference.steepness,
        units,
        scales.length / scales.speed,
        speeds,
        frequencies / frequencies[index] / speeds,
        index,
    )


def known_powers(speeds: np.ndarray) -> int:
    """How many powers of the speed these runs can tell."""
    return min(1 + int(np.count_nonzero(np.diff(np.sort(speeds)) > 0.01)), POWERS)


def trend(speeds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The coefficients of a polynomial in speed - 1 through the runs' values, the lowest first."""
    return np.polynomial.polynomial.polyfit(speeds - 1, values, known_powers(speeds) - 1)


def _run(flow: Flow, fields: Sequence[str], places: np.ndarray, spread: np.ndarray) -> _Run:
    times = _times(flow)

    def sampled(xy: np.ndarray, std: bool) -> dict[str, np.ndarray]:
        values = flow.at(np.tile(xy, (len(times), 1)), np.repeat(times, len(xy)), std=std)
        return {name: value.reshape(len(times), -1) for name, value in values.items()}

    def sensed(values: dict[str, np.ndarray], suffix: str = "") -> np.ndarray:
        return np.column_stack([values[field + suffix][:, i] for i, field in enumerate(fields)])

    everywhere, read = sampled(spread, False), sampled(places, True)
    velocities = np.hstack([everywhere[name] for name in flow.form.axes])
    rhythm, shapes = rhythm_of(times - times[0], velocities)
    design = np.column_stack([np.ones(len(times)), shapes])
    values, stds = sensed(read), sensed(read, "_std")
    axes = np.eye(places.shape[1])
    nudges = 0.1 * flow.reach.distance * flow.scales.length * np.r_[axes, -axes]
    changes = np.array([sensed(sampled(places + nudge, False)) - values for nudge in nudges])
    steepness = 10 * np.sqrt(np.nansum(changes**2, axis=0).mean(axis=0) / 2)
    weights, overall = (np.linalg.lstsq(design, v)[0] for v in (values, velocities))
    # A paper's recipe has no error bars.
    guess = np.array([0.01 * flow.scales.unit(field) for field in fields])
    errors = np.where(np.isnan(stds), guess, stds) ** 2 + (values - design @ weights) ** 2
    return _Run(rhythm, weights.T, overall.T, errors.mean(axis=0), steepness)


def _times(flow: Flow) -> np.ndarray:
    """Even steps within the stretches that were read, clear of the ends, where a fit is loosest."""
    scales, spells = flow.scales, np.array(flow.reach.spells)
    if flow.steady:
        return np.array([scales.start])
    span = spells[-1, 1] - spells[0, 0]
    count = int(np.clip(8 * span / flow.reach.duration, 200, 3000))
    times = spells[0, 0] + span * np.linspace(0.02, 0.98, count)
    read = ((times[:, None] >= spells[:, 0]) & (times[:, None] <= spells[:, 1])).any(axis=1)
    return scales.start + times[read if read.sum() > 50 else ...] * scales.length / scales.speed


def _aligned(run: _Run, reference: _Run, scale: np.ndarray) -> np.ndarray:
    """A run's table on the reference's shapes. Two cycles are turned until their phases agree."""
    if run is reference:
        return run.sensors
    if isinstance(run.rhythm, Cycle) and isinstance(reference.rhythm, Cycle):
        own, theirs, waves = (
            np.ascontiguousarray(table[:, 1:]).view(complex)
            for table in (run.spread, reference.spread, run.sensors)
        )
        turn = np.angle(np.vdot(own[:, 0], theirs[:, 0]))
        swings = (waves * np.exp(1j * turn * np.arange(1, waves.shape[1] + 1))).view(float)
    else:
        swings = reference.sensors[:, 1:] * scale * (run.rhythm.size > 0)
    return np.column_stack([run.sensors[:, 0], swings])
