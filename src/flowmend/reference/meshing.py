"""Triangles for a domain: a graded tensor mesh for the cavity, and gmsh's for any other."""

import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
import skfem

from flowmend.case import Boundary, Domain
from flowmend.case.domain import disc
from flowmend.errors import RunError, needs_extra

GMSH_LIBRARIES = "libglu1-mesa libgl1 libgomp1 libxcursor1 libxft2 libxinerama1"
_FAILED = (
    "the domain could not be meshed ({}). Look for a gap or a feature that is very thin "
    "beside the rest, and close or widen it."
)
_GMSH = threading.Lock()  # gmsh has one state for the whole process


def cavity_mesh(cells: int) -> skfem.MeshTri:
    """The unit square, graded to the walls and steeply into the lid's singular corners."""
    even = np.linspace(0, 1, cells + 1)
    x = even - np.sin(2 * np.pi * even) / (2 * np.pi)
    lower = (1 - np.cos(np.linspace(0, np.pi / 2, 2 * cells // 5))[:-1]) / 2
    y = np.r_[lower, x[cells // 2 :]]  # the floor has no singularity
    i, j = np.mgrid[: len(x) - 1, : len(y) - 1].reshape(2, -1)
    a, b, c, d = ((i + di) * len(y) + j + dj for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1)))
    # Diagonals point at the corners: a triangle with two sides on walls would lock the pressure.
    rising = (i < cells // 2) == (j < len(lower))
    triangles = [np.where(rising, [a, b, c], [a, b, d]), np.where(rising, [a, c, d], [b, c, d])]
    return skfem.MeshTri(
        np.reshape(np.meshgrid(x, y, indexing="ij"), (2, -1)), np.hstack(triangles)
    )


def gmsh_mesh(
    domain: Domain, boundaries: Sequence[Boundary], size: Callable[[float, float], float]
) -> skfem.MeshTri:
    """Triangles with sides of about `size(x, y)`, curved where they meet a disc."""
    # Meshed about the origin at unit size, because gmsh's tolerances are absolute.
    origin, extent = domain.bounds.mean(axis=1), np.ptp(domain.bounds, axis=1).max()
    ends = shapely.union_all([shapely.LineString(b.path).boundary for b in boundaries])
    with _gmsh() as gmsh:
        geo = gmsh.model.geo
        loops = []
        for ring in domain.rings:
            corners, centres = _outline(ring, domain.discs, ends, 1e-7 * extent)
            points = [geo.addPoint(*(xy - origin) / extent, 0) for xy in corners]
            curves = [
                geo.addLine(start, end)
                if centre is None
                else geo.addCircleArc(start, geo.addPoint(*(centre - origin) / extent, 0), end)
                for (start, end), centre in zip(
                    pairwise([*points, points[0]]), centres, strict=True
                )
            ]
            loops.append(geo.addCurveLoop(curves))
        geo.addPlaneSurface(loops)
        geo.synchronize()
        gmsh.model.mesh.setSizeCallback(
            lambda _dim, _tag, x, y, *_: size(*(origin + extent * np.array([x, y]))) / extent
        )
        gmsh.model.mesh.generate(2)
        gmsh.model.mesh.setOrder(2)
        tags, coordinates, _ = gmsh.model.mesh.getNodes()
        six_node_triangle = 9
        elements = gmsh.model.mesh.getElementsByType(six_node_triangle)[1].reshape(-1, 6)
    nodes = np.zeros((int(tags.max()) + 1, 2))
    nodes[tags] = origin + extent * coordinates.reshape(-1, 3)[:, :2]
    if not len(elements):
        raise RunError(_FAILED.format("no triangles came of it"))
    _unfold(nodes, elements)
    used, numbered = np.unique(elements.T, return_inverse=True)
    return skfem.MeshTri2(np.ascontiguousarray(nodes[used].T), np.ascontiguousarray(numbered))


def _unfold(nodes: np.ndarray, elements: np.ndarray) -> None:
    """Straighten each triangle that its curved side folds over, as where a disc touches a wall."""
    element = skfem.ElementTriP2()
    slopes = [element.lbasis(element.doflocs.T, k)[1] for k in range(6)]
    stretch = np.linalg.det(np.einsum("kjq,eki->eqij", slopes, nodes[elements]))
    folded = elements[stretch.min(axis=1) * stretch.max(axis=1) <= 0]
    nodes[folded[:, 3:]] = (nodes[folded[:, :3]] + nodes[folded[:, [1, 2, 0]]]) / 2


def _outline(
    ring: np.ndarray, discs: Sequence[Sequence[float]], ends: shapely.Geometry, tolerance: float
) -> tuple[list[np.ndarray], list[np.ndarray | None]]:
    """A ring's corners, and for the curve that leaves each its centre, or None if it is straight.

    There is a corner wherever a boundary condition ends, and the many chords of a disc merge
    into arcs of at most a quarter turn.
    """
    line = shapely.snap(shapely.LineString(ring), ends, tolerance)
    vertices = shapely.get_coordinates(shapely.remove_repeated_points(line, tolerance))
    middles = shapely.points((vertices[1:] + vertices[:-1]) / 2)
    on_disc = np.full(len(middles), -1)
    for index, (x, y, radius) in enumerate(discs):
        on_disc[shapely.dwithin(disc(x, y, radius).exterior, middles, tolerance)] = index
    is_corner = shapely.dwithin(ends, shapely.points(vertices[:-1]), tolerance)
    is_corner |= (on_disc < 0) | (on_disc != np.roll(on_disc, 1))
    first = is_corner.argmax()
    in_turn = np.roll(np.arange(len(middles)), -first)
    chords_in_quarter = len(disc(0, 0, 1).exterior.coords) // 4
    corners: list[np.ndarray] = []
    centres: list[np.ndarray | None] = []
    for chords in np.split(in_turn, np.flatnonzero(is_corner)[1:] - first):
        index = on_disc[chords[0]]
        for part in np.array_split(chords, math.ceil(len(chords) / chords_in_quarter)):
            corners.append(vertices[part[0]])
            centres.append(None if index < 0 else np.array(discs[index][:2]))
    return corners, centres


@contextmanager
def _gmsh() -> Iterator[Any]:
    try:
        with needs_extra("simulate"):
            import gmsh
    except OSError as error:
        raise RunError(
            f"gmsh, which meshes this domain, lacks a system library ({error}). "
            f"On Debian or Ubuntu, run: sudo apt-get install {GMSH_LIBRARIES}"
        ) from error
    with _GMSH:
        # To be interruptible it would set a signal handler, which only the main thread may do.
        gmsh.initialize(readConfigFiles=False, interruptible=False)
        # It also makes SIGPIPE fatal behind Python's back, so a closed socket would kill us.
        with suppress(AttributeError, ValueError):  # on Windows, or off the main thread
            signal.signal(signal.SIGPIPE, signal.getsignal(signal.SIGPIPE))
        try:
            gmsh.option.setNumber("General.Terminal", 0)
            gmsh.option.setNumber("Mesh.LcIntegrationPrecision", 1e-3)
            gmsh.option.setNumber("Mesh.MeshSizeExtendFromBoundary", 0)
            gmsh.option.setNumber("Mesh.Smoothing", 5)
            yield gmsh
        except Exception as error:  # gmsh raises nothing narrower
            raise RunError(_FAILED.format(error)) from error
        finally:
            gmsh.finalize()
