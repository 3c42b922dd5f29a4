"""Follow turbulent frames beyond the network, and fill their gaps.

Turbulence has more modes in time than a network can hold, but it is smooth over a few cells and
is carried along by the mean flow. So a frame is foreseen from its two neighbours, moved with that
flow, and what this misses is kriged. Arrays are (frames, x, y), or have the components in front.
"""

from itertools import product

import numpy as np
from scipy import ndimage

from flowmend.flow.correlation import Grid
from flowmend.flow.detail import Detail
from flowmend.flow.network import Network
from flowmend.flow.worth import Worth

_MOST_VALUES = 20_000_000  # of a component
_LONGEST_SIDE = 600
_CLEAR = 4  # times the variance of the noise, that the network's misfit must pass
_NEIGHBOURHOOD = 3  # cells, over which the flow's statistics are taken as alike
_TRIAL_VALUES = 80_000
_PATCH = 7  # cells along a side of the gaps that are cut to tune the kriging
_STEPS = 40


def detail_of(worth: Worth, network: Network, misfit: float) -> tuple[Detail, float] | None:
    """The detail and the variance of the noise, if frames show flow that the network misses."""
    ledger, noise = worth.ledger, worth.overlap[1]
    names = list(network.form.components)
    if ledger.places.shape[1] > 2 or set(names) - set(ledger.names):
        return None
    if not 0 < _CLEAR * noise < misfit:
        return None
    grid = Grid.of(ledger.axes, ledger.time, len(ledger.times), every=True)
    if not grid or np.prod(grid.shape) > _MOST_VALUES or max(grid.shape[1:]) > _LONGEST_SIDE:
        return None
    read = np.full((len(names), *grid.shape), np.nan, dtype=np.float32)
    for field, name in zip(read, names, strict=True):
        field[grid.cells] = np.where(worth.sound("velocity"), ledger.values(name), np.nan)
    known = np.isfinite(read.sum(axis=0))
    if known.mean() < 0.3:
        return None

    bounds = ledger.scales.place(np.array([[a.min(), a.max()] for a in ledger.axes]).T).T
    lines = [np.linspace(a, b, size) for (a, b), size in zip(bounds, grid.shape[1:], strict=True)]
    nodes = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 2)
    shapes, modes = network.layer.fields(nodes, network.weights), network.timeline.at(ledger.times)
    fitted = np.array([modes @ shapes[name] for name in names], np.float32).reshape(read.shape)
    counts = known.sum(axis=0)
    mean = fitted.mean(axis=1) + np.nansum((read - fitted) * known, axis=1) / (counts + 1)
    strides = np.gradient(ledger.times)[:, None, None] / np.diff(bounds)[..., None, None]
    strides *= (np.array(grid.shape[1:]) - 1)[:, None, None, None]  # cells a frame, at unit speed
    changes = np.where(known, read - mean[:, None], 0).astype(np.float32)

    values, stds, misses = [], [], []
    for change, own_mean, own_fit in zip(changes, mean, fitted, strict=True):
        kriging = _Kriging(change, known)
        foreseen = _foreseen(kriging.filled(change, known), known, mean[:2], strides)
        kriging = _Kriging(change - foreseen, known, kriging.settings)
        values.append(own_mean + foreseen + kriging.filled(change - foreseen, known) - own_fit)
        stds.append(np.sqrt(noise + kriging.variances(change - foreseen, known)))
        misses.append(kriging.miss)
    if not np.mean(misses) < misfit:
        return None
    return Detail(bounds, ledger.times, *np.array([values, stds], dtype=np.float16)), noise


