"""Race flowmend against jinns and DeepXDE on paper A's cavity at 100% noise.

    python -m venv .venv-peers
    .venv-peers/bin/pip install -r benchmarks/peers/requirements.txt
    .venv/bin/python benchmarks/race.py

Each run is a whole process with empty caches. The runs go one at a time, on the same readings
and on the cores that this script was given. flowmend is timed until it exits. A peer is timed
until its first checkpoint that meets the target, so it never pays for deciding when to stop.
"""

import argparse
import compileall
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cavity
import matplotlib
import numpy as np
import pandas as pd
from process import Cost, command, run

import flowmend

HERE = Path(__file__).resolve().parent
PEER_PYTHON = HERE.parent / ".venv-peers" / "bin" / "python"
PEERS = {"jinns": "jinns", "deepxde": "DeepXDE"}
PEER_MSE = {"known": 1e-4, "blind": 6e-4}


@dataclass(frozen=True)
class Row:
    boundaries: str
    effort: str
    mse: float  # flowmend's target
    ratios: dict[str, int]  # how many times sooner than each peer it should be


ROWS = [
    Row("known", "quick", 1e-4, {"jinns": 10, "deepxde": 100}),
    Row("known", "normal", 1e-5, {"jinns": 2}),
    Row("blind", "quick", 6e-4, {"jinns": 10, "deepxde": 100}),
    Row("blind", "normal", 2.5e-4, {}),
]


@dataclass(frozen=True)
class Result:
    seconds: float
    mse: float
    stopped: bool = False  # short of its target, so that `seconds` is a lower bound


def medians(results: list[Result]) -> Result:
    """The median time is a lower bound unless most runs met their target."""
    seconds = median(result.seconds for result in results)
    hoped = median(math.inf if result.stopped else result.seconds for result in results)
    return Result(seconds, median(result.mse for result in results), hoped > seconds)


def cold(folder: Path) -> dict[str, str]:
    """An environment with empty caches. Bytecode and the font list count as installed."""
    return os.environ | {
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder),
        "MPLCONFIGDIR": matplotlib.get_cachedir(),
    }


def time_flowmend(effort: str, case: Path, seed: int, truth: pd.DataFrame) -> Result:
    folder = case.parent
    options = ["--out", effort, "--effort", effort, "--no-report", "--seed", str(seed)]
    seconds = command("fit", case, *options, cwd=folder, env=cold(folder)).seconds
    truth[["x", "y"]].to_csv(folder / "points.csv", index=False)
    model = f"{effort}/model.flowmend"
    command("predict", model, "points.csv", "--out", "values.csv", cwd=folder)
    values = pd.read_csv(folder / "values.csv")
    return Result(seconds, cavity.score(values[cavity.VELOCITY].to_numpy(), truth))


def peer_command(peer: str, mode: str, seed: int) -> list[str | Path]:
    script = HERE / "peers" / f"run_{peer}.py"
    return [PEER_PYTHON, script, mode, "readings.csv", "--seed", str(seed)]


def score_checkpoint(weights: list[list], truth: pd.DataFrame) -> float:
    """Evaluate a peer's tanh network, given as each layer's weights and then its biases."""
    parts = [np.array(part, dtype=np.float32) for part in weights]
    units = 2 * truth[["x", "y"]].to_numpy(np.float32) - 1
    for weight, bias in zip(parts[:-2:2], parts[1:-2:2], strict=True):
        units = np.tanh(units @ weight.T + bias)
    return cavity.score((units @ parts[-2].T + parts[-1])[:, :2], truth)


def time_peer(
    peer: str, mode: str, folder: Path, seed: int, truth: pd.DataFrame, limit: float
) -> Result:
    """Follow a peer's checkpoints until one meets the target or comes after the time limit."""
    words, env, log = peer_command(peer, mode, seed), cold(folder), folder / f"{peer}.log"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    seconds, best, resumed = 0.0, math.inf, time.monotonic()
    with (
        log.open("w") as errors,
        subprocess.Popen(words, cwd=folder, env=env, stderr=errors, **pipes) as process,
    ):
        try:
            for line in process.stdout:
                if not line.startswith("checkpoint "):
                    continue
                clock, weights = json.loads(line.removeprefix("checkpoint "))
                seconds += clock - resumed
                best = min(best, score_checkpoint(weights, truth))
                if best <= PEER_MSE[mode] or seconds > limit:
                    break
                resumed = time.monotonic()
                print(file=process.stdin, flush=True)
            else:
                if process.wait():
                    sys.exit(f"{PEERS[peer]} failed:\n{log.read_text()}")
        finally:
            process.kill()
    return Result(seconds, best, stopped=best > PEER_MSE[mode])


