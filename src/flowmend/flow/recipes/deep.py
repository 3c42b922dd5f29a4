"""A deep network: shared layers, then a branch for each output."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmend.flow import equations
from flowmend.flow.form import PLANE
from flowmend.flow.layer import FIELDS
from flowmend.flow.recipes.jets import SLOPES, Jet, Slopes, activate, closure

# "trunk" and each output have a list of layers, and a layer is its weights and a column of biases.
Layers = dict[str, list[tuple[Any, Any]]]
Use = Callable[[equations.Fields], Any]
INPUTS = "txy"  # of which a steady network has the last two
_BATCH = 1024  # points at a time


def evaluate(layers: Layers, slopes: Slopes, points: Any, use: Use) -> equations.Fields:
    """The fields at (inputs, n) points, with just the derivatives that `use` asks for.

    The equations need ∂²/∂x² and ∂²/∂y² only as a sum, so each is given as half the Laplacian.
    """
    inputs = INPUTS[-len(points) :]
    wanted: dict[str, set[str]] = {}

    def source(field: str, by: str) -> tuple[float, str, str]:
        factor, output, extra = 1.0, field, ""
        if field not in layers:
            factor, (output, along_x, along_y) = FIELDS[field]
            extra = "x" * along_x + "y" * along_y
        terms = ("xx", "yy") if by in ("xx", "yy") else (by,)
        return factor / len(terms), output, "+".join("".join(sorted(t + extra)) for t in terms)

    def note(field: str, by: str) -> float:
        if set(by) <= set(inputs):
            _, output, channel = source(field, by)
            wanted.setdefault(output, set()).add(channel)
        return 0.0

    def f(field: str, by: str) -> Any:
        if not set(by) <= set(inputs):
            return 0 * points[0]
        factor, output, channel = source(field, by)
        return factor * outputs[output][channel][0]

    def through(jet: Jet, hidden: Iterable[tuple[Any, Any]], channels: list[str]) -> Jet:
        for layer in hidden:
            z = _linear(jet, layer, channels)
            jet = activate(z, slopes(z[""]), channels)
        return jet

    use(note)
    seeds = dict(zip(inputs, np.eye(len(inputs), dtype=points.dtype)[..., None], strict=True))
    shared = through({"": points} | seeds, layers["trunk"], closure(set().union(*wanted.values())))
    outputs = {
        name: _linear(through(shared, layers[name][:-1], closure(some)), layers[name][-1], some)
        for name, some in wanted.items()
    }
    return f


def with_inputs(layers: Layers, gains: np.ndarray, shifts: np.ndarray) -> Layers:
    """The network that answers at x as this one does at gains · x + shifts."""
    (weights, biases), *rest = layers["trunk"]
    return layers | {"trunk": [(weights * gains, biases + weights @ shifts[:, None]), *rest]}


def _linear(jet: Jet, layer: tuple[Any, Any], channels: Iterable[str]) -> Jet:
    weights, biases = layer
    z = {channel: weights @ jet[channel] for channel in sorted(channels) if channel in jet}
    return z | {"": z[""] + biases} if "" in z else z


@dataclass(frozen=True, eq=False)
class DeepNetwork:
    """A trained recipe, in dimensionless form. It answers as `Network` does, with NumPy alone."""

    activation: str
    layers: Layers
    level: np.ndarray  # (2, n): times, and what is taken off the pressure at each
    form = PLANE

    def tensors(self) -> dict[str, np.ndarray]:
        return {"level": self.level} | {
            f"{self.activation}.{part}.{index}": np.hstack(layer)
            for part, layers in self.layers.items()
            for index, layer in enumerate(layers)
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> "DeepNetwork":
        layers: Layers = {}
        for name in sorted(tensors.keys() - {"level"}, key=lambda name: (len(name), name)):
            activation, part, _ = name.split(".")
            layers.setdefault(part, []).append((tensors[name][:, :-1], tensors[name][:, -1:]))
        return cls(activation, layers, tensors["level"])

    def fields(self, places: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        """u, v and p at each place and its time."""

        def values(f: equations.Fields) -> list[Any]:
            return [f(name, "") for name in FIELDS]

        result = np.empty((len(FIELDS), len(places)))
        for start in range(0, len(places), _BATCH):
            rows = slice(start, start + _BATCH)
            result[:, rows] = values(self._evaluate(places[rows], times[rows], values))
        fields = dict(zip(FIELDS, result, strict=True))
        return fields | {"p": fields["p"] - np.interp(times, *self.level)}

    def variances(self, places: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        """A recipe has no error bars."""
        return {name: np.full(len(places), np.nan) for name in FIELDS}

    def derivatives(self, places: np.ndarray, time: float | np.ndarray) -> equations.Fields:
        """The fields with every derivative that the momentum equations use."""
        return self._evaluate(places, time, lambda f: equations.momentum(f, 1.0))

    def _evaluate(self, places: np.ndarray, times: Any, use: Use) -> equations.Fields:
        inputs = self.layers["trunk"][0][0].shape[1]
        points = np.vstack([np.broadcast_to(times, len(places)), places.T])[-inputs:]
        return evaluate(self.layers, SLOPES[self.activation], points, use)
