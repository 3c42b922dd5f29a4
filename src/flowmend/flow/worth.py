"""What each reading is worth, revised from the residuals as a fit goes on.

A spurious reading is worth nothing. A sound one has a precision, relative to its column's, and a
redundancy where it shares its noise with others. Every verdict is given afresh at each review, so
a reading that a coarse network could not match comes back once a finer one can.
"""

from functools import cached_property

import numpy as np

from flowmend.flow import correlation, growth, outliers, spread
from flowmend.flow.frames import sound_frames
from flowmend.flow.ledger import Ledger, Weights
from flowmend.flow.observations import VELOCITY, Observations
from flowmend.flow.problem import Problem
from flowmend.flow.rejects import Rejects
from flowmend.flow.residuals import Residuals
from flowmend.flow.state import State
from flowmend.flow.windows import window_of

_SAMPLE = 100_000  # rows that show how the noise varies
_MOST_RETRIES = 5
_UPHEAVAL = 5.0  # times the change that calls for solving again
_FEW = 30  # readings, too few for a median
_MANY = 300  # readings, enough to show how their noise varies over the flow
_QUIET = 2e-3  # of the speed: smaller residuals may be the network's own error
_EVERY = slice(None)


class Worth:
    def __init__(self, problem: Problem) -> None:
        self._problem, self.ledger = problem, Ledger.of(problem.columns, problem.scales)
        ledger, names = self.ledger, self.ledger.names
        self._window = window_of(problem, ledger.places)
        self._groups = {"velocity": [name for name in names if name in VELOCITY]}
        self._groups |= {"p": ["p"]} if "p" in names else {}
        self.spurious = {"velocity": problem.wild, "p": problem.wild[:0]}  # rows
        self.frames = np.ones(len(ledger.times), dtype=bool)  # those that are sound
        self.redundancy = dict.fromkeys(names, 1.0)  # on average
        self.sensor_noise: dict[str, np.ndarray] = {}  # variances, over their column's
        self.upheavals = 0  # how many reviews have made the fit so far misleading
        self._stated = {name: self._stated_variances(name) for name in names}
        self._weights = {name: self._first_weights(name) for name in names}
        self._retries = 0
        self._grown = self._white = self._sought_islands = False

    def observations(self) -> Observations:
        weights = {name: self._weighed(name) for name in self.ledger.names}
        return self.ledger.gathered(weights, self._window).at_times(self.frames)

    def judge_frames(self) -> None:
        """Set aside the frames that break with their neighbours, or are mostly spurious."""
        time, self.frames = self.ledger.time, np.ones_like(self.frames)
        sizes = np.bincount(time)
        lost = np.bincount(time[self.spurious["velocity"]], minlength=len(sizes))
        self.frames = sound_frames(self.observations()) & ((sizes < _FEW) | (2 * lost <= sizes))

    def rejects(self) -> Rejects:
        frames = np.flatnonzero(~self.frames[self.ledger.time])
        return Rejects.of(self._problem, self.spurious["velocity"], self.spurious["p"], frames)

    def unevenness(self, name: str) -> float:
        """The mean variance of a column's readings over the one that the fit holds."""
        weights = self._weighed(name)
        if weights.net is None:
            return 1.0
        counted = (weights.net > 0) & np.isfinite(self.ledger.columns[name])
        variances = np.broadcast_to(weights.share, len(counted))[counted] / weights.net[counted]
        return float(variances.mean()) if len(variances) else 1.0

    @property
    def most_noise(self) -> float:
        """The largest variance that the velocity's noise can have, by its roughness on a grid."""
        even = all(weights.net is None for weights in self._weights.values())
        return 4 * self.overlap[1] if self.overlap[1] and even and not self._white else np.inf

    def review(self, state: State, grown: bool = False) -> bool:
        """Reweigh a state's readings. Returns whether it should be solved again.

        Until the network is `grown`, a sample of many readings may vouch for all.
        """
        self._grown = grown
        stride = len(self.ledger.place) // _SAMPLE * 2 + 1
        changes = []
        for group, names in self._groups.items():
            # Until the equations tie it to the velocity, the pressure can pass through any taps.
            if (
                group == "p"
                and not state.physics
                and np.count_nonzero(state.misfits["p"].moments.samples) < _MANY
            ):
                continue
            some = _EVERY if grown else slice(None, None, stride)
            found = self._residuals(state, names, some)
            if self._in_doubt(group, found):
                found = found if stride == 1 or grown else self._residuals(state, names, _EVERY)
                changes.append(self._revise(state, group, found))
        if any(changes):
            state.reweigh(self.observations())
        again = max(changes, default=0) > 1 and self._retries < _MOST_RETRIES
        self._retries = (self._retries + 1) * again
        self.upheavals += max(changes, default=0) > _UPHEAVAL
        return again

    def _residuals(self, state: State, names: list[str], rows: slice) -> dict[str, Residuals]:
        return {n: Residuals.of(state, self.ledger, n, rows, self._weighed(n).net) for n in names}

    def _in_doubt(self, group: str, found: dict[str, Residuals]) -> bool:
        """False for the usual case: independent Gaussian noise of one level."""
        if len(self.spurious[group]) or self._sensors is not None or self._profiles:
            return True
        if group == "velocity" and self.overlap[0] > 1:
            return True
        for name, residuals in found.items():
            squares = residuals.squares[np.isfinite(residuals.squares)]
            if self._weights[name].net is not None or not spread.is_plain(squares):
                return True
        return False

    def _revise(self, state: State, group: str, found: dict[str, Residuals]) -> float:
        """Returns the size of the change, where one is enough to matter."""
        sound = self.sound(group)
        if group == "velocity" and self._grown and not self._white:
            self._white = self._is_white(state, found, sound)
        expected, weighing = {}, {}
        for name, residuals in found.items():
            expected[name], weighing[name] = self._variances(name, found, sound)
            np.divide(residuals.squares, expected[name], out=expected[name])
        scores = np.nansum(list(expected.values()), axis=0)
        spurious = self._spurious(group, found, scores, sound)
        changed = np.setxor1d(spurious, self.spurious[group], assume_unique=True)
        self.spurious[group] = spurious
        sound = self.sound(group)
        costs = np.nansum([self._weights[n].of_squares(r.misses) for n, r in found.items()], axis=0)
        change = 10 * costs[changed].sum() / (costs[sound].sum() + 1e-30)
        if change > 1:
            vars(self).pop("overlap", None)
        for name, residuals in found.items():
            signed = np.where(sound, np.sign(residuals.misses) * np.sqrt(expected[name]), np.nan)
            redundancy = self._redundancy(state, name, signed)
            old = self._weights[name]
            new = Weights.of(weighing[name], redundancy, np.isfinite(signed), old.stated)
            if (moved := new.distance(old) / 0.3) > 0.2:
                self._weights[name], change = new, max(change, moved)
                self.redundancy[name] = float(np.mean(redundancy))
        return change

    def _is_white(self, state: State, found: dict[str, Residuals], sound: np.ndarray) -> bool:
        """Whether the large residuals are noise, and not flow that the network misses."""
        misses = np.nan_to_num(np.column_stack([r.misses[sound] for r in found.values()]))
        if len(misses) < _MANY or growth.unexplained(state).any():
            return False
        shared = self.overlap[0] > 1 and 4 * self.overlap[1] > np.mean(misses**2)
        return shared or spread.is_white(self.ledger.points(sound), misses)

    def _variances(
        self, name: str, found: dict[str, Residuals], sound: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The variance to expect of each row's residual, and the pattern in it to weigh by."""
        squares, stated = found[name].squares, self._stated[name]
        rows = np.flatnonzero(sound & np.isfinite(squares))
        rows = rows[:: len(rows) // _SAMPLE + 1]
        known = np.ones(len(squares)) if stated is None else stated.copy()
        if not len(rows):
            return known, None
        if stated is not None and len(rows) > 3 * _FEW:
            floor, factor = spread.by_causes(squares[rows], np.array([1 + 0 * rows, stated[rows]]))
            known = floor + factor * stated
        if (sensors := self._sensors) is not None:
            factors = spread.by_group(
                squares[rows] / known[rows], sensors[rows], len(self._problem.readings.sensors)
            )
            known *= factors[sensors]
        varied = known
        if len(rows) > _MANY and not spread.is_plain(left := squares[rows] / known[rows]):
            varied = known * self._over_the_flow(name, found, rows, left)
        left = np.sort(squares[rows] / varied[rows])
        spare = np.isfinite(squares).sum() - found[name].freedom
        # Among few, the worst is judged by all the others.
        few = len(rows) < _FEW and sound.all()
        others = left[:-1].sum() / max(len(left) - 2, 1) if few else np.inf
        level = max(min(spread.level_of(left), others) if spare > 2 else np.inf, 1e-24)
        if len(aside := np.flatnonzero(~sound & self.frames[self.ledger.time])):
            # Or each round of rejections would lower the bar for the next.
            share = np.isfinite(squares[aside]).sum() / np.isfinite(squares[sound]).sum()
            level = max(
                level, 0.8 * spread.level_of(np.r_[left, np.full(int(share * len(left)), 1e100)])
            )
        if stated is not None and len(rows) < _FEW:
            level = float(np.clip(level, 1, 1e100 if spare > 2 else 1))
        variances = varied * level
        if self._white and np.mean(variances[rows]) > _QUIET**2:
            ratio = varied / known
            ratio = np.maximum(ratio, ratio[rows].mean() / 100)
            known = known * ratio if np.log(ratio[rows]).std() > 0.5 else known
        if sensors is not None:
            sums, counts = (
                np.bincount(sensors[rows], part, len(factors)) for part in (known[rows], None)
            )
            with np.errstate(invalid="ignore"):
                self.sensor_noise[name] = sums / counts / known[rows].mean()
        return variances, known if np.ptp(known) else None

    def _over_the_flow(
        self, name: str, found: dict[str, Residuals], rows: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """The factor on the variance for noise that grows with speed, or differs by region."""
        own, speed = found[name].fitted ** 2, np.sum([r.fitted**2 for r in found.values()], axis=0)
        shares = spread.by_causes(squares, np.array([1 + 0 * rows, own[rows], speed[rows]]))
        factors = shares[0] + shares[1] * own + shares[2] * speed + 1e-30
        places = self.ledger.places
        sides = round(16 ** (1 / places.shape[1]))
        ranks = np.argsort(np.argsort(places, axis=0), axis=0) * sides // len(places)
        tiles = (ranks @ sides ** np.arange(places.shape[1])).astype(np.int16)[self.ledger.place]
        return factors * spread.by_group(squares / factors[rows], tiles[rows], 27)[tiles]

    def _spurious(
        self, group: str, found: dict[str, Residuals], scores: np.ndarray, sound: np.ndarray
    ) -> np.ndarray:
        misses = np.column_stack([residuals.misses for residuals in found.values()])
        read = np.isfinite(misses) & self.frames[self.ledger.time, None]
        rows = np.flatnonzero(read.any(axis=1))
        rows = _EVERY if len(rows) == len(read) else rows  # type: ignore[assignment]
        spare = read[sound].sum() - sum(residuals.freedom for residuals in found.values())
        misses, scores = np.where(read, misses, 0)[rows], scores[rows]
        parts = round(read.sum() / max(len(scores), 1)) or 1
        tried = outliers.suspects(misses, scores, outliers.bar(scores, parts, spare))
        # Taps that stand far apart have no neighbours to speak for them.
        if len(tried) and (group == "velocity" or len(scores) > _MANY):
            fitted = np.column_stack([residuals.fitted[rows] for residuals in found.values()])
            tried = outliers.convicted(self.ledger.points(rows), fitted, misses, scores, tried)
        if group == "velocity" and not self._sought_islands:
            tried = np.union1d(tried, outliers.islands(self.ledger.points(rows), misses))
            self._sought_islands = True
        # The rows of a frame that is set aside keep their verdict.
        earlier = self.spurious[group]
        return np.union1d(np.arange(len(read))[rows][tried], earlier[~read[earlier].any(axis=1)])

    def _redundancy(self, state: State, name: str, scores: np.ndarray) -> np.ndarray | float:
        variance = state.variances[list(state.misfits).index(name)]
        if name == "p" or variance < (_QUIET / 10) ** 2:
            return 1.0
        # A coarse network's misses look like a profile's own error, unless sensors disagree.
        if self._profiles and variance > _QUIET**2 and (state.physics or self._sensors is not None):
            return correlation.along_profiles(scores, self._profiles)
        redundancy, noise = self.overlap
        return 1 + (redundancy - 1) * min(1, 2 * noise / state.variances[: len(VELOCITY)].min())

    @cached_property
    def overlap(self) -> tuple[float, float]:
        """On a grid, the redundancy of the noise in the velocity, and its variance."""
        if not self._grid:
            return 1.0, 0.0
        sound = self.sound("velocity")
        columns = [np.where(sound, self.ledger.values(n), np.nan) for n in self._groups["velocity"]]
        return self._grid.overlap(columns)

    @cached_property
    def _grid(self) -> correlation.Grid | None:
        return correlation.Grid.of(self.ledger.axes, self.ledger.time, len(self.ledger.times))

    @cached_property
    def _profiles(self) -> list[np.ndarray]:
        ledger = self.ledger
        if len(ledger.times) > 1 or len(ledger.place) > _SAMPLE:
            return []
        sensors = ledger.time if self._sensors is None else self._sensors
        return correlation.profiles(ledger.axes, sensors)

    @cached_property
    def _sensors(self) -> np.ndarray | None:
        """Each row's, as its place among the labels."""
        labels = self.ledger.columns.get("sensor")
        return None if labels is None else labels.astype(int)

    def _stated_variances(self, name: str) -> np.ndarray | None:
        """A row that states none counts as one of the worse."""
        stated = self.ledger.columns.get(f"{name}_std")
        if stated is None or not (given := np.isfinite(stated)).any():
            return None
        usual, poor = np.percentile(stated[given], [50, 90])
        stated = np.clip(np.where(given, stated, poor), usual / 1e3, usual * 1e6)
        return (stated / self._problem.scales.unit(name)) ** 2

    def _first_weights(self, name: str) -> Weights:
        if (stated := self._stated[name]) is None:
            return Weights()
        read = np.isfinite(self.ledger.values(name))
        return Weights.of(stated, 1.0, read, float(np.exp(np.log(stated[read]).mean())))

    def sound(self, group: str) -> np.ndarray:
        sound = self.frames[self.ledger.time]
        sound[self.spurious[group]] = False
        return sound

    def _weighed(self, name: str) -> Weights:
        for group, names in self._groups.items():
            if name in names and len(self.spurious[group]):
                return self._weights[name].times(self.sound(group))
        return self._weights[name]
