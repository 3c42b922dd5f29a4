"""What follows from a fitted flow: vorticity, wall shear, pressure drop, flow rate and force."""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from flowmend.case import Boundary
from flowmend.errors import InputError
from flowmend.flow import equations
from flowmend.flow.detail import Detail
from flowmend.flow.functionals import Expression, at_places, summed
from flowmend.flow.naming import Names
from flowmend.flow.surfaces import Surface

if TYPE_CHECKING:
    import pandas as pd

    from flowmend.flow.model import Flow


class Estimate(NamedTuple):
    """A result in SI and its standard deviation: numbers, or arrays of one shape."""

    value: Any
    std: Any


class Derived:
    """The methods of a `Flow` that give derived results.

    A side is a name from the case or the domain. A place is (x, y) or (x, y, z), as numbers in SI
    or as quantities. `t` is a time or a list of times, which then run along a result's first axis.
    Without `t`, an unsteady flow gives the mean over the times that were read.
    """

    def vorticity(self, places: Any, t: Any = None, *, std: bool = True) -> Estimate:
        """At (n, 2) places its component about z; at (n, 3) places all three. NaN off the fluid."""
        flow, names = self._own()
        points, times = names.points(places), names.times(t)
        signs = np.ones(len(points))
        if flow.form.space == "axisymmetric":  # the other half of the plane mirrors this one
            signs = np.where(points[:, 1] < 0, -1, 1)
            points = np.column_stack([points[:, 0], abs(points[:, 1])])
        pairs = (
            [("vx", "uy")] if points.shape[1] == 2 else [("wy", "vz"), ("uz", "wx"), ("vx", "uy")]
        )

        def curl(f: equations.Fields, *_: Any) -> list[Any]:
            return [f(*first) - f(*second) for first, second in pairs]

        inside = flow.domain.contains(points)
        found = np.full((2, 1 if t is None else len(times), len(points), len(pairs)), np.nan)
        if inside.any():
            scaled = names.scaled(points[inside])
            values = at_places(flow, scaled, times, curl, t is None, std)
            if detail := getattr(flow.network, "detail", None):
                spin, variance = np.stack([_spin(detail, scaled, time) for time in times], axis=1)
                if t is None:
                    spin, variance = spin.mean(axis=0), variance.mean(axis=0) / len(detail.times)
                values[:, -1] = values[0, -1] + spin, np.sqrt(values[1, -1] ** 2 + variance)
            found[:, :, inside] = (
                np.moveaxis(values, 1, -1) * flow.scales.speed / flow.scales.length
            )
        found[0] *= signs[:, None]
        return _estimate(found if len(pairs) == 3 else found[..., 0], t)

    def wall_shear(self, side: str, t: Any = None) -> "pd.DataFrame":
        """The stress that the fluid puts along a side, place by place: its components, its size
        `shear`, and the standard deviation of that."""
        import pandas as pd

        flow, names = self._own()
        surface, times, form = names.surfaces.side(names.parts(side)), names.times(t), flow.form
        if flow.viscosity is None:
            raise InputError(
                "wall shear is in proportion to the viscosity, which these readings cannot tell. "
                "Fit them again with --viscosity."
            )

        def shear(f: equations.Fields, viscosity: Any, rows: slice) -> list[Any]:
            normal = surface.normals[:, rows]
            pull = _friction(flow, f, viscosity, normal, form.components)
            across = equations.dot(pull[: len(normal)], normal)
            return [across * n - c for c, n in zip(pull, [*normal, 0], strict=False)]

        found = at_places(flow, names.scaled(surface.places), times, shear, t is None)
        values, spreads = np.reshape(found, (2, len(form.components), -1)) * flow.scales.unit("p")
        count = values.shape[1] // len(surface.places)
        table = dict(zip(form.coordinates, np.tile(surface.places.T, count), strict=True))
        if t is not None:
            table["t"] = np.repeat(names.seconds(t), len(surface.places))
        table |= {f"shear_{axis}": row for axis, row in zip("xyz", values, strict=False)}
        size, spread = np.linalg.norm(values, axis=0), np.linalg.norm(spreads, axis=0)
        return pd.DataFrame(table | {"shear": size, "shear_std": spread})

    def pressure_drop(self, start: Any, end: Any, t: Any = None) -> Estimate:
        """The pressure at `start` less that at `end`. Each is a place, or the mean over a side."""
        flow, names = self._own()
        (first, these), (second, those) = names.spread(start), names.spread(end)
        weights = np.r_[these, -those] * flow.scales.unit("p")
        found = self._summed(
            np.vstack([first, second]), t, lambda f, _, rows: [f("p", "") * weights[rows]]
        )
        return _estimate(found[..., 0], t)

    def flow_rate(self, start: Any, end: Any = None, t: Any = None) -> Estimate:
        """Into the fluid through a side; or through the line from `start` to `end`, towards its
        right. In a plane it is for a unit of depth."""
        flow, names = self._own()
        if end is None:
            surface, sign = names.surfaces.side(names.parts(start)), -1
        else:
            surface, sign = names.cut(start, end), 1
        weights = sign * surface.normals * surface.areas * flow.scales.speed

        def flux(f: equations.Fields, _: Any, rows: slice) -> list[Any]:
            return [equations.dot([f(c, "") for c in flow.form.axes], weights[:, rows])]

        return _estimate(self._summed(surface.places, t, flux)[..., 0], t)

    def force(self, side: str, t: Any = None) -> Estimate:
        """The fluid's force on a body or a wall, along each axis. In a plane it is for a unit of
        depth. It comes from the balance of momentum in the fluid round the side."""
        flow, names = self._own()
        parts = names.parts(side)
        walls = [part for part in parts if part.cap is None]
        found = [self._on_walls(walls, t)] if walls else []
        for part in (part for part in parts if part.cap is not None):
            places, normals, areas = names.surfaces.side([part])
            found.append(self._summed(places, t, _momentum(flow, Surface(places, -normals, areas))))
        total = np.array([sum(f[0] for f in found), np.sqrt(sum(f[1] ** 2 for f in found))])
        return _estimate(total * ([1, 0] if flow.form.space == "axisymmetric" else 1), t)

    def _on_walls(self, walls: list[Boundary], t: Any) -> np.ndarray:
        """The mean over several control volumes. How much they differ adds to its doubt."""
        flow, names = self._own()
        shells = names.surfaces.shells(walls)
        places, normals, areas = Surface.joined(shells)
        lever = (places - places.mean(axis=0)).T / flow.scales.length
        flux = _momentum(flow, Surface(places, normals, areas / len(shells)), lever)
        values, spreads, shares = summed(
            flow, names.scaled(places), names.times(t), flux, t is None
        )
        starts = np.cumsum([0, *(len(shell.areas) for shell in shells[:-1])])
        scatter = len(shells) * np.add.reduceat(shares, starts, axis=2).std(axis=2)
        return np.array([values.T, np.hypot(spreads, scatter).T])

    def _summed(self, places: np.ndarray, t: Any, expression: Expression) -> np.ndarray:
        """Values and standard deviations, as (2, times, results)."""
        flow, names = self._own()
        values, spreads, _ = summed(
            flow, names.scaled(places), names.times(t), expression, t is None
        )
        return np.array([values.T, spreads.T])

    def _own(self) -> tuple["Flow", Names]:
        flow = cast("Flow", self)
        return flow, Names(flow)


