"""Share the model's demands out into zones that rise and fall together, and place leaks."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from flowmend.plants.network.inp import Network, Place

DAY = 86400.0
_MOST_CELLS, _MOST_KINDS, _MOST_LEAKS = 48, 5, 32
_MINOR = 0.12  # of its cell's demand, below which a pattern gets no zone of its own


@dataclass(frozen=True, eq=False)
class Zones:
    loads: np.ndarray  # (nodes, zones) the mean demand that each zone puts on each node
    shapes: np.ndarray  # (zones + reservoirs, slots) a day of factors, and of reservoirs' heads
    kinds: np.ndarray  # (zones,) which of the model's patterns rules each
    districts: np.ndarray  # (nodes,) the parts that pumps, valves and meters cut the network into
    leaks: np.ndarray  # (sites,) nodes; seen from the sensors, any leak is a blend of leaks there

    @classmethod
    def of(cls, network: Network, places: list[Place], slots: int) -> "Zones":
        toolkit, count = network.toolkit, len(network.nodes)
        cut = network.link_kinds != "pipe"
        cut[[at for measures, at in places if measures == "flow"]] = True
        lengths = np.maximum(network.link_values(toolkit.LENGTH), 1.0)
        graph = csr_array((lengths[~cut], tuple(network.ends[~cut].T)), shape=(count, count))
        districts = connected_components(graph, directed=False)[1]

        nodes, patterns, bases = _demands(network)
        days = {p: daily(network, p, slots) for p in set(patterns.tolist())}
        sizes = {p: np.abs(day).mean() or 1.0 for p, day in days.items()}
        bases = bases * [sizes[p] for p in patterns]
        weights = np.bincount(nodes, np.abs(bases), count)
        taps = [at for measures, at in places if measures == "pressure"]
        cells = _cells(network, graph, districts, weights, min(3 + len(taps) // 2, 12))

        groups = np.zeros(len(nodes), int)
        for cell in np.unique(cells[nodes]):
            inside = cells[nodes] == cell
            keys, index = np.unique((2 * patterns + (bases < 0))[inside], return_inverse=True)
            shares = np.bincount(index, np.abs(bases[inside])) / np.abs(bases[inside]).sum()
            keys[shares < _MINOR] = keys[shares.argmax()]
            groups[inside] = keys[index] * count + cell
        keys, zone = np.unique(groups, return_inverse=True)
        loads, shapes = np.zeros((count, len(keys))), np.zeros((len(keys), slots))
        np.add.at(loads, (nodes, zone), bases)
        for pattern, day in days.items():
            shares = np.bincount(zone, np.abs(bases) * (patterns == pattern))
            shapes += np.outer(shares / np.bincount(zone, np.abs(bases)), day / sizes[pattern])
        kinds = np.unique(keys // count // 2, return_inverse=True)[1]
        ranks = np.argsort(np.argsort(-np.bincount(kinds, np.abs(loads).sum(axis=0))))

        reservoirs = np.flatnonzero(network.node_kinds == "reservoir")
        heads = network.node_values(toolkit.ELEVATION)[reservoirs]
        patterned = network.node_values(toolkit.PATTERN)[reservoirs].astype(int).tolist()
        tides = [head * daily(network, p, slots) for head, p in zip(heads, patterned, strict=True)]
        return cls(
            loads,
            np.vstack([shapes, *tides]),
            np.minimum(ranks[kinds], _MOST_KINDS - 1),
            districts,
            _leaks(network, graph, loads, taps, places),
        )


def daily(network: Network, pattern: int, slots: int) -> np.ndarray:
    """A pattern's mean over the days that it covers, at `slots` times of day from midnight."""
    if not pattern:
        return np.ones(slots)
    toolkit, length = network.toolkit, network.call("getpatternlen", pattern)
    factors = np.array([network.call("getpatternvalue", pattern, i + 1) for i in range(length)])
    step, start, clock = (
        network.call("gettimeparam", code)
        for code in (toolkit.PATTERNSTEP, toolkit.PATTERNSTART, toolkit.STARTTIME)
    )
    days = max(round(length * step / DAY), 1)
    times = np.arange(days * slots) * (DAY / slots) - clock + start
    return factors[((times + 0.5) // step).astype(int) % length].reshape(days, slots).mean(axis=0)


def _demands(network: Network) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The node, the pattern and the base of each demand. A model with none gets even ones."""
    toolkit, found = network.toolkit, []
    usual = int(network.call("getoption", toolkit.DEMANDPATTERN))
    factor = network.call("getoption", toolkit.DEMANDMULT)
    junctions = np.flatnonzero(network.node_kinds == "junction").tolist()
    for node in junctions:
        for demand in range(1, network.call("getnumdemands", node + 1) + 1):
            if base := factor * network.call("getbasedemand", node + 1, demand):
                found.append(
                    (node, network.call("getdemandpattern", node + 1, demand) or usual, base)
                )
    found = found or [(node, 0, 10 / len(junctions)) for node in junctions]
    nodes, patterns, bases = map(np.array, zip(*found, strict=True))
    return nodes, patterns, bases


def _cells(
    network: Network, graph: csr_array, districts: np.ndarray, weights: np.ndarray, least: int
) -> np.ndarray:
    """Each node's nearest seed. Every tank is one, each district that draws water has one, and the
    largest cells are split until there are `least`."""
    seeds = np.flatnonzero(network.node_kinds == "tank").tolist()
    drawn = np.bincount(districts, weights)
    for district in np.argsort(-drawn)[: np.count_nonzero(drawn)]:
        if district not in districts[seeds] and len(seeds) < _MOST_CELLS:
            seeds.append(int((weights * (districts == district)).argmax()))
    while True:
        far, _, cells = dijkstra(graph, False, seeds, return_predecessors=True, min_only=True)
        cells[cells < 0] = seeds[0]
        sizes = np.bincount(cells, weights)
        far = np.where((cells == sizes.argmax()) & (weights > 0) & np.isfinite(far), far, 0)
        enough = np.count_nonzero(sizes) >= least and sizes.max() < 3 * sizes.sum() / least
        if enough or len(seeds) >= _MOST_CELLS or not far.any():
            return cells
        seeds.append(int(np.argsort(far)[-1 - np.count_nonzero(far) // 5]))


def _leaks(
    network: Network, graph: csr_array, loads: np.ndarray, taps: list[int], places: list[Place]
) -> np.ndarray:
    """The heart of each zone, both ends of each metered pipe or valve, and then the pressure taps
    that lie farthest from those."""
    sites = []
    for load in np.abs(loads.T)[np.argsort(-np.abs(loads).sum(axis=0))]:
        members = np.flatnonzero(load)
        some = members[:: len(members) // 12 + 1]
        spans = np.minimum(dijkstra(graph, False, some)[:, members], 1e7)
        sites.append(int(some[(spans @ load[members]).argmin()]))
    metered = [at for what, at in places if what == "flow" and network.link_kinds[at] != "pump"]
    ends = network.ends[metered[:_MOST_LEAKS]].ravel()
    sites = list(dict.fromkeys(sites + ends[network.node_kinds[ends] == "junction"].tolist()))
    taps = [tap for tap in taps if network.node_kinds[tap] == "junction"]
    while taps and len(sites) < max(_MOST_LEAKS, loads.shape[1] + 8):
        far = dijkstra(graph, False, sites, min_only=True)[taps]
        if not far.any():
            break
        sites.append(taps[far.argmax()])
    return np.array(sites)
