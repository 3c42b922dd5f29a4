"""A fitted flow as the ground of a plan.

A pilot fit to ample made-up readings gives the prior, with the equations linearised about the flow.
That chooses the layout. Trial fits from the layout alone then say what error to promise.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from flowmend.errors import InputError
from flowmend.flow.expectation import Expectation
from flowmend.flow.model import Flow
from flowmend.planning.aim import Aim, places_of
from flowmend.planning.catalogue import Catalogue, Noise
from flowmend.planning.ground import Room, Watch
from flowmend.planning.rehearsal import MOST_TRIALS, SCORED_TIMES, TAUGHT, Rehearsal
from flowmend.planning.search import fields_of
from flowmend.planning.trial import Trials, sampled, spread
from flowmend.planning.worth import Part, Sensor, informed, resolutions_of
from flowmend.units import parse_quantity

_PILOT_PLACES = 650
_AMPLE = 50  # the pilot's information, over the most that the budget can buy
_PILOT_NOISE = (0.025, 0.1)  # over the speed; with less, its network would grow for long
_LEAST_NOISE = 1e-4  # of a sensor, over the speed: no fit is better


def noise_on(flow: Flow) -> Noise:
    def noise(field: str, given: Any) -> float:
        value, kind = parse_quantity(given, "pressure" if field == "p" else "velocity")
        if kind == "pressure" and not flow.summary["pressure"]["density"]:
            raise InputError(
                f"{given!r} is a pressure, but the flow was fitted with no density. Fit it with "
                "--density, or give the noise over the density as a bare number."
            )
        return value if value < 0 else max(value, _LEAST_NOISE * flow.scales.unit(field))

    return noise


class FlowGround:
    def __init__(
        self, trials: Trials, catalogue: Catalogue, budget: float, candidates: np.ndarray, add: bool
    ) -> None:
        self.flow = flow = trials.flow
        self.trials, self._add, self._fields = trials, add, catalogue.fields
        self.velocity = tuple(flow.form.components)
        self.essential = () if add else tuple(flow.form.axes)
        told = tuple(f for f in self.velocity if f in (*flow.form.axes, *catalogue.fields))
        self.aim = Aim.of(catalogue.target, flow.domain, told)
        self.target, self.notes = self.aim.words, self._assumptions()
        pressure = "Pa" if flow.summary["pressure"]["density"] else "m^2/s^2"
        self.unit = (pressure if "p" in self.aim.fields else "m/s") if flow.units else ""

        # The places are the pilot's, those of the installed sensors, and then the candidates.
        self._pilot = places = spread(flow.domain, _PILOT_PLACES)
        self.installed = []
        for kind, area in catalogue.installed:
            start, places = len(places), np.vstack([places, places_of(area, flow.domain)])
            self.installed += [Sensor(kind, place) for place in range(start, len(places))]
        allowed = np.arange(len(places) + len(candidates)) >= len(places)
        places = np.vstack([places, candidates])
        for area in catalogue.forbidden:
            if area.shape is None:
                raise InputError(f"{area.where}: at is for networks. Give a box, polygon or disc.")
            allowed &= ~area.shape.contains(places)
        self.room = Room(places, dict.fromkeys(catalogue.kinds, allowed), catalogue.spacing)
        self._rehearsals: dict[tuple[Sensor, ...], Rehearsal] = {}
        finest = resolutions_of(catalogue, self.installed, budget, len(places))
        self._resolutions = {f: std / np.sqrt(trials.samples) for f, std in finest.items()}
        self.parts = self._foreseen()

    def rehearse(
        self, sensors: Sequence[Sensor], predicted: float, briefly: bool
    ) -> tuple[float, list[float]]:
        if not {field for kind, _ in sensors for field in kind.noise} & set(self.essential):
            return predicted, []
        if (key := tuple(sensors)) not in self._rehearsals:
            places = self.room.places[[sensor.place for sensor in sensors]]
            kinds = [sensor.kind for sensor in sensors]
            self._rehearsals[key] = Rehearsal(self.trials, self.aim, kinds, places)
        errors = self._rehearsals[key].errors(briefly)
        # A few trials say little of one number, so there the linear model keeps a say.
        say = 1 / (1 + self.aim.size * len(errors))
        found = float(np.mean(errors) ** (1 - say) * predicted**say)
        return max(found, self._rehearsals[key].unseen), errors

    def taught(self, sensors: Sequence[Sensor]) -> list[Part]:
        rehearsal = self._rehearsals.get(tuple(sensors))
        read = {f: std for f, std in self._resolutions.items() if f in fields_of(sensors)}
        # A fit has no prior of a pressure, or of a flow across the plane, that it does not read.
        unread = {*self.aim.fields} - {*read, *self.essential}
        if not rehearsal or len(rehearsal.priors) < TAUGHT or unread:
            return []
        priors = [rehearsal.priors[seed] for seed in range(TAUGHT)]
        return [part for prior in priors for part in self._parts(prior, read, {}, 1 / TAUGHT)]

    def watch(self, first: Sequence[int]) -> Watch:
        from flowmend.planning.watches import flow_watch  # which imports SciPy

        allowed = np.flatnonzero(next(iter(self.room.allowed.values())))
        places = np.union1d(first, np.random.default_rng(0).permutation(allowed)[:300]).astype(int)
        interval = np.ptp(self.trials.times(2)) / max(self.trials.samples - 1, 1)
        return flow_watch(self.flow, self._fields, places, self.room.places[places], interval)

    def columns(self, places: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.flow.form.coordinates, self.room.places[places].T, strict=True))

    def _foreseen(self) -> list[Part]:
        present, resolutions = self._present() if self._add else {}, self._resolutions.copy()
        for field, variances in present.items():
            finest = np.sqrt(np.median(variances) / 30)
            resolutions[field] = min(resolutions.get(field, np.inf), finest)
        return self._parts(self._expectation(resolutions), resolutions, present)

    def _parts(
        self,
        expectation: Expectation,
        resolutions: dict[str, float],
        present: dict[str, np.ndarray],
        share: float = 1.0,
    ) -> list[Part]:
        """`share` is theirs of the target's mean square."""
        flow, trials, places = self.flow, self.trials, self.room.places
        aims = expectation.responses(self.aim.places, self.aim.fields)
        target = self.aim.parts({field: response.T for field, response in aims.items()})
        target = target.T * np.sqrt(share / len(target))
        # The modes in time are orthonormal, so each is read as often as the flow is.
        often = np.sqrt(trials.samples)

        def respond(rows: np.ndarray) -> dict[str, np.ndarray]:
            return expectation.responses(places[rows], resolutions)

        parts, copies = [], []
        for root, count in expectation.roots():
            parts.append(Part.of(root, respond, len(places), target * np.sqrt(count), resolutions))
            copies.append(count)
        if present:
            parts = informed(parts, copies, present)
        if flow.steady:
            return parts
        return [replace(p, rows={f: rows * often for f, rows in p.rows.items()}) for p in parts]

    def _expectation(self, resolutions: dict[str, float]) -> Expectation:
        flow, trials = self.flow, self.trials
        times = trials.times(trials.resolving)
        finest = min(noise / flow.scales.unit(field) for field, noise in resolutions.items())
        share = np.clip(finest * np.sqrt(len(self._pilot) / _AMPLE), *_PILOT_NOISE)
        fields = [*self.velocity, *{"p"} & {*resolutions, *self.aim.fields}]
        noise = np.full(len(self._pilot), share * np.sqrt(len(times)) ** 0.5)
        noises = {field: noise * flow.scales.unit(field) for field in fields}
        # Where the boundaries decide the flow, a fit would refine at length for their sake alone.
        paths = [shapely.LineString(side.path) for side in trials.case.boundaries(flow.domain)]
        enclosed = shapely.union_all(paths).length > 0.9 * flow.domain.shape.length
        effort = "normal" if flow.steady and not enclosed else "quick"
        pilot, state = trials.fit(self._pilot, noises, times, MOST_TRIALS, effort=effort)
        return Expectation(state, pilot.scales, _AMPLE)

    def _present(self) -> dict[str, np.ndarray]:
        """The variance that the model's own readings leave in the velocity."""
        stds = sampled(self.flow, self._pilot, self.trials.times(SCORED_TIMES), std=True)
        variances = {field: np.mean(stds[f"{field}_std"] ** 2, axis=1) for field in self.velocity}
        if not np.isfinite(variances["u"]).all():
            raise InputError("--add needs error bars, and a recipe's fit has none. Leave it out.")
        least = (0.1 * _LEAST_NOISE * self.flow.scales.speed) ** 2
        return {field: np.maximum(values, least) for field, values in variances.items()}

    def _assumptions(self) -> list[str]:
        flow, trials = self.flow, self.trials
        sides = ", ".join(trials.case.sides)
        told = [
            "the model's domain",
            f"the viscosity ({trials.viscosity:.4g})" if trials.viscosity else "no viscosity",
            f"the boundaries ({sides})" if sides else "no boundary",
        ]
        fit = "A fit to the present readings and the new ones" if self._add else "The new fit"
        notes = [f"{fit} is given {told[0]}, {told[1]} and {told[2]}."]
        if "case" not in flow.summary:
            notes.append(
                "This model's file does not say which boundaries were known or how many times were "
                "read, so none is taken as known. Fit it again to plan with them."
            )
        if not flow.steady:
            first, last = trials.times(2)
            notes.append(
                f"Each sensor reads {trials.samples:,} times, from t = {first:g} to {last:g}."
            )
        return notes
