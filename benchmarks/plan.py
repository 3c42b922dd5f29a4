"""Print the planner's figures beside their targets.

    pip install python-sensors
    python benchmarks/plan.py [PART ...] --wake cylinder_nektar_wake.mat --network CTOWN.INP

The true flows and the models that are planned for are kept in --cache.
"""

import argparse
from itertools import cycle
from pathlib import Path

import numpy as np
import plan_estimates
import plan_replays
from plan_flows import FLOWS, Scene, Wake
from process import command
from pysensors import SSPOR
from pysensors.basis import SVD
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import flowmend
from flowmend.planning.catalogue import load_catalogue
from flowmend.planning.flows import FlowGround, noise_on
from flowmend.planning.trial import Trials

PARTS = ("layouts", "wake", "promise_network", "survive_wake", "survive_network", "speed")
FIRST_SEED = 1000
TOWN = Path(flowmend.__file__).parent / "examples" / "town.inp"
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


def paired(layout: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """In the order in which each sensor draws the same noise as a near one of the lead's."""
    return layout[linear_sum_assignment(cdist(lead, layout, "sqeuclidean"))[1]]


def compare(scene: Scene, draws: int) -> None:
    """Each rival's MSE, and the plan's over it with the standard error of that ratio."""

    def scores(layouts: list[np.ndarray], seeds: range) -> np.ndarray:
        pairs = zip(cycle(layouts), seeds)
        return np.array([scene.mse(paired(layout, lead), seed) for layout, seed in pairs])

    count, places, seeds = scene.count, scene.candidates, range(FIRST_SEED, FIRST_SEED + draws)
    plan = flowmend.plan(scene.model, offer(scene.noise), count, candidates=places)
    lead = plan.table[["x", "y"]].to_numpy()
    planned = scores([lead], seeds)
    randoms = [np.random.default_rng(s).choice(places, count, replace=False) for s in seeds]
    ensembles = [scene.snapshots(places)]
    ensembles += [prior_draws(scene, places)] if scene.model.steady else []
    rivals, cells = [randoms, [scene.grid()]], []
    for snapshots in ensembles:  # its number of modes is chosen against the truth, on other noise
        peers = [places[by_qr(snapshots, count, modes)] for modes in (count, 2 * count)]
        rivals.append([min(peers, key=lambda peer: scores([peer], range(draws // 4 or 1)).sum())])
    for rival in rivals:
        theirs = scores(rival, seeds)
        ratio = planned.mean() / theirs.mean()
        doubt = np.std(planned - ratio * theirs, ddof=1) / theirs.mean() / np.sqrt(draws)
        cells.append(f"{theirs.mean():.1e} ({ratio:.2f} ± {doubt:.2f})")
    promise = f"{plan.expected_rmse / np.sqrt(planned.mean()):.2f}"
    row = [scene.name, count, scene.noise, f"{planned.mean():.1e}", *cells, promise]
    print(f"| {' | '.join(map(str, row))} |", flush=True)


def layouts(options: argparse.Namespace) -> None:
    print("| Flow | Sensors | Noise | Plan | Random | Grid | QR | QR, our prior | Promised |")
    for name in options.flows:
        compare(FLOWS[name](options.cache), options.replicates)


def wake(options: argparse.Namespace) -> None:
    compare(Wake(options.wake, options.cache), max(options.replicates // 10, 2))


def promise_network(options: argparse.Namespace) -> None:
    print("| Network | Sensors | Promised | Measured RMSE | Promised ÷ measured |")
    for path, budget in ((TOWN, 12), (options.network, 20), (options.network, 60)):
        plan_estimates.check(path, budget)


def survive_wake(options: argparse.Namespace) -> None:
    plan_replays.on_wake(Wake(options.wake, options.cache))


def survive_network(options: argparse.Namespace) -> None:
    plan_replays.on_network(options.network)


def speed(options: argparse.Namespace) -> None:
    """The whole command, with its report."""
    cache, catalogue = options.cache, options.cache / "sensors.toml"
    catalogue.write_text(CATALOGUE)
    blind = FLOWS["cavity"](cache)
    plans = [(scene, 200, 10_000) for scene in (blind, FLOWS["known"](cache))]
    plans += [(Wake(options.wake, cache), 200, 10_000)] if options.wake else []
    for scene, count, places in [*plans, (blind, 2000, 50_000)]:
        scene.model  # noqa: B018 (fits and saves it, if it is not in the cache)
        sizes = "--budget", count, "--candidates", places, "--out", cache / "plan"
        seconds, gigabytes, _ = command("plan", scene.path, "--catalogue", catalogue, *sizes)
        print(f"{scene.name}, {count:,} of {places:,} places: {seconds:.1f} s, {gigabytes:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--wake", type=Path, help="Raissi's wake")
    parser.add_argument("--network", type=Path, help="BATADAL's C-Town")
    parser.add_argument("--flows", nargs="+", choices=FLOWS, default=list(FLOWS)[:3])
    parser.add_argument("--replicates", type=int, default=32)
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
