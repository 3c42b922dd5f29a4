"""A recipe's loss and its gradient: a sum of mean squares, in the case's own units."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from flowmend.flow import equations
from flowmend.flow.recipes.activations import SLOPES
from flowmend.flow.recipes.deep import Layers, Use, evaluate, with_inputs
from flowmend.flow.recipes.points import Points
from flowmend.flow.recipes.presets import Recipe

Unknowns = tuple[Layers, Any]  # and the viscosity, which stays at zero if it is given
_CHUNK = 256  # the most points at a time, so that their jets stay in the processor's cache
_LANES = 16  # numbers in a vector register


@dataclass(frozen=True)
class Loss:
    recipe: Recipe
    points: Points
    viscosity: float | None

    def start(self, random: np.random.Generator) -> Unknowns:
        recipe = self.recipe

        def layer(inputs: int, units: int) -> tuple[Any, Any]:
            weights = random.normal(0, np.sqrt(recipe.variance(inputs, units)), (units, inputs))
            return weights.astype("f4"), np.zeros((units, 1), "f4")

        def stack(*sizes: int) -> list[tuple[Any, Any]]:
            return [layer(*pair) for pair in pairwise(sizes)]

        layers = {"trunk": stack(len(self.points.inside), *recipe.trunk)}
        layers |= {name: stack(recipe.trunk[-1], *recipe.branch, 1) for name in recipe.outputs}
        return layers, np.float32(0)

    def layers(self, layers: Layers) -> Layers:
        """The layers, with the recipe's map of the inputs folded into the first."""
        if not self.recipe.unit_inputs:
            return layers
        inside = self.points.inside
        half = np.ptp(inside, axis=1) / 2
        gains = 1 / np.where(half > 0, half, 1)
        shifts = -(inside.min(axis=1) + half) * gains
        return with_inputs(layers, gains.astype("f4"), shifts.astype("f4"))

    def value_and_gradient(self, unknowns: Unknowns) -> tuple[jax.Array, Unknowns]:
        def add_chunk(total: Any, chunk: Any) -> Any:
            more = jax.value_and_grad(self._inside)(unknowns, *chunk)
            return jax.tree.map(jnp.add, total, more), None

        return jax.lax.scan(add_chunk, jax.value_and_grad(self._edge)(unknowns), self._chunks())[0]

    def _chunks(self) -> Any:
        """Points, readings, and the weight of each reading and of the equations, in equal parts."""
        points = self.points
        total = len(points.imposed)
        count = -(-total // _CHUNK)
        size = -(-total // (count * _LANES)) * _LANES

        def split(values: np.ndarray, mode: Any = "constant") -> np.ndarray:
            padded = np.pad(
                values, [(0, 0)] * (values.ndim - 1) + [(0, count * size - total)], mode
            )
            return np.stack(np.split(padded.astype("f4"), count, axis=-1))

        read = {name: np.isfinite(values) for name, values in points.readings.items()}
        return (
            split(points.inside, "edge"),
            {name: split(np.nan_to_num(values)) for name, values in points.readings.items()},
            {name: split(mask / mask.sum()) for name, mask in read.items()},
            split(points.imposed / points.imposed.sum()),
        )

    def _inside(self, unknowns: Unknowns, at: Any, readings: Any, shares: Any, imposed: Any) -> Any:
        def total(f: equations.Fields, viscosity: Any) -> Any:
            squares = sum(shares[c] * (f(c, "") - readings[c]) ** 2 for c in readings)
            if self.recipe.residuals:
                squares += imposed * sum(r**2 for r in self.recipe.residuals(f, viscosity))
            return squares

        return self._apply(unknowns, at, total).sum()

    def _edge(self, unknowns: Unknowns) -> Any:
        sides = self.points.sides
        if not sides:
            return jnp.float32(0)
        at = np.hstack([side.points for side in sides])
        ends = np.cumsum([0, *(side.points.shape[1] for side in sides)])

        def total(f: equations.Fields, viscosity: Any) -> Any:
            def on(rows: slice, field: str, by: str) -> Any:
                return jnp.broadcast_to(f(field, by), at.shape[1])[rows]

            return sum(
                jnp.sum(residual**2)
                for side, rows in zip(sides, pairwise(ends), strict=True)
                for residual in equations.condition(
                    side.kind, partial(on, slice(*rows)), viscosity, side.normals, side.given
                )
            )

        return self._apply(unknowns, jnp.asarray(at), total) / at.shape[1]

    def _apply(self, unknowns: Unknowns, at: Any, total: Any) -> Any:
        use: Use = partial(total, viscosity=self.viscosity or unknowns[1])
        return use(evaluate(self.layers(unknowns[0]), SLOPES[self.recipe.activation], at, use))
