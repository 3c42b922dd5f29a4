"""How the variance of one column's noise differs from reading to reading.

The estimates take squared residuals, and are deaf to a minority of gross ones.
"""

import numpy as np

from flowmend.flow.neighbours import nearest

FEW = 30  # readings, too few to show the shape of their noise
_MEDIAN = 0.4549  # of a squared standard normal
_CLIP, _CLIPPED_MEAN = 9.0, 0.995  # squared standard scores are cut off here, and their mean then
_FEWEST = 6  # readings that can show a group's noise
_WIDEST = 1e6  # the ratio of variances


def is_plain(squares: np.ndarray) -> bool:
    """Whether they could be Gaussian noise of one level, by their kurtosis and their largest.

    A few cannot show that.
    """
    count, mean = len(squares), squares.sum() / max(len(squares), 1)
    return count > FEW and bool(
        squares @ squares / count <= (3 + 3 * np.sqrt(24 / count)) * mean**2
        and squares.max() <= 2 * np.log(300 * count) * mean
    )


def is_white(points: np.ndarray, misses: np.ndarray) -> bool:
    """Whether the largest of the misses (rows, components) are unrelated to their neighbours."""
    count = min(len(points) // 10, 300)
    rows = np.argpartition((misses**2).sum(axis=1), -count)[-count:]
    own, beside = misses[rows, None], misses[nearest(points, rows, 4)]
    return bool(np.sum(own * beside) < 0.2 * np.sqrt(4 * np.sum(own**2) * np.sum(beside**2)))


def level_of(squares: np.ndarray) -> float:
    """The variance that they share."""
    return float(_levels(squares, np.zeros(len(squares), dtype=np.int16), 1)[0])


def by_group(squares: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each group's variance over the usual one, as far as they differ by more than chance."""
    sizes = np.bincount(groups, minlength=count)
    told = sizes >= _FEWEST
    if told.sum() < 2:
        return np.ones(count)
    logs = np.log(_levels(squares, groups, count)[told])
    logs -= np.average(logs, weights=sizes[told])
    doubts = 3 / (sizes[told] - 2)
    freedom = len(logs) - 1
    if np.sum(logs**2 / doubts) < freedom + 3 * np.sqrt(2 * freedom) + 6:
        return np.ones(count)
    between = max(np.mean(logs**2 - doubts), doubts.min())
    result = np.ones(count)
    result[told] = np.exp(logs * between / (between + doubts))
    return np.clip(result, _WIDEST**-0.5, _WIDEST**0.5)


def by_causes(squares: np.ndarray, causes: np.ndarray) -> np.ndarray:
    """The shares, none negative, in which the rows of `causes` add up to the variance."""
    shares = level_of(squares) / len(causes) / np.maximum(causes.mean(axis=1), 1e-100)
    for _ in range(12):  # multiplicative steps up the likelihood
        precisions = 1 / (shares @ causes + 1e-100)
        scores = np.minimum(squares * precisions, _CLIP)
        shares *= (causes @ (scores * precisions) + 1e-100) / (causes @ precisions + 1e-100)
    return shares


def _levels(squares: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each group's variance: by its median, and then by a clipped mean."""
    sizes = np.bincount(groups, minlength=count)
    order = np.argsort(squares)
    order = order[np.argsort(groups[order], kind="stable")]
    middles = np.minimum(np.cumsum(sizes) - (sizes + 1) // 2, len(order) - 1)
    levels = squares[order[middles]] / _MEDIAN
    clipped = np.bincount(groups, np.minimum(squares, _CLIP * levels[groups]), count)
    return clipped / np.maximum(sizes, 1) / _CLIPPED_MEAN + 1e-30
