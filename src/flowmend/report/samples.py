"""Choose what to draw, so that a report's cost does not grow with the readings. All in SI."""

from dataclasses import dataclass

import numpy as np

from flowmend.case import Domain
from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem

_CANDIDATES = 300_000  # the readings that a map is chosen from
_DOTS = 4000
_CELLS = 150  # along each side of a map of gridded readings
_FRAME = 400  # readings that make a picture
_MOST_PIXELS = 250_000


@dataclass(frozen=True)
class Raster:
    """Cell centres over the domain's bounds, and which of them are in the fluid."""

    x: np.ndarray
    y: np.ndarray
    inside: np.ndarray  # (y, x)
    places: np.ndarray  # of the cells inside

    @classmethod
    def over(cls, domain: Domain, shape: float, count: int) -> "Raster":
        """About `count` cells in the fluid, square on a map `shape` times as high as wide."""
        cells = min(count * domain.shape.envelope.area / domain.shape.area, _MOST_PIXELS)
        sides = np.sqrt([cells / shape, cells * shape]).astype(int)
        x, y = (
            np.linspace(low, high, 2 * n + 1)[1::2]
            for (low, high), n in zip(domain.bounds, sides, strict=True)
        )
        xy = np.stack(np.meshgrid(x, y), axis=-1)
        inside = domain.contains(xy.reshape(-1, 2)).reshape(xy.shape[:2])
        return cls(x, y, inside, xy[inside])

    def image(self, values: np.ndarray) -> np.ndarray:
        """Values at `places` as an image, spread past the fluid's edge to be cut off there."""
        image = np.full(self.inside.shape, np.nan)
        image[self.inside] = values
        for _ in range(3):
            rim = np.pad(image, 1, constant_values=np.nan)
            for neighbour in (rim[2:, 1:-1], rim[:-2, 1:-1], rim[1:-1, 2:], rim[1:-1, :-2]):
                image = np.where(np.isnan(image), neighbour, image)
        return image


@dataclass(frozen=True)
class Sample:
    """Some readings of one column."""

    places: np.ndarray
    times: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        return Sample(self.places[rows], self.times[rows], self.values[rows])

    def thinned(self, most: int = _DOTS) -> "Sample":
        if len(self) <= most:
            return self
        return self[np.random.default_rng(0).choice(len(self), most, replace=False)]


def measured(flow: Flow, problem: Problem) -> dict[str, Sample]:
    """Each column's readings, without those that the fit set aside."""
    columns = problem.columns
    times = columns.get("t", np.zeros(len(columns["x"])))
    rows = Sample(np.column_stack([columns[a] for a in problem.form.coordinates]), times, times)
    sound = np.ones(len(rows), dtype=bool)
    sound[flow.rejects.rows if flow.rejects else []] = False
    samples = {}
    for name in (name for name in problem.form.fields if name in columns):
        sample, keep = Sample(rows.places, times, columns[name]), sound & ~np.isnan(columns[name])
        if keep.any():
            samples[name] = sample if keep.all() else sample[keep]
    return samples


def middle_instant(sample: Sample) -> float:
    """A time at which there is a reading, with half of the readings before it."""
    return float(np.quantile(sample.thinned().times, 0.5, method="nearest"))


def snapshot(sample: Sample, instant: float) -> tuple[Sample, list[np.ndarray] | None]:
    """A reading a place, as near to the instant as may be; and the cells' edges, if on a grid."""
    if span := np.ptp(sample.times):
        waits = np.abs(sample.times - instant)
        enough = np.quantile(waits, min(_FRAME / len(waits), 1), method="lower")
        sample = sample[waits <= max(min(enough, span / 50), waits.min())]
    sample = sample.thinned(_CANDIDATES)
    sample = sample[np.argsort(np.abs(sample.times - instant), kind="stable")]
    if edges := _grid_edges(sample.places[:, :2]):
        column, row = cells_of(sample.places, edges)
        return sample[np.unique(column * len(edges[1]) + row, return_index=True)[1]], edges
    sample = sample.thinned() if len(sample) > 10 * _DOTS else sample
    return sample[np.unique(sample.places[:, :2] @ [1, 1j], return_index=True)[1]].thinned(), None


def cells_of(places: np.ndarray, edges: list[np.ndarray]) -> list[np.ndarray]:
    """The column and the row of each place."""
    return [np.searchsorted(lines, axis) - 1 for lines, axis in zip(edges, places.T, strict=False)]


def _grid_edges(places: np.ndarray) -> list[np.ndarray] | None:
    lines = [np.unique(axis) for axis in places.T]
    if min(map(len, lines)) < 3 or len(lines[0]) * len(lines[1]) < _FRAME:
        return None
    # Traverses are no grid, and nor are scattered places, whose steps are uneven.
    if any(np.diff(line).max() > 1.5 * np.diff(line).min() for line in lines):
        return None
    edges = []
    for line in lines:
        half = np.ptp(line) / (len(line) - 1) / 2
        edges.append(np.linspace(line[0] - half, line[-1] + half, min(len(line), _CELLS) + 1))
    filled = len(places) / ((len(edges[0]) - 1) * (len(edges[1]) - 1))
    return edges if filled > 0.25 else None


def liveliest(flow: Flow, sample: Sample) -> np.ndarray:
    """The place, among some of the readings', where the velocity varies most in time."""
    some = sample.thinned(50)
    times = np.tile(some.times, len(some))
    values = flow.at(np.repeat(some.places, len(some), axis=0), times, std=False)
    variance = sum(values[name].reshape(len(some), -1).var(axis=1) for name in "uv")
    return some.places[np.argmax(variance)]


def around(sample: Sample, place: np.ndarray, radius: float) -> Sample:
    """The readings of a sensor at the place, or failing one, those within the radius."""
    distances = np.linalg.norm(sample.places - place, axis=1)
    fixed = distances == 0
    return sample[fixed if fixed.sum() > 1 else distances <= radius].thinned(1000)
