"""Where the equations and the boundary conditions are imposed, and what they miss there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from flowmend.flow import equations
from flowmend.flow.edges import Along, Corner, Edges, along
from flowmend.flow.lattice import Lattice
from flowmend.flow.layer import Derivative, Layer
from flowmend.flow.scales import GAUGES
from flowmend.solve.linear import Linear

VISCOSITY = "viscosity"
_LARGE = 4000  # weights in a head
Residuals = Callable[[equations.Fields, Any], list[Any]]
Features = Callable[[Iterable[Derivative]], dict[Derivative, np.ndarray]]


class Term:
    """Residuals at fixed places. Their slopes are named (derivative, order in time)."""

    def __init__(
        self,
        layer: Layer,
        places: np.ndarray,
        residuals: Residuals,
        weights: Any = 1.0,
        cells: Any = None,  # the lattice's cell at each place
        features: Features | None = None,
    ) -> None:
        self.places, self.weights, self.cells = places, weights, cells
        self._layer, self._residuals = layer, residuals
        needed: dict[Derivative, None] = {}

        def note(field: str, by: str) -> float:
            needed[layer.source(field, by)[1]] = None
            return 0.0

        residuals(note, 0.0)
        self.features = features(needed) if features else layer.features(places, needed)

    def fields(self, weights: np.ndarray, modes: list[np.ndarray]) -> equations.Fields:
        """The network's fields as (instants, places), for modes in time and perhaps their rates."""
        heads = self._layer.heads
        spatial = {key: weights[heads.index(key[0])] @ of for key, of in self.features.items()}

        def field(name: str, by: str) -> Any:
            (sign, key), order = self._layer.source(name, by), by.count("t")
            if order >= len(modes):
                return Linear(0.0, {})
            return Linear(sign * modes[order] @ spatial[key], {(key, order): sign})

        return field

    def residuals(
        self, weights: np.ndarray, viscosity: float, modes: list[np.ndarray]
    ) -> list[Linear]:
        return self._residuals(self.fields(weights, modes), Linear(viscosity, {VISCOSITY: 1.0}))


@dataclass(frozen=True)
class Terms:
    lattice: Lattice
    corners: list[Corner]  # that have units
    modes: list[np.ndarray]  # (instants, modes): their values, and in unsteady flow their rates
    pace: float  # about how quickly the velocity changes
    momentum: Term
    areas: np.ndarray  # that each place of `momentum` stands for
    boundaries: list[Term]
    identities: list[Term]  # true by definition: the gauge, and what corners must do

    @classmethod
    def on(
        cls,
        lattice: Lattice,
        layer: Layer,
        edges: Edges,
        modes: list[np.ndarray],
        pace: float,
        gauged: bool,
    ) -> "Terms":
        """Each residual is weighted by about the error in velocity that it causes in its cell."""
        # With fewer, a small network could meet the equations at these places and nowhere else.
        count = 4 if len(lattice) * modes[0].shape[1] < _LARGE else 2
        inner = lattice.samples(count)
        rims = [along(ring, lattice) for ring in edges.rings]
        places = np.concatenate([inner, *(rim.places for rim in rims)])
        cells = np.concatenate([lattice.leaves(inner), *(rim.cells for rim in rims)])
        sizes = lattice.sizes[cells]
        areas = sizes**2 * np.where(np.arange(len(places)) < len(inner), 2 / count, 0.03)
        balance = equations.momentum if layer.curl else _momentum_and_mass
        momentum = Term(layer, places, balance, np.sqrt(areas * 16 * sizes), cells)

        boundaries = []
        for boundary, path in zip(edges.boundaries, edges.paths, strict=True):
            rim = along(path, lattice)
            sizes = lattice.sizes[rim.cells]
            given = edges.given(boundary, rim.places)
            residuals = partial(_condition, boundary.kind, rim, sizes, given)
            boundaries.append(Term(layer, rim.places, residuals, 10 * np.sqrt(sizes), rim.cells))

        corners = edges.singular if layer.curl else []
        identities = [_corner_pressures(layer)] if corners else []
        identities += [_jump(corner, layer) for corner in corners if corner.jumps]
        if not gauged and not any(boundary.kind in GAUGES for boundary in edges.boundaries):
            identities.append(_zero_mean_pressure(lattice.region, layer))
        return cls(lattice, corners, modes, pace, momentum, areas, boundaries, identities)

    def force(self, viscosity: float) -> float:
        """The size to expect of the forces in the momentum equations."""
        return 1 + 10 * viscosity + self.pace / 3

    def speeds(self, weights: np.ndarray) -> np.ndarray:
        f = self.momentum.fields(weights, self.modes)
        return np.hypot(f("u", "").value, f("v", "").value)

    def speed(self, weights: np.ndarray) -> float:
        """The root mean square over the fluid and the time."""
        return float(np.sqrt(np.average((self.speeds(weights) ** 2).mean(0), weights=self.areas)))

    def strain(self, term: Term, weights: np.ndarray, viscosity: float) -> np.ndarray:
        """A term's weighted squared residual at each of its places, averaged over time."""
        residuals = term.residuals(weights, viscosity, self.modes)
        return sum((residual.value**2).mean(axis=0) for residual in residuals) * term.weights**2

    def imbalance(self, weights: np.ndarray, viscosity: float) -> float:
        f = self.momentum.fields(weights, self.modes)
        forces = [
            [part.value for part in equations.forces(f, viscosity, c)] for c in equations.AXES
        ]
        return equations.imbalance(np.array(forces), self.areas)


