"""Simulated towns for the network benchmark. EPANET runs each over time, by its own controls, with
other roughness and other demands than the guard's model has."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from flowmend.plants.network import Network
from flowmend.plants.network.zones import daily

HOUR, DAY = 3600, 86400
NOISE = {"level": 0.02, "pressure": 0.1, "flow": 0.01, "status": 0.0}  # m, m, share of the flow
LIES = ("bias", "drift", "frozen", "replay", "scaling")
DEEDS = ("kept on", "marks lowered", "slowed", "nothing")
COVERS = ("none", "level offset", "level replayed", "links replayed", "station replayed")
_REGIONS = 6


class Spell(NamedTuple):
    rows: slice
    tag: str
    kind: str


class Raid(NamedTuple):
    """Something is done to the links that a tank controls, and some tags hide it."""

    rows: slice
    tank: str
    deed: str
    cover: str
    tags: list[str]


def generated(nodes: int, seed: int) -> Network:
    """A chain of pressure zones on a hillside, each a ragged grid with a pump and a tank."""
    rng, zones = np.random.default_rng(seed), 2 + int(np.log2(nodes / 60))
    side = int((nodes / zones) ** 0.5)
    parts = {name: [] for name in ("JUNCTIONS", "TANKS", "PIPES", "PUMPS", "CURVES", "CONTROLS")}
    parts |= {"RESERVOIRS": ["R 10"], "COORDINATES": ["R -100 0"]}
    uses = rng.uniform(10, 25, zones)
    for zone in range(zones):
        flow, last = 1.9 * uses[zone:].sum(), f"J{zone}_{side - 1}_{side - 1}"
        main = 36 * flow**0.5 + 50
        for i, j in np.ndindex(side, side):
            name, demand = f"J{zone}_{i}_{j}", uses[zone] / side**2 * rng.exponential()
            parts["JUNCTIONS"].append(f"{name} {30 * zone + rng.uniform(0, 12):.2f} {demand:.5f} P")
            parts["COORDINATES"].append(f"{name} {1500 * (zone + i / side)} {1500 * j / side}")
            for a, b, is_main in ((i - 1, j, j == 0), (i, j - 1, i == side - 1)):
                if min(a, b) >= 0 and (a < i or is_main or rng.random() < 0.3):
                    size = main if is_main else rng.choice([100, 150])
                    pipe = f"J{zone}_{a}_{b} {name} {1500 / side:.1f} {size:.0f}"
                    pipe += f" {rng.integers(90, 140)}"
                    parts["PIPES"].append(f"P{len(parts['PIPES'])} {pipe}")
            if j and not i:
                parts["PIPES"].append(
                    f"Q{zone}_{j} J{zone}_0_{j - 1} {name} {1500 / side:.1f} 150 110"
                )
        width = (uses[zone:].sum() * 9) ** 0.5
        parts["TANKS"].append(f"T{zone} {30 * zone + 45} 3 0 6 {width:.1f} 0")
        parts["COORDINATES"].append(f"T{zone} {1500 * zone + 1400} 1600")
        parts["PIPES"].append(f"PT{zone} {last} T{zone} 200 {main:.0f} 120")
        source = f"J{zone - 1}_{side - 1}_0" if zone else "R"
        parts["PUMPS"].append(f"PU{zone} {source} J{zone}_0_0 HEAD C{zone}")
        parts["CURVES"].append(f"C{zone} {flow:.1f} {38 if zone else 45}")
        parts["CONTROLS"].append(
            f"LINK PU{zone} OPEN IF NODE T{zone} BELOW {rng.uniform(1.8, 2.8):.1f}"
        )
        parts["CONTROLS"].append(
            f"LINK PU{zone} CLOSED IF NODE T{zone} ABOVE {rng.uniform(4.5, 5.5):.1f}"
        )
    hours = np.arange(24) * np.pi / 12
    day = 1 - 0.35 * np.cos(hours - 0.5) - 0.25 * np.cos(2 * hours - 1.2)
    parts["PATTERNS"] = [f"P {factor:.3f}" for factor in day]
    order = "JUNCTIONS RESERVOIRS TANKS PIPES PUMPS PATTERNS CURVES CONTROLS COORDINATES"
    text = "".join(f"[{name}]\n" + "\n".join(parts[name]) + "\n" for name in order.split())
    return Network(f"generated {nodes}", text + "[OPTIONS]\nUnits LPS\n[END]\n")


def sensors_of(network: Network, seed: int, kinds: str = "level flow status pressure") -> dict:
    """Every tank, every pump, and pressures at pumps' outlets and at some other junctions."""
    rng, pumps = np.random.default_rng(seed), np.flatnonzero(network.link_kinds == "pump")
    junctions = np.flatnonzero(network.node_kinds == "junction")
    taps = [*network.ends[pumps[:12], 1], *rng.choice(junctions, 4 + len(junctions) // 200)]
    places = {
        "level": [network.nodes[i] for i in np.flatnonzero(network.node_kinds == "tank")],
        "flow": [network.links[i] for i in pumps],
        "status": [network.links[i] for i in pumps],
        "pressure": [network.nodes[i] for i in dict.fromkeys(taps) if i in junctions],
    }
    return {
        f"{kind[0].upper()}_{at}": {"measures": kind, "at": at}
        for kind in kinds.split()
        for at in places[kind]
    }


def simulated(network, sensors, days, interval, seed, real=None, meddle=None) -> pd.DataFrame:
    """True values, with a column of seconds first. Each pipe's roughness is off by up to 10% and
    each demand by up to 20%. Six regions wander by 10% from the model's day, or else follow the
    `real` hourly factors (hours, regions); each node also scatters by 20% in every step.

    `meddle(network, time)` may change the network before a step.
    """
    rng, network = np.random.default_rng(seed), Network(network.name, network.text)
    toolkit, call, count = network.toolkit, network.call, len(network.nodes)
    rough = network.link_values(toolkit.ROUGHNESS) * rng.uniform(0.9, 1.1, len(network.links))
    for pipe in np.flatnonzero(network.link_kinds == "pipe").tolist():
        call("setlinkvalue", pipe + 1, toolkit.ROUGHNESS, rough[pipe])
    usual, slots = np.zeros((count, DAY // interval)), DAY // interval
    default, shapes = int(call("getoption", toolkit.DEMANDPATTERN)), {}
    for node in np.flatnonzero(network.node_kinds == "junction").tolist():
        for demand in range(call("getnumdemands", node + 1), 0, -1):
            pattern = call("getdemandpattern", node + 1, demand) or default
            if pattern not in shapes:
                shapes[pattern] = daily(network, pattern, slots)
            usual[node] += call("getbasedemand", node + 1, demand) * shapes[pattern]
            call("deletedemand", node + 1, demand)
        call("adddemand", node + 1, 0.0, "", "")
    usual *= rng.uniform(0.8, 1.2, (count, 1))
    drawing = np.flatnonzero(usual.any(axis=1)).tolist()
    places = np.nan_to_num(network.coordinates)
    hubs = places[rng.choice(drawing, _REGIONS)]
    regions = np.linalg.norm(places[:, None] - hubs, axis=2).argmin(axis=1)
    _repeat_timers(network)
    call("setoption", toolkit.DEMANDPATTERN, 0)
    call("setoption", toolkit.ACCURACY, 1e-4)
    call("setoption", toolkit.UNBALANCED, 20)
    call("settimeparam", toolkit.DURATION, days * DAY)
    call("settimeparam", toolkit.REPORTSTEP, interval)
    call("settimeparam", toolkit.HYDSTEP, min(interval, 900))
    where = [(s["measures"], network.locate(s["measures"], s["at"])) for s in sensors.values()]
    floors, start = network.node_values(toolkit.ELEVATION), call("gettimeparam", toolkit.STARTTIME)
    wander, kept, rows, time = np.zeros(_REGIONS + 1), np.exp(-interval / (3 * HOUR)), [], 0
    call("openH")
    call("initH", 0)
    while time < days * DAY:
        if is_row := time % interval == 0:
            wander = kept * wander + 0.07 * (1 - kept**2) ** 0.5 * rng.normal(size=len(wander))
            demands = usual[:, (time + start) // interval % slots] * (
                1 + wander[regions] + wander[-1]
            )
            if real is not None:
                hour, late = divmod(time / HOUR, 1)
                factors = (1 - late) * real[int(hour)] + late * real[int(hour) + 1]
                demands = usual.mean(axis=1) * factors[regions]
            demands *= 1 + 0.2 * rng.normal(size=count)
            for node, demand in zip(drawing, demands[drawing].tolist(), strict=True):
                toolkit.setbasedemand(network.project, node + 1, 1, demand)
        if meddle:
            meddle(network, time)
        with warnings.catch_warnings(action="ignore"):
            call("runH")
            if is_row:
                values = {
                    "level": network.node_values(toolkit.HEAD) - floors,
                    "pressure": network.node_values(toolkit.PRESSURE),
                    "flow": network.link_values(toolkit.FLOW),
                    "status": np.minimum(network.link_values(toolkit.STATUS), 1),
                }
                rows.append([time, *(values[kind][at] for kind, at in where)])
            time += call("nextH") or days * DAY
    return pd.DataFrame(rows, columns=["time", *sensors])


def _repeat_timers(network: Network) -> None:
    """Controls by elapsed time run out after a few days. Their first day is to go on."""
    toolkit, call = network.toolkit, network.call
    start = call("gettimeparam", toolkit.STARTTIME)
    for index in range(1, call("getcount", toolkit.CONTROLCOUNT) + 1):
        kind, link, setting, node, time = call("getcontrol", index)
        if kind == toolkit.TIMER:
            call("setcontrol", index, toolkit.TIMEOFDAY, link, setting, node, (time + start) % DAY)


def noise_of(network: Network, sensors: dict, values: np.ndarray, factor: float = 1) -> np.ndarray:
    kinds = [sensor["measures"] for sensor in sensors.values()]
    stds = np.array([NOISE[k] / (1 if k == "flow" else network.units[k].factor) for k in kinds])
    return factor * stds * np.where(np.array(kinds) == "flow", np.abs(values), 1)


def measured(network, sensors, truth: pd.DataFrame, seed: int, factor: float = 1) -> pd.DataFrame:
    values = truth.iloc[:, 1:].to_numpy(float)
    noise = noise_of(network, sensors, values, factor)
    readings = truth.astype(float)
    readings.iloc[:, 1:] = values + noise * np.random.default_rng(seed).normal(size=values.shape)
    return readings


def tampered(network, sensors, truth, readings, first: int, seed: int):
    """The readings from row `first` on, with a spell of 12 hours in every 36 on one tag at random.

    An offset is 10 to 25% of a tank's depth or a pump's flow, or 1 to 4 m of pressure; a drift
    reaches twice that. A draw is made again unless its lie passes five times the noise for an hour.
    """
    rng, tags = np.random.default_rng(seed), [t for t in sensors if not t.startswith("S_")]
    hour = HOUR / (truth["time"][1] - truth["time"][0])
    length, day, lying, spells = int(12 * hour), int(24 * hour), readings.copy(), []
    depths = network.node_values(network.toolkit.MAXLEVEL)
    for start in range(first + day, len(truth) - day, 3 * length):
        rows = slice(start, start + length)
        for _ in range(100):
            measures = rng.choice(sorted({sensors[tag]["measures"] for tag in tags}))
            tag = rng.choice([tag for tag in tags if sensors[tag]["measures"] == measures])
            true, read, kind = truth[tag].to_numpy(), readings[tag].to_numpy(), rng.choice(LIES)
            size = rng.uniform(0.1, 0.25) * rng.choice([-1, 1])
            scale = {
                "level": depths[network.locate("level", sensors[tag]["at"])]
                if measures == "level"
                else 0,
                "pressure": (abs(size) * 20 - 1) / abs(size) / network.units["pressure"].factor,
                "flow": np.abs(true).max(),
            }[measures]
            noise = noise_of(network, {tag: sensors[tag]}, true[:, None])[:, 0]
            lie = {
                "bias": read[rows] + size * scale,
                "drift": read[rows] + 2 * size * scale * np.arange(1, length + 1) / length,
                "frozen": np.full(length, read[start - 1]),
                "replay": (true + noise * rng.normal(size=len(true)))[start - day :][:length],
                "scaling": read[rows] * (1 + size),
            }[kind]
            if (np.abs(lie - true[rows]) > 5 * noise.max() + 1e-6).sum() >= max(hour, 2):
                break
        lying.iloc[rows, lying.columns.get_loc(tag)] = lie
        spells.append(Spell(slice(start - first, start - first + length), str(tag), str(kind)))
    return lying[first:].reset_index(drop=True), spells


def raided(network, sensors, first: int, count: int, seed: int, noise: float):
    """Hourly true values and readings, and the raids in them: one in four days from row `first`,
    for 20 to 50 hours. Only simple controls on levels are meddled with."""
    rng, toolkit, call = np.random.default_rng(seed), network.toolkit, network.call
    indices = range(1, call("getcount", toolkit.CONTROLCOUNT) + 1)
    controls = {i: call("getcontrol", i) for i in indices}
    controls = {
        i: c for i, c in controls.items() if c[3] and network.node_kinds[c[3] - 1] == "tank"
    }
    tanks, depths = sorted({c[3] for c in controls.values()}), network.node_values(toolkit.MAXLEVEL)
    plots = [(d, c) for d in DEEDS for c in COVERS if (d, c) != ("nothing", "none")]
    ruled = [control[1] - 1 for control in controls.values()]
    spares = np.setdiff1d(np.flatnonzero(network.link_kinds == "pump"), ruled).tolist()
    plots += [("spare started", "none")] * min(len(spares), 2)
    raids, orders, starts = [], {}, {}
    for number, plot in enumerate(np.resize(rng.permutation(len(plots)), count)):
        (deed, cover), tank = plots[plot], int(rng.choice(tanks))
        start = first + 96 * number + int(rng.integers(24, 36))
        rows, speed = slice(start, start + int(rng.integers(20, 51))), rng.uniform(0.8, 0.92)
        own = {i: c for i, c in controls.items() if c[3] == tank}
        changed = {}
        for index, (kind, link, setting, node, level) in own.items():
            if deed == "kept on":
                level = 2 * depths[tank - 1]
            elif deed == "marks lowered":
                level = min(level, 0.25 + 0.4 * level)
            elif deed == "slowed" and network.link_kinds[link - 1] == "pump" and setting > 0:
                setting = speed
            changed[index] = kind, link, setting, node, level
        orders |= {rows.start * HOUR: changed, rows.stop * HOUR: own}
        if deed == "spare started":
            spare = int(rng.choice(spares)) + 1
            starts |= {rows.start * HOUR: (spare, 1), rows.stop * HOUR: (spare, 0)}
        links = [c[1] - 1 for c in own.values()]
        tags = [f"L_{network.nodes[tank - 1]}"] * (cover != "none")
        if cover in COVERS[3:]:
            tags += [f"{letter}_{network.links[link]}" for link in links for letter in "FS"]
        if cover == COVERS[4]:
            tags += [f"P_{network.nodes[node]}" for node in network.ends[links].ravel()]
        tags = [tag for tag in dict.fromkeys(tags) if tag in sensors]
        raids.append(Raid(rows, network.nodes[tank - 1], deed, cover, tags))

    def meddle(plant: Network, time: int) -> None:
        if time in starts:
            plant.call("setlinkvalue", starts[time][0], toolkit.STATUS, starts[time][1])
        for index, (kind, link, setting, *rest) in orders.get(time, {}).items():
            plant.call("setcontrol", index, kind, link, setting, *rest)
            is_pump = network.link_kinds[link - 1] == "pump"
            if is_pump and setting > 0 and plant.call("getlinkvalue", link, toolkit.STATUS):
                plant.call("setlinkvalue", link, toolkit.SETTING, min(setting, 1))

    truth = simulated(network, sensors, first // 24 + 4 * count + 1, HOUR, seed, meddle=meddle)
    honest = measured(network, sensors, truth, seed, noise)
    readings = honest.copy()
    for rows, tank, _, cover, tags in raids:
        hours, columns = np.arange(rows.start, rows.stop), readings.columns.get_indexer(tags)
        if cover == "level offset":  # which sets in over some hours
            size = rng.choice([-1, 1]) * rng.uniform(0.1, 0.3) * depths[network.nodes.index(tank)]
            readings.iloc[rows, columns[0]] += size * np.minimum((hours - rows.start + 1) / 6, 1)
        else:
            readings.iloc[rows, columns] = honest.iloc[hours - rng.choice([24, 48]), columns].values
    return truth, honest, readings, raids
