"""The model of one column's noise: stated uncertainties, sensors, speed and region."""

from typing import NamedTuple

import numpy as np

from flowmend.flow import spread
from flowmend.flow.ledger import Ledger, Weights
from flowmend.flow.residuals import Residuals

SAMPLE = 100_000  # rows that show how the noise varies
MANY = 300  # readings, enough to show how their noise varies over the flow
QUIET = 2e-3  # of the speed: smaller residuals may be the network's own error
_TILES = 16


class Variances(NamedTuple):
    expected: np.ndarray  # of each row's residual
    pattern: np.ndarray | None  # the part of that to weigh the rows by, if it varies


class Noise:
    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name
        self.weights, self.redundancy = Weights(), 1.0
        self.by_sensor: np.ndarray | None = None  # variances, over the column's
        self._stated = self._stated_variances()
        if self._stated is not None:
            read = np.isfinite(ledger.columns[name])
            usual = float(np.exp(np.log(self._stated[read]).mean()))
            self.weights = Weights.of(self._stated, 1.0, read, usual)

    def variances(
        self, found: dict[str, Residuals], sound: np.ndarray, aside: np.ndarray, white: bool
    ) -> Variances:
        """`found` holds each component's residuals, and `aside` the rows now thought spurious.

        Speed and region always temper the test for spurious readings, but they weigh the readings
        only if the residuals are `white`. Otherwise they would hide the flow that a fit misses.
        """
        squares, stated, sensors = found[self._name].squares, self._stated, self._ledger.sensors
        counted = np.flatnonzero(sound & np.isfinite(squares))
        rows = counted[:: len(counted) // SAMPLE + 1]
        known = np.ones(len(squares)) if stated is None else stated.copy()
        if not len(rows):
            return Variances(known, None)
        if stated is not None and len(rows) > 3 * spread.FEW:
            floor, factor = spread.by_causes(squares[rows], np.array([1 + 0 * rows, stated[rows]]))
            known = floor + factor * stated
        if sensors is not None:
            left = squares[rows] / known[rows]
            known *= spread.by_group(left, sensors[rows], sensors.max() + 1)[sensors]
        ratio = np.ones(len(squares))
        if len(rows) > MANY and not spread.is_plain(left := squares[rows] / known[rows]):
            ratio = self._over_the_flow(found, rows, left)
        lost = np.isfinite(squares[aside]).sum() / len(counted)
        left = squares[rows] / (known * ratio)[rows]
        expected = known * ratio * self._level(left, lost, found[self._name].freedom)

        ratio = np.maximum(ratio, ratio[rows].mean() / 100)
        if white and expected[rows].mean() > QUIET**2 and np.log(ratio[rows]).std() > 0.5:
            known *= ratio
        if sensors is not None:
            sums, counts = (
                np.bincount(sensors[rows], part, sensors.max() + 1) for part in (known[rows], None)
            )
            self.by_sensor = sums / np.where(counts, counts, np.nan) / known[rows].mean()
        return Variances(expected, known if np.ptp(known) else None)

    def adopt(
        self, pattern: np.ndarray | None, redundancy: np.ndarray, counted: np.ndarray
    ) -> float:
        """Take new weights, unless they are much the same. Returns how far they moved."""
        new = Weights.of(pattern, redundancy, counted, self.weights.stated)
        if (distance := new.distance(self.weights)) < 0.06 or not counted.any():
            return 0.0
        self.weights = new
        self.redundancy = float(np.broadcast_to(redundancy, len(counted))[counted].mean())
        return distance

    def _level(self, squares: np.ndarray, lost: float, freedom: float) -> float:
        """Of the sound rows' squares. `lost` is how many are set aside for each of them."""
        few, level = len(squares) < spread.FEW, spread.level_of(squares)
        if few and not lost:  # the worst is judged by all the others
            level = min(level, (squares.sum() - squares.max()) / max(len(squares) - 2, 1))
        # Or each round of rejections would lower the bar for the next.
        beyond = np.full(int(min(lost, 0.9) * len(squares)), 1e100)
        level = max(level, 0.8 * spread.level_of(np.r_[squares, beyond]) * bool(lost), 1e-24)
        told = len(squares) * (1 + lost) - freedom > 2
        if self._stated is not None and few:
            return max(level, 1) if told else 1.0
        return level if told else np.inf

    def _over_the_flow(
        self, found: dict[str, Residuals], rows: np.ndarray, squares: np.ndarray
    ) -> np.ndarray:
        """The factor on the variance for noise that grows with speed, or differs by region."""
        own = found[self._name].fitted ** 2
        speed = np.sum([residuals.fitted**2 for residuals in found.values()], axis=0)
        shares = spread.by_causes(squares, np.array([1 + 0 * rows, own[rows], speed[rows]]))
        factors = shares[0] + shares[1] * own + shares[2] * speed + 1e-30
        places = self._ledger.places
        sides = round(_TILES ** (1 / places.shape[1]))
        ranks = np.argsort(np.argsort(places, axis=0), axis=0) * sides // len(places)
        tiles = (ranks @ sides ** np.arange(places.shape[1])).astype(np.int16)[self._ledger.place]
        by_tile = spread.by_group(squares / factors[rows], tiles[rows], sides ** places.shape[1])
        return factors * by_tile[tiles]

    def _stated_variances(self) -> np.ndarray | None:
        """A row that states none counts as one of the worse."""
        stated = self._ledger.columns.get(f"{self._name}_std")
        if stated is None or not (given := np.isfinite(stated)).any():
            return None
        usual, poor = np.percentile(stated[given], [50, 90])
        stated = np.clip(np.where(given, stated, poor), usual / 1e3, usual * 1e6)
        return np.clip(stated / self._ledger.scales.unit(self._name), 1e-12, 1e12) ** 2
