"""The incompressible Navier–Stokes equations and their boundary conditions, in every form.

`f("u", "xy")` is ∂²u/∂x∂y, "p" is pressure over density, and `f(CURVATURE, "")` is one over the
radius. The functions use only arithmetic, so they serve plain arrays, JAX arrays and values that
carry their slopes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from flowmend.flow.form import EDDY, PLANE, Form

Fields = Callable[[str, str], Any]
CURVATURE = "1/y"
_EDDY_SCALE = 0.004  # of speed × length: where the search for an eddy viscosity starts


def forces(f: Fields, viscosity: Any, component: str, form: Form = PLANE) -> tuple[Any, Any, Any]:
    """Acceleration, pressure gradient and friction in one direction. They sum to zero."""
    axes = form.axes
    convection = sum(f(carrier, "") * f(component, axis) for carrier, axis in axes.items())
    laplacian = sum(f(component, axis * 2) for axis in axes.values())
    if form.space == "axisymmetric":
        curvature = f(CURVATURE, "")
        laplacian = laplacian + f(component, "y") * curvature
        if component != "u":
            laplacian = laplacian - f(component, "") * curvature**2
            if form.has_w:
                turning = f("v", "") if component == "w" else f("w", "") * -1.0
                convection = convection + turning * f("w", "") * curvature
    friction = viscosity * laplacian
    if form.turbulence == "eddy":
        friction = friction + _eddy_friction(f, laplacian, component, form)
    elif form.turbulence == "measured" and component in axes:
        friction = friction - _stress_divergence(f, component, form)
    pressure = f("p", axes[component]) if component in axes else friction * 0.0
    return f(component, "t") + convection, pressure, friction * -1.0


def stress(f: Fields, viscosity: Any, component: str, across: str, form: Form = PLANE) -> Any:
    """Friction along one component on a surface that faces along another, turbulence included."""
    strain = f(component, form.axes[across])
    if component in form.axes:
        strain = strain + f(across, form.axes[component])
    elif form.space == "axisymmetric" and across == "v":
        strain = strain - f("w", "") * f(CURVATURE, "")
    if form.turbulence == "eddy":
        return strain * (viscosity + eddy_viscosity(f(EDDY, "")))
    if form.turbulence == "measured" and component in form.axes:
        return strain * viscosity - f("".join(sorted(component + across)), "")
    return strain * viscosity


def eddy_viscosity(root: Any) -> Any:
    """From its head. A square is never negative."""
    return (root + 1.0) * (root + 1.0) * _EDDY_SCALE


def _eddy_friction(f: Fields, laplacian: Any, component: str, form: Form) -> Any:
    """Boussinesq's stress. Its isotropic part stays in the pressure."""
    own, total = form.axes.get(component), eddy_viscosity(f(EDDY, "")) * laplacian
    for carrier, axis in form.axes.items():
        strain = f(component, axis) + f(carrier, own) if own else f(component, axis)
        if not own and axis == "y" and form.space == "axisymmetric":
            strain = strain - f("w", "") * f(CURVATURE, "")
        total = total + (f(EDDY, "") + 1.0) * f(EDDY, axis) * strain * (2 * _EDDY_SCALE)
    return total


def _stress_divergence(f: Fields, component: str, form: Form) -> Any:
    """About an axis, the unmeasured stress round it is taken to equal the radial one."""
    total = sum(f("".join(sorted(component + c)), axis) for c, axis in form.axes.items())
    if form.space == "axisymmetric" and component == "u":
        return total + f("uv", "") * f(CURVATURE, "")
    return total


def momentum(f: Fields, viscosity: Any, form: Form = PLANE) -> list[Any]:
    return [sum(forces(f, viscosity, component, form)) for component in form.axes]


def imbalance(values: np.ndarray, areas: np.ndarray | None = None) -> float:
    """The mean residual of momentum, as a share of the largest force in it.

    `values` holds `forces` for each component, as (components, 3, instants, places).
    """
    residual = np.linalg.norm(values.sum(axis=1), axis=0).mean(axis=0)
    size = np.linalg.norm(values, axis=0).max(axis=0).mean(axis=0)
    # Where the fluid rests, any residual would be a large share.
    floor = 0.3 * np.average(np.sqrt(size), weights=areas) ** 2 + 0.01
    return float(np.average(residual / (size + floor), weights=areas))


def continuity(f: Fields, form: Form = PLANE) -> Any:
    """In a plane or in 3D. About an axis, the stream function always sees to it."""
    return sum(f(component, axis) for component, axis in form.axes.items())


def conservation(f: Fields, viscosity: Any) -> list[Any]:
    """Continuity, and momentum in conservative form: ∇·(u c) is u·∇c + c ∇·u."""
    mass = continuity(f)
    return [mass, *(sum(forces(f, viscosity, c)) + f(c, "") * mass for c in PLANE.axes)]


def condition(
    kind: str, f: Fields, viscosity: Any, normal: np.ndarray, given: np.ndarray, form: Form = PLANE
) -> list[Any]:
    """Residuals of a boundary condition, for outward normals (axes, n) and values (k, n)."""
    axes = form.axes

    def slope(component: str, direction: np.ndarray) -> Any:
        return dot([f(component, axis) for axis in axes.values()], direction)

    if kind == "slip":
        shears = [
            dot([slope(c, normal) for c in axes], tangent)
            + dot([slope(c, tangent) for c in axes], normal)
            for tangent in _tangents(normal)
        ]
        return [dot([f(component, "") for component in axes], normal), *shears]
    if kind == "outflow":
        pressure = f("p", "") - given[0]
        pairs = zip(axes, normal, strict=True)
        return [viscosity * slope(c, normal) - pressure * n for c, n in pairs]
    if kind == "pressure":
        return [f("p", "") - given[0]]
    return [
        (f(component, "") if kind == "velocity" else slope(component, normal)) - value
        for component, value in zip(form.components, given, strict=False)
        if not np.isnan(value).any()
    ]


def _tangents(normal: np.ndarray) -> list[np.ndarray]:
    """In 3D a normal lies either across z or along it."""
    if len(normal) == 2:
        return [np.array([-normal[1], normal[0]])]
    first = np.array([np.abs(normal[2]) - normal[1], normal[0], 0 * normal[2]])
    return [first, np.cross(normal, first, axis=0)]


def dot(vector: Sequence[Any], direction: np.ndarray) -> Any:
    return sum(part * along for part, along in zip(vector, direction, strict=True))
