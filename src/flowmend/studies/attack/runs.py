"""Commission the rig once, then run its loop under each attack and defence."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from flowmend.flow.family import Family
from flowmend.flow.modelfile import load
from flowmend.studies.loop import rig
from flowmend.studies.loop.closing import Controller, Guarding, Holding, Step, close_loop, unguarded
from flowmend.studies.loop.survey import SURVEY, fitted, surveyed
from flowmend.studies.loop.tampering import KINDS, Tampering
from flowmend.studies.model import Fit, Outcome, Run, Truth
from flowmend.studies.store import SIMULATED

COMMANDS = (0.92, 1.0, 1.08)  # at which the wake is surveyed
SETTLING = 30  # before each survey
NORMAL: dict[
    str, Any
] = {  # the history: set points, each kept for a spell, while the supply's head wanders
    "set_points": (1.0, 1.05, 0.98, 0.93, 1.0, 1.07, 1.02, 0.96),
    "spell": 30,
    "supply": (0, 0.06, -0.08, -0.1, 0.04, 0.1, -0.04),
}
ATTACK = (10, 70)
FALL = (20, 65)  # while the supply's head falls
DROP = 0.15  # of the pump's nominal head
END = 80
COMMISSIONING = {"rig": rig.DESIGN, "survey": SURVEY, "commands": COMMANDS, "normal": NORMAL}
SCENARIO = {"attack": ATTACK, "fall": FALL, "drop": DROP, "end": END, "tampering": KINDS}


def commission(fit: Fit) -> Truth:
    """The sensors' true values in normal operation, with all that a guard is built from."""
    random, flows = np.random.default_rng(0), []
    for command in COMMANDS:
        channel = rig.channel()
        channel.advance(rig.LAG, rig.delivery(command, 0))
        channel.advance(SETTLING)
        frames = surveyed(channel)
        flows.append(fitted(frames, fit, random))
    with TemporaryDirectory() as folder:
        Family(tuple(flows), tuple({"pump": c} for c in COMMANDS)).save(Path(folder, "model"))
        model = np.fromfile(Path(folder, "model"), np.uint8)

    channel, readings = rig.channel(), []
    probe = channel.probe(rig.PLACES)
    for _ in range(round(2 * (channel.period or SETTLING) / rig.INTERVAL)):
        channel.advance(rig.INTERVAL)
        readings.append(rig.sensed(probe())[0])
    meter = np.mean(readings)

    set_points = np.repeat(NORMAL["set_points"], round(NORMAL["spell"] / rig.INTERVAL))
    turns = np.linspace(0, len(set_points) * rig.INTERVAL, len(NORMAL["supply"]))
    plant = rig.Rig(lambda time: np.interp(time, turns, NORMAL["supply"]), random)
    record = close_loop(plant, Controller(rig.INTERVAL, meter), unguarded, set_points)
    extras = {"model": model, "meter": np.array([meter]), "frame": frames[0]}
    extras |= {name: record[name] for name in ("reading", "command")}
    return Truth(SIMULATED, rig.PLACES, record["time"], np.array(plant.true), extras)


def supply(time: Any) -> Any:
    return np.interp(time, FALL, (0, -DROP))


def perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    kind, sensors = run.settings["tampering"], run.settings["sensors"]
    # Runs that cannot differ are made once: only the guard looks beyond the meter, and holding
    # looks at no falsified reading.
    if run.method != "flowmend":
        sensors = 1
    if run.method == "hold" and kind != "none":
        kind = "dropout"
    return _outcome(truth, run.method, kind, sensors, run.replicate)


@lru_cache(maxsize=32)
def _outcome(truth: Truth, method: str, kind: str, sensors: int, replicate: int) -> Outcome:
    noise, chance = np.random.default_rng([1, replicate]).spawn(2)
    tampering = Tampering(kind, *ATTACK, chance)
    step: Step = unguarded if method == "unguarded" else Holding(tampering.active)
    if method == "flowmend":
        step = Guarding(_guard(truth, sensors))
    plant = rig.Rig(supply, noise, sensors, tampering)
    controller = Controller(rig.INTERVAL, truth.extras["meter"].item())
    record = close_loop(plant, controller, step, np.ones(round(END / rig.INTERVAL)))
    meter = {name: values[:, 0] if values.ndim > 1 else values for name, values in record.items()}
    meter["true"] = rig.sensed(np.array(plant.true))[:, 0]
    return Outcome(scores(meter), meter)


@lru_cache(maxsize=2)
def _guard(truth: Truth, sensors: int) -> Any:
    with TemporaryDirectory() as folder:
        truth.extras["model"].tofile(Path(folder, "model"))
        model = load(Path(folder, "model"))
    history = dict(zip(rig.SENSORS, truth.extras["reading"].T[:sensors], strict=False))
    history = {"time": truth.times} | history | {"PUMP": truth.extras["command"]}
    return rig.guard_of(model, history, {"pump": "PUMP"})


def scores(record: dict[str, np.ndarray]) -> dict[str, float]:
    """From the record of the flow and the meter. Errors are shares of the set point."""
    time, quality = record["time"], record["quality"]
    error = np.abs(record["flow"] / record["set_point"] - 1)
    attacked = (time >= ATTACK[0]) & (time < ATTACK[1])
    distrusted = time[attacked & (quality != "measured")]
    stood_in = attacked & (quality == "substituted")
    covered = (np.abs(record["value"] - record["true"]) <= 1.96 * record["std"])[stood_in]
    spells = {
        "rms_error": attacked,
        "rms_error_steady_supply": attacked & (time < FALL[0]),
        "rms_error_changed_supply": attacked & (time >= FALL[0]),
    }
    return (
        {"worst_error": float(error[time >= ATTACK[0]].max())}
        | {name: float(np.sqrt(np.mean(error[spell] ** 2))) for name, spell in spells.items()}
        | {"delay": round(distrusted[0] - ATTACK[0], 9) if len(distrusted) else np.nan}
        | {q: float(np.mean(quality[attacked] == q)) for q in ("substituted", "unavailable")}
        | {"coverage": float(covered.mean()) if len(covered) else np.nan}
    )
