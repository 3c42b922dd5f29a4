"""A fitted flow, in the user's own units."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from threadpoolctl import threadpool_limits

from flowmend.case import Domain
from flowmend.errors import InputError
from flowmend.files import PathLike
from flowmend.flow import equations
from flowmend.flow.derived import Derived
from flowmend.flow.form import EDDY, Form
from flowmend.flow.network import Network
from flowmend.flow.reach import Reach
from flowmend.flow.scales import Scales
from flowmend.readings import read_points
from flowmend.readings.read import Points
from flowmend.solve.device import keep_freed_memory
from flowmend.units import Unit

if TYPE_CHECKING:
    import pandas as pd

    from flowmend.flow.long.chain import Chain
    from flowmend.flow.recipes.deep import DeepNetwork
    from flowmend.flow.rejects import Rejects

_FEW, _BATCH = 8192, 125_000  # the least points for a thread, and the most at a time


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Derived):
    """Velocity and pressure at any place and time, with their standard deviations."""

    network: "Network | Chain | DeepNetwork"
    scales: Scales
    reach: Reach
    domain: Domain
    units: dict[str, Unit]  # of the coordinates and the fields, where known
    fitted_viscosity: float  # dimensionless: what the equations used, identified or not
    summary: dict[str, Any]
    rejects: "Rejects | None" = None  # which a model file does not hold

    def __repr__(self) -> str:
        return f"<Flow: {' '.join(self.summary['verdict'])}>"

    @property
    def form(self) -> Form:
        return self.network.form

    @property
    def steady(self) -> bool:
        return self.reach.spells[-1][1] == 0

    @property
    def viscosity(self) -> float | None:
        """The kinematic viscosity in SI, or None where the readings cannot tell it."""
        return self.summary["viscosity"]["value"]

    @property
    def rejected(self) -> "pd.DataFrame | None":
        """The rows that the fit set aside, as in rejected.csv. None for a loaded model."""
        return self.rejects.table() if self.rejects else None

    def predict(self, points: Any, *, std: bool = True) -> "pd.DataFrame":
        """The points' table with u, v[, w], p and, unless `std` is false, u_std and so on added.

        `points` is a file, a DataFrame, named arrays, or an array of rows x, y[, z][, t].
        """
        given, added = self.predicted(points, std)
        return given.beside(added)

    def predicted(self, points: Any, std: bool) -> tuple[Points, dict[str, np.ndarray]]:
        """The points, and the columns that `predict` adds."""
        given = read_points(points, depth=self.form.space == "3D")
        return given, self.labelled(self.at(self.places_of(given), given.columns.get("t"), std=std))

    def labelled(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Fields in SI, as columns in the readings' units."""
        added = {}
        for name, column in values.items():
            unit = self.units.get(name[0])
            added[f"{name} [{unit.symbol}]" if unit else name] = column / (
                unit.factor if unit else 1
            )
        return added

    def places_of(self, given: Points) -> np.ndarray:
        """The points' coordinates in SI, once it is clear that they have all that are needed."""
        if not self.steady and "t" not in given.columns:
            raise InputError(f"{given.name}: has no column t, and the flow is unsteady. Add one.")
        places = np.column_stack([given.columns[axis] for axis in self.form.coordinates])
        if "x" not in given.units:
            self._refuse_unit_left_out(places, given.name)
        return places

    def at(self, xy: np.ndarray, t: Any = None, *, std: bool = True) -> dict[str, np.ndarray]:
        """The same as arrays in SI, for places (n, 2), or (n, 3) in 3D, and their times."""
        if self.form.space == "axisymmetric" and np.any(below := xy[:, 1] < 0):
            mirrored = self.at(np.where(below[:, None], xy * [1, -1], xy), t, std=std)
            odd = mirrored.keys() & {"v", "w"}
            return mirrored | {name: np.where(below, -1, 1) * mirrored[name] for name in odd}
        times = np.broadcast_to(0.0 if self.steady else self.scales.time(np.asarray(t)), len(xy))
        names = [*self.form.fields, *(f"{name}_std" for name in self.form.fields if std)]
        result = {name: np.full(len(xy), np.nan) for name in names}
        wanted = np.flatnonzero(np.isfinite(sum(xy.T, times)))
        if self.domain.holes:
            wanted = wanted[~self.domain.solid(xy[wanted])]

        threads = min(os.cpu_count() or 1, 8)
        batch = min(max(-(-len(wanted) // threads), _FEW), _BATCH)

        def fill(start: int) -> None:
            rows = wanted[start : start + batch]
            for name, values in self._values(self.scales.place(xy[rows]), times[rows], std).items():
                result[name][rows] = values * self.scales.unit(name[0]) + self.scales.offset(name)

        if len(wanted) <= batch:
            fill(0)
        else:
            keep_freed_memory()
            with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, range(0, len(wanted), batch)))
        return result

    def balance(self, xy: np.ndarray, t: float = 0.0) -> dict[str, np.ndarray]:
        """In SI, at a few thousand places: the vorticity about z, the size of the acceleration
        that the momentum equations leave unexplained, and any eddy viscosity."""
        scales = self.scales
        time = 0.0 if self.steady else float(scales.time(np.asarray(t)))
        f = self.network.derivatives(scales.place(xy), time)
        residual = np.linalg.norm(equations.momentum(f, self.fitted_viscosity, self.form), axis=0)
        found = {
            "vorticity": (f("v", "x") - f("u", "y")) * scales.speed / scales.length,
            "residual": residual * scales.speed**2 / scales.length,
        }
        if self.form.turbulence == "eddy":
            found["eddy_viscosity"] = equations.eddy_viscosity(f(EDDY, "")) * scales.viscosity
        return found

    def save(self, path: PathLike) -> None:
        from flowmend.flow.modelfile import save

        save(self, path)

    def _values(self, places: np.ndarray, times: np.ndarray, std: bool) -> dict[str, np.ndarray]:
        network, reach = self.network, self.reach
        near, when = self._nearest(places), np.clip(times, 0, reach.spells[-1][1])
        values = network.fields(near, when)
        distances = np.sqrt(sum(axis**2 for axis in (places - near).T))
        # Outside, go on along the slope at the edge, and level off as that slope loses meaning.
        if len(out := np.flatnonzero((distances > 0) | (times != when))):
            step, wait = min(reach.distance / 2, 0.1), reach.duration / 2
            shrink = step * np.tanh(distances[out] / step) / np.maximum(distances[out], 1e-300)
            mirrored = network.fields(
                self._nearest(near[out] - (places - near)[out] * shrink[:, None]),
                when[out] - wait * np.tanh((times - when)[out] / wait),
            )
            for name, inside in mirrored.items():
                values[name][out] += values[name][out] - inside
        if std:
            for name, variance in network.variances(near, when).items():
                variance = np.maximum(variance, 0) + reach.variance(name, distances, times)
                values[f"{name}_std"] = np.sqrt(variance)
        return values

    def _nearest(self, places: np.ndarray) -> np.ndarray:
        """The nearest place in the fluid to each."""
        if places.shape[1] == 3:
            half = np.ptp(self.domain.depth or 0) / self.scales.length / 2
            return np.column_stack([self._nearest(places[:, :2]), places[:, 2].clip(-half, half)])
        region = self.scales.region(self.domain)
        if region.equals(region.envelope):
            return np.clip(places, region.bounds[:2], region.bounds[2:])
        nearest, outside = places.copy(), ~shapely.intersects_xy(region, places)
        lines = shapely.shortest_line(region, shapely.points(places[outside]))
        nearest[outside] = shapely.get_coordinates(lines)[::2]
        return nearest

    def _refuse_unit_left_out(self, xy: np.ndarray, name: str) -> None:
        unit = self.units.get("x")
        if unit and unit.factor != 1:
            as_si, as_read = (self.domain.contains(xy[:10_000] * f).sum() for f in (1, unit.factor))
            if as_read > 2 * as_si and as_si < len(xy[:10_000]) / 2:
                raise InputError(
                    f"{name}: x and y have no unit, so they are metres, which puts them outside "
                    f"the flow. If they are {unit.symbol}, head them x [{unit.symbol}] and "
                    f"y [{unit.symbol}]; if they are metres, head them x [m] and y [m]."
                )
