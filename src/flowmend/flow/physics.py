"""The equations, linearised about the present flow, as constraints for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from flowmend.flow.terms import Term
from flowmend.flow.unknowns import Unknowns
from flowmend.solve.device import Device
from flowmend.solve.gauss_newton import Squares

Channel = tuple[str, int]  # a head, and its order in time
Values = list[np.ndarray]  # for each set of rows, (instants, places)


@dataclass(frozen=True)
class Rows:
    """One weighted residual of a term, at all its places and instants."""

    term: Term
    value: np.ndarray
    slopes: dict[Any, np.ndarray]
    by_viscosity: np.ndarray


class Physics:
    """The Jacobian is never stored: it is the terms' features times the rows' slopes."""

    def __init__(
        self,
        rows: Sequence[Rows],
        modes: list[np.ndarray],
        weights: np.ndarray,
        pressure_precision: np.ndarray,
        unknowns: Unknowns,
        device: Device,
    ) -> None:
        self._rows, self._modes, self._unknowns, self._device = rows, modes, unknowns, device
        self._precision = pressure_precision
        self._overlap = modes[0].T @ modes[0] / len(modes[0])
        self._pressure_load = self._overlap @ weights[0] * pressure_precision
        self._channels = [(head, 0) for head in unknowns.all_heads]
        self._channels += sorted({(k[0], n) for row in rows for k, n in row.slopes if n})
        self._values = [row.value for row in rows]
        self._blocks = [self._whole()] if unknowns.whole else self._by_mode()

    def squares(self) -> Squares:
        gradient = self._gather(self._settled(self._values, self._pressure_load)[1])
        times = self._blocks[0].dot if self._unknowns.whole else self._times
        return Squares(gradient, times, self._blocks)

    def outcome(self, step: np.ndarray) -> tuple[np.ndarray, Values]:
        """The change in all weights that a step brings, and the residuals that it foresees."""
        return self._completed(step, self._values, self._pressure_load)

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, Any]:
        """The gradient under random residuals, and the function that completes a step for them."""
        noise = [random.standard_normal(value.shape) for value in self._values]
        load = np.sqrt(self._precision) * random.standard_normal(self._pressure_load.shape)
        gradient = self._gather(self._settled(noise, load)[1])
        return gradient, lambda step: self._completed(step, noise, load)[0]

    def pressure_covariance(self, covariance: np.ndarray) -> np.ndarray:
        """Of the eliminated weights, given that of a block."""
        response = self._root.T @ self._coupling[:, : len(covariance)]
        spread = response @ self._device.root(covariance).T
        return self._device.gram(np.hstack([self._root.T, spread]))

    def _times(self, step: np.ndarray) -> np.ndarray:
        return self._gather(self._settled(self._spread(step), 0.0)[1])

    def _completed(self, step: np.ndarray, values: Values, load: Any) -> tuple[np.ndarray, Values]:
        moved = [value + change for value, change in zip(values, self._spread(step), strict=True)]
        pressure, left = self._settled(moved, load)
        change = self._unknowns.weights_of(step)
        change[0] += pressure
        return change, left

    def _settled(self, values: Values, load: Any) -> tuple[Any, Values]:
        """The change in eliminated weights that best cancels residuals, and what it leaves."""
        if not self._unknowns.eliminates_pressure:
            return 0.0, values
        pull = self._backward("p", values) + load
        pressure = -(pull.reshape(-1, len(self._root)) @ self._root.T @ self._root)
        if not self._unknowns.whole:
            pressure = np.linalg.solve(self._overlap, pressure)
        pressure = pressure.reshape(pull.shape)
        return pressure, [a + b for a, b in zip(values, self._forward("p", pressure), strict=True)]

    def _spread(self, step: np.ndarray) -> Values:
        heads = self._unknowns.heads
        weights = self._unknowns.weights_of(step)[-len(heads) :]
        parts = [self._forward(*pair) for pair in zip(heads, weights, strict=True)]
        return [
            sum(changes, row.by_viscosity * step[-1])
            for row, *changes in zip(self._rows, *parts, strict=True)
        ]

    def _gather(self, values: Values, heads: Sequence[str] = ()) -> np.ndarray:
        weights = [self._backward(head, values) for head in heads or self._unknowns.heads]
        pairs = zip(self._rows, values, strict=True)
        return np.append(weights, sum(np.vdot(row.by_viscosity, value) for row, value in pairs))

    def _forward(self, head: str, weights: np.ndarray) -> Values:
        fields: dict[Any, np.ndarray] = {}
        result = []
        for row in self._rows:
            total = np.zeros(row.value.shape)
            for (key, order), slope in row.slopes.items():
                if key[0] == head:
                    if (row.term, key) not in fields:
                        fields[row.term, key] = weights @ row.term.features[key]
                    total += slope * (self._modes[order] @ fields[row.term, key])
            result.append(total)
        return result

    def _backward(self, head: str, values: Values) -> np.ndarray:
        fields: dict[Any, np.ndarray] = {}
        for row, value in zip(self._rows, values, strict=True):
            for (key, order), slope in row.slopes.items():
                if key[0] == head:
                    part = self._modes[order].T @ (slope * value)
                    fields[row.term, key] = fields.get((row.term, key), 0) + part
        parts = (field @ term.features[key].T for (term, key), field in fields.items())
        return sum(parts, np.zeros(self._unknowns.shape[1:]))

    def _gram(self, first: int, stride: int) -> np.ndarray:
        """JᵀJ over the channels, with each place at one instant: first + stride × its number."""
        units, count = self._unknowns.units, len(self._channels)
        gram = np.zeros((count, units, count, units))
        for channels, rows in self._groups.items():
            counts = [row.value.shape[1] for row in rows]
            jacobian = np.zeros((len(channels), units, sum(counts)))
            for row, size, end in zip(rows, counts, np.cumsum(counts), strict=True):
                at = (first + stride * np.arange(size)) % len(row.value), np.arange(size)
                for (key, order), slope in row.slopes.items():
                    part = jacobian[channels.index((key[0], order)), :, end - size : end]
                    for top in range(0, units, 32):  # few enough rows to stay in the cache
                        part[top : top + 32] += row.term.features[key][top : top + 32] * slope[at]
            own = self._device.gram(jacobian.reshape(-1, sum(counts)))
            if len(self._groups) == 1 and len(channels) == count:
                return own
            own = own.reshape(jacobian.shape[:2] * 2)
            for (c, one), (d, other) in product(enumerate(channels), repeat=2):
                gram[self._channels.index(one), :, self._channels.index(other)] += own[c, :, d]
        return gram.reshape(count * units, -1)

    @cached_property
    def _groups(self) -> dict[tuple[Channel, ...], list[Rows]]:
        """The rows, by the channels that they touch. With two heads, parting them does not pay."""
        groups: dict[tuple[Channel, ...], list[Rows]] = {}
        few = len(self._unknowns.all_heads) == 2
        for row in self._rows:
            touched = {(key[0], order) for key, order in row.slopes}
            channels = tuple(channel for channel in self._channels if few or channel in touched)
            groups.setdefault(channels, []).append(row)
        return groups

    def _folded(self, grams: np.ndarray, channels: list[Channel], moments: Any) -> np.ndarray:
        """Σ over instants of (the channels' modes' products) ⊗ (their Gram matrix in space)."""
        heads, units = [head for head, order in channels if not order], self._unknowns.units
        grams = grams.reshape(len(grams), len(channels), units, len(channels), units)
        modes = moments(0, 0).shape[1]
        matrix = np.zeros((len(heads), modes, units) * 2)
        for (c, (head, order)), (d, (other, its)) in product(enumerate(channels), repeat=2):
            part = np.tensordot(moments(order, its), grams[:, c, :, d], axes=(0, 0))
            matrix[heads.index(head), :, :, heads.index(other)] += part.swapaxes(1, 2)
        return matrix.reshape(len(heads) * modes * units, -1)

    def _whole(self) -> np.ndarray:
        modes, unknowns = self._modes, self._unknowns
        grams = np.array([self._gram(instant, 0) for instant in range(len(modes[0]))])
        matrix = self._folded(
            grams, self._channels, lambda a, b: modes[a][:, :, None] * modes[b][:, None, :]
        )
        matrix = np.pad(matrix, (0, 1))
        matrix[-1] = matrix[:, -1] = self._gather(
            [row.by_viscosity for row in self._rows], unknowns.all_heads
        )
        if not unknowns.eliminates_pressure:
            return matrix
        return self._eliminated(matrix, np.kron(self._overlap, np.diag(self._precision)))

    def _by_mode(self) -> list[np.ndarray]:
        """Each mode's block, as though the flow's variation were unrelated to the mode's."""
        modes, unknowns, instants = self._modes, self._unknowns, len(self._modes[0])
        gram = (self._gram(0, 7) + self._gram(instants // 2, 11)) * (instants / 2)
        channels = self._channels
        if unknowns.eliminates_pressure:
            gram, channels = self._eliminated(gram, np.diag(self._precision)), channels[1:]
        means = np.einsum("ajk,bjk->kab", modes, modes)[..., None, None, None] / instants
        blocks = [self._folded(gram[None], channels, lambda a, b, m=m: m[a, b]) for m in means]
        last = self._times(unknowns.vector_of(np.zeros(unknowns.shape), 1.0))[-1]
        return [*blocks, np.array([[last]])]

    def _eliminated(self, matrix: np.ndarray, prior: np.ndarray) -> np.ndarray:
        matrix[: len(prior), : len(prior)] += prior
        reduced, self._root, self._coupling = self._device.eliminate(matrix, len(prior))
        return reduced
