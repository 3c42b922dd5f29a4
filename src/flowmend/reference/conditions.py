"""Boundary conditions, as constraints on a state and loads on the equations."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import shapely

from flowmend.case import Boundary
from flowmend.errors import InputError
from flowmend.reference.space import Space

# Two directions count as two where they differ by more than 35 degrees.
_DISTINCT = np.tan(np.radians(35 / 2)) ** 2
# The share of the flow through a closed boundary that may be left over, as rounding.
_IMBALANCE = 0.01


class Edge:
    """The mesh's boundary facets. Each has three nodes: its ends, then its middle."""

    def __init__(self, space: Space) -> None:
        mesh, velocity = space.mesh, space.velocity_basis
        facets = mesh.boundary_facets()
        self.nodes = np.column_stack([*mesh.facets[:, facets], velocity.facet_dofs[0, facets]])
        start, end, self.middle = places = space.nodes[self.nodes.T]
        self._places = shapely.points(places)
        self.length = np.linalg.norm(end - start, axis=1)
        # Gauss's rule by hand: scikit-fem's fails on curved triangles far from the origin.
        s, weights = np.polynomial.legendre.leggauss(3)
        shapes = np.column_stack([s * (s - 1) / 2, s * (s + 1) / 2, 1 - s**2])
        self.points = np.einsum("qk,kfi->fqi", shapes, places)
        tangents = np.einsum("kq,kfi->fqi", [s - 0.5, s + 0.5, -2 * s], places)
        stretch = np.linalg.norm(tangents, axis=2)
        normals = tangents[..., ::-1] * [1, -1] / stretch[..., None]
        inside = mesh.p[:, mesh.t[:, mesh.f2t[0, facets]]].mean(axis=1).T
        outward = np.sign(((start - inside) * normals[:, 1]).sum(axis=1))
        self.normals = outward[:, None, None] * normals
        self.normal = self.normals[:, 1]  # at the middle
        own = sp.eye_array(space.count, format="csr")[self.nodes.ravel()]
        self.value = sp.kron(sp.eye_array(len(facets)), shapes) @ own
        areas = stretch * weights * space.girth(self.points[..., 1])
        self.test = self.value.T @ sp.diags_array(areas.ravel())
        bulge = ((self.middle - (start + end) / 2) * self.normal).sum(axis=1)
        self.curvature = 8 * bulge / self.length**2

    def along(self, path: np.ndarray) -> np.ndarray:
        """Which facets lie on the polyline, which follows a disc by chords of its own."""
        start, end, middle = shapely.distance(shapely.LineString(path), self._places) / self.length
        curved = np.abs(self.curvature) * self.length > 1e-5
        return (middle < 0.25) & (curved | (np.maximum(start, end) < 0.02))


