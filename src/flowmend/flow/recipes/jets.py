"""Derivatives carried forward through a network's layers, in NumPy or JAX.

A jet maps each channel to a (units, points) array. The channel "" is the value, "xy" is ∂²/∂x∂y,
and "xx+yy" is a sum of derivatives, which costs no more than one.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import add, mul
from typing import Any

import numpy as np

Jet = dict[str, Any]
Slopes = Callable[[Any], Sequence[Any]]  # an activation and its first few derivatives


def sine_slopes(sin: Any, cos: Any) -> Sequence[Any]:
    return sin, cos, -sin, -cos


def tanh_slopes(tanh: Any) -> Sequence[Any]:
    slope = 1 - tanh * tanh
    return tanh, slope, -2 * tanh * slope, slope * (4 - 6 * slope)


SLOPES: dict[str, Slopes] = {
    "sin": lambda z: sine_slopes(np.sin(z), np.cos(z)),
    "tanh": lambda z: tanh_slopes(np.tanh(z)),
}


def closure(channels: Iterable[str]) -> list[str]:
    """These channels, and the lower ones that the chain rule needs for them."""
    found = {"", *channels}
    for by in [by for channel in found for by in channel.split("+")]:
        found |= {"".join(part) for size in range(len(by)) for part in combinations(by, size)}
    return sorted(found)


def activate(z: Jet, slopes: Sequence[Any], channels: Iterable[str]) -> Jet:
    """Faà di Bruno's formula. A channel that `z` lacks is zero."""
    jet = {"": slopes[0]}
    for channel in filter(None, channels):
        products: Counter[tuple[str, ...]] = Counter([(channel,)])
        for by in channel.split("+"):
            products.update(blocks for blocks in _partitions(by) if len(blocks) > 1)
        orders: dict[int, list[Any]] = {}
        for blocks, count in products.items():
            if all(block in z for block in blocks):
                product = reduce(mul, (z[block] for block in blocks))
                orders.setdefault(len(blocks), []).append(count * product)
        if orders:
            jet[channel] = reduce(add, (slopes[k] * reduce(add, orders[k]) for k in orders))
    return jet


def _partitions(by: str) -> Iterator[tuple[str, ...]]:
    """Every way to split the letters into blocks."""
    if not by:
        yield ()
        return
    for blocks in _partitions(by[1:]):
        yield tuple(sorted((by[0], *blocks)))
        for index, block in enumerate(blocks):
            yield tuple(sorted((*blocks[:index], by[0] + block, *blocks[index + 1 :])))
