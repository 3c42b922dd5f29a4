"""Noise that neighbours share: from overlapping PIV windows, or along a measured profile.

The network is smooth over the distance of such sharing, so all that matters to it is the noise's
*redundancy*: how many readings are worth one independent one, which is the sum of the correlations.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_MOST_CELLS = 2_000_000
_FEWEST_LINES = 12
_LONGEST_LAG = 7  # cells, which allows an overlap of five sixths
_FEWEST_STENCILS = 60
_MOST_STATIONS = 40
_SHORTEST_PROFILE = 8


@dataclass(frozen=True)
class Grid:
    """Where some frames' rows lie in an array (frames, *axes)."""

    rows: np.ndarray
    cells: tuple[np.ndarray, ...]

    @classmethod
    def of(
        cls, axes: list[np.ndarray], time: np.ndarray, frames: int, every: bool = False
    ) -> "Grid | None":
        """Of a few frames, or `every` one; `time` is each row's. None if there is no even grid."""
        if len(time) > _MOST_CELLS * frames or len(time) < frames * _FEWEST_LINES**2:
            return None
        stride = 1 if every else frames // 4 + 1
        rows = np.flatnonzero(time % stride == stride // 2)
        cells = [time[rows] // stride]
        for axis in (axis[rows] for axis in axes):
            lines = np.sort(axis) - axis.min()
            steps = np.diff(lines)
            steps = steps[steps > 1e-5 * lines[-1]]
            if not 0 < len(steps) < len(rows) / 3:
                return None
            counts = np.round(steps / np.sort(steps)[len(steps) // 2])
            if np.abs(steps * counts.sum() / lines[-1] - counts).max() > 0.15:
                return None
            cells.append(np.round((axis - axis.min()) * counts.sum() / lines[-1]).astype(int))
        grid = cls(rows, tuple(cells))
        return grid if np.prod(grid.shape, dtype=float) < 10 * len(rows) else None

    @property
    def shape(self) -> list[int]:
        return [int(index.max()) + 1 for index in self.cells]

    def overlap(self, columns: list[np.ndarray]) -> tuple[float, float]:
        """The redundancy of the noise in columns of `rows`, and its variance (0 if unknown).

        Second differences along every axis remove the flow. As their lag grows, they grow until
        the windows no longer overlap, and then stay level until the flow shows through.
        """
        fields = np.full((len(columns), *self.shape), np.nan)
        for field, values in zip(fields, columns, strict=True):
            field[self.cells] = values
        axes = [axis for axis in range(2, fields.ndim) if fields.shape[axis] >= _FEWEST_LINES]
        levels, slopes = [_roughness(fields, axes, 1)], [np.inf]
        for lag in range(2, _LONGEST_LAG + 1):
            levels.append(_roughness(fields, axes, lag))
            if len(axes) < 2 or not (levels[-2] > 0 and levels[-1] > 0):
                return 1.0, 0.0
            # For each axis, smooth flow gives 4, overlapping windows 1 to 2, and white noise 0.
            slopes.append(np.log(levels[-1] / levels[-2]) / np.log(lag / (lag - 1)) / len(axes))
            if slopes[-1] > (3 if lag == 2 else 2.4):
                return _summed(levels[:1], len(axes))
            if slopes[-1] < (0.4 if lag == 2 else 0.8):
                return _summed(levels[:-1], len(axes))
        reach = 1 + int(np.argmin(np.array(slopes[1:]) * 1.1 ** np.arange(len(slopes) - 1)))
        return _summed(levels[: reach if slopes[reach] < 1.6 else 1], len(axes))


def _roughness(fields: np.ndarray, axes: list[int], lag: int) -> float:
    """The robust variance of the second differences, averaged over the columns."""
    for axis in axes:
        along = np.moveaxis(fields, axis, 0)
        fields = np.moveaxis(along[2 * lag :] - 2 * along[lag:-lag] + along[: -2 * lag], 0, axis)
    squares = [np.sort(part[np.abs(part) > 0] ** 2) for part in fields]
    medians = [part[len(part) // 2] for part in squares if len(part) >= _FEWEST_STENCILS]
    return float(np.mean(medians)) / 0.4549 if medians else 0.0


def _summed(levels: list[float], axes: int) -> tuple[float, float]:
    """From the roughness at each lag up to the first at which the correlation is zero."""
    correlations = np.zeros(2 * len(levels))
    for lag in range(len(levels) - 1, 0, -1):  # along one axis it is 6 − 8 ρ(lag) + 2 ρ(2 lag)
        along_one = 6 * (levels[lag - 1] / levels[-1]) ** (1 / axes)
        correlations[lag] = (6 - along_one + 2 * correlations[2 * lag]) / 8
    return float(max(1 + 2 * correlations.sum(), 1) ** axes), levels[-1] / 6**axes


def profiles(axes: list[np.ndarray], sensors: np.ndarray) -> list[np.ndarray]:
    """The rows of each close-set line of readings by one sensor, in order along it."""
    found = []
    for along, axis in enumerate(axes):
        others = [other for number, other in enumerate(axes) if number != along]
        if np.count_nonzero(np.diff(np.sort(others[0]))) > len(axis) / 2:
            continue
        order = np.lexsort([axis, *others, sensors])
        moves = np.column_stack([np.diff(key[order]) for key in (*others, sensors)])
        ends = np.r_[0, np.flatnonzero(moves.any(axis=1)) + 1, len(order)]
        long = np.flatnonzero(np.diff(ends) >= _SHORTEST_PROFILE)
        stations = np.unique(np.column_stack(others)[order[ends[long]]], axis=0)
        if not 0 < len(stations) <= _MOST_STATIONS:
            continue
        gaps = [float(np.linalg.norm(b - a)) for a, b in pairwise(stations)] or [np.inf]
        for line in (order[ends[index] : ends[index + 1]] for index in long):
            if 0 < 3 * np.ptp(axis[line]) / (len(line) - 1) < np.median(gaps):
                found.append(line)
    return found


def along_profiles(scores: np.ndarray, lines: list[np.ndarray]) -> np.ndarray:
    """Each row's redundancy, from the standard scores of the residuals, NaN where none counts."""
    result = np.ones(len(scores))
    lines = [line[np.isfinite(scores[line])] for line in lines]
    lines = [line for line in lines if len(line) >= _SHORTEST_PROFILE]
    if not lines:
        return result
    sums = np.zeros(max(map(len, lines)))
    for line in lines:
        values = np.clip(scores[line], -3, 3)
        sums[: len(line)] += np.correlate(values, values, "full")[len(line) - 1 :]
    count = sum(map(len, lines))
    if sums[1] > 4 * sums[0] / np.sqrt(count):
        shared = 2 * sums[1 : np.argmax(np.r_[sums, 0] <= 0)].sum() / sums[0]
        for line in lines:
            result[line] = 1 + shared * len(line) * len(lines) / count
    return result
