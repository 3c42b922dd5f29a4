"""The region that readings cover, which is the domain when none is given."""

import numpy as np
import shapely

from flowmend.case import Domain
from flowmend.flow.observations import distinct


def covered(xy: np.ndarray) -> Domain:
    """A box if the readings fill one, else their outline; either with a rim of half a spacing."""
    low, extent = xy.min(axis=0), np.ptp(xy, axis=0)
    places = distinct((xy - low) / extent, 4000)[0]
    spacing = 1 / np.sqrt(len(places))
    rim = min(spacing / 2, 0.05)
    cells = max(int(1 / (4 * spacing)), 1)
    shape = shapely.box(-rim, -rim, 1 + rim, 1 + rim)
    if not np.histogramdd(places, bins=cells, range=[(0, 1)] * 2)[0].all():
        points = shapely.multipoints(places)
        edges = shapely.length(
            shapely.get_parts(shapely.delaunay_triangles(points, only_edges=True))
        )
        # Keep the bays that are wider than any chance gap among the readings.
        ratio = np.clip((3 * np.percentile(edges, 75) - edges.min()) / np.ptp(edges), 0, 1)
        outline = shapely.concave_hull(points, ratio).buffer(
            1.5 * rim, join_style="mitre", mitre_limit=1.5
        )
        shape = shapely.Polygon(outline.simplify(rim / 2).intersection(shape).exterior)
    return Domain(shapely.transform(shape, lambda points: low + points * extent))
