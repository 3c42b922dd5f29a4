"""Where a recipe's loss is taken, in the case's own units, with pressure over density."""

from dataclasses import dataclass

import numpy as np
import shapely

from flowmend.case import Boundary, Domain
from flowmend.errors import InputError
from flowmend.flow.layer import FIELDS
from flowmend.flow.problem import Problem
from flowmend.flow.recipes.presets import Recipe

_EDGE_POINTS = 200  # round the whole edge


@dataclass(frozen=True)
class Side:
    kind: str
    points: np.ndarray  # (inputs, n)
    normals: np.ndarray  # (2, n), out of the fluid
    given: np.ndarray  # (components, n)


@dataclass(frozen=True)
class Points:
    """The readings and the equations' points in one table, so that a shared point counts once."""

    inside: np.ndarray  # (inputs, n): t if it varies, from the first reading on; x; y
    readings: dict[str, np.ndarray]  # NaN where there is none
    imposed: np.ndarray  # whether the equations hold at each point
    sides: list[Side]
    rows: int  # of readings

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe, random: np.random.Generator) -> "Points":
        columns, scales = dict(problem.columns), problem.scales
        span = None
        if "t" in columns:
            if recipe.grid:
                raise InputError(
                    f"{problem.readings.name}: column t varies, and the recipe {recipe.name} is "
                    "for steady flow. Choose b-pinn or b-dnn, or keep the rows of one instant."
                )
            columns["t"] = columns["t"] - scales.start
            span = columns["t"].max()
        if "p" in columns:
            columns["p"] = columns["p"] / scales.density
        rows = len(columns["x"])
        if recipe.subsample and rows > recipe.subsample:
            chosen, rows = random.choice(rows, recipe.subsample, replace=False), recipe.subsample
            columns = {name: values[chosen] for name, values in columns.items()}
        inside = np.array([columns[name] for name in "txy" if name in columns])
        imposed = np.ones(rows, dtype=bool)
        if recipe.grid and recipe.residuals:
            nodes = grid(problem.domain, recipe.grid, inside) @ [1, 1j]
            shared, _, first = np.intersect1d(nodes, [1, 1j] @ inside, return_indices=True)
            unread = np.setdiff1d(nodes, shared)
            inside = np.hstack([inside, [unread.real, unread.imag]])
            imposed = np.r_[np.isin(np.arange(rows), first), np.ones(len(unread), dtype=bool)]
        readings = {
            name: np.r_[columns[name], np.full(len(imposed) - rows, np.nan)]
            for name in FIELDS
            if name in columns and np.isfinite(columns[name]).any()
        }
        sides = [_side(boundary, problem, span, random) for boundary in problem.boundaries]
        return cls(inside, readings, imposed, sides, rows)


def grid(domain: Domain, count: int, read: np.ndarray | None = None) -> np.ndarray:
    """The places in the fluid of a count × count grid: the readings' own, if they lie on one."""
    lines = [low + (np.arange(count) + 0.5) * (high - low) / count for low, high in domain.bounds]
    if read is not None and all(len(np.unique(axis)) == count for axis in read):
        own = [np.unique(axis) for axis in read]
        if all(np.abs(a - b).max() < b[1] - b[0] for a, b in zip(own, lines, strict=True)):
            lines = own
    nodes = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    inside = nodes[domain.contains(nodes)]
    return inside if len(inside) else domain.rings[0]


def _side(
    boundary: Boundary, problem: Problem, span: float | None, random: np.random.Generator
) -> Side:
    line = shapely.LineString(boundary.path)
    count = max(round(_EDGE_POINTS * line.length / problem.domain.shape.length), 2)
    shares = (np.arange(count) + 0.5) / count
    places, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(line, s, normalized=True))
        for s in (shares, shares + 1e-6)
    )
    dx, dy = (ahead - places).T
    given = np.zeros((1, count)) if boundary.kind == "outflow" else boundary.values(places).T
    if boundary.kind == "pressure":
        given = given / problem.scales.density
    points = places.T if span is None else np.vstack([random.uniform(0, span, count), places.T])
    normals = np.array([dy, -dx]) / np.hypot(dx, dy)
    return Side(boundary.kind, *(part.astype("f4") for part in (points, normals, given)))
