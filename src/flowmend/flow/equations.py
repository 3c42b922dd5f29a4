"""The incompressible Navier–Stokes equations and their boundary conditions.

`f("u", "xy")` is ∂²u/∂x∂y, and "p" is pressure over density. The functions use only arithmetic,
so they serve plain arrays, JAX arrays and values that carry their slopes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Fields = Callable[[str, str], Any]
AXES = {"u": "x", "v": "y"}


def forces(f: Fields, viscosity: Any, component: str) -> tuple[Any, Any, Any]:
    """Acceleration, pressure gradient and friction along one axis. They sum to zero."""
    convection = sum(f(carrier, "") * f(component, axis) for carrier, axis in AXES.items())
    laplacian = sum(f(component, axis * 2) for axis in AXES.values())
    return f(component, "t") + convection, f("p", AXES[component]), viscosity * laplacian * -1.0


def momentum(f: Fields, viscosity: Any) -> list[Any]:
    return [sum(forces(f, viscosity, component)) for component in AXES]


def imbalance(values: np.ndarray, areas: np.ndarray | None = None) -> float:
    """The mean residual of momentum, as a share of the largest force in it.

    `values` holds `forces` for each component, as (components, 3, instants, places).
    """
    residual = np.hypot(*values.sum(axis=1)).mean(axis=0)
    size = np.hypot(*values).max(axis=0).mean(axis=0)
    # Where the fluid rests, any residual would be a large share.
    floor = 0.3 * np.average(np.sqrt(size), weights=areas) ** 2 + 0.01
    return float(np.average(residual / (size + floor), weights=areas))


def continuity(f: Fields) -> Any:
    return sum(f(component, axis) for component, axis in AXES.items())


def conservation(f: Fields, viscosity: Any) -> list[Any]:
    """Continuity, and momentum in conservative form: ∇·(u c) is u·∇c + c ∇·u."""
    mass = continuity(f)
    return [mass, *(sum(forces(f, viscosity, c)) + f(c, "") * mass for c in AXES)]


def condition(
    kind: str, f: Fields, viscosity: Any, normal: np.ndarray, given: np.ndarray
) -> list[Any]:
    """Residuals of a boundary condition, for outward normals (axes, n) and values (k, n)."""

    def outwards(component: str) -> Any:
        return dot([f(component, axis) for axis in AXES.values()], normal)

    if kind == "slip":
        tangent = np.array([-normal[1], normal[0]])
        along = [dot([f(component, axis) for axis in AXES.values()], tangent) for component in AXES]
        shear = dot([outwards(component) for component in AXES], tangent) + dot(along, normal)
        return [dot([f(component, "") for component in AXES], normal), shear]
    if kind == "outflow":
        pressure = f("p", "") - given[0]
        return [viscosity * outwards(c) - pressure * n for c, n in zip(AXES, normal, strict=True)]
    if kind == "pressure":
        return [f("p", "") - given[0]]
    return [
        (f(component, "") if kind == "velocity" else outwards(component)) - value
        for component, value in zip(AXES, given, strict=True)
        if not np.isnan(value).any()
    ]


def dot(vector: Sequence[Any], direction: np.ndarray) -> Any:
    return sum(part * along for part, along in zip(vector, direction, strict=True))
