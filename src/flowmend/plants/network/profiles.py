"""The weekly profile of each zone's demand, from its course through the history."""

import numpy as np

from flowmend.plants.network.model import Model


def profile_of(model: Model, clocks: list[float], means: np.ndarray) -> np.ndarray:
    """The model's own day, and what the history adds to it for every day, for weekends and for
    single days of the week, each as far as it stands out from chance."""
    slow, shapes = model.parts[-1], model.hydraulics.zones.shapes
    tides = [model.tide(clock) for clock in clocks]
    usual, sizes = (np.array(column) for column in zip(*tides, strict=True))
    trend = means[:, slow] - means[:, slow].mean(axis=0)
    drivers = usual + sizes * (means[:, model.parts[1]] + means[:, slow] - trend)
    slots, week = np.array([model.slot(clock) for clock in clocks]), np.arange(7 * shapes.shape[1])
    profile = np.tile(shapes.T, (7, 1))
    profile += (drivers - profile[slots]).mean(axis=0) * profile / _nonzero(profile.mean(axis=0))
    days, times = divmod(week, shapes.shape[1])
    for cells in (times, times + len(week) * (days >= 5), week):
        cells = np.unique(cells, return_inverse=True)[1]
        profile += _effects(cells[slots], drivers - profile[slots], cells.max() + 1)[cells]
    return profile


def _nonzero(means: np.ndarray) -> np.ndarray:
    return np.where(np.abs(means) > 1e-6, means, 1)


def _effects(cells: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """(size, drivers) the mean in each cell, shrunk by the share of it that is chance."""
    counts, means = np.bincount(cells, minlength=size)[:, None], np.zeros((size, values.shape[1]))
    np.add.at(means, cells, values)
    means /= np.maximum(counts, 1)
    several, freedom = counts[:, 0] > 1, len(cells) - np.count_nonzero(counts)
    if freedom < len(cells) / 4:
        return 0 * means
    within = ((values - means[cells]) ** 2).sum(axis=0) / freedom
    between = np.maximum((means[several] ** 2 - within / counts[several]).mean(axis=0), 0)
    return means * between / (between + within / np.maximum(counts, 1) + 1e-300)
