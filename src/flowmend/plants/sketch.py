"""A guard's plant as plain data to draw: its outline or its pipes, and the place of each tag."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.files import PathLike
from flowmend.plants.config import Config, load_config
from flowmend.plants.network import Network, open_network

_PIVOTS = 30  # nodes from which distances are measured, to lay out a network that has no map

Point = list[float]  # x to the right and y upwards, on one scale


@dataclass(frozen=True)
class Sketch:
    """`dataclasses.asdict` gives what `json.dumps` takes."""

    kind: str  # "flow" or "network"
    lines: list[list[Point]]  # the outline and each solid, closed; or each link's course
    places: dict[str, Point]  # by tag; several tags may share a place
    marks: list[dict[str, Any]]  # the id, kind and place of each tank, reservoir, pump and valve
    bounds: list[list[float]]  # [[x0, x1], [y0, y1]] of all that


def sketch(source: Config | PathLike | Mapping[str, Any]) -> Sketch:
    """The sketch of guard.toml, or of the same keys in a mapping. It needs no calibration."""
    config = load_config(source)
    plant, sensors = config.table.plant, config.table.sensors
    if plant.network is not None:
        network = config.located(plant.network)
        network = open_network(network) if isinstance(network, Path) else network
        return of_network(network, {tag: (s.measures, s.at) for tag, s in sensors.items()})
    from flowmend.flow.modelfile import load

    model = config.located(plant.model)
    model = load(model) if isinstance(model, Path) else model
    flow = getattr(model, "flows", [model])[0]
    return of_flow(flow.domain, {tag: sensor.at for tag, sensor in sensors.items()})


def of_flow(domain: Any, places: Mapping[str, Any]) -> Sketch:
    """A domain, with tags at these places."""
    at = {tag: [float(place[0]), float(place[1])] for tag, place in places.items()}
    return _bounded("flow", domain.rings, at, [])


def of_network(network: Network, sensors: Mapping[str, tuple[str, str]]) -> Sketch:
    """A network, with tags that each measure something at an id."""
    nodes = network.coordinates
    if np.isfinite(nodes).all() and np.ptp(nodes, axis=0).any():
        courses = [network.path(link) for link in range(len(network.links))]
    else:
        nodes = _laid_out(nodes, network.ends)
        courses = list(nodes[network.ends])
    middles = np.array([c[(len(c) - 1) // 2 : len(c) // 2 + 1].mean(axis=0) for c in courses])
    places = {
        tag: (middles if measures in ("flow", "status") else nodes)[
            network.locate(measures, at)
        ].tolist()
        for tag, (measures, at) in sensors.items()
    }
    elements = zip(
        network.nodes + network.links,
        [*network.node_kinds.tolist(), *network.link_kinds.tolist()],
        [*nodes.tolist(), *middles.tolist()],
        strict=True,
    )
    marks = [
        {"id": id_, "kind": kind, "place": place}
        for id_, kind, place in elements
        if kind not in ("junction", "pipe")
    ]
    return _bounded("network", courses, places, marks)


def _bounded(
    kind: str, lines: list[np.ndarray], places: dict[str, Point], marks: list[dict[str, Any]]
) -> Sketch:
    points = np.vstack([*lines, *places.values()])
    bounds = np.array([points.min(axis=0), points.max(axis=0)]).T.tolist()
    return Sketch(kind, [line.tolist() for line in lines], places, marks, bounds)


def _laid_out(given: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Places for the nodes that have none: amid their neighbours, or else by their distances."""
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    count, known = len(given), np.isfinite(given).all(axis=1)
    graph = sparse.csr_matrix((np.ones(len(ends)), ends.T), (count, count))
    if known.sum() > count / 2 and np.ptp(given[known], axis=0).any():
        pulls = csgraph.laplacian(graph + graph.T).tocsr()[~known]
        system = pulls[:, ~known] + 1e-9 * sparse.identity(count - known.sum())
        centre, places = given[known].mean(axis=0), given.copy()
        offsets = linalg.spsolve(system.tocsc(), -pulls[:, known] @ (given[known] - centre))
        places[~known] = centre + offsets
        return places
    # Brandes and Pich's pivot MDS, on the number of links between nodes.
    pivots = np.linspace(0, count - 1, _PIVOTS).astype(int)
    hops = csgraph.shortest_path(graph, directed=False, unweighted=True, indices=pivots)
    squares = np.where(np.isfinite(hops), hops, 1.5 * hops[np.isfinite(hops)].max()) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    _, sizes, axes = np.linalg.svd(squares, full_matrices=False)
    return axes[:2].T * np.sqrt(sizes[:2])
