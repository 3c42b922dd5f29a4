"""One instant of a network, solved by EPANET, with the slopes of every reading.

Everything here is in metres and litres a second. A *point* holds the tanks' levels, the zones'
factors on their demands, the reservoirs' heads, the pumps' speeds over those commanded, and leaks.
"""

import itertools
import threading
from copy import copy
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flowmend.plants.network.inp import Network, Place
from flowmend.plants.network.pumps import Pumps
from flowmend.plants.network.rules import CLOSED, OPEN, Rules
from flowmend.plants.network.slopes import Adjoint
from flowmend.plants.network.toolkit import ToolkitError
from flowmend.plants.network.zones import Zones

_OPEN, _ACTIVE = 3, 4  # of EPANET's states of a link; lower ones are closed
_CLEAR = 0.002  # of its brim, at which EPANET does not yet shut a tank off
_ACCURACY, _TRIALS = 1e-4, 60
_ABSURD = (-100.0, 3000.0)  # pressures that show a part with demand to be cut off


class Snapshot(NamedTuple):
    point: np.ndarray
    values: np.ndarray  # (places,)
    slopes: np.ndarray  # (places, point)
    unsure: np.ndarray  # (places,) where the solution is not to be believed
    live: np.ndarray  # the places that pipes and demands move: no level, status or closed link
    nodal: np.ndarray  # (nodes, live) as `Adjoint` gives them
    linked: np.ndarray  # (links, live)
    tanks: np.ndarray
    demands: np.ndarray  # (nodes,) zero where the head is fixed
    losses: np.ndarray  # (links,) the extra loss of head for a unit of each link's adjustment
    reaches: np.ndarray  # (pumps,) the head gained by stretching each curve's flows

    def at(self, point: np.ndarray) -> np.ndarray:
        return self.values + self.slopes @ (point - self.point)

    @property
    def by_node(self) -> np.ndarray:
        """(nodes, places)"""
        slopes = self.spread(self.nodal)
        slopes[self.tanks] = self.slopes[:, : len(self.tanks)].T
        return slopes

    @property
    def by_link(self) -> np.ndarray:
        """(links, places)"""
        return self.spread(self.linked)

    def spread(self, columns: np.ndarray) -> np.ndarray:
        """(any, places) from (any, live)."""
        spread = np.zeros((len(columns), len(self.values)), columns.dtype)
        spread[:, self.live] = columns
        return spread


