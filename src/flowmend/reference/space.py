"""Taylor-Hood elements on a mesh, as sparse operators on a state [u, v, p]."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import shapely
import skfem

from flowmend.errors import InputError


class Space:
    """Quadratic velocity and linear pressure on triangles, which may be curved.

    `value`, `dx` and `dy` take a velocity component to the quadrature points, and `test`
    integrates values there against each shape function. Every form is a product of these.
    In axisymmetric flow y is the radius, and integrals go all the way round the axis.
    """

    def __init__(self, mesh: skfem.MeshTri, axisymmetric: bool = False) -> None:
        self.mesh, self.axisymmetric = mesh, axisymmetric
        self.velocity_basis = velocity = skfem.Basis(mesh, skfem.ElementTriP2(), intorder=5)
        self.pressure_basis = pressure = velocity.with_element(skfem.ElementTriP1())
        self.nodes: np.ndarray = velocity.doflocs.T
        self.count = len(self.nodes)
        self.size = int(2 * self.count + pressure.N)
        self.extent = float(np.ptp(self.nodes, axis=0).max())

        self.value = _tabulate(velocity, np.asarray)
        self.dx = _tabulate(velocity, lambda shape: shape.grad[0])
        self.dy = _tabulate(velocity, lambda shape: shape.grad[1])
        y = self.value @ self.nodes[:, 1]
        weights = sp.diags_array(velocity.dx.ravel() * self.girth(y))
        # A ring that moves outwards is stretched at the rate v / y.
        stretch = (
            sp.diags_array(1 / y) @ self.value if axisymmetric else sp.csr_array(self.dy.shape)
        )
        self.test = (self.value.T @ weights).tocsr()
        self.stiffness = self.dx.T @ weights @ self.dx + self.dy.T @ weights @ self.dy
        self.hoop = stretch.T @ weights @ stretch  # what v's stiffness has beyond u's
        test_pressure = _tabulate(pressure, np.asarray).T @ weights
        self.divergence = (test_pressure @ sp.hstack([self.dx, self.dy + stretch])).tocsr()
        self.areas: np.ndarray = test_pressure.sum(axis=1)
        self.mass = self.on_velocity(self.test @ self.value)

    def girth(self, y: np.ndarray) -> np.ndarray | float:
        """What a length or an area in the plane is multiplied by."""
        return 2 * np.pi * y if self.axisymmetric else 1.0

    def velocity(self, state: np.ndarray) -> np.ndarray:
        """A (2, nodes) view of the state."""
        return state[: 2 * self.count].reshape(2, -1)

    def pressure(self, state: np.ndarray) -> np.ndarray:
        return state[2 * self.count :]

    def on_velocity(self, block: sp.sparray, more: Any = 0) -> sp.csr_array:
        """The operator on states that applies `block` to u, and `block + more` to v."""
        nothing = sp.csr_array((len(self.areas),) * 2)
        return sp.block_diag([block, block + more, nothing], format="csr")

    def convection(self, state: np.ndarray) -> np.ndarray:
        """The weak form of (u · ∇)u."""
        components = self.velocity(state)
        u, v = (self.value @ c for c in components)
        result = np.zeros(self.size)
        self.velocity(result)[:] = [
            self.test @ (u * (self.dx @ c) + v * (self.dy @ c)) for c in components
        ]
        return result

    def convection_jacobian(self, state: np.ndarray) -> sp.csr_array:
        components = self.velocity(state)
        u, v = (sp.diags_array(self.value @ c) for c in components)
        stretching = sp.block_array(
            [
                [self.test @ (sp.diags_array(d @ c) @ self.value) for d in (self.dx, self.dy)]
                for c in components
            ],
            format="csr",
        )
        stretching.resize((self.size, self.size))
        return self.on_velocity(self.test @ (u @ self.dx + v @ self.dy)) + stretching

    def sampler(self, xy: np.ndarray) -> sp.csr_array:
        """The operator that takes a state to u at all places, then v, then p."""
        cells, local = self._locate(xy)
        if not self.mesh.affine:
            local = self._unbend(xy, cells, local)
        velocity, pressure = (
            _by_rows(
                np.transpose([basis.elem.lbasis(local, k)[0] for k in range(basis.Nbfun)]),
                basis.element_dofs[:, cells].T,
                basis.N,
            )
            for basis in (self.velocity_basis, self.pressure_basis)
        )
        return sp.block_diag([velocity, velocity, pressure], format="csr")

    @cached_property
    def _boxes(self) -> shapely.STRtree:
        corners = self.mesh.p[:, self.mesh.t]
        low, high = corners.min(axis=1), corners.max(axis=1)
        margin = 0.05 * (high - low).max(axis=0)
        return shapely.STRtree(shapely.box(*(low - margin), *(high + margin)))

    def _locate(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The straight triangle in which each place lies deepest, and its coordinates there."""
        places, cells = self._boxes.query(shapely.points(xy))
        first, second, third = self.mesh.p[:, self.mesh.t[:, cells]].transpose(1, 0, 2)
        a, b, r = second - first, third - first, xy[places].T - first
        local = np.array([r[0] * b[1] - r[1] * b[0], a[0] * r[1] - a[1] * r[0]])
        local /= a[0] * b[1] - a[1] * b[0]
        depth = np.minimum(local.min(axis=0), 1 - local.sum(axis=0))
        order = np.lexsort((-depth, places))
        found, best = np.unique(places[order], return_index=True)
        outside = np.ones(len(xy), bool)
        outside[found] = depth[order[best]] < -0.1
        for x, y in xy[outside]:
            raise InputError(f"The place ({x:g}, {y:g}) is not in the fluid. Move it there.")
        return cells[order[best]], local[:, order[best]]

    def _unbend(self, xy: np.ndarray, cells: np.ndarray, local: np.ndarray) -> np.ndarray:
        """Newton's method for the coordinates in curved triangles."""
        basis = self.velocity_basis
        nodes = self.nodes[basis.element_dofs[:, cells]]
        for _ in range(3):
            shapes, slopes = zip(*(basis.elem.lbasis(local, k) for k in range(6)), strict=True)
            miss = np.einsum("kn,kni->ni", shapes, nodes) - xy
            jacobian = np.einsum("kjn,kni->nij", slopes, nodes)
            local = local - np.linalg.solve(jacobian, miss[..., None])[..., 0].T
        return local


def _tabulate(basis: skfem.AbstractBasis, part: Callable[[Any], np.ndarray]) -> sp.csr_array:
    """The operator from coefficients to `part` of the function at the quadrature points."""
    entries = np.stack([part(shape) for (shape,) in basis.basis], axis=-1)
    columns = np.broadcast_to(basis.element_dofs.T[:, None], entries.shape)
    return _by_rows(entries, columns, basis.N)


def _by_rows(entries: np.ndarray, columns: np.ndarray, width: int) -> sp.csr_array:
    starts = np.arange(0, entries.size + 1, entries.shape[-1], dtype=np.int32)
    return sp.csr_array((entries.ravel(), columns.ravel(), starts), (len(starts) - 1, width))
