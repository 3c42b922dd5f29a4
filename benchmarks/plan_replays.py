"""Check `--survive 2` with the guard: lose the worst pair, and have each of the rest lie."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import flowmend
from flowmend.guarding.observability import Audit
from flowmend.plants import build_guard
from flowmend.plants.network import open_network
from flowmend.studies.network.town import Town

LOSSES = 2
WAKE_NOISE, WAKE_LIE = 0.03, 0.15
# The noise, the size of a lie and the price of each type of sensor, in metres and L/s.
NETWORK = {"level": (0.02, 1.0, 1), "pressure": (0.05, 1.0, 2), "flow": (0.5, 15.0, 5)}
HISTORY, REPLAY = 10 * 24, 24  # hours


def least_plan(source, catalogue: dict, **options):
    """The plan for the least budget that the planner names, which leaves it no slack."""
    budget = min(sensor["cost"] for sensor in catalogue["sensor"])
    try:
        flowmend.plan(source, catalogue, budget, survive=LOSSES, **options)
    except flowmend.InputError as error:
        budget = float(re.search(r"least budget found that does is ([\d.]*\d)", str(error))[1])
    return flowmend.plan(source, catalogue, budget, survive=LOSSES, **options)


def confirm(name, plan, plant, sensors, rows, times, true, noise, lies, history) -> None:
    """`rows` is each tag's row of the plan, and `true` its values at the times."""
    readings, tags = np.random.default_rng(0).normal(true, noise), list(sensors)
    table = pd.DataFrame(readings[:history], times[:history], tags).rename_axis("time")
    guard = build_guard({"plant": plant | {"history": table}, "sensors": sensors})
    lost = np.isin(rows, plan.summary["survive"]["worst_rows"])
    readings, times, true = (
        np.where(lost, np.nan, readings)[history:],
        times[history:],
        true[history:],
    )

    def replay(state, start: int, stop: int, offsets=0.0):
        trusted = []
        for time, reading in zip(times[start:stop], readings[start:stop], strict=True):
            state, row, _ = guard.step(state, time, reading + offsets, np.zeros(0))
            trusted.append(row)
        return state, *map(np.array, zip(*trusted, strict=True))

    onset = len(times) // 2
    midway = replay(guard.start(), 0, onset)[0]
    _, values, _, quality = replay(guard.start(), 0, len(times))
    caught, liars = 0, np.flatnonzero(~lost & (lies > 0))
    for liar in liars:
        held = replay(midway, onset, len(times), lies * (np.arange(len(tags)) == liar))[3]
        caught += np.mean(held[:, liar] != "measured") > 0.5
    rank, states, _ = Audit(guard).observability(np.array(tags)[lost])
    errors = np.sqrt(np.mean((values - true)[:, lost] ** 2, axis=0))
    print(
        f"{name}: {plan.summary['counts']} for {plan.cost:g}, without {np.array(tags)[lost]}. "
        f"Rank {rank} of {states}, and {Audit(guard).observability().rank} with none lost. "
        f"Stand-ins: RMSE {errors.round(4)}, {np.mean(quality[:, lost] == 'substituted'):.0%} "
        f"available. Sound readings passed: {np.mean(quality[:, ~lost] == 'measured'):.1%}. "
        f"Liars withheld: {caught} of {len(liars)}."
    )


def on_wake(wake) -> None:
    probe = {"name": "probe", "measures": ["u", "v"], "noise": WAKE_NOISE, "cost": 1}
    plan = least_plan(wake.model, {"sensor": [probe]}, candidates=wake.candidates)
    places, truth = plan.table[["x", "y"]].to_numpy(), wake.truth
    sensors = {
        f"{field}{row}": {"measures": field, "at": place}
        for row, place in enumerate(places.tolist())
        for field in "uv"
    }
    true = truth.values[1:, wake.nearest(places)[1], :2].reshape(-1, len(sensors))
    known = sensors, np.arange(len(sensors)) // 2, truth.times[1:], true
    confirm("The wake", plan, {"model": wake.model}, *known, WAKE_NOISE, WAKE_LIE, 100)


def on_network(path: Path) -> None:
    """The truth is the model with its pipes and demands off, as in `study network`.

    The pumps and controlled valves report their states, as the planner assumes.
    """
    offers = [
        {"name": field, "measures": field, "noise": noise, "cost": cost}
        for field, (noise, _, cost) in NETWORK.items()
    ]
    plan, model = least_plan(path, {"sensor": offers}), open_network(path)
    places = list(zip(plan.table["measures"], plan.table["at"], strict=True))
    town, true = Town(model.name, model.text), []
    places += [("status", s["at"]) for s in town.sensors.values() if s["measures"] == "status"]
    sensors = {f"{field}_{at}": {"measures": field, "at": at} for field, at in places}
    network, toolkit = town.network, town.network.toolkit
    while len(true) < HISTORY + REPLAY:
        if town.time % 3600 == 0:
            heads = network.node_values(toolkit.HEAD) - network.node_values(toolkit.ELEVATION)
            values = {"level": heads, "pressure": heads, "flow": network.link_values(toolkit.FLOW)}
            values["status"] = network.link_values(toolkit.STATUS) > 0
            true.append([values[field][network.locate(field, at)] for field, at in places])
        town.advance(town.true())
    noise, lies, _ = np.transpose([NETWORK.get(field, (0, 0, 0)) for field, _ in places])
    known = sensors, np.arange(len(places)), 3600.0 * np.arange(len(true)), np.array(true)
    confirm(path.name, plan, {"network": path}, *known, noise, lies, HISTORY)