def _estimate(found: np.ndarray, t: Any) -> Estimate:
    parts = found if isinstance(t, list | tuple) or np.ndim(t) else found[:, 0]
    return Estimate(*(part if part.ndim else float(part) for part in parts))


def _spin(detail: Detail, places: np.ndarray, time: float) -> np.ndarray:
    """The vorticity of the eddies that are kept on a grid, and its variance, by differences."""
    steps = np.ptp(detail.bounds, axis=1) / (np.array(detail.values.shape[2:]) - 1)
    result, times = np.zeros((2, len(places))), np.full(len(places), time)
    for axis, name, sign in ((0, "v", 1), (0, "v", -1), (1, "u", -1), (1, "u", 1)):
        beside = places + np.eye(2)[axis] * steps * sign * (1, -1)[axis]
        result[0] += sign * detail.at(beside, times)[name] / (2 * steps[axis])
        result[1] += detail.variances(beside, times)[name] / (2 * steps[axis]) ** 2
    return result


def _friction(
    flow: "Flow", f: equations.Fields, viscosity: Any, normal: np.ndarray, components: Any
) -> list[Any]:
    """The viscous and turbulent stress on a surface, from the side that the normal points to."""
    return [
        equations.dot(
            [equations.stress(f, viscosity, c, d, flow.form) for d in flow.form.axes], normal
        )
        for c in components
    ]


def _momentum(flow: "Flow", surface: Surface, lever: np.ndarray | None = None) -> Expression:
    """What a volume gains through a surface. With the places' `lever` from any one point, less
    what it stores: in incompressible flow, ∫ u dV = ∮ x (u · n) dA."""
    scales, axes = flow.scales, flow.form.axes
    weights = surface.normals * surface.areas * scales.unit("p")
    level = scales.offset("p") / scales.unit("p")

    def gain(f: equations.Fields, viscosity: Any, rows: slice) -> list[Any]:
        normal = weights[:, rows]
        out, quickening = (equations.dot([f(c, by) for c in axes], normal) for by in ("", "t"))
        pulls = _friction(flow, f, viscosity, normal, axes)
        return [
            pulls[k]
            - (f("p", "") + level) * normal[k]
            - f(c, "") * out
            - quickening * (0 if lever is None else lever[k, rows])
            for k, c in enumerate(axes)
        ]

    return gain
