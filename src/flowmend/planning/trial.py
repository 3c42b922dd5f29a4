"""Fits to made-up readings of a flow, told all that its own fit was told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from flowmend.case import Case, Domain, load_case
from flowmend.flow.fitting import fit_flow
from flowmend.flow.model import Flow
from flowmend.flow.observations import distinct
from flowmend.flow.problem import Problem
from flowmend.flow.state import State
from flowmend.readings import Readings
from flowmend.solve.device import Device

_MOST_CELLS = 1_000_000
_SURVEYED, _SURVEY_NOISE = 2500, 0.05  # places, and a share of the speed


def bounds_of(domain: Domain) -> np.ndarray:
    return np.vstack([domain.bounds, *([domain.depth] if domain.depth else [])])


def spread(domain: Domain, count: int, within: Domain | None = None) -> np.ndarray:
    """About `count` centres of square cells, in the fluid and within any second shape."""
    bounds, shape = bounds_of(domain), domain.shape
    if within:
        if not (shape := shape.intersection(within.shape)).area:
            return np.zeros((0, len(bounds)))
        bounds[:2] = np.reshape(shape.bounds, (2, 2)).T
        if within.depth and domain.depth:
            bounds[2] = np.clip(within.depth, *domain.depth)
    extents = np.ptp(bounds, axis=1)
    cells = min(count * shape.envelope.area / shape.area, _MOST_CELLS)
    side = (np.prod(extents) / cells) ** (1 / len(bounds)) or 1.0
    sides = np.maximum(np.round(extents / side), 3).astype(int)
    axes = (np.linspace(a, b, 2 * n + 1)[1::2] for (a, b), n in zip(bounds, sides, strict=True))
    places = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(bounds))
    return places[domain.contains(places) & (within.contains(places) if within else True)]


def sampled(
    flow: Flow, places: np.ndarray, times: np.ndarray, std: bool = False
) -> dict[str, np.ndarray]:
    """Each field as (places, times)."""
    values = flow.at(places.repeat(len(times), axis=0), np.tile(times, len(places)), std=std)
    return {name: value.reshape(len(places), -1) for name, value in values.items()}


def surveyed(problem: Problem) -> Flow:
    """A fit to some places of a simulated flow. A little noise keeps it from refining for long."""
    random, columns = np.random.default_rng(0), problem.columns
    places = np.column_stack([columns[axis] for axis in problem.form.coordinates])
    index = distinct(places)[1]
    rows = random.permutation(index.max() + 1)[index] < _SURVEYED
    columns = {name: values[rows] for name, values in columns.items() if name[0] != "p"}
    for name in sorted(columns.keys() & set(problem.form.components)):
        columns[name] += random.normal(0, _SURVEY_NOISE * problem.scales.speed, rows.sum())
    units = {name: unit for name, unit in problem.readings.units.items() if name in columns}
    readings = Readings(problem.readings.name, columns, units, 0)
    case = replace(problem.case, domain=problem.domain)
    return fit_flow(Problem.pose(case, readings), Device(), lambda *_: None)


@dataclass(frozen=True)
class Trials:
    flow: Flow
    viscosity: float | None  # as a new fit would be given it

    _device: Device = field(default_factory=Device)  # shared, since making one is not thread-safe

    @cached_property
    def case(self) -> Case:
        summary = self.flow.summary
        fluid = {"viscosity": self.viscosity, "density": summary["pressure"]["density"]}
        case = load_case(summary.get("case", {}), **fluid)
        # The planned sensors read no stresses.
        turbulence = "auto" if case.turbulence == "measured" else case.turbulence
        return replace(case, domain=self.flow.domain, turbulence=turbulence)

    @cached_property
    def samples(self) -> int:
        """How many readings a sensor gives: one at each time that the flow's own fit had."""
        return 1 if self.flow.steady else self.flow.summary.get("times", self.resolving)

    @property
    def resolving(self) -> int:
        """A number of times that shows the flow's changes."""
        reach = self.flow.reach
        return int(np.clip(8 * reach.spells[-1][1] / (reach.duration or 1), 50, 1500))

    def times(self, most: int) -> np.ndarray:
        """Even steps over the stretches of time that were read."""
        scales, (starts, ends) = self.flow.scales, np.transpose(self.flow.reach.spells)
        passed = np.r_[0, np.cumsum(ends - starts)]
        along = np.linspace(0, passed[-1], min(most, self.samples))
        spell = np.searchsorted(passed[1:-1], along)
        return scales.start + (along + (starts - passed[:-1])[spell]) * scales.length / scales.speed

    def fit(
        self,
        places: np.ndarray,
        noises: Mapping[str, np.ndarray],
        times: np.ndarray,
        seed: int,
        types: Sequence[str] = (),
        effort: str = "normal",
    ) -> tuple[Flow, State]:
        """`noises` has each field's deviation at each place, and NaN where it is not read.

        `types` names the sensor at each place, as the column of plan.csv does.
        """
        random, true = np.random.default_rng(seed), sampled(self.flow, places, times)
        fixed = dict(zip("xyz", places.T, strict=False))
        if len(names := tuple(dict.fromkeys(types))) > 1:
            fixed["sensor"] = np.array([names.index(name) for name in types], float)
        columns = {name: values.repeat(len(times)) for name, values in fixed.items()}
        columns["t"] = np.tile(times, len(places))
        for name, noise in noises.items():
            draws = noise[:, None] * random.standard_normal(true[name].shape)
            columns[name] = (true[name] + draws).ravel()
        case = replace(self.case, seed=seed, effort=effort)  # type: ignore[arg-type]
        readings = Readings("The plan's trial readings", columns, {}, 0, sensors=names)
        problem = Problem.pose(case, readings)
        states: list[State] = []
        return fit_flow(problem, self._device, lambda *_: None, states=states), states[0]
