"""Which tags speak of which links and tanks, and what they say on their face."""

import numpy as np

from flowmend.plants.network.model import Model
from flowmend.plants.network.rules import Premise


class Witnesses:
    def __init__(self, model: Model) -> None:
        hydraulics, tags, tuning = model.hydraulics, model.tags, model.tuning
        network, rules = hydraulics.network, hydraulics.rules
        self._tags, self._limits = tags, tuning.limits
        self._noise = np.sqrt(model.noise)
        self._is = {kind: tags.measures == kind for kind in ("level", "flow", "status")}
        on_link = self._is["flow"] | self._is["status"]
        switches = np.array(rules.switches, int)
        self.links = on_link & (tags.at == switches[:, None])  # (switches, sensors)
        self.tanks = self._is["level"] & (tags.at == hydraulics.tanks[:, None])  # (tanks, sensors)
        self.blur = (self.tanks * self._noise / tags.factors).max(axis=1)  # of the level readings
        self._trickle = np.maximum(4 * self._noise, 0.1 * np.abs(tuning.centres))
        self._pairs = [
            (switch, sensor, bool(self._is["status"][sensor]), switch < len(hydraulics.pumps.links))
            for switch, sensor in np.argwhere(self.links).tolist()
        ]

        tanks = hydraulics.tanks.tolist()
        self._tank_at = {
            place: tanks.index(at)
            for place, (measures, at) in enumerate(hydraulics.places)
            if measures == "level"
        }
        self.watched = [  # the tanks on which each switch depends
            sorted({self._tank_at[place] for place in rules.watched(k) if place in self._tank_at})
            for k in range(len(switches))
        ]
        # A station has a switch's own tags, its tanks' levels and the pressures at its ends.
        is_tap = (tags.measures == "pressure") & (tags.at == network.ends[switches, :, None]).any(
            axis=1
        )
        watching = np.zeros((len(switches), len(tanks)), bool)
        for switch, watched in enumerate(self.watched):
            watching[switch, watched] = True
        stations = (watching @ watching.T | np.eye(len(switches), dtype=bool)) @ (
            self.links | is_tap
        )
        stations |= watching @ self.tanks
        self.kin = (stations.T @ stations).astype(int) + self.links.T @ self.links
        self._vague = [2.0 if measures == "flow" else 1.0 for measures, _ in hydraulics.places]
        districts = hydraulics.zones.districts
        homes = np.array(
            [
                network.ends[at] if linked else (at, at)
                for at, linked in zip(tags.at, on_link, strict=True)
            ]
        )
        self.homes = homes = districts[homes]  # (sensors, 2)
        sides = districts[network.ends[switches]]
        self._near = (sides[:, None, :, None] == homes[:, None, :]).any(axis=(2, 3))

    def running(self, readings: np.ndarray) -> dict[int, bool]:
        """Whether each link is on, if a tag says. A valve that passes nothing may yet be open."""
        shown: dict[int, bool] = {}
        values, flowing = readings.tolist(), (np.abs(readings) > self._trickle).tolist()
        for switch, sensor, is_status, is_pump in self._pairs:
            if values[sensor] != values[sensor]:
                continue
            if is_status:
                shown[switch] = values[sensor] > 0.5
            elif is_pump or flowing[sensor]:
                shown.setdefault(switch, flowing[sensor])
        return shown

    def brims(self, readings: np.ndarray) -> dict[int, float]:
        """Whether each tank is full (1), empty (-1) or neither, if its reading is clear."""
        found, (low, high) = {}, self._limits
        for tank, sensor in np.argwhere(self.tanks & np.isfinite(readings)).tolist():
            level, blur = readings[sensor] / self._tags.factors[sensor], self.blur[tank]
            room, side = min((high[tank] - level, 1.0), (level - low[tank], -1.0))
            if room > 4 * blur or (room < 0.003 and blur < 0.02):
                found[tank] = side * (room < 0.003)
        return found

    def resting(self, readings: np.ndarray) -> np.ndarray:
        levels, (low, high) = readings / self._tags.factors, self._limits[:, :, None]
        at_brim = self.tanks & (np.minimum(high - levels, levels - low) < 0.02 * (high - low))
        return self._is["status"] | at_brim.any(axis=0) | (np.abs(readings) < self._trickle / 4)

    def of_tanks(self, sensors: np.ndarray) -> np.ndarray:
        """The tanks that have one of these sensors."""
        return self.tanks @ sensors

    def tank_of(self, premise: Premise | None) -> int | None:
        return self._tank_at.get(premise.subject) if premise else None

    def deviations(self, levels: np.ndarray) -> list[float]:
        """Of each place that a rule may test, given those of the tanks."""
        stds, known = self._vague.copy(), levels.tolist()
        for place, tank in self._tank_at.items():
            stds[place] = known[tank]
        return stds

    def bearing(self, sensors: np.ndarray) -> tuple[list[int], list[int]]:
        """The switches that these sensors are on, and those of their districts."""
        own, near = self.links @ sensors, self._near @ sensors
        return np.flatnonzero(own).tolist(), np.flatnonzero(near).tolist()
