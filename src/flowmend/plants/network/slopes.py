"""How readings respond to any demand, any fixed head and any loss of head, from one factorisation.

The unknowns are the changes of all heads, and of the valves' flows, since an active valve holds
a head and lets its flow follow. One adjoint solve for each reading gives all of its slopes.
"""

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import splu

from flowmend.plants.network.inp import Network, Place

_SEEPAGE = 1e-10  # at every junction, so that a part that is cut off leaves no singular matrix


class Adjoint:
    """The places may also measure "inflow", at a tank."""

    def __init__(self, network: Network, places: list[Place]) -> None:
        nodes, (starts, ends) = len(network.nodes), network.ends.T
        self._starts, self._ends, self._nodes = starts, ends, nodes
        self._is_valve = network.link_kinds == "valve"
        valves, pipes = np.flatnonzero(self._is_valve), np.flatnonzero(~self._is_valve)
        own = nodes + np.arange(len(valves))
        self._size, self._valves, self._pipes = nodes + len(valves), valves, pipes
        self._free = np.r_[network.node_kinds == "junction", np.ones(len(valves), bool)]
        a, b, every = starts[pipes], ends[pipes], np.arange(nodes)
        rows = np.r_[a, a, b, b, starts[valves], ends[valves], own, own, own, every]
        columns = np.r_[a, b, a, b, own, own, starts[valves], ends[valves], own, every]
        self._kept = self._free[rows] * 1.0
        self._kept[-nodes:] = 1
        self._constants = np.repeat([-1.0, 1.0], len(valves))
        self._diagonal = np.where(self._free[:nodes], -_SEEPAGE, 1.0)

        # The transpose is what is solved, in an order that is found once.
        shape = (self._size, self._size)
        dominant = csc_array((np.where(rows == columns, 1e3, 1.0), (rows, columns)), shape=shape)
        self._order = order = splu(dominant, permc_spec="MMD_AT_PLUS_A").perm_c.astype(int)
        cells, self._cells = np.unique(order[rows] * shape[0] + order[columns], return_inverse=True)
        self._matrix = csc_array((np.ones(len(cells)), divmod(cells, shape[0])[::-1]), shape=shape)

        self._heads = np.zeros((len(places), self._size))
        flows: list[tuple] = []
        for row, (measures, at) in enumerate(places):
            if measures in ("level", "pressure"):
                self._heads[row, order[at]] = 1
            elif measures == "flow":
                flows.append((row, at, 1))
            elif measures == "inflow":
                flows += [(row, link, 1) for link in np.flatnonzero(ends == at)]
                flows += [(row, link, -1) for link in np.flatnonzero(starts == at)]
        for row, link, sign in flows:
            if self._is_valve[link]:
                self._heads[row, order[nodes + np.searchsorted(valves, link)]] += sign
        self._flows = np.array([f for f in flows if not self._is_valve[f[1]]], int).reshape(-1, 3).T

    def solve(
        self, ease: np.ndarray, valves: np.ndarray, live: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slopes of the `live` places by the nodes (a junction's demand, or a fixed head) as
        (nodes, live), and by an extra loss of head in each link as (links, live).

        `ease` is each link's flow for a unit of head. `valves` (3, valves) weighs the first head,
        the second and the flow in each valve's equation. Its ease weighs its extra loss.
        """
        p, order = ease[self._pipes], self._order
        entries = np.concatenate([-p, p, p, -p, self._constants, valves.ravel(), self._diagonal])
        self._matrix.data = np.bincount(self._cells, entries * self._kept)
        (rows, links, signs), sides = self._flows[:, live[self._flows[0]]], self._heads[live]
        rows, direct = live.cumsum()[rows] - 1, signs * ease[links]
        np.add.at(sides, (rows, order[self._starts[links]]), direct)
        np.subtract.at(sides, (rows, order[self._ends[links]]), direct)
        factors = splu(self._matrix, "NATURAL", diag_pivot_thresh=0.01, relax=1, panel_size=1)
        adjoint = np.ascontiguousarray(factors.solve(sides.T)).take(order, axis=0)
        inside = adjoint * self._free[:, None]
        by_link = inside.take(self._ends, axis=0)
        by_link -= inside.take(self._starts, axis=0)
        by_link[self._valves] = adjoint[self._nodes :]
        by_link[links, rows] -= signs
        by_link *= ease[:, None]
        return adjoint[: self._nodes], by_link