def noted(label: str, result: Result) -> Result:
    print(f"{label}: {result.seconds:.2f} s, MSE {result.mse:.2e}", file=sys.stderr)
    return result


def comparison(ours: Result, theirs: Result | None, target: int | None) -> str:
    if theirs is None or target is None:
        return ""
    ratio = theirs.seconds / ours.seconds
    if theirs.stopped:
        return f"> {theirs.seconds:.1f} s, best MSE {theirs.mse:.1e}: > {ratio:.1f}× ({target}×)"
    return f"{theirs.seconds:.1f} s: {ratio:.1f}× ({target}×)"


def race(mode: str, cases: list[Path], truth: pd.DataFrame, peers: list[str], runs: int) -> list:
    """The table's lines for known or blind boundaries. A case's seed is its place in the list."""
    rows = [row for row in ROWS if row.boundaries == mode]
    ours = [
        medians(
            [
                noted(f"flowmend {mode} {row.effort}", time_flowmend(row.effort, case, seed, truth))
                for seed, case in enumerate(cases)
            ]
        )
        for row in rows
    ]
    theirs = {}
    for peer in peers:
        limit = max(
            2 * row.ratios.get(peer, 0) * result.seconds
            for row, result in zip(rows, ours, strict=True)
        )
        theirs[peer] = medians(
            [
                noted(f"{peer} {mode}", time_peer(peer, mode, case.parent, seed, truth, limit))
                for seed, case in enumerate(cases[:runs])
            ]
        )
    return [
        [mode, row.effort, f"{result.mse:.1e} ({row.mse:.1e})", f"{result.seconds:.2f} s"]
        + [comparison(result, theirs.get(peer), row.ratios.get(peer)) for peer in PEERS]
        for row, result in zip(rows, ours, strict=True)
    ]


def print_table(lines: list[list[str]]) -> None:
    header = ["Boundaries", "Effort", "MSE", "Time", *PEERS.values()]
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    for line in [header, ["-" * width for width in widths], *lines]:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def run_peer(peer: str, mode: str, folder: Path) -> Cost:
    return run(*peer_command(peer, mode, 0), cwd=folder, env=cold(folder))


def yardstick_seconds(folder: Path) -> float:
    """30 natural-gradient steps of jinns, as a whole process, on the folder's readings.csv."""
    return run_peer("jinns", "yardstick", folder).seconds


def adam_step_seconds(folder: Path) -> float:
    """One warm Adam step of paper A's PINN in DeepXDE, on the folder's readings.csv."""
    return float(run_peer("deepxde", "adam-step", folder).output.split()[-1])


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--seeds", type=int, default=5, help="sets of readings (default: 5)")
    add("--peer-seeds", type=int, help="run the peers on only the first few of them")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS), help="default: both")
    add("--no-blind-peers", action="store_true", help="run the peers with known boundaries only")
    add("--yardsticks", action="store_true", help="also time 30 jinns steps and a DeepXDE step")
    args = parser.parse_args()
    if args.peer_seeds is None:
        args.peer_seeds = args.seeds
    if not 1 <= args.peer_seeds <= args.seeds:
        parser.error("--seeds must be at least 1, and --peer-seeds between 1 and --seeds")
    if (args.peers or args.yardsticks) and not PEER_PYTHON.exists():
        parser.error(f"{PEER_PYTHON} is missing; --help tells how to install the peers")
    return args


def main(args: argparse.Namespace, scratch: Path) -> None:
    compileall.compile_dir(flowmend.__path__[0], quiet=1)  # as pip did for the peers
    truth = cavity.make_truth(scratch)
    readings = [cavity.make_readings(truth, seed) for seed in range(args.seeds)]
    lines = []
    for mode in PEER_MSE:
        blind = mode == "blind"
        cases = [
            cavity.write_case(scratch / f"{mode}{seed}", table, blind=blind)
            for seed, table in enumerate(readings)
        ]
        peers = [] if blind and args.no_blind_peers else args.peers
        lines += race(mode, cases, truth, peers, args.peer_seeds)
    print_table(lines)
    print(
        f"\nMedians over {args.seeds} seeds ({args.peer_seeds} for the peers); targets in brackets."
        f"\nA peer's time is to MSE {PEER_MSE['known']:.0e}, or {PEER_MSE['blind']:.0e} when blind."
    )
    if args.yardsticks:
        folder = cases[0].parent
        print(f"jinns, 30 natural-gradient steps: {yardstick_seconds(folder):.1f} s")
        print(f"DeepXDE, one Adam step of paper A's PINN: {1e3 * adam_step_seconds(folder):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(arguments(), Path(directory))
