"""The equations, linearised about the present flow, as constraints for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from flowmend.flow.terms import Term
from flowmend.flow.tiles import Tile, add_block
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
        overlap = modes[0].T @ modes[0] / len(modes[0])
        self._whiten = np.linalg.inv(np.linalg.cholesky(overlap))
        self._pressure_load = overlap @ weights[0] * pressure_precision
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
        mix = self._whiten.T if self._unknowns.whole else np.ones((1, 1))
        response = np.tensordot(mix, self._root.T @ self._couplings[..., : len(covariance)], 1)
        spread = response.reshape(-1, len(covariance)) @ self._device.root(covariance).T
        return self._device.gram(spread) + np.kron(mix @ mix.T, self._device.gram(self._root.T))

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
        pressure = -self._whiten.T @ self._whiten @ (pull @ self._root.T @ self._root)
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
        parts = (term.features[key].gathered(field) for (term, key), field in fields.items())
        return sum(parts, np.zeros(self._unknowns.shape[1:]))

    def _add_gram(self, gram: np.ndarray, first: int, stride: int) -> None:
        """JᵀJ over the channels, with each place at one instant: first + stride × its number."""
        units = self._unknowns.units
        for (tile, channels), rows in self._groups.items():
            blocks = [{k: row.term.features[k].blocks[tile] for k, _ in row.slopes} for row in rows]
            sizes = [next(iter(block.values()))[1].shape for block in blocks]
            ends = np.cumsum([size[1] for size in sizes])
            jacobian = np.zeros((len(channels), sizes[0][0], ends[-1]))
            for row, block, (height, size), end in zip(rows, blocks, sizes, ends, strict=True):
                for (key, order), slope in row.slopes.items():
                    held, features = block[key]
                    places = np.arange(slope.shape[1])[held]
                    factors = slope[(first + stride * places) % len(slope), places]
                    part = jacobian[channels.index((key[0], order)), :, end - size : end]
                    for top in range(0, height, 32):  # few enough rows to stay in the cache
                        part[top : top + 32] += features[top : top + 32] * factors
            own = self._device.gram(jacobian.reshape(-1, ends[-1]))
            add_block(gram, own, tile, [self._channels.index(c) * units for c in channels])

    @cached_property
    def _groups(self) -> dict[tuple[Tile, tuple[Channel, ...]], list[Rows]]:
        """The rows, by tile and by the channels that they touch. With two heads, parting the
        channels does not pay."""
        groups: dict[tuple[Tile, tuple[Channel, ...]], list[Rows]] = {}
        few = len(self._unknowns.all_heads) == 2
        for row in self._rows:
            touched = {(key[0], order) for key, order in row.slopes}
            channels = tuple(channel for channel in self._channels if few or channel in touched)
            for tile in next(iter(row.term.features.values())).blocks:
                groups.setdefault((tile, channels), []).append(row)
        return groups

    def _whole(self) -> np.ndarray:
        modes, unknowns = self._modes, self._unknowns
        size, first = len(self._channels) * unknowns.units, int(unknowns.eliminates_pressure)
        by_viscosity = self._gather([row.by_viscosity for row in self._rows], unknowns.all_heads)
        count = len(by_viscosity) - len(unknowns)  # of the eliminated weights
        if len(modes) == 1:  # a steady flow, whose one mode is one
            self._add_gram(gram := np.zeros((size + 1, size + 1)), 0, 0)
            gram[-1] = gram[:, -1] = by_viscosity
            own, couplings, rest = gram[:count, :count], gram[:count, count:], gram[count:, count:]
            return self._eliminated(own, couplings[None], rest) if count else gram
        grams = np.zeros((len(modes[0]), size, size))
        for instant, gram in enumerate(grams):
            self._add_gram(gram, instant, 0)

        def folded(these: list[Channel], times: list[np.ndarray], out: np.ndarray) -> None:
            def moments(a: int, b: int) -> np.ndarray:
                return times[a][:, :, None] * modes[b][:, None, :]

            self._fold(grams, self._channels, these, self._channels[first:], moments, out)

        rest, couplings = np.zeros((len(unknowns),) * 2), np.zeros((count, len(unknowns)))
        folded(self._channels[first:], modes, rest[:-1, :-1])
        rest[-1] = rest[:, -1] = by_viscosity[count:]
        if not count:
            return rest
        # The pressure's own matrix is the same at each instant, so orthonormal modes part it.
        folded(self._channels[:1], [modes[0] @ self._whiten.T], couplings[:, :-1])
        couplings[:, -1] = (self._whiten @ by_viscosity[:count].reshape(unknowns.modes, -1)).ravel()
        own = grams[:, : unknowns.units, : unknowns.units].sum(axis=0)
        return self._eliminated(own, couplings.reshape(unknowns.modes, len(own), -1), rest)

    def _by_mode(self) -> list[np.ndarray]:
        """Each mode's block, as though the flow's variation were unrelated to the mode's."""
        modes, unknowns, instants = self._modes, self._unknowns, len(self._modes[0])
        channels, units = self._channels, unknowns.units
        gram = np.zeros((len(channels) * units,) * 2)
        self._add_gram(gram, 0, 7)
        self._add_gram(gram, instants // 2, 11)
        gram *= instants / 2
        if unknowns.eliminates_pressure:
            parts = gram[:units, :units], gram[None, :units, units:], gram[units:, units:]
            gram, channels = self._eliminated(*parts), channels[1:]
        means = np.einsum("ajk,bjk->kab", modes, modes)[..., None, None, None] / instants
        blocks = [np.zeros((len(unknowns.heads) * units,) * 2) for _ in means]
        for mean, block in zip(means, blocks, strict=True):
            self._fold(gram[None], channels, channels, channels, lambda *at, m=mean: m[at], block)
        last = self._times(unknowns.vector_of(np.zeros(unknowns.shape), 1.0))[-1]
        return [*blocks, np.array([[last]])]

    def _fold(
        self,
        grams: np.ndarray,
        channels: list[Channel],
        down: list[Channel],
        across: list[Channel],
        moments: Any,
        out: np.ndarray,
    ) -> None:
        """Add, for some pairs of the channels of `grams`, Σ over instants of (their modes'
        products) ⊗ (their Gram matrix in space)."""
        units, modes = self._unknowns.units, moments(0, 0).shape[1]
        grams = grams.reshape(len(grams), len(channels), units, len(channels), units)
        out = out.reshape(-1, modes, units, out.shape[1] // (modes * units), modes, units)
        for (head, order), (other, its) in product(down, across):
            pair = grams[:, channels.index((head, order)), :, channels.index((other, its))]
            part = np.tensordot(moments(order, its), pair, axes=(0, 0))
            out[down.index((head, 0)), :, :, across.index((other, 0))] += part.swapaxes(1, 2)

    def _eliminated(self, own: np.ndarray, couplings: np.ndarray, rest: np.ndarray) -> np.ndarray:
        np.fill_diagonal(own, own.diagonal() + self._precision)
        reduced, self._root, self._couplings = self._device.eliminate(own, couplings, rest)
        return reduced
