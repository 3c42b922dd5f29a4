"""The network's state, and how it moves and is read once the hydraulics are linearised.

The state holds a point of the hydraulics, except that each driver (a zone's demand or a
reservoir's head) is given as its quick departure from a weekly profile. The slow ones follow.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flowmend.plants.network.hydraulics import Hydraulics
from flowmend.plants.network.zones import DAY

HOUR = 3600.0
SLOW = 30 * DAY  # the memory of a slow departure
KINDS = 6  # ways in which zones move together: all of them, or those that share a pattern
_TIDE = 2.0  # metres of a reservoir's head that count as a departure of one


class Tags(NamedTuple):
    """The arrays are over the sensors."""

    names: tuple[str, ...]
    measures: np.ndarray
    at: np.ndarray  # the node or the link
    factors: np.ndarray  # the reading for a metre, or for a litre a second


@dataclass(frozen=True, eq=False)
class Tuning:
    """What calibration learns. Variances of the motion are for an hour."""

    interval: float
    changes: np.ndarray  # as `Hydraulics.adjust` takes them
    limits: np.ndarray  # (2, tanks)
    areas: np.ndarray  # (tanks,) the log of a factor on each
    profile: np.ndarray  # (7 * slots, drivers)
    memory: float  # of a quick departure, in seconds
    blend: float  # the share of a step's demand that goes by the value at its end
    timing: int  # of the controllers
    lag: float  # in seconds, of those that act at once
    obeys: np.ndarray  # (switches,) whether the history bears the rules out
    variances: np.ndarray  # as `Model.kinds` names them
    centres: np.ndarray  # (sensors,) the typical reading; of a flow, while it flows
    swings: np.ndarray  # (sensors,) the readings' standard deviation
    telling: np.ndarray  # the switches on which the correction depends
    bends: np.ndarray  # (sensors, features) the correction
    seen: np.ndarray  # (links,) the greatest loss of head in the history
    speeds: np.ndarray  # (pumps,) how far each speed may be from 1 in normal operation


class Tide(NamedTuple):
    """The drivers at one time."""

    usual: np.ndarray
    sizes: np.ndarray  # of a departure of one


class Leg(NamedTuple):
    """A step, linearised."""

    span: float
    levels: np.ndarray  # at the end
    point: np.ndarray  # for which they are that
    reach: np.ndarray  # (tanks, point)
    jolts: np.ndarray  # (tanks, any) errors of a known size
    kicks: np.ndarray  # (2, tanks) sizes of two more


class Sight(NamedTuple):
    """What the sensors should read, linearised, in their own units."""

    point: np.ndarray
    values: np.ndarray
    slopes: np.ndarray  # (sensors, point)
    unsure: np.ndarray  # (sensors,) a variance of known size
    novel: np.ndarray  # (sensors, sensors) and a covariance
    shared: np.ndarray  # (4, sensors, sensors) for a unit of each of the last four variances
    features: np.ndarray  # (sensors, features) of the correction


@dataclass(frozen=True, eq=False)
class Model:
    hydraulics: Hydraulics
    tags: Tags
    tuning: Tuning

    @cached_property
    def parts(self) -> tuple[slice, ...]:
        """Of the state: levels, quick departures, speeds, leaks, slow departures."""
        *_, drivers, _, leaks = parts = self.hydraulics.parts
        return *parts, slice(leaks.stop, leaks.stop + drivers.stop - drivers.start)

    @cached_property
    def kinds(self) -> dict[str, slice]:
        return variance_kinds(self.hydraulics, len(self.tags.names))

    @cached_property
    def noise(self) -> np.ndarray:
        return self.tuning.variances[self.kinds["noise"]]

    @cached_property
    def _least(self) -> tuple[np.ndarray, np.ndarray]:
        """The size of a departure is the first plus the second times the usual value."""
        is_zone = np.arange(self.tuning.profile.shape[1]) < self.hydraulics.loads.shape[1]
        means = np.maximum(np.abs(self.tuning.profile).mean(axis=0), 0.2)
        return np.where(is_zone, 0.4 * means, _TIDE), 0.6 * is_zone

    def slot(self, clock: float) -> int:
        """Of the week, which starts on Monday."""
        slots = len(self.tuning.profile)
        return int((clock + 3 * DAY + 0.5) // (7 * DAY / slots)) % slots

    def tide(self, clock: float, habits: np.ndarray | None = None) -> Tide:
        """`habits` (slots of a day, drivers) is what has been learned since the history."""
        slot = self.slot(clock)
        usual = self.tuning.profile[slot]
        sizes = self._least[0] + self._least[1] * np.abs(usual)
        return Tide(usual if habits is None else usual + sizes * habits[slot % len(habits)], sizes)

    def point(self, mean: np.ndarray, tide: Tide) -> np.ndarray:
        _, quick, *_, slow = self.parts
        point = mean[: slow.start].copy()
        point[quick] = tide.usual + tide.sizes * (mean[quick] + mean[slow])
        return point

    def decays(self, span: float) -> np.ndarray:
        _, quick, *_, slow = self.parts
        decays = np.ones(slow.stop)
        decays[quick], decays[slow] = np.exp(-span / self.tuning.memory), np.exp(-span / SLOW)
        return decays

    def between(self, mean: np.ndarray, span: float, before: Tide, after: Tide) -> np.ndarray:
        """The point at a step's start, but with the drivers as they are over the step."""
        first = self.point(mean, before)
        return first + self.tuning.blend * (self.point(self.decays(span) * mean, after) - first)

    @cached_property
    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        """(states, sources): how the drivers' and the speeds' sources of noise enter the state.
        And which variance each source has, with those of the levels last."""
        (levels, quick, speeds, _, slow), kinds = self.parts, self.kinds
        zones, eye = self.hydraulics.zones.kinds, np.eye(slow.stop)
        together = np.zeros((quick.stop - quick.start, KINDS))
        together[: len(zones)] = np.c_[np.ones(len(zones)), np.eye(KINDS - 1)[zones]]
        ways = [eye[:, part] @ np.c_[np.eye(len(together)), together] for part in (quick, slow)]
        index = np.arange(kinds["shared"].stop)
        which = [
            index[: kinds["level"].stop],
            np.repeat(index[kinds["stride"]], [levels.stop] * 2 + [len(together)]),
        ]
        return np.hstack([*ways, eye[:, speeds]]), np.concatenate(which)

    def motion(
        self, leg: Leg, mean: np.ndarray, before: Tide, after: Tide
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The new mean, its slopes, (states, sources) its noise, and each source's variance."""
        (levels, quick, *_, slow), blend = self.parts, self.tuning.blend
        decays, (ways, which), hours = self.decays(leg.span), self._sources, leg.span / HOUR
        new = decays * mean
        new[levels] = leg.levels + leg.reach @ (
            self.between(mean, leg.span, before, after) - leg.point
        )
        early = leg.reach[:, quick] * ((1 - blend) * before.sizes)
        late = leg.reach[:, quick] * (blend * after.sizes)
        slopes = np.diag(decays)
        slopes[levels, : slow.start] = leg.reach
        slopes[levels, quick] = early + late * decays[quick]
        slopes[levels, slow] = early + late * decays[slow]

        count, quickly = ways.shape[1], self.kinds["quick"].stop
        sources = np.zeros((len(mean), len(which)))
        sources[:, :count] = ways * np.sqrt(hours)
        renewed = np.expm1(-2 * np.array([leg.span, self.tuning.interval]) / self.tuning.memory)
        sources[:, :quickly] = ways[:, :quickly] * np.sqrt(renewed[0] / renewed[1])
        sources[levels, :count] = late @ (sources[quick, :count] + sources[slow, :count])
        tanks = np.arange(levels.stop)
        for block, sizes in enumerate((np.sqrt(hours), *leg.kicks)):
            sources[tanks, count + block * levels.stop + tanks] = sizes
        sources[levels, count + 3 * levels.stop :] = early + late
        return new, slopes, sources, which

    def outlook(self, sight: Sight, mean: np.ndarray, tide: Tide) -> tuple[np.ndarray, ...]:
        """The values, their slopes, and the variance and the covariance of their errors."""
        (_, quick, *_, slow), variances = self.parts, self.tuning.variances
        values = sight.values + sight.slopes @ (self.point(mean, tide) - sight.point)
        values += (sight.features * self.tuning.bends).sum(axis=1)
        slopes = np.empty((len(values), slow.stop))
        slopes[:, : slow.start] = sight.slopes
        slopes[:, quick] = slopes[:, slow] = sight.slopes[:, quick] * tide.sizes
        common = variances[self.kinds["shared"]] @ sight.shared.reshape(4, -1)
        variance = sight.unsure + variances[self.kinds["gain"]] * sight.values**2
        return values, slopes, variance, common.reshape(sight.novel.shape) + sight.novel


def variance_kinds(hydraulics: Hydraulics, sensors: int) -> dict[str, slice]:
    """Where each kind of variance lies among them all."""
    drivers = len(hydraulics.zones.shapes)
    sizes = {
        "quick": drivers + KINDS,  # a step's news in each driver, and in groups of them
        "slow": drivers + KINDS,
        "speed": len(hydraulics.pumps.links),
        "level": len(hydraulics.tanks),
        "stride": 3,  # errors of a rise, of the moment of a switch, and of a step's mean demand
        "noise": sensors,
        "gain": sensors,  # noise in proportion to a flow
        "shared": 4,  # of each node's demand, each pipe, each pump; and of means over a switch
    }
    stops = np.cumsum(list(sizes.values())).tolist()
    return {name: slice(stop - sizes[name], stop) for name, stop in zip(sizes, stops, strict=True)}
