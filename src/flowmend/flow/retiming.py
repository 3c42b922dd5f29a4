"""Correct the modes in time, with the fields in space held still.

Modes that are learned from the readings alone carry their noise, and the modes' rates, which the
pressure must balance, carry more. The equations tell each mode's course much better.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import solveh_banded
from scipy.sparse import csr_array

from flowmend.flow.modes import STEPS_A_WIGGLE, orthonormal
from flowmend.flow.state import State
from flowmend.flow.terms import VISCOSITY
from flowmend.flow.timeline import Timeline

_DEGREE = 5  # of the splines that hold the correction
_KNOTS = 1.3  # for each function of time that the modes were learned from
_LEAP = 0.3  # about the most that a mode may change
_PLACES = 300  # at which the equations are heard
_INSTANTS = 64  # at a time
# For each order in time, the splines at some times. Then, by the modes' values and perhaps their
# rates at those times, JᵀJ as (times, orders, modes, orders, modes) and Jᵀr.
AtTimes = tuple[list[Any], np.ndarray, np.ndarray]


def retime(state: State) -> None:
    """Take one Gauss–Newton step in the modes."""
    timeline, observations = state.setting.timeline, state.setting.observations
    steps = np.linspace(0, timeline.span, len(timeline.values))
    intervals = min(int(_KNOTS * len(steps) / STEPS_A_WIGGLE), len(observations.times) - 1)
    knots = timeline.span * np.arange(-_DEGREE, intervals + _DEGREE + 1) / intervals
    splines = BSpline(knots, np.eye(intervals + _DEGREE), _DEGREE)
    instants = np.linspace(0, timeline.span, 2 * intervals + 1)
    change = _solved([_of_readings(state, splines), *_of_equations(state, splines, instants)])
    values = timeline.values + np.pad(splines(steps) @ change, [(0, 0), (1, 0)])
    basis = orthonormal(values)
    state.retime(Timeline(timeline.span, basis), basis.T @ values / len(values))


def _of_readings(state: State, splines: BSpline) -> AtTimes:
    observations, count = state.setting.observations, state.unknowns.modes
    gram, load = np.zeros((len(observations.times), count, count)), 0.0
    for (name, misfit), variance in zip(state.misfits.items(), state.variances, strict=True):
        fields, column = (
            misfit.fields(state.weights) * state.used[:, None],
            observations.columns[name],
        )
        pairs = (fields[:, :, None] * fields[:, None]).reshape(len(fields), -1)
        gram += (column.counts.T @ pairs).reshape(gram.shape) / variance
        load += column.sums.T @ fields / variance
    slope = np.einsum("tkl,tl->tk", gram, state.setting.timeline.at(observations.times)) - load
    design = BSpline.design_matrix(observations.times, splines.t, _DEGREE, extrapolate=True)
    return [design], gram[:, None, :, None], slope[:, None]


def _of_equations(state: State, splines: BSpline, instants: np.ndarray) -> Iterator[AtTimes]:
    """The trust counts a place's misses as one over all time. Here each mode has its own."""
    terms, weights, count = state.terms, state.weights, state.unknowns.modes
    some = np.random.default_rng(0).permutation(len(terms.areas))[:_PLACES]
    term, heads = terms.momentum.among(some), state.layer.heads
    fields = {key: weights[heads.index(key[0])] @ of for key, of in term.features.items()}
    share = count * len(terms.areas) / len(some) / len(instants)
    scale = (
        term.weights * np.sqrt(share * state.trust.firmness[some]) / terms.force(state.viscosity)
    )
    for times in np.array_split(instants, len(instants) // _INSTANTS + 1):
        modes = [state.setting.timeline.at(times, order) for order in range(2)]
        residuals = term.residuals(weights, state.viscosity, modes)
        jacobian = np.zeros((len(times), 2, count, len(residuals), len(some)))
        for row, residual in enumerate(residuals):
            slopes: dict[Any, Any] = (residual * scale).slopes
            slopes.pop(VISCOSITY, None)
            for (key, order), slope in slopes.items():
                jacobian[:, order, :, row] += slope[..., None, :] * fields[key]
        rows = jacobian.reshape(len(times), 2 * count, -1)
        values = np.hstack([residual.value * scale for residual in residuals])
        yield (
            [csr_array(splines(times, order)) for order in range(2)],
            (rows @ rows.swapaxes(1, 2)).reshape(len(times), 2, count, 2, count),
            (rows @ values[..., None]).reshape(len(times), 2, count),
        )


def _solved(parts: list[AtTimes]) -> np.ndarray:
    """The splines' weights in each mode but the first, which is constant. The matrix is banded."""
    size, count = parts[0][0][0].shape[1], parts[0][1].shape[2] - 1
    blocks, load = np.zeros((_DEGREE + 1, size, count * count)), np.zeros((size, count))
    for designs, gram, slope in parts:
        for (a, one), (b, other) in product(enumerate(designs), repeat=2):
            own = gram[:, a, 1:, b, 1:].reshape(len(gram), -1)
            for apart, block in enumerate(blocks):
                block[: size - apart] += (one[:, : size - apart] * other[:, apart:]).T @ own
        load -= sum(design.T @ slope[:, order, 1:] for order, design in enumerate(designs))
    distance, spline, k, j = np.indices((*blocks.shape[:2], count, count)).reshape(4, -1)
    below = distance * count + j - k
    bands, lower = np.zeros((len(blocks) * count, load.size)), below >= 0
    bands[below[lower], (spline * count + k)[lower]] = blocks.ravel()[lower]
    bands[0] = bands[0] * (1 + 1e-10) + _LEAP**-2
    return solveh_banded(bands, load.ravel(), lower=True).reshape(load.shape)
