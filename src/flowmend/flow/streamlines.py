"""What the boundaries say of the stream function: it is level along a wall, and steps by the flow
through an inlet.

Velocities at the wall say the same, but along a narrow channel their slightest errors add up.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flowmend.case import Boundary
from flowmend.flow.edges import Along, Edges
from flowmend.flow.lattice import Lattice


class Stretch(NamedTuple):
    start: tuple[float, ...]
    end: tuple[float, ...]
    outflow: float
    wall: Along | None  # its points, if no fluid crosses it anywhere


def streamlines(edges: Edges, lattice: Lattice) -> Iterator[tuple[np.ndarray, ...]]:
    """For each run of joined stretches: places on its walls, the length that each stands for, and
    the flow that has left the fluid before each."""
    found = (_stretch(boundary, edges, lattice) for boundary in (*edges.boundaries, *edges.axis))
    left = {stretch.start: stretch for stretch in found if stretch}
    while left:
        ends = {stretch.end for stretch in left.values()}
        at, flow, walls = next((start for start in left if start not in ends), min(left)), 0.0, []
        while stretch := left.pop(at, None):
            if wall := stretch.wall:
                walls.append((wall.places, wall.lengths, np.full(len(wall.places), flow)))
            at, flow = stretch.end, flow + stretch.outflow
        if walls:
            yield tuple(np.concatenate(part) for part in zip(*walls, strict=True))


def _stretch(boundary: Boundary, edges: Edges, lattice: Lattice) -> Stretch | None:
    start, end = (tuple(boundary.path[index]) for index in (0, -1))
    if boundary.kind == "flow_rate":
        return Stretch(start, end, -edges.flow_rate(boundary), None)
    if boundary.kind == "velocity":
        rim = edges.along(boundary, lattice, density=20)
        parts = edges.given(boundary, rim.places)[:2] * rim.normals
        across = np.where(np.abs(rim.normals) < 1e-9, 0, parts).sum(axis=0)
        if np.isnan(across).any():
            return None
        if np.abs(across).max() > 1e-9:
            return Stretch(start, end, across @ (rim.lengths * edges.girths(rim.places)), None)
    elif boundary.kind != "slip":
        return None
    return Stretch(start, end, 0.0, edges.along(boundary, lattice))
