"""Check a network's promise: spoil the model as the planner assumes, solve it, and estimate it."""

from pathlib import Path

import numpy as np

import flowmend
from flowmend.planning import instants
from flowmend.plants.network import Network, open_network
from flowmend.plants.network.zones import Zones

NOISE = {"level": 0.02, "pressure": 0.05, "flow": 0.5}  # in the model's units
COST = {"level": 1, "pressure": 2, "flow": 5}
DRAWS = 100  # at each instant


def solved(path: Path, hour: int, places: list, random: np.random.Generator) -> np.ndarray:
    """The values at the places, with the links as they stand at that hour: first for the model
    with its tanks half full, and then for each draw of what is in doubt."""
    network = open_network(path)
    toolkit, call = network.toolkit, network.call
    members = Zones.of(network, [], 24).loads != 0
    instants.start_day(network)
    instants.run_until(network, hour)
    for control in range(call("getcount", toolkit.CONTROLCOUNT)):
        call("setcontrolenabled", control + 1, 0)
    nodes, links = network.node_kinds, network.link_kinds
    demands = [
        (node + 1, index + 1, call("getbasedemand", node + 1, index + 1))
        for node in np.flatnonzero(nodes == "junction").tolist()
        for index in range(call("getnumdemands", node + 1))
    ]
    low, high = (network.node_values(code) for code in (toolkit.MINLEVEL, toolkit.MAXLEVEL))
    lengths, speeds = (network.link_values(code) for code in (toolkit.LENGTH, toolkit.SETTING))
    running = (links == "pump") & (network.link_values(toolkit.STATUS) > 0)
    rows = []
    for doubt in [0] + [1] * DRAWS:
        by_zone = members @ random.standard_normal(members.shape[1])
        shares = 1 + doubt * instants.DEMAND * (by_zone + random.standard_normal(len(nodes)))
        for node, index, base in demands:
            call("setbasedemand", node, index, base * shares[node - 1])
        levels = low + (high - low) * (0.5 + doubt * random.uniform(-0.49, 0.49, len(nodes)))
        for tank in np.flatnonzero(nodes == "tank").tolist():
            call("setnodevalue", tank + 1, toolkit.TANKLEVEL, levels[tank])
        draws = doubt * random.standard_normal(len(links))
        for link in np.flatnonzero(links == "pipe").tolist():
            factor = max(1 + instants.RESISTANCE * draws[link], 0.1)
            call("setlinkvalue", link + 1, toolkit.LENGTH, lengths[link] * factor)
        for link in np.flatnonzero(running).tolist():
            factor = np.sqrt(1 + instants.PUMP * draws[link])
            call("setlinkvalue", link + 1, toolkit.SETTING, speeds[link] * factor)
        call("runH")
        rows.append(read(network, places))
    return np.array(rows)


def read(network: Network, places: list) -> list[float]:
    toolkit = network.toolkit
    values = {
        "level": network.node_values(toolkit.HEAD) - network.node_values(toolkit.ELEVATION),
        "pressure": network.node_values(toolkit.PRESSURE),
        "flow": network.link_values(toolkit.FLOW),
    }
    return [values[field][index] for field, index in places]


def check(path: Path, budget: float) -> None:
    """The estimate is the model's own solution, corrected linearly by the readings."""
    offers = [{"name": f, "measures": f, "noise": NOISE[f], "cost": COST[f]} for f in NOISE]
    plan, network = flowmend.plan(path, {"sensor": offers}, budget), open_network(path)
    fields, count = plan.table["measures"], len(plan.table)
    places = [(f, network.locate(f, at)) for f, at in zip(fields, plan.table["at"], strict=True)]
    places += [("pressure", int(n)) for n in np.flatnonzero(network.node_kinds == "junction")]
    noise, random, errors = fields.map(NOISE).to_numpy(), np.random.default_rng(0), []
    for hour, instant in zip(instants.HOURS, instants.instants_of(network, places), strict=True):
        usual, *others = solved(path, hour, places, random)
        changes, covariance = others - usual, instant.slopes[:, :count].T @ instant.slopes
        gain = np.linalg.solve(covariance[:, :count] + np.diag(noise**2), covariance[:, count:])
        errors.append(random.normal(changes[:, :count], noise) @ gain - changes[:, count:])
    rmse = np.sqrt(np.mean(np.square(errors)))
    print(
        f"| {path.name} | {count} | {plan.expected_rmse:.3g} | {rmse:.3g} | "
        f"{plan.expected_rmse / rmse:.2f} |"
    )
