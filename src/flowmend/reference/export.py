"""A simulation as files: CSV and NetCDF at its places, and VTK on its whole mesh."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from flowmend.errors import InputError, needs_extra
from flowmend.files import replacing
from flowmend.readings import write_table
from flowmend.reference.simulation import FIELDS, Simulation


def writer(path: Path) -> Callable[[Simulation, Path], None]:
    """The function that writes the format which `path` ends in."""
    writers = {".csv": _write_csv, ".nc": _write_netcdf, ".pvd": _write_vtk}
    if path.suffix.lower() not in writers or path.is_dir():
        raise InputError(
            f"{path}: cannot be written. Name a file that ends in .csv, .nc (NetCDF) "
            "or .pvd (a VTK series for ParaView)."
        )
    return writers[path.suffix.lower()]


def _write_csv(simulation: Simulation, path: Path) -> None:
    write_table(simulation.table, path)


def _write_netcdf(simulation: Simulation, path: Path) -> None:
    """Fields on ([t,] y, x) with NaN in solids, or on ([t,] sensor)."""
    from scipy.io import netcdf_file

    places, values = simulation.places, simulation.values
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]]
    if places.axes is None:
        dimensions: tuple[str, ...] = ("t", "sensor")
        variables = {"x": (("sensor",), places.xy[:, 0]), "y": (("sensor",), places.xy[:, 1])}
    else:
        dimensions, (x, y) = ("t", "y", "x"), places.axes
        variables = {"x": (("x",), x), "y": (("y",), y)}
        values = np.full((len(values), len(y), len(x), 3), np.nan)
        cells = np.searchsorted(y, places.xy[:, 1]), np.searchsorted(x, places.xy[:, 0])
        values[:, *cells] = simulation.values
    if simulation.times is None:
        dimensions, values = dimensions[1:], values[0]
    else:
        variables["t"] = ("t",), simulation.times
    variables |= {name: (dimensions, values[..., k]) for k, name in enumerate(FIELDS)}

    with replacing(path) as draft, netcdf_file(draft, "w", version=2) as file:
        file.kinematic_viscosity = np.float64(simulation.problem.scales.viscosity)
        for name, length in zip(dimensions, values.shape[:-1], strict=True):
            file.createDimension(name, length)
        for name, (along, data) in variables.items():
            variable = file.createVariable(name, "d", along)
            variable[:] = data
            if name in simulation.units:
                variable.units = simulation.units[name]
            if name in FIELDS and places.axes is None:
                variable.coordinates = "x y"


def _write_vtk(simulation: Simulation, path: Path) -> None:
    """An index, and beside it a folder with a file of quadratic triangles for each snapshot."""
    with needs_extra("simulate"):
        import meshio

    space = simulation.problem.equations.space
    cells = [("triangle6", space.velocity_basis.element_dofs.T)]
    lifted = [(0, 0), (0, 1)]  # VTK's points and vectors have three components
    read = simulation.problem.equations.probe(space.nodes)
    index = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(index, "Collection")
    times = [0.0] if simulation.times is None else simulation.times
    # Every file stays a draft until all are written, so an earlier series is not left in part.
    with ExitStack() as drafts:
        index_draft = drafts.enter_context(replacing(path))
        for number, (time, state) in enumerate(zip(times, simulation.states, strict=True)):
            name = f"{path.stem}_vtu/{number:04}.vtu"
            values = read(state)
            fields = {"velocity": np.pad(values[:, :2], lifted), "pressure": values[:, 2]}
            mesh = meshio.Mesh(np.pad(space.nodes, lifted), cells, point_data=fields)
            mesh.write(drafts.enter_context(replacing(path.parent / name)))
            ElementTree.SubElement(collection, "DataSet", timestep=str(time), file=name)
        ElementTree.indent(index)
        ElementTree.ElementTree(index).write(index_draft, encoding="utf-8", xml_declaration=True)
