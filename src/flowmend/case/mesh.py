"""A domain from a mesh file: its edge, and the names that the mesh gives to parts of it."""

import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from flowmend.case.domain import REST, Domain, disc
from flowmend.case.validation import fold
from flowmend.errors import InputError, needs_extra

_MOST_BYTES = 500_000_000
_CORNERS = {"triangle": 3, "triangle6": 3, "quad": 4, "quad8": 4, "quad9": 4}
_ROUND = 16  # corners on one circle, from which they are taken to stand for it


def read_mesh(path: Path, unit: float) -> Domain:
    mesh = _opened(path)
    points = unit * mesh.points[:, :2]
    extent = np.ptp(mesh.points, axis=0)
    if any(block.dim == 3 for block in mesh.cells) or extent[2:].sum() > 1e-6 * extent.max():
        raise InputError(
            f"{path}: is a 3D mesh, or does not lie in the plane of x and y. Give a 2D mesh of "
            "the section; depth = [z0, z1] beside it draws that out along z."
        )
    groups = _groups(mesh)
    sides = _outer_sides(mesh, groups, path)
    names = np.full(len(sides), "", dtype=object)
    for name, chosen in groups.items():
        for block, cells in zip(mesh.cells, chosen, strict=True):
            if block.dim == 1 and name != REST:
                names[np.isin(_keys(sides), _keys(block.data[cells]))] = name
    tolerance = 1e-7 * unit * extent.max()
    ends = points[np.where(sides < 0, sides[:, :1], sides)]
    edges = {
        name: shapely.line_merge(shapely.multilinestrings(ends[names == name][:, [0, 2, 1]]))
        for name in dict.fromkeys(names)
    }
    edges = {name: edge.simplify(tolerance) for name, edge in edges.items()}
    shape = shapely.build_area(shapely.union_all(list(edges.values())))
    if not isinstance(shape, shapely.Polygon) or shape.is_empty:
        raise InputError(
            f"{path}: its cells are not one connected region. Mesh one piece of fluid."
        )
    edges.pop("", None)
    return _with_holes(shape, edges)


def _opened(path: Path) -> Any:
    with needs_extra("mesh"):
        import meshio

    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"the limit is {_MOST_BYTES // 10**6} MB")
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            mesh = meshio.gmsh.read(path) if path.suffix.lower() == ".msh" else meshio.read(path)
        if not (np.isfinite(mesh.points).all() and mesh.points.shape[1] > 1 and len(mesh.points)):
            raise ValueError("it has no sound nodes")
        if any(not 0 <= b.data.min() <= b.data.max() < len(mesh.points) for b in mesh.cells):
            raise ValueError("a cell names a node that is not there")
    except (Exception, SystemExit) as error:  # meshio raises errors of many kinds, and also exits
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"{path}: cannot be read as a mesh ({reason}). Check the path, or save it from gmsh."
        ) from None
    return mesh


def _groups(mesh: Any) -> dict[str, list[np.ndarray]]:
    """Each named group's cells in each block. gmsh's groups without a name go by their number."""
    named = {name: cells for name, cells in mesh.cell_sets.items() if not name.startswith("gmsh:")}
    if "gmsh:physical" in mesh.cell_data:
        titles = {tuple(key): name for name, key in mesh.field_data.items()}
        named, nothing = {}, np.zeros(0, int)
        for index, tags in enumerate(mesh.cell_data["gmsh:physical"]):
            for tag in np.unique(tags[tags > 0]):
                name = titles.get((tag, mesh.cells[index].dim), str(tag))
                cells = named.setdefault(name, [nothing] * len(mesh.cells))
                cells[index] = np.flatnonzero(tags == tag)
    return {
        fold(name): [np.array([] if part is None else part, int) for part in cells]
        for name, cells in named.items()
    }


def _outer_sides(mesh: Any, groups: dict[str, list[np.ndarray]], path: Path) -> np.ndarray:
    """The sides that only one cell of the fluid has: two ends, and the middle node or -1."""
    surfaces = [index for index, block in enumerate(mesh.cells) if block.type in _CORNERS]
    fluid = [cells for name, cells in groups.items() if "fluid" in name]
    fluid = [cells for cells in fluid if any(len(cells[index]) for index in surfaces)]
    parts = []
    for index in surfaces:
        block, count = mesh.cells[index], _CORNERS[mesh.cells[index].type]
        cells = block.data[np.concatenate([f[index] for f in fluid])] if fluid else block.data
        first, middle = cells[:, :count].astype(int), cells[:, count : 2 * count]
        middle = middle.astype(int) if middle.size else np.full(first.shape, -1)
        parts.append(np.stack([first, np.roll(first, -1, axis=1), middle], -1).reshape(-1, 3))
    if not parts:
        raise InputError(
            f"{path}: has no triangles or quadrangles of first or second order. In gmsh, put the "
            "surface in a physical group too, and mesh it in 2D."
        )
    sides = np.concatenate(parts)
    _, where, counts = np.unique(_keys(sides), return_index=True, return_counts=True)
    return sides[where[counts == 1]]


def _keys(lines: np.ndarray) -> np.ndarray:
    """One number for a pair of nodes, whichever way round."""
    return np.sort(lines[:, :2].astype(np.int64), axis=1) @ [1 << 32, 1]


def _with_holes(shape: shapely.Polygon, edges: dict[str, shapely.Geometry]) -> Domain:
    """A name that covers one inner ring and nothing else becomes that hole's."""
    holes, discs = {}, []
    for number, ring in enumerate(shape.interiors, 1):
        name = next((name for name, edge in edges.items() if edge.equals(ring)), None)
        hole = shapely.Polygon(ring)
        corners = np.array(ring.coords)[1:]
        offsets = corners - corners.mean(axis=0)
        terms = np.column_stack([2 * offsets, np.ones(len(corners))])
        shift = np.linalg.lstsq(terms, (offsets**2).sum(axis=1))[0][:2]
        radii = np.hypot(*(offsets - shift).T)
        full = hole.area > 0.97 * np.pi * radii.mean() ** 2
        if name and full and len(corners) >= _ROUND and np.ptp(radii) < 1e-4 * radii.mean():
            x, y = (corners.mean(axis=0) + shift).tolist()
            discs.append((x, y, float(radii.mean())))
            hole = disc(*discs[-1])
        holes[name or f"hole{number}"] = hole
    fluid = shapely.Polygon(shape.exterior, [hole.exterior for hole in holes.values()])
    edges = {name: edge for name, edge in edges.items() if name not in holes}
    return Domain(fluid, holes, tuple(discs), edges=edges)