def _foreseen(
    field: np.ndarray, known: np.ndarray, flow: np.ndarray, strides: np.ndarray
) -> np.ndarray:
    """The local regression of each frame on those before and after it, moved with the flow."""
    frame, x, y = np.ix_(*map(np.arange, field.shape))
    moved = []
    # An eddy travels at the mean speed over its own width.
    for width, side in product((2, 5), (-1, 1)):
        shifts = side * strides * ndimage.gaussian_filter(flow, (0, width, width))[:, None]
        at = np.broadcast_arrays(frame + side, x + shifts[0], y + shifts[1])
        moved.append(ndimage.map_coordinates(field, at, order=1))
    features = np.moveaxis(np.array([*moved, field]), (0, 1), (2, 3))
    sums = (features * np.moveaxis(known, 0, -1)[:, :, None]) @ features.swapaxes(2, 3)
    sums = ndimage.gaussian_filter(sums.astype(float), (_NEIGHBOURHOOD, _NEIGHBOURHOOD, 0, 0))
    gram = sums[..., :-1, :-1] + (0.01 * sums[..., -1:, -1:] + 1e-12) * np.eye(len(moved))
    shares = np.linalg.solve(gram, sums[..., :-1, -1:])[..., 0]
    return np.einsum("xyk,ktxy->txy", shares.astype(np.float32), moved)


class _Kriging:
    """A Matérn process in each frame, tuned on gaps that are cut from a few of them."""

    def __init__(
        self, field: np.ndarray, known: np.ndarray, start: np.ndarray | None = None
    ) -> None:
        some = slice(None, None, field.size // _TRIAL_VALUES + 1)
        field, known = field[some], known[some]
        seeds = np.random.default_rng(0).random(field.shape) < 0.1 / _PATCH**2
        cut = known & ndimage.maximum_filter(seeds, (1, _PATCH, _PATCH))
        self._some, self._cut = some, cut

        def misses(settings: np.ndarray) -> np.ndarray:
            self.settings = settings  # the lengths along x and y in cells, and the nugget
            return (self.filled(field, known & ~cut) - field)[cut] ** 2

        best = np.array([3, 3, 0.003]) if start is None else start
        least = misses(best)
        for move in np.array([[1.4, 1.4, 0.4], [1.4, 1, 1], [1, 1.4, 1], [1, 1, 3]]):
            for factor in (move, 1 / move):
                for _ in range(3):
                    if (trial := misses(best * factor)).sum() >= 0.995 * least.sum():
                        break
                    best, least = best * factor, trial
        self.settings, self._misses = best, least

    @property
    def miss(self) -> float:
        """The mean square error in the trial gaps."""
        return float(self._misses.mean()) if len(self._misses) else np.inf

    def filled(self, field: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The field with the likeliest values in its gaps, by conjugate gradients."""
        *lengths, nugget = self.settings
        (along_x, by_x), (along_y, by_y) = (
            np.linalg.eigh(_matern(np.arange(size) / length))
            for size, length in zip(field.shape[1:], lengths, strict=True)
        )
        precisions = (1 / (np.outer(along_x, along_y).clip(0) + nugget)).astype(np.float32)
        by_x, by_y = by_x.astype(np.float32), by_y.astype(np.float32)

        def slope(values: np.ndarray) -> np.ndarray:
            return by_x @ (by_x.T @ values @ by_y * precisions) @ by_y.T * ~known

        result = field * known
        left = -slope(result)
        direction, size = left, np.vdot(left, left)
        for _ in range(_STEPS):
            if size < 1e-20:
                break
            image = slope(direction)
            length = size / np.vdot(direction, image)
            result, left = result + length * direction, left - length * image
            size, earlier = np.vdot(left, left), size
            direction = left + size / earlier * direction
        return result

    def variances(self, field: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Of `filled`: the local variance, times a share that grows with the depth of the gap."""
        sums, counts = (
            ndimage.gaussian_filter((part * known).sum(axis=0, dtype=float), _NEIGHBOURHOOD)
            for part in (field**2, 1)
        )
        local = (sums + 1e-3 * sums.sum() / counts.sum()) / (counts + 1e-3) + 1e-30

        def share(known: np.ndarray) -> np.ndarray:
            length = np.sqrt(self.settings[:2].prod())
            near = ndimage.gaussian_filter(known.astype(np.float32), (0, length / 2, length / 2))
            return ((1 - near) ** 2 + 0.02) * ~known

        expected = (local * share(known[self._some] & ~self._cut))[self._cut]
        factor = np.mean(self._misses / expected) if len(expected) else 1.0
        return local * share(known) * factor ** (1 - share(known) ** 8 / 1.2)


def _matern(at: np.ndarray) -> np.ndarray:
    apart = np.abs(at[:, None] - at)
    return (1 + apart) * np.exp(-apart)
