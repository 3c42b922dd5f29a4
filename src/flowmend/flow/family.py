"""One flow fitted at several operating points."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.errors import InputError, about
from flowmend.files import PathLike
from flowmend.flow.blending import Blending
from flowmend.flow.model import Flow
from flowmend.flow.pooling import pooled, spelled
from flowmend.readings import read_points
from flowmend.readings.read import Points

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """A fitted flow for each run, and the inputs, such as a pump's command, that it ran at."""

    flows: tuple[Flow, ...]
    inputs: tuple[dict[str, float], ...]

    def __repr__(self) -> str:
        return f"<Family: {' '.join(self.summary['verdict'])}>"

    @cached_property
    def summary(self) -> dict[str, Any]:
        return pooled([flow.summary for flow in self.flows], self.inputs)

    @property
    def steady(self) -> bool:
        return all(flow.steady for flow in self.flows)

    @property
    def viscosity(self) -> float | None:
        """The kinematic viscosity in SI from all runs, or None where none can tell it."""
        return self.summary["viscosity"]["value"]

    @property
    def rejected(self) -> "pd.DataFrame | None":
        """As `Flow.rejected`, with each row's run, counted from zero, in front."""
        import pandas as pd

        if any(flow.rejects is None for flow in self.flows):
            return None
        tables = dict(enumerate(flow.rejected for flow in self.flows))
        return pd.concat(tables, names=["run", None]).reset_index("run").reset_index(drop=True)

    def predict(self, points: Any, *, std: bool = True) -> "pd.DataFrame":
        """As `Flow.predict`, for a table of points that has a column for each input."""
        given, added = self.predicted(points, std)
        return given.beside(added)

    def predicted(self, points: Any, std: bool) -> tuple[Points, dict[str, np.ndarray]]:
        """The points, and the columns that `predict` adds."""
        given = read_points(points, depth=self.flows[0].form.space == "3D")
        inputs = {name: _column(given, name) for name in self.inputs[0]}
        # One run checks the points and gives the units.
        lead = next((flow for flow in self.flows if not flow.steady), self.flows[0])
        xy = lead.places_of(given)
        with about(given.name):
            values = self.at(xy, inputs, given.columns.get("t"), std=std)
        return given, lead.labelled(values)

    def at(
        self, xy: np.ndarray, inputs: Mapping[str, Any], t: Any = None, *, std: bool = True
    ) -> dict[str, np.ndarray]:
        """The same as arrays in SI, for (n, 2) places with their inputs and times."""
        wanted = np.column_stack([np.broadcast_to(inputs[n], len(xy)) for n in self.inputs[0]])
        rows = np.flatnonzero(np.isfinite(wanted).all(axis=1))
        runs = self._blending.run_at(wanted[rows])
        parts = []
        if len(between := rows[runs < 0]):
            parts.append((between, self._between(xy[between], wanted[between], std)))
        for run, flow in enumerate(self.flows):
            own = rows[runs == run]
            times = None if t is None else np.broadcast_to(t, len(xy))[own]
            parts.append((own, flow.at(xy[own], times, std=std)))
        result = {name: np.full(len(xy), np.nan) for name in parts[-1][1]}
        for own, values in parts:
            for name in result:
                result[name][own] = values[name]
        return result

    def save(self, path: PathLike) -> None:
        from flowmend.flow.modelfile import save

        save(self, path)

    @cached_property
    def _blending(self) -> Blending:
        return Blending(np.array([[run[name] for name in self.inputs[0]] for run in self.inputs]))

    def _between(self, xy: np.ndarray, inputs: np.ndarray, std: bool) -> dict[str, np.ndarray]:
        self._refuse_unknowable(inputs)
        weights, doubt = self._blending.weights(inputs)
        runs, result = self._of_runs(xy, std), {}
        for name in self.flows[0].form.fields:
            result[name] = np.sum(weights * runs[name], axis=0)
        if std:
            # Where the runs happen to agree the flow may still bend between them, so the
            # amplitude over the whole domain is added to that at the place.
            overall = self._of_runs(self.flows[0].domain.scattered(1000), False)
            for name in self.flows[0].form.fields:
                amplitude = self._blending.amplitude(runs[name])
                amplitude += np.nanmean(self._blending.amplitude(overall[name]))
                # Fits of one flow err alike, so their errors are not taken to average out.
                fits = np.sum(np.abs(weights) * runs[f"{name}_std"], axis=0)
                result[f"{name}_std"] = np.sqrt(fits**2 + doubt * amplitude)
        return result

    def _of_runs(self, xy: np.ndarray, std: bool) -> dict[str, np.ndarray]:
        runs = [flow.at(xy, std=std) for flow in self.flows]
        return {name: np.array([run[name] for run in runs]) for name in runs[0]}

    def _refuse_unknowable(self, inputs: np.ndarray) -> None:
        explored = self._blending.explored(inputs)
        if self.steady and explored.all():
            return
        asked = dict(zip(self.inputs[0], inputs[explored.argmin()], strict=True))
        why = (
            "the runs do not show what that change of the inputs does"
            if self.steady
            else "the flow is unsteady, so each run has a clock of its own and none lies between"
        )
        raise InputError(
            f"no run has {spelled(asked)}, and {why}. Fit a run there, or use the inputs of one: "
            f"{'; '.join(map(spelled, self.inputs))}."
        )


def _column(given: Points, name: str) -> np.ndarray:
    import pandas as pd

    for label, cells in given.table.items():
        if str(label).strip().lower() == name.lower():
            try:
                return pd.to_numeric(cells).to_numpy(float, na_value=np.nan)
            except (TypeError, ValueError) as error:
                raise InputError(f"{given.name}: column {label}: {error}. Give numbers.") from None
    raise InputError(
        f"{given.name}: has no column {name}, and the model was fitted at several values of it. "
        "Add one."
    )
