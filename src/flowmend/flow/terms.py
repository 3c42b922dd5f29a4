"""Where the equations and the boundary conditions are imposed, and what they miss there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from flowmend.flow import equations
from flowmend.flow.edges import Along, Corner, Edges
from flowmend.flow.form import Form
from flowmend.flow.lattice import Lattice
from flowmend.flow.layer import Derivative, Layer
from flowmend.flow.scales import GAUGES
from flowmend.flow.streamlines import streamlines
from flowmend.flow.tiles import EVERYWHERE, Table, Tile, tables, tiles_for
from flowmend.flow.volume import Grid
from flowmend.solve.linear import Linear

VISCOSITY = "viscosity"
_LARGE = 4000  # weights in a head
_TIGHT = 60.0  # the weight of a leak through a wall, as a mean velocity in the channel
_MASS = 3.0  # the weight of continuity, against that of momentum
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
        tiles: Sequence[Tile] = (EVERYWHERE,),
    ) -> None:
        self.places, self.weights, self.cells = places, weights, cells
        self._layer, self._residuals = layer, residuals
        needed: dict[Derivative, None] = {}

        def note(field: str, by: str) -> float:
            if field != equations.CURVATURE:
                needed[layer.source(field, by)[1]] = None
            return 0.0

        residuals(note, 0.0)
        if features:
            self.features = {key: Table.of(values) for key, values in features(needed).items()}
        else:
            self.features = tables(
                layer, places, tiles, lambda some, held: some.features(places[held], needed)
            )

    def among(self, some: np.ndarray) -> "Term":
        """The same at some of its places."""
        return Term(self._layer, self.places[some], self._residuals, self.weights[some])

    def fields(self, weights: np.ndarray, modes: list[np.ndarray]) -> equations.Fields:
        """The network's fields as (instants, places), for modes in time and perhaps their rates."""
        heads = self._layer.heads
        spatial = {key: weights[heads.index(key[0])] @ of for key, of in self.features.items()}

        def field(name: str, by: str) -> Any:
            if name == equations.CURVATURE:
                return 1 / self.places[:, 1]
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
    form: Form
    lattice: Lattice | Grid
    corners: list[Corner]  # that have units
    modes: list[np.ndarray]  # (instants, modes): their values, and in unsteady flow their rates
    pace: float  # about how quickly the velocity changes
    balances: list[Term]  # at the same places, and each trusted by itself; momentum's first
    areas: np.ndarray  # that each of those places stands for
    boundaries: list[Term]
    identities: list[Term]  # true by definition: the gauge, flow rates, and what corners must do

    @classmethod
    def on(
        cls,
        lattice: Lattice | Grid,
        layer: Layer,
        edges: Edges,
        modes: list[np.ndarray],
        pace: float,
        gauged: bool,
    ) -> "Terms":
        """Each residual is weighted by about the error in velocity that it causes in its cell."""
        form, dimensions = layer.form, len(layer.form.axes)
        # With fewer, a small network could meet the equations at these places and nowhere else.
        count = 4 if len(lattice) * modes[0].shape[1] < _LARGE or dimensions == 3 else 2
        inner, rims = lattice.samples(count), edges.rims(lattice)
        places = np.concatenate([inner, *(rim.places for rim in rims)])
        cells = np.concatenate([lattice.leaves(inner), *(rim.cells for rim in rims)])
        sizes = lattice.sizes[cells]
        areas = sizes**dimensions * np.where(np.arange(len(places)) < len(inner), 2 / count, 0.03)
        weights = np.sqrt(areas * 16 * sizes)
        tiles = tiles_for(layer, places, dimensions)
        balances = [
            Term(layer, places, balance, weights, cells, tiles=tiles)
            for balance in _balances(form, _shape(lattice))
        ]

        corners = edges.singular if layer.curl else []
        identities = [_corner_pressures(layer, corners)] if corners else []
        identities += [_jump(corner, layer) for corner in corners if corner.jumps]
        if not gauged and not any(boundary.kind in GAUGES for boundary in edges.boundaries):
            identities.append(_zero_mean_pressure(lattice, layer))

        boundaries = []
        for boundary in edges.boundaries:
            if boundary.kind == "flow_rate":
                rim = edges.along(boundary, lattice, density=40 // dimensions**2)
                identities.append(_flow_rate(rim, edges.flow_rate(boundary), edges, layer))
                continue
            rim = edges.along(boundary, lattice)
            sizes, given = lattice.sizes[rim.cells], edges.given(boundary, rim.places)
            residuals = partial(_condition, boundary.kind, form, rim, sizes, given)
            weights = 10 * sizes ** ((dimensions - 1) / 2)
            boundaries.append(Term(layer, rim.places, residuals, weights, rim.cells, tiles=tiles))
        if layer.curl and isinstance(lattice, Lattice):
            identities += [_streamline(run, edges, layer) for run in streamlines(edges, lattice)]
        return cls(form, lattice, corners, modes, pace, balances, areas, boundaries, identities)

    @property
    def momentum(self) -> Term:
        return self.balances[0]

    def force(self, viscosity: float) -> float:
        """The size to expect of the forces in the momentum equations."""
        return 1 + 10 * viscosity + self.pace / 3

    def speeds(self, weights: np.ndarray) -> np.ndarray:
        f = self.momentum.fields(weights, self.modes)
        return np.sqrt(sum(f(component, "").value ** 2 for component in self.form.axes))

    def speed(self, weights: np.ndarray) -> float:
        """The root mean square over the fluid and the time."""
        return float(np.sqrt(np.average((self.speeds(weights) ** 2).mean(0), weights=self.areas)))

    def strain(self, term: Term, weights: np.ndarray, viscosity: float) -> np.ndarray:
        """A term's weighted squared residual at each of its places, averaged over time."""
        residuals = term.residuals(weights, viscosity, self.modes)
        return sum((residual.value**2).mean(axis=0) for residual in residuals) * term.weights**2

    def imbalance(self, weights: np.ndarray, viscosity: float) -> float:
        return equations.imbalance(self._forces(weights, viscosity), self.areas)

    def friction(self, weights: np.ndarray, viscosity: float) -> float:
        """Its share of the sum of its own square and the acceleration's, on average."""
        inertia, _, friction = (self._forces(weights, viscosity) ** 2).sum(axis=(0, 2))
        return float(np.average(friction / (inertia + friction + 1e-300), weights=self.areas))

    def _forces(self, weights: np.ndarray, viscosity: float) -> np.ndarray:
        f = self.momentum.fields(weights, self.modes)
        forces = [
            [part.value for part in equations.forces(f, viscosity, c, self.form)]
            for c in self.form.axes
        ]
        return np.array(forces) * np.sqrt(_shape(self.lattice))[:, None, None, None]


def _shape(lattice: Lattice | Grid) -> np.ndarray:
    """A force does as much harm as the cells are long in its direction."""
    return lattice.sides[0] / lattice.sizes[0]


def _balances(form: Form, shape: np.ndarray) -> list[Residuals]:
    def momentum(f: equations.Fields, viscosity: Any) -> list[Any]:
        leak = [equations.continuity(f)] if form.leaky else []
        forces = zip(equations.momentum(f, viscosity, form), shape, strict=True)
        return [*(force * length for force, length in forces), *leak]

    if form.space == "3D":
        return [momentum, lambda f, _: [equations.continuity(f, form) * _MASS]]
    if form.has_w:
        return [momentum, lambda f, viscosity: [sum(equations.forces(f, viscosity, "w", form))]]
    return [momentum]


def _condition(
    kind: str,
    form: Form,
    rim: Along,
    sizes: np.ndarray,
    given: np.ndarray,
    f: equations.Fields,
    viscosity: Any,
) -> list[Any]:
    residuals = equations.condition(kind, f, viscosity, rim.normals, given, form)
    # A gradient causes an error in velocity over about one cell.
    first = {"normal_gradient": 0, "slip": 1}.get(kind, len(residuals))
    return [*residuals[:first], *(residual * sizes for residual in residuals[first:])]


def _zero_mean_pressure(lattice: Lattice | Grid, layer: Layer) -> Term:
    bounds, density = np.reshape(lattice.region.bounds, (2, 2)).T, 32
    if isinstance(lattice, Grid):
        bounds, density = np.outer(lattice.halves, [-1, 1]), 16
    axes = [np.linspace(a, b, 2 * max(round(density * (b - a)), 8) + 1)[1::2] for a, b in bounds]
    places = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    places = places[shapely.contains_xy(lattice.region, places[:, :2])]

    def mean(keys: Iterable[Derivative]) -> dict[Derivative, np.ndarray]:
        return {k: of.mean(axis=1, keepdims=True) for k, of in layer.features(places, keys).items()}

    return Term(layer, places[:1], lambda f, _: [f("p", "")], 10.0, features=mean)


def _flow_rate(rim: Along, rate: float, edges: Edges, layer: Layer) -> Term:
    """The mean velocity through a piece of the edge."""
    axes, areas = layer.form.axes, rim.lengths * edges.girths(rim.places)
    area, keys = areas.sum(), [layer.source(component)[1] for component in axes]
    shares = dict(zip(keys, rim.normals * areas / area, strict=True))

    def mean(keys: Iterable[Derivative]) -> dict[Derivative, np.ndarray]:
        return {k: of @ shares[k][:, None] for k, of in layer.features(rim.places, keys).items()}

    def residuals(f: equations.Fields, _: Any) -> list[Any]:
        return [sum(f(component, "") for component in axes) + rate / area]

    return Term(layer, rim.places[:1], residuals, 300.0, features=mean)


def _streamline(run: tuple[np.ndarray, ...], edges: Edges, layer: Layer) -> Term:
    (places, lengths, flows), region = run, edges.region
    section = 2 * region.area / region.length * edges.girths(np.array(region.centroid.coords))

    def departures(keys: Iterable[Derivative]) -> dict[Derivative, np.ndarray]:
        fluxes = {k: of * edges.girths(places) for k, of in layer.features(places, keys).items()}
        return {key: of - of.mean(axis=1, keepdims=True) for key, of in fluxes.items()}

    def residuals(f: equations.Fields, _: Any) -> list[Any]:
        return [f("psi", "") - (flows - flows.mean())]

    return Term(layer, places, residuals, _TIGHT * np.sqrt(lengths) / section, features=departures)


def _corner_pressures(layer: Layer, corners: list[Corner]) -> Term:
    """Stokes' equations tie the weight of a corner's pressure unit to that of its velocity."""
    own = np.eye(len(layer), layer.first_monomial)
    return Term(
        layer,
        np.repeat([corner.source for corner in corners], 2, axis=0),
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
