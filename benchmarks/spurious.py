"""5% spurious vectors: the fit's MSE over that of the fit without them, and the share named.

The fit without them has the same readings, less those rows. A spurious vector is gross if it is
over six standard deviations of the noise from the reading that it replaced. All are simulated.
"""

import argparse

import numpy as np
import pandas as pd
from coverage import CASES, Case

import flowmend

FLOWS = ("Kovasznay, Re 20", "Behind a step, as PIV", "Landau's jet, axisymmetric")
KINDS = ("single", "patches", "sentinel")


def spoil(readings: pd.DataFrame, kind: str, random: np.random.Generator) -> pd.DataFrame:
    """Single vectors of any size up to the top speed; patches of 25 that agree; or 9999."""
    velocity, count = readings[[*"uv"]].to_numpy().copy(), len(readings) // 20
    top, places = np.abs(velocity).max(), readings[[*"xy"]].to_numpy()
    rows = random.choice(len(velocity), count // 25 if kind == "patches" else count, replace=False)
    if kind == "patches":
        for row in rows:
            patch = np.argsort(np.linalg.norm(places - places[row], axis=1))[:25]
            turn = random.uniform(0, 2 * np.pi)
            velocity[patch] += 0.7 * top * np.array([np.cos(turn), np.sin(turn)])
    else:
        velocity[rows] = 9999 if kind == "sentinel" else random.uniform(-top, top, (count, 2))
    return readings.assign(u=velocity[:, 0], v=velocity[:, 1])


def trial(case: Case, kind: str, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    truth = case.sample(2000, random)
    spreads = truth[[*"uv"]].std()
    clean = case.read(spreads, random, spurious=0)
    spoilt = spoil(clean, kind, random)
    distances = np.linalg.norm((spoilt - clean)[[*"uv"]] / (case.noise * spreads), axis=1)
    flows = [flowmend.fit(table, **case.options) for table in (spoilt, clean[distances == 0])]
    errors = [
        ((flow.predict(truth[[*"xy"]], std=False) - truth)[[*"uv"]] ** 2).to_numpy().mean()
        for flow in flows
    ]
    named = clean.index.isin(flows[0].rejected.row)
    return {
        "MSE": errors[0],
        "without them": errors[1],
        "gross ones named (0.95)": named[distances > 6].mean(),
        "sound ones set aside": named[distances == 0].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(2000, 2000 + parser.parse_args().seeds)
    table = pd.DataFrame(
        {
            (name, kind): pd.DataFrame(trial(CASES[name], kind, seed) for seed in seeds).mean()
            for name in FLOWS
            if CASES[name].available
            for kind in KINDS
        }
    ).T
    table.insert(0, "MSE ratio (1.3)", table.pop("MSE") / table.pop("without them"))
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
