"""What the peer scripts share: the command line, the cavity's points, and checkpoints."""

import argparse
import json
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

VISCOSITY = 0.01


@dataclass(frozen=True)
class Problem:
    """A tanh network and its loss, in which the readings have a weight of 1."""

    hidden: tuple[int, ...]
    physics: float  # weight of the equations
    walls: float  # weight of the boundary values; 0 is blind
    grid: int  # collocation points along a side
    crowding: float = 0.5  # of those points towards the sides
    corner: float = 0.15  # radius within which the equations fade at the lid's corners
    gain: float = 1.0  # scale of the first layer's starting weights

    def tables(self, readings: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """Each table of x, y, u, v to be fitted, with its weight."""
        return [(readings, 1.0), (boundary(), self.walls)] if self.walls else [(readings, 1.0)]


def arguments(description: str, modes: Iterable[str]) -> argparse.Namespace:
    """Parse the command line; the readings come back as rows of x, y, u, v."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("mode", choices=list(modes))
    parser.add_argument("readings", type=lambda path: np.loadtxt(path, delimiter=",", skiprows=1))
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def centres(count: int) -> np.ndarray:
    """The centres of equal cells of [0, 1]."""
    return (np.arange(count) + 0.5) / count


def interior(count: int, crowding: float) -> np.ndarray:
    """A count × count grid: even at a crowding of 0, and Chebyshev's at 1."""
    even = centres(count)
    line = (1 - crowding) * even + crowding * np.sin(np.pi * even / 2) ** 2
    return np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)


def boundary(count: int = 50) -> np.ndarray:
    """Rows of x, y, u, v, `count` on each side."""
    along, zero, one = centres(count), np.zeros(count), np.ones(count)
    sides = [(zero, along, zero), (one, along, zero), (along, zero, zero), (along, one, one)]
    return np.vstack([np.column_stack([*side, zero]) for side in sides])


def corner_fade(x, y, radius: float):
    """A weight that falls to zero at the lid's corners, where the equations are singular."""
    left, right = x**2 + (1 - y) ** 2, (1 - x) ** 2 + (1 - y) ** 2
    return left / (left + radius**2) * right / (right + radius**2)


def first_layers(hidden: tuple[int, ...], gain: float, seed: int) -> list[np.ndarray]:
    """Starting weights and biases of a tanh network from 2 (x, y) - 1 to (u, v, p)."""
    rng = np.random.default_rng(seed)
    layers = [
        (rng.normal(0, inputs**-0.5, (outputs, inputs)), rng.normal(0, 0.3, outputs))
        for inputs, outputs in pairwise((2, *hidden, 3))
    ]
    layers[0] = tuple(gain * part for part in layers[0])
    layers[-1] = tuple(0.01 * part for part in layers[-1])
    return [part for layer in layers for part in layer]


def checkpoint(weights: Iterable[ArrayLike]) -> None:
    """Print the clock and the weights and biases, layer by layer, then wait for a line of input.

    race.py scores the network during the wait, and charges the peer for none of it.
    """
    clock = time.monotonic()
    print("checkpoint", json.dumps([clock, [np.asarray(w).tolist() for w in weights]]), flush=True)
    sys.stdin.readline()
