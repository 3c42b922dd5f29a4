"""The FDA's nozzle at Re 500: pressure from five sets of real PIV profiles, and from no tap.

Usage: python benchmarks/nozzle.py [truth] [pressure] [profiles] [--cache FILE] [--stations MM ...]
The measurements derive from the U.S. Food and Drug Administration's benchmark (Hariharan et al.,
J. Biomech. Eng. 133, 2011).
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from process import DATA

import flowmend
from flowmend.readings import read_readings
from flowmend.readings.formats.fda import wall_pressures

FILES = sorted((DATA / "fda_nozzle").glob("*.txt"))
FLUID = {"viscosity": "0.0035 Pa s", "density": "1056 kg/m^3"}
INFLOW = {"flow_rate": "5.20624 mL/s"}
STATIONS = (-88, -64, -48, -20, -8, 0, 8, 16, 24, 32, 60, 80)  # mm


def nozzle(end: float) -> dict:
    """The half section, up to `end` mm behind the sudden expansion."""
    wall = [[end, 6], [0, 6], [0, 2], [-40, 2], [-62.685, 6], [-100, 6]]
    return {"unit": "mm", "polygon": [[-100, 0], [end, 0], *wall]}


def taps() -> np.ndarray:
    z = wall_pressures(FILES[0])[:, 0]
    radius = np.where(z > 0, 6e-3, np.interp(z, [-62.685e-3, -40e-3], [6e-3, 2e-3]))
    return np.column_stack([z, radius * (1 - 1e-6)])


def truth(refinements: tuple[float, ...]) -> np.ndarray:
    """The finite-element pressure at the taps, less that at the last one."""
    boundary = {"left": INFLOW, "right": "outflow", "rest": "wall"}
    case = {"axisymmetric": True, "fluid": FLUID, "domain": nozzle(250), "boundary": boundary}
    for refine in refinements:
        flow = flowmend.simulate(case, steady=True, refine=refine)
        pressure = flow.sample(taps())[0, :, 2]
        print(f"{flow}: a drop of {pressure[0] - pressure[-1]:.1f} Pa", flush=True)
    return pressure - pressure[-1]


def fitted(readings: pd.DataFrame, left: object) -> flowmend.Flow:
    boundary = {"left": left, "right": "unknown", "rest": "wall"}
    return flowmend.fit(readings, axisymmetric=True, domain=nozzle(90), boundary=boundary, **FLUID)


def pressure(readings: pd.DataFrame, true: np.ndarray) -> None:
    measured = [f"{p[0, 1] - p[-1, 1]:.0f}" for p in map(wall_pressures, FILES) if len(p)]
    print(f"Drop from the first tap to the last: {true[0]:.1f} Pa by finite elements,")
    print(f"and {', '.join(measured)} Pa as the laboratories measured it.")
    for label, left in (("With the flow rate", INFLOW), ("Without it", "unknown")):
        start = time.process_time()
        flow = fitted(readings, left)
        seconds = time.process_time() - start
        found = flow.at(taps(), std=False)["p"]
        found -= found[-1]
        print(
            f"{label}: {found[0]:.1f} Pa, {found[0] / true[0] - 1:+.1%} (target 5%); all taps "
            f"within {np.abs(found - true).max():.1f} Pa; {seconds:.1f} s of CPU",
            flush=True,
        )


def profiles(readings: pd.DataFrame, stations: list[int]) -> None:
    """Each laboratory's axial velocity beside a fit that saw none at that station, and beside
    each other laboratory's. Errors are root mean squares in mm/s, at the same places."""
    rows = []
    for station in stations:
        here = np.isclose(readings.x, station / 1e3)
        flow = fitted(readings[~here], INFLOW)
        labs = [lab.sort_values("y") for _, lab in readings[here].groupby("sensor")]
        of_fit, of_labs = [], []
        for lab in labs:
            fit = flow.at(np.column_stack([lab.x, lab.y.abs()]), std=False)["u"]
            for other in (other for other in labs if other is not lab):
                theirs = np.interp(lab.y, other.y, other.u, left=np.nan, right=np.nan)
                both = np.isfinite(theirs + fit)
                of_fit += list((fit - lab.u)[both])
                of_labs += list((theirs - lab.u)[both])
        rows.append([1e3 * np.sqrt(np.mean(np.square(errors))) for errors in (of_fit, of_labs)])
        print(f"z = {station:3} mm: fit {rows[-1][0]:5.1f}, others {rows[-1][1]:5.1f}", flush=True)
    fit, others = np.sqrt(np.mean(np.square(rows), axis=0))
    print(f"Profiles left out: fit {fit:.1f} mm/s, other laboratories {others:.1f} mm/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["truth", "pressure", "profiles"])
    parser.add_argument("--cache", type=Path, help="an .npz file that keeps the truth, as tap_p")
    parser.add_argument("--stations", type=int, nargs="+", default=STATIONS)
    given = parser.parse_args()
    readings = pd.DataFrame(read_readings(FILES, axisymmetric=True).columns)
    if given.cache and given.cache.exists():
        true = np.load(given.cache)["tap_p"]
    elif {"truth", "pressure"} & set(given.parts):
        true = truth((1, 1.5, 2) if "truth" in given.parts else (2,))
        if given.cache:
            np.savez(given.cache, tap_p=true)
    if "pressure" in given.parts:
        pressure(readings, true)
    if "profiles" in given.parts:
        profiles(readings, given.stations)


if __name__ == "__main__":
    main()
