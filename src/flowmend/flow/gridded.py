"""A fitted flow and its vorticity on a regular grid, laid out as each kind of file has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.errors import InputError
from flowmend.flow.model import Flow
from flowmend.flow.naming import Names, unit_of
from flowmend.readings.write_fields import Cells, Variable

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 50_000_000
_SNAPSHOTS = 100
_CORNERS = [0, 1, 3, 2, 4, 5, 7, 6]  # VTK's order, from that in which x varies fastest


@dataclass(frozen=True)
class Gridded:
    """In SI. The rows are the grid's nodes in the fluid, with x varying fastest."""

    flow: Flow
    axes: dict[str, np.ndarray]
    inside: np.ndarray  # ([z,] y, x)
    places: np.ndarray
    times: np.ndarray | None
    fields: dict[str, np.ndarray]  # (times, rows)

    @classmethod
    def of(cls, flow: Flow, grid: int | None, t: Any, std: bool) -> "Gridded":
        domain, times = flow.domain, _times(flow, t)
        bounds = np.array([*domain.bounds, *([domain.depth] if domain.depth else [])])
        if grid is None:
            grid = 40 if domain.depth else 200 if flow.steady else 100
        extents = np.ptp(bounds, axis=1)
        counts = np.maximum(np.round(grid * extents / extents.max()), min(grid, 16))
        snapshots = 1 if times is None else len(times)
        if grid < 2 or counts.prod() * snapshots > _MOST_ROWS:
            raise InputError(
                f"a grid of {grid:,} at {snapshots:,} times cannot be written. Give 2 or more "
                f"nodes along a side, and {_MOST_ROWS:,} rows in all at most."
            )
        axes = [np.linspace(a, b, int(n)) for (a, b), n in zip(bounds, counts, strict=True)]
        nodes = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1)
        inside = domain.contains(nodes.reshape(-1, len(axes))).reshape(nodes.shape[:-1])
        if not len(places := nodes[inside]):
            raise InputError(f"no node of a grid of {grid} lies in the fluid. Raise grid.")
        values, spreads = flow.vorticity(places, [0.0] if times is None else times, std=std)
        when = None if times is None else times.repeat(len(places))
        found = flow.at(np.tile(places, (snapshots, 1)), when, std=std)
        fields = {name: column.reshape(snapshots, -1) for name, column in found.items()}
        names = [f"vorticity_{axis}" for axis in "xyz"] if domain.depth else ["vorticity"]
        for suffix, block in [("", values), ("_std", spreads)][: 1 + std]:
            block = block.reshape(snapshots, len(places), -1)
            fields |= {name + suffix: block[..., k] for k, name in enumerate(names)}
        named = dict(zip(flow.form.coordinates, axes, strict=True))
        return cls(flow, named, inside, places, times, fields)

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        columns = dict(zip(self.axes, np.tile(self.places.T, len(self.fields["u"])), strict=True))
        if self.times is not None:
            columns["t"] = self.times.repeat(len(self.places))
        columns |= {name: values.ravel() for name, values in self.fields.items()}
        labelled = {self._label(name, name): values for name, values in columns.items()}
        return pd.DataFrame(labelled, copy=False)

    def variables(self) -> dict[str, Variable]:
        """On ([t,] [z,] y, x), with NaN off the fluid."""
        axes = ({} if self.times is None else {"t": self.times}) | dict(reversed(self.axes.items()))
        arrays: dict[str, Any] = {name: ((name,), values) for name, values in axes.items()}
        for name, values in self.fields.items():
            whole = np.full((len(values), *self.inside.shape), np.nan)
            whole[:, self.inside] = values
            arrays[name] = tuple(axes), whole[0] if self.times is None else whole
        return {
            name: Variable(along, values, {"units": u} if (u := unit_of(self.flow, name)) else {})
            for name, (along, values) in arrays.items()
        }

    def cells(self) -> Cells:
        """Those of the grid whose corners all lie in the fluid."""
        numbers = np.where(self.inside, self.inside.cumsum().reshape(self.inside.shape) - 1, -1)
        shifts = list(product([slice(None, -1), slice(1, None)], repeat=numbers.ndim))
        corners = np.column_stack([numbers[shifts[k]].ravel() for k in _CORNERS[: len(shifts)]])
        kind = "quad" if numbers.ndim == 2 else "hexahedron"
        return Cells(self.places, kind, corners[(corners >= 0).all(axis=1)])

    def snapshots(self) -> Iterator[tuple[float, dict[str, np.ndarray]]]:
        """Each time, with its fields as vectors and scalars."""
        groups = {
            "velocity": list(self.flow.form.components),
            "pressure": ["p"],
            "vorticity": [n for n in self.fields if n.startswith("vort") and "_std" not in n],
        }
        if "u_std" in self.fields:
            groups |= {f"{key}_std": [f"{n}_std" for n in names] for key, names in groups.items()}
        for index, time in enumerate([0.0] if self.times is None else self.times.tolist()):
            fields = {}
            for key, names in groups.items():
                block = np.column_stack([self.fields[name][index] for name in names])
                fields[self._label(key, names[0])] = block if names[1:] else block[:, 0]
            yield time, fields

    def _label(self, title: str, name: str) -> str:
        return f"{title} [{unit}]" if (unit := unit_of(self.flow, name)) else title


def _times(flow: Flow, t: Any) -> np.ndarray | None:
    """By default, as many as were read, up to a limit, and evenly over the stretches that were."""
    if flow.steady:
        return None
    if t is not None:
        return np.unique(Names(flow).seconds(t))
    spells = Names(flow).spells
    count, lengths = min(flow.summary.get("times", _SNAPSHOTS), _SNAPSHOTS), np.ptp(spells, axis=1)
    counts = np.maximum(np.round(count * lengths / (lengths.sum() or 1)), 1).astype(int)
    return np.concatenate([np.linspace(a, b, n) for (a, b), n in zip(spells, counts, strict=True)])