class Conditions:
    """The states that obey the boundaries are `lift + free @ anything`.

    Where the velocity is free, ν ∂u/∂n - p n is given, and `load` is its integral.
    Pressure is kinematic here: the true pressure over the density.
    """

    def __init__(
        self, space: Space, boundaries: Sequence[Boundary], viscosity: float, density: float
    ) -> None:
        self.space, self.edge = space, Edge(space)
        edge = self.edge
        self.facets: dict[str, np.ndarray] = {}
        kinds = {kind: np.zeros(len(edge.nodes), bool) for kind in ("slip", "outflow", "pressure")}
        given = np.full((len(edge.nodes), 3, 2), np.nan)
        gradient = np.full(edge.points.shape, np.nan)
        traction = np.zeros(edge.points.shape)
        for boundary in boundaries:
            on = edge.along(boundary.path)
            self.facets[boundary.name] = on | self.facets.get(boundary.name, False)
            if boundary.kind in kinds:
                kinds[boundary.kind] |= on
            if boundary.kind == "velocity":
                given[on] = _values(boundary, space.nodes[edge.nodes[on]])
            elif boundary.kind == "normal_gradient":
                gradient[on] = _values(boundary, edge.points[on])
            elif boundary.kind == "pressure":
                traction[on] = -_values(boundary, edge.points[on]) / density * edge.normals[on]

        if space.axisymmetric:
            axis = (np.abs(space.nodes[edge.nodes, 1]) < 1e-6 * space.extent).all(axis=1)
            given[axis, :, 1], gradient[axis, :, 0] = 0, 0

        known = np.isfinite(given).all(axis=1)
        held = kinds["slip"] | ((edge.normal**2 * ~known).sum(axis=1) < 1e-9)
        opened = kinds["outflow"] | kinds["pressure"]
        stated = (known | np.isfinite(gradient).all(axis=1)).all(axis=1)
        self._require(stated | opened | kinds["slip"], "is not fully known")
        if (opened & ~held).any():
            self._require(held | opened, "lets fluid through at an unknown pressure")
        self.closed = bool(held.all())

        self.load = np.zeros(space.size)
        traction += viscosity * np.nan_to_num(gradient)
        space.velocity(self.load)[:] = (edge.test @ traction.reshape(-1, 2)).T
        # On a curved wall, zero shear stress means ∂u/∂n = curvature × u.
        bend = sp.diags_array(np.repeat(-edge.curvature * kinds["slip"], edge.points.shape[1]))
        self.bending = edge.test @ bend @ edge.value
        self.lift, self.free = self._constrain(given, kinds["slip"])
        if self.closed:
            self._balance()

    def _require(self, sound: np.ndarray, fault: str) -> None:
        if not sound.all():
            x, y = self.edge.middle[~sound][(~sound).sum() // 2]
            raise InputError(
                f"the boundary at ({x:.4g}, {y:.4g}) {fault}. A simulation needs a condition on "
                'every side and hole: "wall", "slip", "outflow", a velocity or a pressure.'
            )

    def _constrain(self, given: np.ndarray, slip: np.ndarray) -> tuple[np.ndarray, sp.csr_array]:
        """Merge, node by node, what the facets say: equations `direction · velocity = value`.

        At a corner each side keeps the velocity across it, so a lid does not leak
        and a uniform inflow keeps its flow rate.
        """
        space, nodes = self.space, self.edge.nodes.ravel()

        def total(terms: np.ndarray) -> np.ndarray:
            sums = np.zeros((space.count, *terms.shape[1:]))
            np.add.at(sums, nodes, terms)
            return sums

        def rank(matrices: np.ndarray) -> np.ndarray:
            values = np.linalg.eigvalsh(matrices)
            return (values > _DISTINCT * values[:, 1:]).sum(axis=1)

        normal = np.repeat(self.edge.normal, 3, axis=0)
        corner = (rank(total(np.einsum("ni,nj->nij", normal, normal))) == 2)[nodes]
        # Elsewhere, take the normal along which the discrete flux is measured: slip cannot leak.
        flux = space.divergence.sum(axis=0).reshape(2, -1).T[nodes[~corner]]
        normal[~corner] = flux / (np.linalg.norm(flux, axis=1, keepdims=True) + 1e-300)

        given, slip = given.reshape(-1, 2), np.repeat(slip, 3)
        across = np.einsum("ni,nj->nij", normal, normal)
        known = np.isfinite(given)[:, :, None] * np.eye(2)
        fixed = known + across * slip[:, None, None]
        weight = np.where(corner[:, None, None], across + 1e-12 * np.eye(2), np.eye(2))
        weighted = fixed @ weight @ fixed
        ranks = rank(total(fixed))
        directions = np.linalg.eigh(total(fixed))[1]  # the freer direction first
        bound = directions * (ranks[:, None] > [1, 0])[:, None, :]
        matrix = bound.mT @ total(weighted) @ bound + (ranks[:, None, None] <= [1, 0]) * np.eye(2)
        values = total(weighted @ np.nan_to_num(given)[..., None])
        lift = np.zeros(space.size)
        space.velocity(lift)[:] = (bound @ np.linalg.solve(matrix, bound.mT @ values))[..., 0].T

        node, which = np.nonzero(ranks[:, None] <= [1, 0])
        velocities = sp.coo_array(
            (
                directions[node, :, which].T.ravel(),
                (np.r_[node, node + space.count], np.tile(np.arange(len(node)), 2)),
            ),
            (2 * space.count, len(node)),
        )
        pressures = sp.eye_array(len(space.areas), format="csc")
        if self.closed:  # only differences matter, so one pressure is held
            pressures = pressures[:, np.arange(len(space.areas)) != space.areas.argmax()]
        free = sp.block_diag([velocities, pressures], format="csr")
        free.eliminate_zeros()
        return lift, free

    def _balance(self) -> None:
        """Check that what enters a closed domain leaves it, and spread the rounding evenly."""
        space = self.space
        velocity = space.velocity(self.lift)
        flux = (space.divergence.sum(axis=0).reshape(2, -1) * velocity).sum(axis=0)
        entering, leaving = np.abs(flux[flux < 0].sum()), flux[flux > 0].sum()
        rounding = 1e-9 * np.abs(velocity).max() * space.areas.sum() / space.extent
        if abs(flux.sum()) > _IMBALANCE * entering + rounding:
            raise InputError(
                f"the boundaries let in a flow rate of {entering:.4g} and let out {leaving:.4g}. "
                'Make the two equal, or make one side "outflow".'
            )
        space.pressure(self.load)[:] = -flux.sum() * space.areas / space.areas.sum()


def _values(boundary: Boundary, points: np.ndarray) -> np.ndarray:
    values = boundary.values(points.reshape(-1, 2))
    return values.reshape(*points.shape[:2], values.shape[1])
