"""A few instants of a network's day, with how every place responds to all that is in doubt."""

from typing import NamedTuple

import numpy as np

from flowmend.errors import RunError
from flowmend.plants.network.hydraulics import Hydraulics
from flowmend.plants.network.inp import Network, Place
from flowmend.plants.network.rules import CLOSED
from flowmend.plants.network.toolkit import ToolkitError
from flowmend.plants.network.zones import DAY, Zones

HOURS = (3, 9, 15, 21)  # after the start of the model's run
DEMAND, RESISTANCE, PUMP = 0.2, 0.2, 0.03  # standard deviations, as shares
_NOTABLE = 0.1  # of a tank's range, or of the total demand
DOUBTS = (
    f"each tank's level, each zone's and each junction's demand to {DEMAND:.0%}, each pipe's "
    f"resistance to {RESISTANCE:.0%} and each pump's head to {PUMP:.0%}"
)


class Instant(NamedTuple):
    """In the model's own units."""

    slopes: np.ndarray  # (doubts, places), for one standard deviation of each
    watched: np.ndarray  # the same for a notable change in each state, and then for each zone
    scatter: np.ndarray  # (places,) the variance that single junctions' demands cause


def instants_of(network: Network, places: list[Place]) -> list[Instant]:
    def fresh() -> Network:
        return Network(network.name, network.text)

    members = Zones.of(fresh(), [], 24).loads != 0
    hydraulics = Hydraulics(fresh(), places, [], 24, leaky=False)
    rules, tanks, count = hydraulics.rules, hydraulics.tanks, len(places)
    running = [next((c for c in own if c != CLOSED), CLOSED) for own in rules.commands]
    factors = [(1e-3 if f == "flow" else 1) / network.units[f].factor for f, _ in places]
    ranges = np.ptp(hydraulics.limits, axis=0)[:, None]
    links = np.select([network.link_kinds == k for k in ("pipe", "pump")], [RESISTANCE, PUMP])
    instants = []
    for hour, levels, is_open in _day(fresh()):
        speeds = np.ones(len(hydraulics.pumps.links))
        point = np.r_[levels[tanks], hydraulics.zones.shapes[:, hour], speeds]
        commands = np.where(is_open[rules.switches], running, CLOSED)
        snapshot = hydraulics.snapshot(point, commands, np.zeros(len(tanks)))
        if snapshot.unsure[:count].mean() > 0.5:
            continue
        by_node, by_link = (by[:, :count] * factors for by in (snapshot.by_node, snapshot.by_link))
        demands, filling = by_node * snapshot.demands[:, None], by_node[tanks] * ranges
        zones = DEMAND * members.T @ demands
        doubts = filling / np.sqrt(12), zones, DEMAND * demands[snapshot.demands != 0]
        slopes = np.vstack([*doubts, by_link * (links * snapshot.losses)[:, None]])
        watched = [_NOTABLE * filling, zones] if len(tanks) else [_NOTABLE * demands.sum(axis=0)]
        instants.append(Instant(slopes, np.vstack(watched), (doubts[2] ** 2).sum(axis=0)))
    if not instants:
        raise RunError(f"{network.name}: EPANET cannot balance it. Check that it runs in EPANET.")
    return instants


def _day(network: Network) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """At each of the hours, as the model runs: the clock, the levels in metres, the open links."""
    toolkit, call, found = network.toolkit, network.call, []
    clock = call("gettimeparam", toolkit.STARTTIME) // 3600
    start_day(network)
    try:
        for hour in HOURS:
            run_until(network, hour)
            levels = network.node_values(toolkit.HEAD) - network.node_values(toolkit.ELEVATION)
            is_open = network.link_values(toolkit.STATUS) > 0
            found.append(((clock + hour) % 24, levels * network.units["level"].factor, is_open))
    except ToolkitError as error:
        raise RunError(
            f"{network.name}: EPANET stops within a day ({error}). Check that it runs in EPANET."
        ) from error
    return found


def start_day(network: Network) -> None:
    toolkit, call = network.toolkit, network.call
    call("settimeparam", toolkit.DURATION, int(DAY))
    call("settimeparam", toolkit.REPORTSTART, 0)
    call("settimeparam", toolkit.REPORTSTEP, 3600)
    call("setoption", toolkit.UNBALANCED, 10)
    call("openH")
    call("initH", toolkit.NOSAVE)


def run_until(network: Network, hour: int) -> None:
    while network.call("runH") < 3600 * hour and network.call("nextH"):
        pass
