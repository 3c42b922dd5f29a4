"""How many windows a recording needs: the fewest that lose no more of the flow than short ones.

One fit has only so many knots and modes in time. The modes of short windows show what fewer knots
would lose, and those of ever longer ones show when the modes run out.
"""

from dataclasses import dataclass
from importlib import import_module

import numpy as np
from threadpoolctl import threadpool_limits

from flowmend.flow.faces import edges_of
from flowmend.flow.layer import Layer
from flowmend.flow.long.cutting import Window, count_of, part_of, windows_over
from flowmend.flow.problem import Problem
from flowmend.flow.state import layer_on
from flowmend.flow.training import EFFORTS, Effort
from flowmend.flow.worth import Worth

SHORTEST = 200  # frames in a window; a recording of less than twice as many is never cut
_FRAME = 40  # values of velocity that count as a frame, where the times are scattered
_PROBES = 12  # short windows that are looked at
_PLACES = 1500  # rows of a frame that are looked at
_SHAPES = 50  # about how many parameters in space a mode pays for
_LONGER = 1.5  # from one length that is tried to the next
_MARGIN = 0.8  # of the knots: rates of change need more than values do


def windows_of(problem: Problem) -> list[Window]:
    """None if one fit serves."""
    columns = problem.columns
    if "t" not in columns:
        return []
    read = np.array([np.isfinite(columns[name]) for name in problem.form.axes if name in columns])
    times = np.unique(columns["t"][read.any(axis=0)])
    frames = min(len(times), read.sum() / _FRAME)
    if frames < 2 * SHORTEST:
        return []
    import_module("flowmend.flow.modes")  # loads SciPy, whose own BLAS must be limited too
    with threadpool_limits(1):  # the products are small, and threads would change the rounding
        count = _count(problem, times, count_of(SHORTEST / frames))
    if count == 1:
        return []
    times[[0, -1]] = columns["t"].min(), columns["t"].max()  # taps may begin before the frames
    return windows_over(times, count)


def _count(problem: Problem, times: np.ndarray, count: int) -> int:
    effort = EFFORTS[problem.case.effort]
    edges = edges_of(problem.domain, problem.boundaries, problem.scales, problem.form)
    layer = layer_on(edges.first_lattice(edges.usual_aspect).finer(effort.units // 2), edges)
    short = windows_over(times, count)
    chosen = np.unique(np.linspace(0, count - 1, _PROBES).round().astype(int))
    probes = [_Probe.of(problem, short[number], layer, effort) for number in chosen]
    bearable = [np.hypot(1.5 * p.beyond_modes, max(p.error, effort.tolerance)) for p in probes]
    richest = max(probes, key=lambda probe: probe.modes)
    while count > 1:
        longer = windows_over(times, fewer := int(count / _LONGER))
        if any(
            probe.beyond_knots(probe.among(longer)) > most
            for probe, most in zip(probes, bearable, strict=True)
        ):
            break
        probes.append(_Probe.of(problem, richest.among(longer), layer, effort))
        if probes[-1].beyond_modes > max(bearable):
            break
        count, bearable = fewer, [*bearable, max(bearable)]
    return count


@dataclass(frozen=True)
class _Probe:
    """What a window's readings show of the flow. Sizes are shares of the speed."""

    window: Window
    times: np.ndarray  # from its start, in SI
    signal: np.ndarray  # (times, modes)
    beyond_modes: float  # the flow that a fit of this window has no modes for
    error: float  # about what the noise causes in such a fit

    @classmethod
    def of(cls, problem: Problem, window: Window, layer: Layer, effort: Effort) -> "_Probe":
        from flowmend.flow.modes import EXTRA, learn_modes  # which imports SciPy

        rows = window.rows(problem)
        share = min(_PLACES * len(np.unique(problem.columns["t"][rows])) / len(rows), 1)
        # A number that is the same whenever a place returns, so that frames stay whole.
        x, y = (problem.columns[axis][rows] / problem.scales.length for axis in "xy")
        part = part_of(problem, rows[np.sin(127.1 * x + 311.7 * y) * 43758.5 % 1 <= share])
        worth = Worth(part)
        worth.judge_frames()
        observations = worth.observations()
        modes = learn_modes(observations, layer, 3 * effort.modes, effort.tolerance / 2)

        columns = observations.velocities.values()
        values = sum(column.counts.sum() for column in columns)
        speed = np.sqrt(sum(column.squares.sum() for column in columns) / values * len(columns))
        sizes = speed * modes.amplitudes[1 : len(modes.amplitudes) - modes.added]
        kept = min(len(sizes), effort.modes - EXTRA - 1)
        freedom = modes.learned + _SHAPES * (kept + 1)
        noise = modes.white_noise * np.sqrt(len(columns) * freedom * share / values)
        times = observations.times[:: len(observations.times) // 2000 + 1]
        return cls(
            window,
            times * part.scales.length / part.scales.speed,
            modes.timeline.at(times)[:, 1 : len(sizes) + 1] * sizes,
            float(np.linalg.norm(sizes[kept:])),
            float(noise),
        )

    @property
    def modes(self) -> tuple[float, float]:
        return self.beyond_modes, self.signal.shape[1]

    def among(self, windows: list[Window]) -> Window:
        """The one whose middle is nearest to its own."""
        middle = self.window.start + self.window.end
        return min(windows, key=lambda window: abs(window.start + window.end - middle))

    def beyond_knots(self, window: Window) -> float:
        """The flow that is too quick for the knots of a fit of that window."""
        from scipy.interpolate import BSpline

        from flowmend.flow.modes import MOST_KNOTS

        step = (window.end - window.start) / (_MARGIN * MOST_KNOTS)
        intervals = int(self.times[-1] / step) + 1
        if intervals >= len(self.times):
            return 0.0
        design = BSpline.design_matrix(self.times, step * np.arange(-5, intervals + 6), 5)
        gram = (design.T @ design).toarray() + 1e-10 * np.eye(design.shape[1])
        left = self.signal - design @ np.linalg.solve(gram, design.T @ self.signal)
        return float(np.sqrt((left**2).sum(axis=1).mean()))
