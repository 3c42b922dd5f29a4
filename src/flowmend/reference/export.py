"""A simulation as files: CSV and NetCDF at its places, and VTK on its whole mesh."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from flowmend.errors import InputError
from flowmend.readings import write_table
from flowmend.readings.write_fields import Cells, Variable, write_netcdf, write_vtk_series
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

    described = {}
    for name, (along, data) in variables.items():
        own = {"units": simulation.units[name]} if name in simulation.units else {}
        if name in FIELDS and places.axes is None:
            own["coordinates"] = "x y"
        described[name] = Variable(along, data, own)
    write_netcdf(path, described, kinematic_viscosity=float(simulation.problem.scales.viscosity))


def _write_vtk(simulation: Simulation, path: Path) -> None:
    """A series of files of quadratic triangles."""
    space = simulation.problem.equations.space
    cells = Cells(space.nodes, "triangle6", space.velocity_basis.element_dofs.T)
    values = map(simulation.problem.equations.probe(space.nodes), simulation.states)
    fields = ({"velocity": uvp[:, :2], "pressure": uvp[:, 2]} for uvp in values)
    times = [0.0] if simulation.times is None else simulation.times
    write_vtk_series(path, cells, zip(times, fields, strict=True))
