"""The regions of a grid in which no frame has a reading: bodies, shadows or reflections."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_LEAST = 6  # nodes; fewer are lost vectors
_MOST = 50  # regions
_RIM = 3  # nodes by which a region that meets the grid's edge goes on beyond it


@dataclass(frozen=True, eq=False)
class Region:
    axes: tuple[np.ndarray, np.ndarray]  # the whole grid's x and y
    nodes: np.ndarray  # which of them it covers, as (x, y)

    def described(self) -> dict[str, Any]:
        x, y = (axis[self.nodes.any(axis=1 - k)][[0, -1]] for k, axis in enumerate(self.axes))
        return {"nodes": int(self.nodes.sum()), "x": x.tolist(), "y": y.tolist()}

    def outline(self) -> Any:
        """A polygon midway between masked and open nodes, with the grid's stairs smoothed."""
        import shapely
        from scipy import ndimage

        nodes = np.pad(self.nodes, _RIM, mode="edge")
        trimmed = _largest(ndimage.binary_opening(nodes, np.ones((2, 2))))
        if trimmed.sum() > 0.7 * nodes.sum():  # the whiskers are lost vectors beside the body
            nodes = trimmed
        i, j = np.nonzero(~_largest(~nodes))  # what it cuts off from the fluid is solid too
        cells = shapely.get_parts(
            shapely.union_all(shapely.box(i - 0.5, j - 0.5, i + 0.5, j + 0.5))
        )
        stairs = max(cells, key=lambda part: part.area)
        rings = []
        for ring in (stairs.exterior, *stairs.interiors):
            corners = shapely.get_coordinates(ring.segmentize(1.001))
            points = (corners[1:] + corners[:-1]) / 2
            for share in (0.5, -0.52) * 6:  # Taubin's smoothing, which does not shrink a shape
                points += share * ((np.roll(points, 1, 0) + np.roll(points, -1, 0)) / 2 - points)
            rings.append(points)
        smooth = shapely.Polygon(rings[0], rings[1:]).simplify(0.05)
        return shapely.transform(smooth if smooth.is_valid else stairs, self._place)

    def _place(self, indices: np.ndarray) -> np.ndarray:
        places = []
        for axis, index in zip(self.axes, indices.T, strict=True):
            longer = np.pad(axis, _RIM + 1, mode="reflect", reflect_type="odd")
            places.append(np.interp(index + 1, np.arange(len(longer)), longer))
        return np.column_stack(places)


def masked_regions(read: tuple[np.ndarray, np.ndarray], voids: np.ndarray) -> list[Region]:
    """The largest first, from the x and y of the readings and of the (2, n) rejected rows."""
    voids = voids[:, np.isfinite(voids).all(axis=0)]
    if len(np.unique(read[0][:20_000])) > 10_000:  # scattered, as is quickly seen
        return []
    x, y = (np.union1d(np.unique(own), other) for own, other in zip(read, voids, strict=True))
    if min(len(x), len(y)) < 3 or len(x) * len(y) > 3 * (len(read[0]) + voids.shape[1]):
        return []
    masked = np.ones((len(x), len(y)), bool)
    masked[np.searchsorted(x, read[0]), np.searchsorted(y, read[1])] = False
    if not (masked[1:, 1:] & masked[:-1, 1:] & masked[1:, :-1]).any():
        return []
    from scipy import ndimage

    labels, _ = ndimage.label(masked)
    sizes = np.bincount(labels.ravel())[1:]
    order = np.argsort(-sizes, kind="stable")[:_MOST]
    return [Region((x, y), labels == number + 1) for number in order if sizes[number] >= _LEAST]


def _largest(nodes: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    labels, count = ndimage.label(nodes)
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1 if count else nodes
