"""Raissi's wake: 70% of the places at all times, viscosity unknown, scored at the other 30%."""

import argparse
import tempfile
from pathlib import Path

import cavity
import numpy as np
import pandas as pd
from process import DATA, fit_and_predict, relative
from race import yardstick_seconds
from scipy.io import loadmat


def wake() -> pd.DataFrame:
    stored = loadmat(DATA / "cylinder_wake" / "cylinder_nektar_wake.mat")
    x, y = stored["X_star"].T[:, :, None]
    u, v = stored["U_star"].swapaxes(0, 1)
    columns = np.broadcast_arrays(
        np.arange(len(x))[:, None], x, y, stored["t"].T, u, v, stored["p_star"]
    )
    return pd.DataFrame(
        {name: c.ravel() for name, c in zip(["place", *"xytuvp"], columns, strict=True)}
    )


def trial(table: pd.DataFrame, seed: int, folder: Path) -> dict[str, float]:
    places = table.place.max() + 1
    read = np.random.default_rng(seed).permutation(places)[table.place] < 0.7 * places
    truth = table[~read & (table.t > 0)].reset_index()  # the first snapshot is mistimed
    at, summary, cost = fit_and_predict(folder, table.loc[read, [*"xytuv"]], truth[[*"xyt"]])
    pressures = (side.p - side.p.groupby(truth.t).transform("mean") for side in (at, truth))
    errors = np.abs(at[["u", "v"]] - truth[["u", "v"]]).to_numpy()
    return {
        "U, % (target 0.2)": relative(at.u, truth.u),
        "V, % (0.8)": relative(at.v, truth.v),
        "p, % (2)": relative(*pressures),
        "viscosity, % (2)": 100 * abs((summary["viscosity"]["value"] or np.nan) / 0.01 - 1),
        "inside 95%": np.mean(errors < 1.96 * at[["u_std", "v_std"]].to_numpy()),
        "seconds": cost.seconds,
        "GB (4)": cost.gigabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    options, table = parser.parse_args(), wake()
    with tempfile.TemporaryDirectory() as folder:
        result = pd.DataFrame(trial(table, s, Path(folder)) for s in range(options.seeds)).median()
        if not options.no_peers:
            truth = cavity.make_truth(Path(folder))
            cavity.write_case(Path(folder), cavity.make_readings(truth, 0), blind=False)
            result["30 steps of jinns, seconds"] = peer = yardstick_seconds(Path(folder))
            result["ours / that (3)"] = result["seconds"] / peer
    print(result.round(3).to_string())


if __name__ == "__main__":
    main()
