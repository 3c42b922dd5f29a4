"""Tell spurious readings from the sound ones that a fit has yet to match.

A suspect misses the fit by more than noise would. It is cleared if the flow is so sharp there that
the network could be at fault, or if sound neighbours lead up to it in small steps: real flow is
continuous, while a spurious vector, or a patch of them, stands behind a jump.
"""

import math

import numpy as np

from flowmend.flow.neighbours import nearest

_SLIGHT = 0.02  # of the speed: a smaller miss is never called spurious
_REACH = 0.03  # of the domain: the farthest that the network may misplace a feature
_STEP = 0.6  # of a miss: the longest step to it from a neighbour's
_ALIKE = 2.5  # times the mean miss of the sound neighbours
_MOST_STEPS = 100
_FARTHEST = 100  # squared standard deviations, past which even a few readings convict
_JUMP = 0.15  # of the speed
_FEWEST, _MOST_ROWS, _LARGEST_PATCH = 200, 1_000_000, 2000  # rows, for the search for patches


def bar(scores: np.ndarray, parts: int, spare: float) -> float:
    """The squared standard score past which a reading is more likely spurious than noisy.

    The spurious are taken to be spread evenly, as densely as in a shell beyond the noise's reach.
    `parts` is the number of components, and `spare` the degrees of freedom behind the noise.
    """
    count = max(len(scores), 1)
    edge = 2 * math.log(10 * count) + 2 * (parts - 2)
    found = np.count_nonzero((scores > edge) & (scores < 4 * edge))
    shell = (edge / 2) ** (parts / 2) * (2**parts - 1) / math.gamma(parts / 2 + 1)
    level = 2 * math.log(count * shell / max(found - 2, 0.01 + (scores > 4 * edge).sum() / 100))
    freedom = max(0.5 * spare, 1.0)  # Student's tails, for a noise that is itself in doubt
    return min(freedom * math.expm1(level / freedom), _FARTHEST * max(3 / freedom, 1) ** 2)


def suspects(misses: np.ndarray, scores: np.ndarray, bar: float) -> np.ndarray:
    """The rows to be tried. `misses` is (rows, components), and zero where nothing was read."""
    rows = np.flatnonzero(scores > bar)
    return rows[np.linalg.norm(misses[rows], axis=1) > _SLIGHT]


def convicted(
    points: np.ndarray, fitted: np.ndarray, misses: np.ndarray, scores: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Those of the suspect `rows` that nothing clears."""
    around = _around(points, rows)
    sizes = np.linalg.norm(misses[rows], axis=1)

    def apart(values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(values[around] - values[rows, None], axis=2)

    changes = np.einsum("rnc,rc->rn", fitted[around] - fitted[rows, None], misses[rows])
    changes /= sizes[:, None]  # along the miss
    near = changes * _REACH / np.maximum(apart(points), _REACH)
    least, most = (np.sqrt(np.mean(part**2, axis=1)) for part in (0.3 * near, changes))
    # Where the network is at fault, it misses the neighbours too.
    unrest = np.maximum(scores[around].mean(axis=1) - 2 * misses.shape[1], 0) / scores[rows]
    guilty = np.zeros(len(points), dtype=bool)
    guilty[rows] = sizes > np.clip(15 * sizes * np.sqrt(unrest), least, most)

    leads = (apart(misses) < _STEP * sizes[:, None]) & (scores[around] > 3 + 3 * misses.shape[1])
    beside = np.linalg.norm(misses[around], axis=2)
    for _ in range(_MOST_STEPS):
        sound = ~guilty[around]
        alike = (sound * (_ALIKE * beside - sizes[:, None])).sum(axis=1) > 0
        cleared = guilty[rows] & (alike | (leads & sound).any(axis=1))
        if not cleared.any():
            break
        guilty[rows[cleared]] = False
    return rows[guilty[rows]]


def islands(points: np.ndarray, fitted: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """The rows of small patches that agree within themselves, and are ringed by a jump.

    A fit bends towards such a patch and so hides it. It must be left out before it can be tried.
    """
    sizes, none = np.linalg.norm(misses, axis=1), np.zeros(0, dtype=int)
    if not _FEWEST < len(points) <= _MOST_ROWS:
        return none

    def steps_from(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A jump shows both in the readings and in their misses, where the fit has no part."""
        around = _around(points, rows)
        steps = misses[around] - misses[rows, None]
        in_readings = steps + fitted[around] - fitted[rows, None]
        return around, np.linalg.norm([steps, in_readings], axis=3).min(axis=0)

    worst = np.argpartition(sizes, -_FEWEST // 2)[-_FEWEST // 2 :]
    steps, sizes = steps_from(worst)[1], sizes[worst, None]
    on_a_rim = ((steps < 0.4 * sizes).sum(axis=1) > 1) & (steps > np.maximum(sizes, _JUMP)).any(1)
    if not on_a_rim.any():
        return none
    from scipy.sparse import coo_array, csgraph

    around, steps = steps_from(np.arange(len(points)))
    jump = max(2 * np.median(steps), _JUMP)
    rows, sides = np.nonzero(steps < jump)
    links = coo_array((np.ones(len(rows)), (rows, around[rows, sides])), (len(points),) * 2)
    patch = csgraph.connected_components(links, directed=False)[1]
    rows, sides = np.nonzero(patch[around] != patch[:, None])
    members = np.bincount(patch)
    ringed = np.bincount(patch[rows], np.sign(steps[rows, sides] - 1.5 * jump), len(members)) > 0
    small = members <= min(len(points) / 20, _LARGEST_PATCH)
    # Where the readings fall apart into many pieces, they are too far apart to show a jump.
    return np.flatnonzero((ringed & small)[patch]) if members @ small < len(points) / 6 else none


def _around(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return nearest(points, rows, 8 if points.shape[1] == 2 else 12)
