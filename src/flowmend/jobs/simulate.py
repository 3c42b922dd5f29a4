"""Solve a case by finite elements, and write the flow as a grid or as sensors would read it."""

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from threadpoolctl import threadpool_limits

from flowmend.errors import InputError
from flowmend.files import PathLike, refuse_to_replace
from flowmend.readings import read_points
from flowmend.reference import Problem, Simulation
from flowmend.reference.export import writer
from flowmend.reference.simulation import Places

_MAX_SENSORS = 1_000_000


def simulate(
    case: PathLike | Mapping[str, Any],
    out: PathLike | Sequence[PathLike] = (),
    *,
    reynolds: float | None = None,
    walls: bool = False,
    sensors: Any = None,
    noise: float = 0.0,
    seed: int | None = None,
    **settings: Any,
) -> Simulation:
    """Solve `case`: "cavity", "cylinder", a case file or a mapping of its keys.

    Args:
        out: files to write, each ending in .csv, .nc or .pvd.
        reynolds: a preset's Reynolds number; 100 by default.
        walls: no-slip sides for the cylinder's channel, in place of slip.
        sensors: places to read in place of the grid: a file, table or array with x and y,
            or a number of random places.
        noise: the deviation of Gaussian noise, as a fraction of each field's own.
        seed: for the noise and the random places; the case's by default.
        settings: keys of the case's [simulate] table, which they override.
    """
    paths = [Path(out)] if isinstance(out, str | os.PathLike) else [Path(path) for path in out]
    writers = [writer(path) for path in paths]
    refuse_to_replace(paths, [sensors])
    problem = Problem(case, reynolds=reynolds, walls=walls, **settings)
    seed = problem.case.seed if seed is None else seed
    if not (0 <= noise < math.inf and seed >= 0):
        raise InputError(f"The noise is {noise} and the seed is {seed}. Give each as 0 or more.")
    chosen = None if sensors is None else Places(_sensors(problem, sensors, seed))

    # Sparse solves gain nothing from threads, and lose much when they share the cores.
    with threadpool_limits(1), Console(stderr=True).status("Meshing") as status:
        steady = problem.lasting(status.update)
        places = chosen or Places.grid(problem, timed=steady is None)
        if steady is None:
            places.check_size(problem.settings.snapshots)
            states, period = problem.series(status.update)
            times = np.round(np.arange(len(states)) * problem.interval, 12)
        else:
            states, period, times = steady[None], None, None
        simulation = Simulation(problem, states, times, period, places, noise, seed)
        status.update("Writing")
        for path, write in zip(paths, writers, strict=True):
            write(simulation, path)
    return simulation


def _sensors(problem: Problem, sensors: Any, seed: int) -> np.ndarray:
    if isinstance(sensors, Integral):
        return _scattered(problem, int(sensors), seed)
    points = read_points(sensors)
    xy = np.column_stack([points.columns["x"], points.columns["y"]])
    for row in np.flatnonzero(~problem.domain.contains(xy)):
        raise InputError(
            f"{points.name}: sensor {row + 1}, at ({xy[row, 0]:g}, {xy[row, 1]:g}), is not in the "
            f"fluid of {problem.case.name}. Move it, or check its unit."
        )
    return xy[np.sort(np.unique(xy, axis=0, return_index=True)[1])]


def _scattered(problem: Problem, count: int, seed: int) -> np.ndarray:
    """Places drawn evenly from the fluid in the window."""
    share = problem.window.intersection(problem.domain.shape).area / problem.window.area
    if not (0 < count <= _MAX_SENSORS and share):
        raise InputError(
            f"{count:,} sensors cannot be placed. Ask for 1 to {_MAX_SENSORS:,}, "
            "in a window that holds fluid."
        )
    random = np.random.default_rng([seed, 1])  # a stream apart from the noise's
    xy = np.empty((0, 2))
    while len(xy) < count:
        drawn = random.uniform(problem.window.bounds[:2], problem.window.bounds[2:], (100_000, 2))
        xy = np.vstack([xy, drawn[problem.domain.contains(drawn)]])
    return xy[:count]
