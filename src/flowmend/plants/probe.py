"""A virtual sensor anywhere in a guard's plant: what it would read, given the guard's state."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from flowmend.case.validation import validated
from flowmend.errors import InputError
from flowmend.flow.model import Flow
from flowmend.guarding import Guard, State
from flowmend.guarding.plant import Belief
from flowmend.plants.build import flows_of
from flowmend.plants.config import Config, FlowSensorTable
from flowmend.plants.flow import UNREST, FlowPlant
from flowmend.plants.network.probe import NetworkProbe
from flowmend.plants.priors import TERMS, table_variances, upheaval_of
from flowmend.plants.survey import POWERS, survey
from flowmend.units import Unit

Estimates = dict[str, dict[str, Any]]  # the value, std and unit of each quantity


def probe_of(config: Config, guard: Guard) -> "FlowProbe | NetworkProbe":
    plant: Any = guard.contest.plant
    return (
        FlowProbe(flows_of(config)[0], plant)
        if isinstance(plant, FlowPlant)
        else NetworkProbe(plant)
    )


@dataclass(frozen=True, eq=False)
class FlowProbe:
    flows: tuple[Flow, ...]
    plant: FlowPlant

    def at(self, state: State, place: str) -> Estimates:
        """Velocity and pressure at "x, y" or "x, y, z", in the units that `predict` gives."""
        given = {"measures": "u", "at": place.split(",")}
        sensor, flow = validated(FlowSensorTable, given, "the query"), self.flows[0]
        fields, axes = flow.form.fields, flow.form.coordinates
        if len(sensor.at) != len(axes) or not flow.domain.contains(np.array([sensor.at]))[0]:
            (x0, x1), (y0, y1) = flow.domain.bounds
            raise InputError(
                f"{place!r:.60} is outside the flow. Give {','.join(axes)} with x from {x0:g} "
                f"to {x1:g} and y from {y0:g} to {y1:g}, clear of any solid."
            )
        probe, belief = _sensing(self, tuple(sensor.at)), state.accounts[0].belief
        # The state has an eddy for each sensor. Of those at a new place only the size is known.
        (*_, eddies, rhythm), new = self.plant.parts, probe.parts[-2]
        kept = np.r_[: eddies.start, [0] * len(fields), rhythm]
        mean, covariance = belief.mean[kept], belief.covariance[np.ix_(kept, kept)]
        mean[new] = covariance[new] = covariance[:, new] = 0
        covariance[new, new] = mean[UNREST] ** 2 * np.eye(len(fields))
        outlook = probe.observe(Belief(mean, covariance), state.time, state.inputs)
        values, slopes, variance = outlook.values, outlook.slopes, outlook.variance
        stds = np.sqrt(variance + ((slopes @ covariance) * slopes).sum(axis=1))
        values[-1] += flow.scales.pressure_offset * (not self.plant.taps.any())
        units = [flow.units.get(field) or Unit("", 1.0) for field in fields]
        return {
            field: {"value": value / unit.factor, "std": std / unit.factor, "unit": unit.symbol}
            for field, value, std, unit in zip(fields, values, stds, units, strict=True)
        }


@lru_cache(maxsize=256)
def _sensing(probe: FlowProbe, place: tuple[float, ...]) -> FlowPlant:
    """The plant with a sensor of each field at a place, instead of its own."""
    fields = probe.flows[0].form.fields
    found = survey(probe.flows, fields, np.array([place] * len(fields)))
    is_tap = np.array(fields) == "p"
    variances = table_variances(found, is_tap).reshape(len(is_tap), -1)
    return replace(
        probe.plant,
        table=np.pad(found.table, ((0, 0), (0, TERMS - POWERS), (0, 0))).reshape(len(is_tap), -1),
        doubts=variances[:, :, None] * np.eye(variances.shape[1]),
        upheaval=upheaval_of(found, is_tap),
        taps=is_tap * found.units,
    )
