"""Spend a budget: buy the sensor that is worth most, move each in turn, and trade between types."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from flowmend.planning.catalogue import Kind
from flowmend.planning.ground import Room
from flowmend.planning.worth import Layout, Sensor

ROUNDING = 1 + 1e-9  # so that three sensors at 0.1 fit a budget of 0.3
_WORK = 2e9  # multiplications that one pass over a layout spends on trying places
_FEWEST_TRIED, _NEIGHBOURS = 24, 10
_USELESS = 1e-9  # a gain, as a share of the variance
_MOST_MOVES = 600
_TRADED = 0.15  # of the budget, at a time


def cost_of(sensors: Iterable[Sensor]) -> float:
    return float(f"{sum(sensor.kind.cost or 0 for sensor in sensors):.12g}")


def kinds_of(sensors: Iterable[Sensor]) -> set[Kind]:
    return {sensor.kind for sensor in sensors}


def fields_of(sensors: Iterable[Sensor]) -> set[str]:
    return {field for kind in kinds_of(sensors) for field in kind.noise}


class Search:
    """Each step tries a sample of the free places, the last step's best, and those near the winner.

    Its cost therefore does not grow with the number of candidates.
    """

    def __init__(self, room: Room, essential: Sequence[str], work: float = _WORK) -> None:
        self.room, self.essential, self._work = room, set(essential), work
        self._random = np.random.default_rng(0)
        self._promising: dict[Kind, np.ndarray] = {}
        self._tried = _FEWEST_TRIED

    def contenders(self, base: Layout, prices: Mapping[Kind, float], budget: float) -> list[Layout]:
        """A layout of each type that the budget allows, and last a mixed one if that is better."""
        within = {kind: price for kind, price in prices.items() if price <= budget * ROUNDING}
        pure = [self.settled(self.filled(base, {k: p}, budget)) for k, p in within.items()]
        pure = [layout for layout in pure if layout.movable]
        if len(within) < 2 or not pure:
            return pure
        best = min([*pure, self.settled(self.filled(base, within, budget))], key=self.rank)
        best = self._traded(best, within, budget)
        if self.rank(best) >= min(map(self.rank, pure)):
            return pure
        return [*(each for each in pure if kinds_of(each.movable) != kinds_of(best.movable)), best]

    def rank(self, layout: Layout) -> tuple[bool, float]:
        return not self._usable(layout), layout.variance

    def filled(self, layout: Layout, prices: Mapping[Kind, float], budget: float) -> Layout:
        """With what is left of the budget spent, each time on the most gain for the money."""
        layout, left = self._begun(layout), budget * ROUNDING - cost_of(layout.movable)
        self._pace(layout, min(left / min(prices.values()), len(self.room.places)) * len(prices))
        while True:
            kinds = [kind for kind, price in prices.items() if price <= left]
            if not self._usable(layout):
                kinds = [kind for kind in kinds if self.essential & kind.noise.keys()] or kinds
            offers = [offer for kind in kinds if (offer := self._best(layout, kind))]
            offers = [offer for offer in offers if offer[1] > _USELESS * layout.variance]
            if not offers:
                return layout
            sensor = max(offers, key=lambda offer: offer[1] / prices[offer[0].kind])[0]
            self._put(layout, sensor)
            left -= prices[sensor.kind]

    def settled(self, layout: Layout) -> Layout:
        """With each sensor in turn moved to its best place, until that gains little."""
        count = len(layout.movable)
        for _ in range(min(_MOST_MOVES // max(count, 1), 6)):
            layout = self._begun(layout)
            before = layout.variance
            self._move(layout, layout.movable)
            if layout.variance > 0.99 * before:
                break
        return layout

    def trimmed(self, layout: Layout, budget: float) -> Layout:
        """Without the sensors that do least for their cost, down to the budget."""
        layout = self._begun(layout)
        while (over := cost_of(layout.movable) - budget * ROUNDING) > 0 and layout.movable:
            sensors = layout.movable
            order = np.argsort(layout.losses() / [cost_of([sensor]) for sensor in sensors])
            for index in order[: len(sensors) // 40 + 1]:
                if over > 0:
                    self._lift(layout, sensors[index])
                    over -= cost_of([sensors[index]])
        return layout

    def _move(self, layout: Layout, sensors: list[Sensor]) -> None:
        self._pace(layout, len(sensors))
        for sensor in sensors:
            self._lift(layout, sensor)
            offer = self._best(layout, sensor.kind, sensor.place)
            self._put(layout, offer[0] if offer else sensor)

    def _traded(self, layout: Layout, prices: Mapping[Kind, float], budget: float) -> Layout:
        """Make room for one more of each type, or for two: a lone pressure tap tells nothing."""
        for _ in range(3):
            start = layout
            for kind, price in prices.items():
                for room in sorted({max(count * price, _TRADED * budget) for count in (1, 2)}):
                    freed = self.trimmed(layout, budget - room)
                    trial = self.filled(freed, {kind: price}, budget)
                    self._move(trial, trial.sensors[len(freed.sensors) :][:2])
                    layout = min(layout, self.filled(trial, prices, budget), key=self.rank)
            if layout.variance > 0.99 * start.variance:
                break
        return self.settled(layout)

    def _best(self, layout: Layout, kind: Kind, was: int = -1) -> tuple[Sensor, float] | None:
        free = self.room.free(kind)
        if len(free) <= self._tried:
            places = free
        else:
            kept = self._promising.get(kind, free[:0])
            places = np.r_[self._random.choice(free, self._tried), kept[np.isin(kept, free)]]
            if was >= 0:
                places = np.r_[places, self.room.near(was, free, _NEIGHBOURS)]
        if not len(places := np.unique(places)):
            return None
        gains = layout.gains(kind, places)
        self._promising[kind] = places[np.argsort(-gains)[: self._tried // 4]]
        if len(places) < len(free) and places[gains.argmax()] != was:
            places = self.room.near(places[gains.argmax()], free, _NEIGHBOURS)
            gains = layout.gains(kind, places)
        return Sensor(kind, int(places[gains.argmax()])), float(gains.max())

    def _pace(self, layout: Layout, steps: float) -> None:
        each = sum(len(part.rows) * part.known.size for part in layout.parts)
        self._tried = int(np.clip(self._work / each / max(steps, 25), _FEWEST_TRIED, 4000))

    def _usable(self, layout: Layout) -> bool:
        return not self.essential or bool(self.essential & fields_of(layout.sensors))

    def _begun(self, layout: Layout) -> Layout:
        self.room.hold(layout.sensors)
        return layout.copy()

    def _put(self, layout: Layout, sensor: Sensor) -> None:
        layout.add(sensor)
        self.room.take(sensor.place)

    def _lift(self, layout: Layout, sensor: Sensor) -> None:
        layout.remove(sensor)
        self.room.take(sensor.place, -1)
