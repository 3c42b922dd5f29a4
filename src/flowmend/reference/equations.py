"""The discrete Navier-Stokes equations, and the linear solver that serves every use of them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.sparse.linalg import splu

from flowmend.case import Boundary
from flowmend.errors import InputError, RunError
from flowmend.reference.conditions import Conditions
from flowmend.reference.space import Space

Solver = Callable[[np.ndarray], np.ndarray]


class Equations:
    """mass @ d(state)/dt + stokes @ state + convection(state) = load."""

    def __init__(
        self,
        mesh: skfem.MeshTri,
        boundaries: Sequence[Boundary],
        viscosity: float,
        density: float = 1.0,
        axisymmetric: bool = False,
    ) -> None:
        self.viscosity, self.density = viscosity, density
        self.space = space = Space(mesh, axisymmetric)
        self.conditions = Conditions(space, boundaries, viscosity, density)
        coupling = sp.block_array([[None, space.divergence.T], [space.divergence, None]])
        viscous = viscosity * space.on_velocity(
            space.stiffness + self.conditions.bending, space.hoop
        )
        self.stokes = (viscous - coupling).tocsr()

    def residual(self, state: np.ndarray, inertia: float = 1.0) -> np.ndarray:
        """The steady residual, with a share `inertia` of the convection."""
        return self.stokes @ state + inertia * self.space.convection(state) - self.conditions.load

    def jacobian(self, state: np.ndarray, inertia: float = 1.0) -> sp.csr_array:
        return self.stokes + inertia * self.space.convection_jacobian(state)

    def factor(self, matrix: sp.csr_array) -> Solver:
        """A solver for the change of state, among those that leave the boundaries as they are.

        A tiny pressure diagonal lets SuperLU keep a symmetric ordering without pivoting, which
        makes the factors several times smaller. Callers solve for corrections to a state, so
        the error that it brings is a tiny share of a correction.
        """
        space, free = self.space, self.conditions.free
        shift = np.zeros(space.size)
        diagonal = np.abs(space.velocity(matrix.diagonal())).ravel()
        space.pressure(shift)[:] = 1e-10 * (space.divergence.power(2) @ (1 / diagonal))
        restrict = free.T.tocsr()
        try:
            factors = splu(
                (restrict @ (matrix - sp.diags_array(shift)) @ free).tocsc(),
                permc_spec="MMD_AT_PLUS_A",
                diag_pivot_thresh=0,
                options={"SymmetricMode": True},
            )
        except (RuntimeError, MemoryError) as error:
            raise RunError(
                f"the equations cannot be solved on this mesh ({error}). "
                "Check the boundaries, or lower `refine`."
            ) from error
        return lambda residual: free @ factors.solve(restrict @ residual)

    @cached_property
    def creeping(self) -> np.ndarray:
        """The state without inertia, from which the solvers start."""
        solve, state = self.factor(self.stokes), self.conditions.lift
        for _ in range(2):
            state = state - solve(self.residual(state, inertia=0))
        return state

    def speed(self, state: np.ndarray) -> float:
        return float(np.hypot(*self.space.velocity(state)).max())

    def probe(self, xy: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from a state to the (places, 3) array of u, v and p.

        Where no boundary sets the level of the pressure, its mean over the domain is zero.
        """
        space = self.space
        sampler = space.sampler(np.asarray(xy, dtype=float))
        level = self.conditions.closed * space.areas / space.areas.sum()

        def read(state: np.ndarray) -> np.ndarray:
            values = (sampler @ state).reshape(3, -1).T
            values[:, 2] = self.density * (values[:, 2] - level @ space.pressure(state))
            return values

        return read

    def force(self, name: str, state: np.ndarray, rate: np.ndarray | None = None) -> np.ndarray:
        """The fluid's force on a body that touches no other boundary: in the plane, per depth.

        It is read from the residual, which converges twice as fast as the stress on the wall.
        `rate` is the state's time derivative, if it has one.
        """
        facets = self.conditions.facets
        if name not in facets:
            raise InputError(f"No boundary is named {name!r}. Choose from {', '.join(facets)}.")
        residual = self.residual(state) + (0 if rate is None else self.space.mass @ rate)
        nodes = np.unique(self.conditions.edge.nodes[facets[name]])
        force = -self.density * self.space.velocity(residual)[:, nodes].sum(axis=1)
        return force * [1, not self.space.axisymmetric]