def _momentum_and_mass(f: equations.Fields, viscosity: Any) -> list[Any]:
    return [*equations.momentum(f, viscosity), equations.continuity(f)]


def _condition(
    kind: str, rim: Along, sizes: np.ndarray, given: np.ndarray, f: equations.Fields, viscosity: Any
) -> list[Any]:
    residuals = equations.condition(kind, f, viscosity, rim.normals, given)
    # A gradient causes an error in velocity over about one cell.
    scales = {"normal_gradient": (sizes, sizes), "slip": (1.0, sizes)}.get(kind, (1.0, 1.0))
    return [residual * scale for residual, scale in zip(residuals, scales, strict=False)]


def _zero_mean_pressure(region: shapely.Polygon, layer: Layer) -> Term:
    bounds = np.reshape(region.bounds, (2, 2)).T
    axes = [np.linspace(a, b, 2 * max(round(32 * (b - a)), 8) + 1)[1::2] for a, b in bounds]
    places = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    places = places[shapely.contains_xy(region, places)]

    def mean(keys: Iterable[Derivative]) -> dict[Derivative, np.ndarray]:
        return {k: of.mean(axis=1, keepdims=True) for k, of in layer.features(places, keys).items()}

    return Term(layer, places[:1], lambda f, _: [f("p", "")], 10.0, features=mean)


def _corner_pressures(layer: Layer) -> Term:
    """Stokes' equations tie the weight of a corner's pressure unit to that of its velocity."""
    own = np.eye(len(layer), layer.first_monomial)
    return Term(
        layer,
        np.repeat(layer.corners[:, :2], 2, axis=0),
        lambda f, viscosity: [f("p", "") - viscosity * f("u", "")],
        300.0,
        features=lambda keys: dict.fromkeys(keys, own),
    )


def _jump(corner: Corner, layer: Layer) -> Term:
    """The given jump in velocity, between two points too close for any but the corner's units."""
    pair = corner.source + 1e-7 * corner.sides
    u, v = corner.velocities[1] - corner.velocities[0]

    def across(keys: Iterable[Derivative]) -> dict[Derivative, np.ndarray]:
        return {key: np.diff(of) for key, of in layer.features(pair, keys).items()}

    return Term(layer, pair[:1], lambda f, _: [f("u", "") - u, f("v", "") - v], 300.0, None, across)
