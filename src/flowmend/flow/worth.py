"""What each reading is worth, revised from the residuals as a fit goes on.

A spurious reading is worth nothing. A sound one has a precision, relative to its column's, and a
redundancy where it shares its noise with others. Every verdict is given afresh at each review, so
a reading that a coarse network could not match comes back once a finer one can.
"""

from functools import cached_property
from typing import Any

import numpy as np

from flowmend.flow import correlation, growth, outliers, spread
from flowmend.flow.frames import sound_frames
from flowmend.flow.ledger import Ledger, Weights
from flowmend.flow.noise import MANY, QUIET, SAMPLE, Noise
from flowmend.flow.observations import VELOCITY, Observations
from flowmend.flow.problem import Problem
from flowmend.flow.rejects import Rejects
from flowmend.flow.residuals import Residuals
from flowmend.flow.state import State
from flowmend.flow.windows import window_of

_MOST_RETRIES = 5
# The changes that call for solving again: in the sum of squares, and in the weights' logarithms.
_IN_SQUARES, _IN_WEIGHTS = 0.1, 0.3
_UPHEAVAL = 5.0  # times those, that call for starting again
_EVERY = slice(None)
Found = dict[str, Residuals]


class Worth:
    def __init__(self, problem: Problem) -> None:
        self._problem, self.ledger = problem, Ledger.of(problem.columns, problem.scales)
        names = self.ledger.names
        self.noises = {name: Noise(self.ledger, name) for name in names}
        self.frames = np.ones(len(self.ledger.times), dtype=bool)  # those that are sound
        self.upheavals = 0  # how many reviews have shown the fit so far to be misleading
        # A vector is spurious as a whole.
        self._groups = {"velocity": [name for name in names if name in VELOCITY]}
        self._groups |= {"p": ["p"]} if "p" in names else {}
        self._spurious = {"velocity": problem.wild, "p": problem.wild[:0]}
        self._window = window_of(problem, self.ledger.places)
        self._retries, self._white, self._sought_islands = 0, False, False

    def observations(self) -> Observations:
        weights = {name: self._weights(name) for name in self.ledger.names}
        return self.ledger.gathered(weights, self._window).at_times(self.frames)

    def sound(self, group: str) -> np.ndarray:
        """Which rows' "velocity", or "p", is in use."""
        sound = self.frames[self.ledger.time]
        sound[self._spurious[group]] = False
        return sound

    def rejects(self) -> Rejects:
        frames = np.flatnonzero(~self.frames[self.ledger.time])
        return Rejects.of(self._problem, self._spurious["velocity"], self._spurious["p"], frames)

    def unweighted(self, name: str, variance: float, places: np.ndarray) -> tuple[float, int]:
        """From a weighted variance over some places, the plain one and its count of readings."""
        weights, ledger = self._weights(name), self.ledger
        counted = np.isfinite(ledger.columns[name]) & self.frames[ledger.time]
        counted &= places[ledger.place] & (weights.net is None or weights.net > 0)
        if weights.net is not None and counted.any():
            shares = np.broadcast_to(weights.share, len(counted))[counted]
            variance *= np.mean(shares / weights.net[counted])
        return float(variance), int(np.count_nonzero(counted))

    @cached_property
    def overlap(self) -> tuple[float, float]:
        """On a grid, the redundancy of the velocity's noise, and its variance (0 if unknown)."""
        if not self._grid:
            return 1.0, 0.0
        sound, rows = self.sound("velocity"), self._grid.rows
        given = (self._as_read(name)[rows] for name in self._groups["velocity"])
        speed = self._problem.scales.speed
        return self._grid.overlap([np.where(sound[rows], v / speed, np.nan) for v in given])

    @property
    def most_noise(self) -> float:
        """The largest variance that the velocity's noise can have, by its roughness on a grid."""
        even = all(noise.weights.net is None for noise in self.noises.values())
        return 4 * self.overlap[1] if self.overlap[1] and even and not self._white else np.inf

    def judge_frames(self) -> None:
        """Set aside the frames that break with their neighbours, or are mostly spurious."""
        time, self.frames = self.ledger.time, np.ones_like(self.frames)
        sizes = np.bincount(time)
        lost = np.bincount(time[self._spurious["velocity"]], minlength=len(sizes))
        frames = sound_frames(self.observations()) & ((sizes < spread.FEW) | (2 * lost <= sizes))
        self.frames = frames if frames.sum() > 1 else self.frames

    def review(self, state: State, grown: bool = False) -> bool:
        """Reweigh a state's readings. Returns whether it should be solved again.

        Until the network is `grown`, a sample of many readings may vouch for all.
        """
        stride, change = 1 if grown else len(self.ledger.place) // SAMPLE * 2 + 1, 0.0
        for group in self._groups:
            # Until the equations tie it to the velocity, the pressure can pass through any taps.
            if group == "p" and not state.physics:
                continue
            found = self._residuals(state, group, slice(None, None, stride))
            if self._in_doubt(group, found):
                found = found if stride == 1 else self._residuals(state, group, _EVERY)
                if grown and group == "velocity":
                    self._white = self._white or self._is_white(state, found)
                change = max(change, self._revise(state, group, found))
        if change:
            state.reweigh(self.observations())
        again = change > 1 and self._retries < _MOST_RETRIES
        self._retries = (self._retries + 1) * again
        self.upheavals += change > _UPHEAVAL
        return again

    def _residuals(self, state: State, group: str, rows: slice) -> Found:
        return {
            name: Residuals.of(state, self.ledger, name, rows, self._weights(name).net)
            for name in self._groups[group]
        }

    def _in_doubt(self, group: str, found: Found) -> bool:
        """False for the usual case: independent Gaussian noise of one level."""
        if len(self._spurious[group]) or self.ledger.sensors is not None or self._profiles:
            return True
        return self.overlap[0] > 1 or any(
            self.noises[name].weights.net is not None
            or not spread.is_plain(residuals.squares[np.isfinite(residuals.squares)])
            for name, residuals in found.items()
        )

    def _is_white(self, state: State, found: Found) -> bool:
        """Whether the large residuals are noise, and not flow that the network misses."""
        rows = np.flatnonzero(self.sound("velocity"))
        if len(rows) < MANY or growth.unexplained(state).any():
            return False
        rows = rows[:: len(rows) // (10 * SAMPLE) + 1]
        misses = np.nan_to_num(np.column_stack([r.misses[rows] for r in found.values()]))
        shared = self.overlap[0] > 1 and 4 * self.overlap[1] > np.mean(misses**2)
        return shared or spread.is_white(self.ledger.points(rows), misses)

    def _revise(self, state: State, group: str, found: Found) -> float:
        """Returns the size of the change, where one is enough to matter."""
        sound, earlier = self.sound(group), self._spurious[group]
        variances = {n: self.noises[n].variances(found, sound, earlier, self._white) for n in found}
        scores = {name: r.squares / variances[name].expected for name, r in found.items()}
        self._spurious[group] = self._judged(group, found, np.nansum([*scores.values()], axis=0))
        sound, changed = self.sound(group), np.setxor1d(earlier, self._spurious[group])
        costs = np.nansum([self.noises[n].weights.squares(r.misses) for n, r in found.items()], 0)
        change = costs[changed].sum() / (costs[sound].sum() + 1e-30) / _IN_SQUARES
        if change > 1:
            vars(self).pop("overlap", None)
        for name, residuals in found.items():
            signed = np.where(sound, np.sign(residuals.misses) * np.sqrt(scores[name]), np.nan)
            redundancy = self._redundancy(state, name, signed)
            moved = self.noises[name].adopt(variances[name].pattern, redundancy, ~np.isnan(signed))
            change = max(change, moved / _IN_WEIGHTS)
        return float(change)

    def _judged(self, group: str, found: Found, scores: np.ndarray) -> np.ndarray:
        """The spurious rows. Those of a frame that is set aside keep their verdict."""
        misses, earlier = np.column_stack([r.misses for r in found.values()]), self._spurious[group]
        read = np.isfinite(misses) & self.frames[self.ledger.time, None]
        rows, values = np.flatnonzero(read.any(axis=1)), np.count_nonzero(read)
        spare = values - read[earlier].sum() - sum(r.freedom for r in found.values())
        misses, scores = np.where(read, misses, 0)[rows], scores[rows]
        bar = outliers.bar(scores, round(values / max(len(rows), 1)) or 1, spare)
        tried = outliers.suspects(misses, scores, bar)
        fitted = np.column_stack([residuals.fitted[rows] for residuals in found.values()])
        # Taps that stand far apart have no neighbours to speak for them.
        if len(tried) and (group == "velocity" or len(rows) > MANY):
            tried = outliers.convicted(self.ledger.points(rows), fitted, misses, scores, tried)
        if group == "velocity" and not self._sought_islands:
            tried = np.union1d(tried, outliers.islands(self.ledger.points(rows), fitted, misses))
            self._sought_islands = True
        return np.union1d(rows[tried], earlier[~read[earlier].any(axis=1)])

    def _redundancy(self, state: State, name: str, scores: np.ndarray) -> Any:
        variance = state.variances[list(state.misfits).index(name)]
        if name == "p" or variance < (QUIET / 10) ** 2:
            return 1.0
        # A coarse network's misses look like a profile's own error, unless sensors disagree.
        if self._profiles and (state.physics or self.ledger.sensors is not None):
            return correlation.along_profiles(scores, self._profiles) if variance > QUIET**2 else 1
        # While the misfit is mostly flow, counting readings as shared would hide that flow.
        (redundancy, noise), parts = self.overlap, len(self._groups["velocity"])
        share = noise / state.variances[:parts].mean()
        if share > 4:  # the network has fitted most of it, so it was no noise
            return 1.0
        return 1 + (redundancy - 1) * np.clip(4 * share - 1, 0, 1)

    @cached_property
    def _grid(self) -> correlation.Grid | None:
        return correlation.Grid.of(self._axes, self.ledger.time, len(self.ledger.times))

    @cached_property
    def _profiles(self) -> list[np.ndarray]:
        ledger = self.ledger
        if len(ledger.times) > 1 or len(ledger.place) > SAMPLE:
            return []
        sensors = ledger.time if ledger.sensors is None else ledger.sensors
        return correlation.profiles(self._axes, sensors)

    @property
    def _axes(self) -> list[np.ndarray]:
        return [self._as_read(axis) for axis in self._problem.form.coordinates]

    def _as_read(self, name: str) -> np.ndarray:
        """A column with the two sides of an axis apart again, since each has its own errors."""
        problem, values = self._problem, self.ledger.columns[name]
        if problem.form.space != "axisymmetric" or name not in ("y", "v", "w"):
            return values
        return np.where(problem.readings.columns["y"][problem.kept] < 0, -values, values)

    def _weights(self, name: str) -> Weights:
        for group, names in self._groups.items():
            if name in names and len(self._spurious[group]):
                return self.noises[name].weights.times(self.sound(group))
        return self.noises[name].weights
