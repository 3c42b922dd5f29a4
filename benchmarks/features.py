"""Time each feature through each interface, on a simulated input and on ten times as much.

    python benchmarks/features.py [WORD ...] [--inputs DIR]

Words choose the rows whose names hold them. The service's rows need Linux and mosquitto.
"""

import argparse
import compileall
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import feature_inputs as make
import pandas as pd
from process import Cost, command, run
from service_rig import QUEUEING, Rig, calibrated, payloads, wait_for

import flowmend

MODEL, OUT = {"model": "model.flowmend"}, {"out": "out"}
FIT = {"source": "readings.csv", **OUT}
PREDICT = {**MODEL, "points": "points.csv", "out": "out.csv"}
REPLAY = {"config": "guard.toml", "replay": "replay.csv", **OUT}
PLAN = {"catalogue": "sensors.toml", "budget": 20, **OUT}
STUDY = {"name": "noise", "methods": ["flowmend"], "settings": [30], **OUT}
LONG = 3  # seconds, beside which imports do not matter
POSITIONAL = {"source", "model", "points", "case", "name", "config", "history"}

# A row's name begins with its function. It has what is counted, the small count, what writes the
# input, and the arguments, of which a callable is given the count.
ROWS = {
    "inspect": ("readings", 100_000, make.steady, {"source": "readings.csv"}),
    "fit steady": ("readings", 1000, make.steady, FIT),
    "fit millions": ("readings", 1_000_000, make.steady, FIT),
    "fit unsteady": ("frames", 20, make.unsteady, FIT),
    "fit axisymmetric": ("readings", 2000, make.axisymmetric, FIT | {"axisymmetric": True}),
    "fit 3D": ("readings", 2000, make.volume, FIT),
    "predict": ("points", 10_000, make.points, PREDICT),
    "predict, no error bars": ("points", 100_000, make.points, PREDICT | {"std": False}),
    "derive": ("places", 100, make.points, MODEL | {"vorticity": make.places, "out": "out.csv"}),
    "export": ("nodes", 10_000, make.points, MODEL | {"grid": make.side, "out": "out.nc"}),
    "simulate": ("× triangles", 1, None, {"case": "cavity", "refine": make.finer, "out": "out.nc"}),
    "study": ("runs", 1, None, STUDY | {"replicates": int}),
    "guard a flow, longer": ("rows", 1000, make.probes_for, REPLAY),
    "guard a flow, wider": ("tags", 8, make.probes, REPLAY),
    "guard a network, first run": ("nodes", 100, make.town, REPLAY),
    "guard a network, calibrated": ("nodes", 100, make.calibrated_town, REPLAY),
    "guard --init": ("tags", 50, make.tags, {"init": "town.inp", "history": "normal.csv", **OUT}),
    "plan a flow": ("sensors", 20, make.offer, PLAN | {"source": "model.flowmend", "budget": int}),
    "plan a network": ("nodes", 100, make.town, PLAN | {"source": "town.inp"}),
}

CALLS = """
import json, os, sys, time, flowmend
for folder, arguments in json.loads(sys.argv[2]):
    os.chdir(folder)
    start = time.perf_counter()
    getattr(flowmend, sys.argv[1])(**arguments)
    print(time.perf_counter() - start)
"""


def words(arguments: dict) -> list:
    """The command line that stands for a function's arguments."""
    line = []
    for key, value in arguments.items():
        if isinstance(value, bool):
            line.append(f"--{key}" if value else f"--no-{key}")
        elif key in POSITIONAL:
            line.append(value)
        else:
            line += [f"--{key}={item}" for item in (value if isinstance(value, list) else [value])]
    return line


def fresh(write, count: int) -> str:
    """A folder with the input, and nothing that an earlier run left."""
    folder = tempfile.mkdtemp(dir=SCRATCH)
    if write:
        kept = (ARGS.inputs or SCRATCH) / f"{write.__name__} {count}"
        if not kept.exists():
            write(draft := Path(tempfile.mkdtemp(dir=SCRATCH)), count)
            shutil.move(draft, kept)
        shutil.copytree(kept, folder, copy_function=os.link, dirs_exist_ok=True)
    return folder


def cells(small: Cost, large: Cost) -> list[str]:
    times = f"{small.seconds:.3g}, {large.seconds:.3g} s: {large.seconds / small.seconds:.1f}×"
    return [times, f"{large.gigabytes:.2f}"]


def timed(name: str) -> list[str]:
    (unit, small, write, arguments), verb = ROWS[name], name.split()[0].strip(",")
    jobs = [
        (
            count,
            {key: value(count) if callable(value) else value for key, value in arguments.items()},
        )
        for count in (small, 10 * small)
    ]
    commands = [command(verb, *words(given), cwd=fresh(write, count)) for count, given in jobs]
    if commands[0].seconds < LONG:
        jobs.insert(0, jobs[0])  # it pays for the imports, and is not counted
    calls = json.dumps([(fresh(write, count), given) for count, given in jobs])
    python = run(sys.executable, "-c", CALLS, verb, calls)
    called = [python._replace(seconds=float(seconds)) for seconds in python.output.split()[-2:]]
    return [f"{small:,} {unit}", *cells(*commands), *cells(*called)]


def served(tags: int) -> tuple[Cost, Cost]:
    """A start once calibrated, and the dashboard's query after a thousand rows over MQTT."""
    folder = Path(fresh(make.probes, tags))
    plant = (folder / "guard.toml").read_text()
    (folder / "guard.toml").unlink()  # a link to the kept input
    with Rig(folder, calibrated(folder, plant), QUEUEING, folder / "live.db") as rig:
        rig.start_broker()
        start = time.perf_counter()
        rig.start_service()
        wait_for(rig.health)
        started = Cost(time.perf_counter() - start, rig.megabytes() / 1000)
        time.sleep(1)  # for it to subscribe
        client, rows, waits = rig.client(), payloads(pd.read_csv(folder / "replay.csv")), []
        for payload in rows:
            client.publish("plant/readings", payload, 1)
        wait_for(lambda: rig.health()["steps"] == len(rows))
        for _ in range(21):
            start = time.perf_counter()
            rig.get("/api/overview")
            waits.append(time.perf_counter() - start)
        return started, Cost(median(waits), rig.megabytes() / 1000)


def main() -> None:
    def chosen(name: str) -> bool:
        return any(word in name for word in ARGS.words or [""])

    def show(*row: str) -> None:
        print("|", " | ".join(row), "|", flush=True)

    compileall.compile_dir(flowmend.__path__[0], quiet=1)  # as pip does
    show("Feature", "Small input", "Command", "GB", "Python", "GB")
    show(*["---"] * 6)
    if chosen("help"):
        seconds, gigabytes, _ = sorted(command("--help") for _ in range(5))[2]
        show("--help", "", f"{seconds:.3g} s", f"{gigabytes:.2f}", "", "")
    for name in filter(chosen, ROWS):
        show(name, *timed(name))
    if chosen("serve"):
        for name, *costs in zip(
            ("serve, start", "serve, query"), served(8), served(80), strict=True
        ):
            show(name, "8 tags", *cells(*costs), "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for next time")
    ARGS = parser.parse_args()
    if ARGS.inputs:
        ARGS.inputs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ARGS.inputs) as scratch:
        SCRATCH = Path(scratch).resolve()
        main()
