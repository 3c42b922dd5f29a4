"""Fields to the files that visualisation programs open: NetCDF and VTK."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from flowmend.errors import needs_extra
from flowmend.files import replacing


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    values: np.ndarray
    attributes: Mapping[str, str]


class Cells(NamedTuple):
    """A mesh in two or three dimensions. `kind` is meshio's name for its cells."""

    points: np.ndarray
    kind: str
    corners: np.ndarray


def write_netcdf(path: Path, variables: Mapping[str, Variable], **attributes: Any) -> None:
    from scipy.io import netcdf_file

    with replacing(path) as draft, netcdf_file(draft, "w", version=2) as file:
        for key, value in attributes.items():
            setattr(file, key, np.float64(value) if isinstance(value, float) else value)
        for name, (dimensions, values, own) in variables.items():
            for dimension, length in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, length)
            variable = file.createVariable(name, "d", dimensions)
            variable[:] = values
            for key, text in own.items():
                setattr(variable, key, text)


def write_vtk(path: Path, cells: Cells, fields: Mapping[str, np.ndarray]) -> None:
    """A .vtu file, or a legacy .vtk."""
    with replacing(path) as draft:
        _write_mesh(draft, cells, fields)


def write_vtk_series(
    path: Path, cells: Cells, snapshots: Iterable[tuple[float, Mapping[str, np.ndarray]]]
) -> None:
    """A .pvd index, and beside it a folder with a file for each time."""
    index = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(index, "Collection")
    # Every file stays a draft until all are written, so an earlier series is not left in part.
    with ExitStack() as drafts:
        index_draft = drafts.enter_context(replacing(path))
        for number, (time, fields) in enumerate(snapshots):
            name = f"{path.stem}_vtu/{number:04}.vtu"
            _write_mesh(drafts.enter_context(replacing(path.parent / name)), cells, fields)
            ElementTree.SubElement(collection, "DataSet", timestep=str(time), file=name)
        ElementTree.indent(index)
        ElementTree.ElementTree(index).write(index_draft, encoding="utf-8", xml_declaration=True)


def _write_mesh(path: Path, cells: Cells, fields: Mapping[str, np.ndarray]) -> None:
    with needs_extra("mesh"):
        import meshio

    def lifted(values: np.ndarray) -> np.ndarray:
        """VTK's points and vectors have three components."""
        return np.pad(values, [(0, 0), (0, 3 - values.shape[1])]) if values.ndim == 2 else values

    space = "%20" if path.suffix.lower() == ".vtk" else " "  # as the legacy format escapes it
    data = {name.replace(" ", space): lifted(values) for name, values in fields.items()}
    meshio.Mesh(lifted(cells.points), [(cells.kind, cells.corners)], point_data=data).write(path)