class Hydraulics:
    """Takes a project over. Its `places` are those given, those that rules test, and last each
    tank's inflow. Every snapshot starts cold, so that it depends on no earlier one."""

    def __init__(
        self, network: Network, places: list[Place], driven: list[int], slots: int, leaky: bool
    ) -> None:
        self.network, toolkit = network, network.toolkit
        # The toolkit converts everything but pumps' power, from horsepower.
        kilowatts = 0.7457 if network.call("getflowunits") < toolkit.LPS else 1.0
        powers = network.link_values(toolkit.PUMP_POWER) * kilowatts
        network.call("setflowunits", toolkit.LPS)
        network.call("setoption", toolkit.PRESS_UNITS, toolkit.METERS)
        self.zones, self.pumps = Zones.of(network, places, slots), Pumps(network, powers)
        self._types = np.array(
            [network.call("getlinktype", i + 1) for i in range(len(network.links))]
        )
        tagged = [
            at for what, at in places if what == "status" and self._types[at] != toolkit.CVPIPE
        ]
        self.places = list(places)
        self.rules = Rules(network, self.places, tagged + driven)
        self.tanks = np.flatnonzero(network.node_kinds == "tank")
        self.reservoirs = np.flatnonzero(network.node_kinds == "reservoir")
        self.leaks = self.zones.leaks if leaky else self.zones.leaks[:0]
        self.places += [("inflow", int(tank)) for tank in self.tanks]
        self.inflows = slice(len(self.places) - len(self.tanks), len(self.places))
        sizes = 0, len(self.tanks), len(self.zones.shapes), len(self.pumps.links), len(self.leaks)
        self.parts = tuple(itertools.starmap(slice, itertools.pairwise(np.cumsum(sizes).tolist())))

        self._lock = threading.Lock()
        self._valves = np.flatnonzero(network.link_kinds == "valve")
        self.pipes = network.link_kinds == "pipe"
        self._lengths = network.link_values(toolkit.LENGTH)
        self._elevations = network.node_values(toolkit.ELEVATION)
        self._settings = network.link_values(toolkit.INITSETTING)
        self._regulating = network.link_values(toolkit.INITSTATUS) > 1
        self.limits = np.array(
            [network.node_values(code)[self.tanks] for code in (toolkit.MINLEVEL, toolkit.MAXLEVEL)]
        )
        self.limits[1] = np.maximum(self.limits[1], self.limits[0] + 0.1)
        self.depths = self.limits[1].copy()  # as the model has them
        self._sections = [_sections(network, int(tank)) for tank in self.tanks]
        diameters = network.link_values(toolkit.DIAMETER) / 1e3
        self._trickle = np.maximum(0.005 * 785 * diameters**2, 1e-3)  # the flow at 5 mm/s
        self._least = 1e-3 * 2e-3 * 0.005 * self._lengths / np.maximum(diameters, 0.01) ** 3 + 1e-7
        hazen = network.call("getoption", toolkit.HEADLOSSFORM) == toolkit.HW
        self._powers = np.where(self.pipes & hazen, 1.852, 2.0)
        self._aim(self.places)
        self.step = float(network.call("gettimeparam", toolkit.HYDSTEP))
        self._take_over()
        unchanged = np.zeros(len(network.links) + len(network.nodes) + len(self.pumps.links))
        self.adjust(unchanged, self.limits, np.zeros(len(self.tanks)))

    def _aim(self, places: list[Place]) -> None:
        self.places, self._adjoint = places, Adjoint(self.network, places)
        kinds, self._at = map(np.array, zip(*places, strict=True))
        self._is = {
            kind: kinds == kind for kind in ("level", "pressure", "flow", "status", "inflow")
        }
        self._direct = np.zeros((len(places), self.parts[-1].stop))  # the slopes of the levels
        self._direct[:, self.parts[0]] = self._is["level"][:, None] & (
            self._at[:, None] == self.tanks
        )
        self._solved = lru_cache(32)(self._solve)

    def seen_at(self, places: list[Place]) -> "Hydraulics":
        """The same, only for snapshots, whose first values are at these places instead."""
        other = copy(self)
        other._aim(places + self.places[self.inflows])
        return other

    def _take_over(self) -> None:
        """Give each zone, reservoir and leak a pattern of one value, by which it is then set."""
        toolkit, call, loads = self.network.toolkit, self.network.call, self.zones.loads
        first = call("getcount", toolkit.PATCOUNT) + 1
        count = len(self.zones.shapes) + len(self.leaks)
        self._patterns = list(range(first, first + count))
        for pattern in self._patterns:
            call("addpattern", f"flowmend.{pattern}")
        for node in np.flatnonzero(self.network.node_kinds == "junction").tolist():
            for demand in range(call("getnumdemands", node + 1), 0, -1):
                call("deletedemand", node + 1, demand)
            for zone in np.flatnonzero(loads[node]):
                call("adddemand", node + 1, 0.0, f"flowmend.{first + zone}", "")
        for pattern, node in enumerate(self.reservoirs.tolist(), first + loads.shape[1]):
            call("setnodevalue", node + 1, toolkit.ELEVATION, 1.0)
            call("setnodevalue", node + 1, toolkit.PATTERN, pattern)
        for pattern, node in enumerate(self.leaks.tolist(), first + len(self.zones.shapes)):
            call("adddemand", node + 1, 1.0, f"flowmend.{pattern}", "")
        for code, value in (
            (toolkit.DEMANDMULT, 1.0),
            (toolkit.ACCURACY, _ACCURACY),
            (toolkit.TRIALS, _TRIALS),
            (toolkit.UNBALANCED, 10),
            (toolkit.HEADERROR, 0.0),
            (toolkit.FLOWCHANGE, 0.0),
        ):
            call("setoption", code, value)
        call("openH")

    def adjust(self, changes: np.ndarray, limits: np.ndarray, areas: np.ndarray) -> None:
        """Depart from the model. For each link: the log of a pipe's resistance or a pump's head,
        or the shift of a valve's setting. For each node: the log of a junction's demand, or the
        shift of a fixed head. For each pump: the log of its flow. Shifts are in tens of metres.
        The tanks get these (lowest, highest) levels, and these logs of factors on their areas."""
        network, toolkit, call = self.network, self.network.toolkit, self.network.call
        links, nodes, pumps = np.split(changes, np.cumsum([len(network.links), len(network.nodes)]))
        call("closeH")
        for pipe in np.flatnonzero(self.pipes).tolist():
            call(
                "setlinkvalue", pipe + 1, toolkit.LENGTH, self._lengths[pipe] * np.exp(links[pipe])
            )
        self.pumps.stretch(np.exp(pumps), np.exp(links[self.pumps.links]))
        self.loads = self.zones.loads * np.exp(nodes)[:, None]
        for node in np.flatnonzero(self.loads.any(axis=1)).tolist():
            for demand, base in enumerate(self.loads[node][self.loads[node] != 0].tolist(), 1):
                call("setbasedemand", node + 1, demand, base)
        self._lifts, self._shifts = 10 * nodes, links
        self.limits, self._widths = limits, np.exp(areas)
        call("openH")
        self._solved.cache_clear()

    def areas(self, levels: np.ndarray) -> np.ndarray:
        """Of the tanks, in litres a metre."""
        pairs = zip(levels.tolist(), self._sections, strict=True)
        return self._widths * [np.interp(h, *s) if len(s[0]) > 1 else s[1][0] for h, s in pairs]

    def snapshot(self, point: np.ndarray, commands: np.ndarray, brims: np.ndarray) -> Snapshot:
        """`brims` is 1 for a tank that is full and -1 for one that is empty."""
        with self._lock:
            return self._solved(point.tobytes(), commands.tobytes(), (brims + 0.0).tobytes())

    def _solve(self, *keys: bytes) -> Snapshot:
        point, commands, brims = (np.frombuffer(key).copy() for key in keys)
        levels, drivers, speeds, leaks = (point[part] for part in self.parts)
        (low, high), zones = self.limits, self.loads.shape[1]
        levels[:] = np.minimum(np.maximum(levels, low + _CLEAR), high - _CLEAR)
        levels[:] = np.where(brims, np.where(brims > 0, high, low), levels)
        speeds[:] = np.minimum(np.maximum(speeds, 0.2), 2.0)
        turning = speeds * np.maximum(commands[: len(speeds)], 0)
        factors = np.concatenate([drivers, leaks])
        factors[zones : len(drivers)] += self._lifts[self.reservoirs]
        ok = self._run(levels, factors, commands, turning)

        network, toolkit = self.network, self.network.toolkit
        heads, flows = network.node_values(toolkit.HEAD), network.link_values(toolkit.FLOW)
        states, taken = network.link_values(toolkit.PUMP_STATE), network.node_values(toolkit.DEMAND)
        values, at, is_ = np.zeros(len(self.places)), self._at, self._is
        gauge = heads - self._elevations
        values[is_["pressure"]] = gauge[at[is_["pressure"]]]
        values[is_["level"]] = (gauge - self._lifts)[at[is_["level"]]]
        values[is_["flow"]] = flows[at[is_["flow"]]]
        values[is_["status"]] = states[at[is_["status"]]] >= _OPEN
        values[is_["inflow"]] = taken[self.tanks]
        ease, valves, losses, reaches = self._gradients(heads, flows, states, turning)
        is_live = is_["pressure"] | is_["inflow"]
        is_live[is_["flow"]] = states[at[is_["flow"]]] >= _OPEN
        live = np.flatnonzero(is_live)
        try:
            by_node, by_link = self._adjoint.solve(ease, valves, is_live)
        except RuntimeError:  # a singular matrix
            by_node, by_link = np.zeros((len(heads), len(live))), np.zeros((len(flows), len(live)))
            ok = False
        unsure = ~((values > _ABSURD[0]) & (values < _ABSURD[1])) & is_["pressure"]
        unsure |= ~np.isfinite(values)
        unsure[live] |= ~np.isfinite(by_node.sum(axis=0))
        if unsure.any():
            values[unsure] = by_node[:, unsure[live]] = by_link[:, unsure[live]] = 0
        pumps, slopes = self.pumps.links, self._direct.copy()
        parts = [
            by_node[self.tanks],
            self.loads.T @ by_node,
            by_node[self.reservoirs],
            by_link[pumps] * ((2 * losses[pumps] - reaches) / speeds)[:, None],
            by_node[self.leaks],
        ]
        slopes[live] = np.concatenate(parts).T
        unsure |= ~is_["level"] & (not ok)
        demands = self.loads @ drivers[:zones]
        adjoints = live, by_node, by_link, self.tanks
        return Snapshot(point, values, slopes, unsure, *adjoints, demands, losses, reaches)

    def _run(
        self, levels: np.ndarray, factors: np.ndarray, commands: np.ndarray, turning: np.ndarray
    ) -> bool:
        """Whether EPANET converged."""
        toolkit, project = self.network.toolkit, self.network.project
        for pattern, factor in zip(self._patterns, factors.tolist(), strict=True):
            toolkit.setpatternvalue(project, pattern, 1, factor)
        floors = (self._elevations + self._lifts)[self.tanks]
        tanks = np.array([floors, levels, *self.limits]).T.tolist()
        for tank, sizes in zip(self.tanks.tolist(), tanks, strict=True):
            # All at once, so that a level at the brim is exactly that. Its width plays no part.
            toolkit.settankdata(project, tank + 1, *sizes, 10.0, 0.0, "")
        toolkit.initH(project, toolkit.INITFLOW)
        orders = {v: self._settings[v] for v in self._valves.tolist() if self._regulating[v]}
        orders |= zip(self.rules.switches, commands.tolist(), strict=True)
        orders |= zip(self.pumps.links.tolist(), turning.tolist(), strict=False)
        for link, order in orders.items():
            kind = self._types[link]
            if order in (CLOSED, OPEN) or kind == toolkit.GPV:
                toolkit.setlinkvalue(project, link + 1, toolkit.STATUS, float(order != CLOSED))
                continue
            if kind in (toolkit.PRV, toolkit.PSV):
                order += 10 * self._shifts[link]
            elif kind == toolkit.FCV:
                order *= np.exp(self._shifts[link])
            toolkit.setlinkvalue(project, link + 1, toolkit.SETTING, order)
        try:
            toolkit.runH(project)
        except ToolkitError:
            return False
        return toolkit.getstatistic(project, toolkit.RELATIVEERROR) < 30 * _ACCURACY

    def _gradients(
        self, heads: np.ndarray, flows: np.ndarray, states: np.ndarray, turning: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What `Adjoint.solve` takes, and a snapshot's `losses` and `reaches`."""
        toolkit, pumps, valves = self.network.toolkit, self.pumps.links, self._valves
        is_open = states >= _OPEN
        losses = (heads[self.network.ends[:, 0]] - heads[self.network.ends[:, 1]]) * is_open
        steepness = self._powers * np.abs(losses) / np.maximum(np.abs(flows), self._trickle)
        steepness = np.maximum(steepness, self._least)
        steepness[pumps] = self.pumps.steepness(flows[pumps], -losses[pumps], turning)
        ease = np.where(is_open, 1 / steepness, 1e-9)
        weights = np.array([ease[valves], -ease[valves], -np.ones(len(valves))])
        losses[valves] = 0
        for index in np.flatnonzero(states[valves] == _ACTIVE):
            valve = valves[index]
            held = {
                toolkit.PRV: ((0, -1, 0), -10.0),
                toolkit.PSV: ((1, 0, 0), 10.0),
                toolkit.PBV: ((1, -1, 0), 0.0),
                toolkit.FCV: ((0, 0, -1), -flows[valve]),
            }.get(self._types[valve])
            if held:
                (weights[:, index], losses[valve]), ease[valve] = held, 1.0
        return ease, weights, losses, steepness[pumps] * flows[pumps] * is_open[pumps]


def _sections(network: Network, tank: int) -> tuple[np.ndarray, np.ndarray]:
    """Levels, and the tank's area at each."""
    toolkit, call = network.toolkit, network.call
    if curve := int(call("getnodevalue", tank + 1, toolkit.VOLCURVE)):
        points = range(1, call("getcurvelen", curve) + 1)
        levels, volumes = np.transpose([call("getcurvevalue", curve, point) for point in points])
        areas = 1e3 * np.maximum(np.diff(volumes) / np.diff(levels), 1e-3)
        return np.repeat(levels, 2)[1:-1], np.repeat(areas, 2)
    diameter = max(call("getnodevalue", tank + 1, toolkit.TANKDIAM), 0.1)
    return np.zeros(1), np.array([250 * np.pi * diameter**2])
