"""The closed loop of `study attack`, with the guard behind a broker."""

import json
import queue
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from service_rig import PROMPT, calibrated

import flowmend
from flowmend.studies.attack import runs
from flowmend.studies.loop import rig as channel
from flowmend.studies.loop.closing import Controller, Trusted, close_loop
from flowmend.studies.loop.tampering import KINDS, Tampering
from flowmend.studies.model import Run, Truth


def commissioned(cache: Path) -> tuple[Truth, Path]:
    """The study's own model and history, and a guard calibrated on them."""
    if not (path := cache / "attack.npz").exists():
        truth = runs.commission(flowmend.fit)
        np.savez(path, xy=truth.xy, times=truth.times, values=truth.values, **truth.extras)
    saved = dict(np.load(path))
    truth = Truth("rig", saved.pop("xy"), saved.pop("times"), saved.pop("values"), saved)
    saved["model"].tofile(cache / "attack.flowmend")
    readings = dict(zip(channel.SENSORS, saved["reading"].T, strict=True))
    history = pd.DataFrame({"time": truth.times, **readings, "PUMP": saved["command"]})
    history.to_csv(cache / "attack.csv", index=False)
    sensors = (
        f"{tag} = {{ measures = '{field}', at = [{x}, {y}] }}\n"
        for tag, (field, x, y) in channel.SENSORS.items()
    )
    plant = f"model = '{cache / 'attack.flowmend'}'\nhistory = '{cache / 'attack.csv'}'"
    tables = f"[plant]\n{plant}\n[inputs]\npump = 'PUMP'\n[sensors]\n{''.join(sensors)}"
    return truth, calibrated(cache / "attack", tables)


def through(client):
    """A step for `close_loop` that publishes the readings and awaits the trusted values."""
    results: queue.Queue = queue.Queue()
    client.on_message = lambda c, d, message: results.put(json.loads(message.payload))
    client.subscribe("flowmend/trusted/#", 1)
    time.sleep(0.2)

    def step(moment: float, readings: np.ndarray, inputs: np.ndarray) -> Trusted:
        values = dict(zip([*channel.SENSORS, "PUMP"], [*readings, *inputs], strict=True))
        client.publish("plant/readings", json.dumps({"time": moment, "values": values}), 1)
        rows = [results.get(timeout=600) for _ in readings]
        return Trusted(*(np.array([row[key] for row in rows]) for key in Trusted._fields))

    return step


def compared(rig_of, cache: Path) -> str:
    (truth, plant), gaps = commissioned(cache.resolve()), []
    for kind in KINDS:
        run = Run("attack", "flowmend", 0, 0, {"tampering": kind, "sensors": len(channel.SENSORS)})
        inside = runs.perform(run, truth, flowmend.fit).fields
        noise, chance = np.random.default_rng([1, run.replicate]).spawn(2)
        pumped = channel.Rig(runs.supply, noise, tamper=Tampering(kind, *runs.ATTACK, chance))
        controller = Controller(channel.INTERVAL, truth.extras["meter"].item())
        with rig_of(PROMPT, plant=plant) as rig:
            rig.start()
            outside = close_loop(pumped, controller, through(rig.client()), inside["set_point"])
        assert (outside["quality"][:, 0] == inside["quality"]).all(), kind
        gaps.append(np.abs(outside["flow"] - inside["flow"]).max())
        print(f"{kind}: {gaps[-1]:.1g}", file=sys.stderr)
    return f"In all {len(gaps)} runs the qualities agree, and the flow differs by {max(gaps):.1g}"
