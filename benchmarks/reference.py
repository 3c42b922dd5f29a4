"""The reference solver beside published figures and exact solutions.

    python benchmarks/reference.py [cavity] [order] [turek] [wake] [--data FOLDER]

FOLDER holds the tables of Ghia et al., Botella and Peyret, and Schäfer and Turek as CSV.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import skfem
from scipy.interpolate import CubicSpline

from flowmend.case import Domain
from flowmend.jobs.simulate import simulate
from flowmend.reference import Problem
from flowmend.reference.equations import Equations
from flowmend.reference.steady import solve_steady

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "flow" / "benchmarks"
GHIA = 0.018  # their tables' own error: the largest difference from Botella and Peyret


def row(name, value, low=None, high=None):
    verdict = ""
    if high is not None:
        verdict = f"{'ok  ' if low <= value <= high else 'MISS'} target {low:g} to {high:g}"
    print(f"{name:<68}{value:>11.5g}  {verdict}", flush=True)


def command(*arguments):
    """The wall time of a whole process that writes a CSV file."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        program = [Path(sys.executable).with_name("flowmend"), "simulate", *arguments]
        subprocess.run([*program, "--out", Path(folder, "flow.csv")], check=True)
        return time.perf_counter() - start


def centre_line_error(flow, data, source, suffix=""):
    u, v = (pd.read_csv(data / f"{source}_{name}.csv") for name in "uv")
    if suffix == "_Re400":
        v = v[v.x != 0.9063]  # a misprint in the paper
    if suffix == "_Re3200":
        u = u[u.y != 0.4531]  # and another
    along_y = flow.sample(np.column_stack([np.full(len(u), 0.5), u.y]))[0, :, 0]
    along_x = flow.sample(np.column_stack([v.x, np.full(len(v), 0.5)]))[0, :, 1]
    return max(abs(along_y - u["u" + suffix]).max(), abs(along_x - v["v" + suffix]).max())


def cavity(data):
    for reynolds in (100, 400, 1000, 3200):
        flow, name = simulate("cavity", reynolds=reynolds), f"Cavity, Re {reynolds}"
        error = centre_line_error(flow, data, "ghia1982", f"_Re{reynolds}")
        row(f"{name}: largest difference from Ghia", error, 0, GHIA if reynolds < 1000 else None)
        if reynolds == 1000:
            error = centre_line_error(flow, data, "botella1998")
            row(f"{name}: largest difference from Botella and Peyret", error, 0, 1e-3)
        if reynolds <= 1000:
            change = simulate("cavity", reynolds=reynolds, refine=2).values - flow.values
            row(
                f"{name}: rms change of velocity with refine = 2",
                np.sqrt(np.mean(change[..., :2] ** 2)),
            )
    row("flowmend simulate cavity: seconds", command("cavity"))


def order(_):
    """Kovasznay's flow at Re 40, with its velocity given all round."""
    rate = 20 - np.sqrt(400 + 4 * np.pi**2)

    def exact(xy):
        decay, angle = np.exp(rate * xy[:, 0]), 2 * np.pi * xy[:, 1]
        u, v = 1 - decay * np.cos(angle), rate / (2 * np.pi) * decay * np.sin(angle)
        return np.column_stack([u, v, -(decay**2) / 2])

    edge = Domain.box([[0, 1], [0, 1]]).rings[0]
    given = SimpleNamespace(name="", path=edge, kind="velocity", values=lambda xy: exact(xy)[:, :2])
    xy = np.random.default_rng(0).random((20_000, 2))
    errors = []
    for level in (4, 5):
        equations = Equations(skfem.MeshTri.init_symmetric().refined(level), [given], 1 / 40)
        error = equations.probe(xy)(solve_steady(equations, 40, lambda _: None)) - exact(xy)
        errors.append([np.linalg.norm(error[:, :2]), error[:, 2].std()])
    velocity, pressure = np.log2(np.divide(*errors))
    row("Kovasznay: order of velocity", velocity, 2.9, 3.1)
    row("Kovasznay: order of pressure", pressure, 1.9, 2.1)


def turek(data):
    intervals = pd.read_csv(data / "schaefer_turek1996.csv", index_col=["case", "quantity"])
    taps = np.array([[0.15, 0.2], [0.25, 0.2]])

    def channel(peak):
        domain = {"box": [[0, 2.2], [0, 0.41]], "holes": {"rod": {"disc": [0.2, 0.2, 0.05]}}}
        inflow = {"velocity": [peak, 0], "profile": "parabolic"}
        sides = {"left": inflow, "right": "outflow", "rod": "wall", "rest": "wall"}
        problem = Problem({"fluid": {"viscosity": 1e-3}, "domain": domain, "boundary": sides})
        return problem, 0.5 * (2 / 3 * peak) ** 2 * 0.1

    def compare(case, **measured):
        for quantity, value in measured.items():
            low, high = intervals.loc[(case, quantity), ["lower", "upper"]]
            row(f"Schäfer and Turek {case}: {quantity.replace('_', ' ')}", value, low, high)

    problem, dynamic = channel(0.3)
    state = problem.steady()
    drag, lift = problem.equations.force("rod", state) / dynamic
    front, back = problem.equations.probe(taps)(state)[:, 2]
    compare("2D-1", drag_coefficient=drag, lift_coefficient=lift, pressure_difference=front - back)

    problem, dynamic = channel(1.5)
    stepper = problem.stepper()
    read, period, series = stepper.probe(taps), stepper.period, []
    while stepper.time < 1.6 * period:
        stepper.advance(stepper.dt)
        series.append([stepper.time, *stepper.force("rod") / dynamic, -np.diff(read()[:, 2])[0]])
    times, drag, lift, difference = np.transpose(series)
    peak = times[lift[times < 1.05 * period].argmax()]
    compare(
        "2D-2",
        strouhal_number=0.1 / period,
        max_drag_coefficient=drag.max(),
        max_lift_coefficient=lift.max(),
        pressure_difference=np.interp(peak + period / 2, times, difference),
    )


def wake(_):
    flow = simulate("cylinder")
    row("Cylinder, slip sides: Strouhal number", 1 / flow.period, 0.164, 0.173)
    walled = Problem("cylinder", walls=True).stepper()
    row("Cylinder, no-slip sides: Strouhal number", 1 / walled.period)
    fine = simulate("cylinder", refine=1.5, snapshots=70)
    row("Cylinder, slip sides, refine = 1.5: Strouhal number", 1 / fine.period)

    # One period of each, at equal phases.
    curve, phases = CubicSpline(flow.times, flow.values), np.arange(12) / 12
    wanted = CubicSpline(fine.times, fine.values)(phases * fine.period)
    shifted = (curve((phases + shift) * flow.period) for shift in np.linspace(0, 1, 4000))
    change = min(shifted, key=lambda values: np.linalg.norm(values - wanted)) - wanted
    for index, name in enumerate("uvp"):
        share = np.linalg.norm(change[..., index]) / np.linalg.norm(wanted[..., index])
        row(f"Cylinder: relative L2 change of {name} with refine = 1.5, %", 100 * share)
    row("flowmend simulate cylinder: seconds", command("cylinder"), 0, 300)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cavity, order, turek, wake)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all by default")
    parser.add_argument("--data", type=Path, default=DATA)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"{unknown.pop()} is not one of {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name](arguments.data)
