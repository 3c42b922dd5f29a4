"""Print the planner's figures beside their targets.

    pip install python-sensors
    python benchmarks/plan.py [PART ...] --wake cylinder_nektar_wake.mat --network CTOWN.INP

The true flows and the models that are planned for are kept in --cache.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import plan_replays
from plan_flows import FLOWS, Scene, Wake
from pysensors import SSPOR
from pysensors.basis import SVD
from threadpoolctl import threadpool_limits

import flowmend
from flowmend.planning.catalogue import load_catalogue
from flowmend.planning.flows import FlowGround, noise_on
from flowmend.planning.trial import Trials

PARTS = ("layouts", "wake", "survive_wake", "survive_network", "speed")
CATALOGUE = '[[sensor]]\nname = "probe"\nmeasures = ["u", "v"]\nnoise = 0.05\ncost = 1\n'


def offer(noise: float) -> dict:
    return {"sensor": {"name": "probe", "measures": ["u", "v"], "noise": noise, "cost": 1}}


def by_qr(snapshots: np.ndarray, count: int, modes: int) -> np.ndarray:
    """The first places that PySensors ranks, from (snapshots, places, 2) of u and v."""
    basis = SVD(min(modes, len(snapshots) - 1), random_state=0)
    ranked = SSPOR(basis).fit(snapshots.reshape(len(snapshots), -1), seed=0).ranked_sensors_
    return np.array(list(dict.fromkeys(ranked // 2))[:count])


def prior_draws(scene: Scene, places: np.ndarray) -> np.ndarray:
    """Flows from the planner's own prior, which is more than PySensors' users have."""
    model = scene.model
    catalogue = load_catalogue(offer(scene.noise), model.form.fields, noise_on(model))
    trials = Trials(model, scene.case["viscosity"])
    (part,) = FlowGround(trials, catalogue, scene.count, places, add=False).parts
    draws = np.random.default_rng(0).standard_normal((len(part.weights), 400))
    return np.stack([part.rows[field][-len(places) :] @ draws for field in "uv"], axis=-1).swapaxes(
        0, 1
    )


def compare(scene: Scene, seeds: range) -> None:
    def mse(layouts: list[np.ndarray], seeds: range = seeds) -> float:
        return np.mean([scene.mse(layouts[n % len(layouts)], s) for n, s in enumerate(seeds)])

    count, places = scene.count, scene.candidates
    plan = flowmend.plan(scene.model, offer(scene.noise), count, candidates=places)
    planned = mse([plan.table[["x", "y"]].to_numpy()])
    randoms = [np.random.default_rng(s).choice(places, count, replace=False) for s in seeds]
    ensembles = [scene.snapshots(places)] + [prior_draws(scene, places)] * scene.model.steady
    rivals = [randoms, [scene.grid()]]
    for snapshots in ensembles:  # its number of modes is chosen against the truth, on other noise
        peers = [places[by_qr(snapshots, count, modes)] for modes in (count, 2 * count)]
        rivals.append([min(peers, key=lambda peer: mse([peer], range(len(seeds) // 4 or 1)))])
    others = " | ".join(f"{mse(each):.1e}" for each in rivals)
    promise = f"{plan.expected_rmse / np.sqrt(planned):.2f}"
    print(f"| {scene.name} | {count} | {scene.noise} | {planned:.1e} | {others} | {promise} |")


def layouts(options: argparse.Namespace) -> None:
    print("| Flow | Sensors | Noise | Plan | Random | Grid | QR | QR, our prior | Promised |")
    for name in options.flows:
        compare(FLOWS[name](options.cache), range(100, 100 + options.replicates))


def wake(options: argparse.Namespace) -> None:
    compare(Wake(options.wake, options.cache), range(100, 100 + options.replicates // 4))


def survive_wake(options: argparse.Namespace) -> None:
    plan_replays.on_wake(Wake(options.wake, options.cache))


def survive_network(options: argparse.Namespace) -> None:
    plan_replays.on_network(options.network)


def speed(options: argparse.Namespace) -> None:
    """The whole command, with its report."""
    scene, catalogue = FLOWS["cavity"](options.cache), options.cache / "sensors.toml"
    catalogue.write_text(CATALOGUE)
    command = [sys.executable, "-m", "flowmend", "plan", scene.path, "--catalogue", catalogue]
    command += ["--budget", "200", "--candidates", "10000", "--out", options.cache / "plan"]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    print(f"200 sensors from 10,000 candidates: {time.perf_counter() - start:.1f} s; target 10 s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--wake", type=Path, help="Raissi's wake")
    parser.add_argument("--network", type=Path, help="BATADAL's C-Town")
    parser.add_argument("--flows", nargs="+", choices=FLOWS, default=list(FLOWS))
    parser.add_argument("--replicates", type=int, default=8)
    parser.add_argument("--cache", type=Path, default=Path("out/benchmark-plan"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for part in options.parts or PARTS:
        needs = part.rpartition("_")[2]
        if part not in PARTS or getattr(options, needs, True) is None:
            parser.error(f"{part} needs --{needs}" if part in PARTS else f"there is no {part}")
        with threadpool_limits(1):
            globals()[part](options)


if __name__ == "__main__":
    main()
