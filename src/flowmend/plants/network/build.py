"""From an EPANET model, its tags and their history to a guard."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.errors import InputError, RunError, about
from flowmend.guarding import Guard
from flowmend.guarding.calibration import Record
from flowmend.plants.config import Config
from flowmend.plants.network import saved
from flowmend.plants.network.habits import habits_of, inquest_of, learned
from flowmend.plants.network.hydraulics import Hydraulics
from flowmend.plants.network.inp import Network, Place, open_network
from flowmend.plants.network.model import Model, Tags, Tuning
from flowmend.plants.network.plant import NetworkPlant
from flowmend.plants.network.plausibility import refuse_misfits
from flowmend.plants.network.tuning import retuned, rows_for, slots_for, tuned, untuned
from flowmend.plants.network.units import tag_tolerance, tag_unit
from flowmend.readings.wide import Wide
from flowmend.units import Unit

_FINEST = 290.0  # seconds between the rows that are calibrated on; finer histories are thinned


@dataclass(frozen=True, eq=False)
class Outfit:
    """A network, with the place of each of guard.toml's tags and inputs."""

    config: Config
    network: Network
    places: dict[str, Place]
    driven: list[int]  # the link that each input commands

    @classmethod
    def of(cls, config: Config) -> "Outfit":
        table = config.table
        network = config.located(table.plant.network)
        network = open_network(network) if isinstance(network, Path) else network
        if not isinstance(network, Network):
            raise InputError(
                f"{config.name}: plant.network: {network!r} is not a model. "
                'Give a file, as in network = "town.inp".'
            )

        def located(key: str, measures: str, at: str) -> int:
            with about(f"{config.name}: {key}"):
                return network.locate(measures, at)

        places = {
            tag: (sensor.measures, located(f"sensors.{tag}", sensor.measures, sensor.at))
            for tag, sensor in table.sensors.items()
        }
        if all(measures == "status" for measures, _ in places.values()):
            raise InputError(
                f"{config.name}: sensors: has only statuses, which nothing can check. "
                "Add a level, a flow or a pressure."
            )
        driven = [located(f"inputs.{link}", "status", link) for link in table.inputs]
        return cls(config, network, places, driven)

    def unit(self, tag: str, symbol: str) -> Unit:
        return tag_unit(self.network, *self.places[tag], symbol)

    def tolerance(self, tag: str, given: Any, factor: float) -> float:
        return tag_tolerance(self.network, *self.places[tag], given, factor)

    def guard(self, wide: Wide, history: Record, factors: np.ndarray) -> Guard:
        """`factors` are the metres, or the m³/s, in a unit of each tag."""
        config, network, places = self.config, self.network, list(self.places.values())
        kinds, at = map(np.array, zip(*places, strict=True))
        tags = Tags(tuple(self.places), kinds, at, np.where(kinds == "flow", 1e-3, 1) / factors)
        tops = np.where(kinds == "status", 1, np.inf)
        history = history._replace(readings=np.minimum(history.readings, tops))
        interval = float(np.median(np.diff(history.times)))
        stride = int(np.ceil(_FINEST / interval))
        thinned, clock = _thinned(history, stride), wide.manner.clock
        start = network.call("gettimeparam", network.toolkit.STARTTIME)
        start = float(start * (wide.stamps.dtype.kind in "fiu"))  # dates have their own clock

        def plant_of(tuning: Tuning | None) -> NetworkPlant:
            """Calibration needs no leaks."""
            own, slots = Network(network.name, network.text), slots_for(stride * interval)
            hydraulics = Hydraulics(own, places, self.driven, slots, leaky=tuning is not None)
            tuning = tuning or untuned(hydraulics, tags, thinned)
            plant = NetworkPlant(Model(hydraulics, tags, tuning), clock, start, self.driven)
            return retuned(plant, tuning)

        on_change = wide.on_change[: len(places)]
        path = saved.path_of(config)
        mark = saved.fingerprint(
            network.text, tags, self.driven, history, (clock, start, on_change.tolist())
        )
        calibration = saved.load(path, mark)
        plant = plant_of(calibration.tuning if calibration else None)
        last = slice(-rows_for(plant.model.hydraulics, len(places), stride * interval), None)
        try:
            if not calibration:
                refuse_misfits(wide.name, plant, thinned)
                plant = plant_of(tuned(plant, thinned.rows(last), on_change).model.tuning)
            habits = habits_of(plant, history, on_change)
            if not calibration:
                found = learned(plant, habits, history.rows(last))
                calibration = saved.Calibration(plant.model.tuning, *found)
                saved.save(path, mark, calibration)
        except np.linalg.LinAlgError as error:
            raise RunError(
                f"{config.name}: the model cannot follow the history ({error}). "
                "Check that the history is of normal operation of this network."
            ) from error
        rate, inputs = config.table.detection.false_alarm_rate, tuple(config.table.inputs)
        inquest = inquest_of(plant, habits, calibration.spreads, rate)
        return Guard.around(tags.names, inputs, inquest, history, calibration.belief)


def _thinned(history: Record, stride: int) -> Record:
    """Every so many rows, back from the last, with each slow sensor's latest reading."""
    rows = np.arange(len(history.times) - 1, -1, -stride)[::-1]
    readings = history.readings[rows]
    for back in range(1, stride):
        readings = np.where(
            np.isnan(readings), history.readings[np.maximum(rows - back, 0)], readings
        )
    return Record(history.times[rows], readings, history.inputs[rows])
