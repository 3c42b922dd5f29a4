"""Whether a layout bears the loss of any K sensors, and the cheapest one found that does.

With K sensors lost and one more lying, the rest must still see a notable change in each of the
guard's states at three standard deviations. They then know what the liar should read. More
sensors never see less, so a layout survives if some core of it does.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import NamedTuple

import numpy as np

from flowmend.planning.catalogue import Kind
from flowmend.planning.ground import Room, Watch
from flowmend.planning.search import cost_of
from flowmend.planning.worth import Sensor

CLEARLY = 3.0  # standard deviations
_VAGUE = 1e-4  # the precision of a state that nothing reads
_QUICK, _THOROUGH = 1500, 40_000  # sets of lost sensors that are tried of each size
_MOST_IN_CORE = 200
_SPARE = 1.2  # the factor by which a core's cost may fall when spare sensors are dropped
_WITNESSES = 2  # that must be left beside a liar, or nobody could tell who lies


class Blow(NamedTuple):
    """The worst loss found."""

    lost: list[Sensor]
    shortfall: float  # zero if every state is seen clearly enough
    margin: float  # the standard deviations at which the faintest state shows
    faintest: str
    exhaustive: bool  # whether every set of that many was tried


@dataclass
class Survival:
    watch: Watch
    losses: int
    fields: Collection[str]  # that the layout may read

    def __post_init__(self) -> None:
        watch = self.watch
        idle = [state for field, state in watch.needs.items() if field not in self.fields]
        self._needed = np.setdiff1d(np.arange(len(watch.states)), idle)
        count = next(iter(watch.rows.values())).shape[-1]
        self._prior = np.diag(np.where(np.arange(count) < len(watch.states), _VAGUE, 1.0))
        self._row = {int(place): row for row, place in enumerate(watch.places)}
        self._told: dict[Kind, np.ndarray] = {}

    def worst(self, sensors: Sequence[Sensor], count: int, most: int = _THOROUGH) -> Blow:
        """The loss of `count` sensors that leaves least. Past `most` sets, a beam search's."""
        told, count = self._informations(sensors), min(count, len(sensors))
        sets, exhaustive = np.zeros((1, 0), int), True
        variances = self._variances((whole := self._prior + told.sum(axis=0))[None])
        for size in range(1, count + 1):
            if comb(len(told), size) > most:
                order = np.argsort(-np.log(variances).sum(axis=1) - _shortfall(variances))
                sets, exhaustive = sets[order[: most // len(told) + 1]], False
            more = np.tile(np.arange(len(told)), len(sets))
            sets = np.column_stack([sets.repeat(len(told), axis=0), more])
            if exhaustive:
                sets = sets[(np.diff(sets) > 0).all(axis=1)]
            else:
                sets = np.unique(np.sort(sets), axis=0)
                sets = sets[np.diff(sets).all(axis=1)]
            if size == count or comb(len(told), size + 1) > most or not exhaustive:
                variances = self._variances(whole - sum(told[column] for column in sets.T))
        index = np.lexsort((variances.max(axis=1), _shortfall(variances)))[-1]
        return Blow(
            [sensors[member] for member in sets[index]],
            float(_shortfall(variances[index])),
            float(variances[index].max() ** -0.5),
            self.watch.states[self._needed[variances[index].argmax()]],
            exhaustive,
        )

    def holds(self, sensors: Sequence[Sensor]) -> bool:
        return self._breach(sensors) is None

    def core(
        self, given: Sequence[Sensor], prices: Mapping[Kind, float], room: Room
    ) -> list[Sensor] | str:
        """The cheapest sensors found to add to those given, or else a state that none can see."""
        best = self._grown(given, prices, room, np.inf)
        for kind, price in prices.items() if len(prices) > 1 else ():
            most = np.inf if isinstance(best, str) else _SPARE * cost_of(best) / price
            alone = self._grown(given, {kind: price}, room, most)
            if not isinstance(alone, str):
                best = alone if isinstance(best, str) else min(best, alone, key=cost_of)
        return best

    def _breach(self, sensors: Sequence[Sensor]) -> Blow | None:
        for most in (_QUICK, _THOROUGH):
            blow = self.worst(sensors, self.losses + 1, most)
            if blow.shortfall or len(sensors) < self.losses + 1 + _WITNESSES:
                return blow
        return None

    def _grown(
        self, given: Sequence[Sensor], prices: Mapping[Kind, float], room: Room, most: float
    ) -> list[Sensor] | str:
        """Add what best makes up, for its cost, for the worst loss so far; then drop the spare."""
        sensors = list(given)
        room.hold(sensors)
        while blow := self._breach(sensors):
            left = self._prior + self._informations(sensors).sum(axis=0)
            left -= self._informations(blow.lost).sum(axis=0)
            offers = []
            for kind, price in prices.items():
                if len(rows := np.flatnonzero(np.isin(self.watch.places, room.free(kind)))):
                    after = self._variances(left + self._of(kind)[rows])
                    row = np.lexsort((after.max(axis=1), _shortfall(after)))[0]
                    gain = blow.shortfall - _shortfall(after[row])
                    if gain > 1e-3 or not blow.shortfall:
                        place = int(self.watch.places[rows[row]])
                        offers.append(((gain + 1e-9) / price, Sensor(kind, place)))
            if not offers or len(sensors) - len(given) >= min(most, _MOST_IN_CORE):
                return blow.faintest
            sensors.append(max(offers, key=lambda offer: offer[0])[1])
            room.take(sensors[-1].place)
        for sensor in sorted(sensors[len(given) :], key=lambda sensor: -prices[sensor.kind]):
            if self.holds(rest := [other for other in sensors if other != sensor]):
                sensors = rest
        return sensors[len(given) :]

    def _of(self, kind: Kind) -> np.ndarray:
        """What such a sensor tells of the states, as a precision for each of the watch's places."""
        if kind not in self._told:
            rows, errors = self.watch.rows, self.watch.errors
            self._told[kind] = sum(
                rows[field].mT / (std**2 + errors[field])[:, None] @ rows[field]
                for field, std in kind.noise.items()
            )  # type: ignore[assignment]
        return self._told[kind]

    def _informations(self, sensors: Sequence[Sensor]) -> np.ndarray:
        told = [self._of(kind)[self._row[place]] for kind, place in sensors]
        return np.reshape(told, (len(told), *self._prior.shape))

    def _variances(self, precisions: np.ndarray) -> np.ndarray:
        variances = np.linalg.inv(precisions)[:, self._needed, self._needed]
        return np.where(variances > 0, variances, 1 / _VAGUE)  # rounding, where nothing is left


def _shortfall(variances: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(variances * CLEARLY**2, 1)).sum(axis=-1)
