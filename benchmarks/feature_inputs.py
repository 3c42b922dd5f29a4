"""The simulated inputs of benchmarks/features.py, each written into a folder at a given size."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from exact import landau_jet
from long import STEP, lattice, wandering
from network_scenes import HOUR, generated, measured, sensors_of, simulated
from service_rig import record
from windows import kovasznay

import flowmend
from flowmend.service.simulated import survey

NOISE = 0.1  # of each component's spread
SENSOR = "[[sensor]]\nname = 'probe'\nmeasures = {}\nnoise = 0.05\ncost = 1\n"


def _write(path: Path, places: dict, velocity=()) -> None:
    random = np.random.default_rng(1)
    noisy = [random.normal(part, NOISE * part.std()) for part in velocity]
    pl.DataFrame(places | dict(zip("uvw", noisy, strict=False))).write_csv(path, float_precision=6)


def _scattered(count: int, **ranges: tuple) -> dict[str, np.ndarray]:
    random = np.random.default_rng(count)
    return {axis: random.uniform(*ends, count) for axis, ends in ranges.items()}


def steady(folder: Path, count: int) -> None:
    at = _scattered(count, x=(0, 1.2), y=(0, 1.2))
    _write(folder / "readings.csv", at, kovasznay(**at, viscosity=0.03)[:2])


def unsteady(folder: Path, frames: int) -> None:
    at = lattice(STEP * np.arange(frames), 20).to_dict("series")
    at = {axis: column.to_numpy() for axis, column in at.items()}
    _write(folder / "readings.csv", at, wandering(**at)[:2])


def axisymmetric(folder: Path, count: int) -> None:
    at = _scattered(count, x=(0.8, 2.5), y=(0, 1))
    _write(folder / "readings.csv", at, landau_jet(**at, a=1.2)[:2])


def volume(folder: Path, count: int) -> None:
    at = _scattered(count, x=(1.5, 2.5), y=(-0.3, 0.7), z=(-0.5, 0.5))
    radius = np.hypot(at["y"], at["z"])
    u, v, _ = landau_jet(at["x"], radius, a=1.2)
    _write(folder / "readings.csv", at, [u, v * at["y"] / radius, v * at["z"] / radius])


def points(folder: Path, count: int) -> None:
    steady(folder, 2500)
    flowmend.fit(folder / "readings.csv", folder, report=False)
    _write(folder / "points.csv", _scattered(count, x=(0.01, 1.19), y=(0.01, 1.19)))


def places(count: int) -> list[str]:
    return [f"{x:.4f}, 0.5" for x in np.linspace(0.1, 1.1, count)]


def side(nodes: int) -> int:
    return round(nodes**0.5)


def finer(triangles: int) -> float:
    return 0.5 * triangles**0.5


def offer(folder: Path, _: int) -> None:
    points(folder, 1)
    (folder / "sensors.toml").write_text(SENSOR.format(["u", "v"]))


def _configure(folder: Path, plant: str, sensors: dict[str, dict]) -> None:
    lines = [
        f"{tag} = {{ {', '.join(f'{key} = {value!r}' for key, value in keys.items())} }}\n"
        for tag, keys in sensors.items()
    ]
    text = f"[plant]\n{plant}\nhistory = 'normal.csv'\n[sensors]\n{''.join(lines)}"
    (folder / "guard.toml").write_text(text)


def probes(folder: Path, count: int, rows: int = 1000) -> None:
    """In the live demo's flow. One of them lies, in spells."""
    at = np.random.default_rng(1).uniform((0.03, 0.03), (0.57, 0.27), (count, 2)).tolist()
    where = {f"{'UV'[i % 2]}{i}": place for i, place in enumerate(at)}
    flowmend.fit(**survey()).save(folder / "model.flowmend")
    record(0, 1000, where=where).to_csv(folder / "normal.csv", index=False)
    record(1000, rows, True, where).to_csv(folder / "replay.csv", index=False)
    sensors = {t: {"measures": t[0].lower(), "at": xy, "unit": "mm/s"} for t, xy in where.items()}
    _configure(folder, "model = 'model.flowmend'", sensors)


def probes_for(folder: Path, rows: int) -> None:
    probes(folder, 8, rows)


def town(folder: Path, nodes: int) -> None:
    """Two weeks of history, and one to replay, by the hour."""
    network = generated(nodes, 1)
    sensors = sensors_of(network, 1)
    readings = measured(network, sensors, simulated(network, sensors, 21, HOUR, 1), 1)
    readings[: 14 * 24].to_csv(folder / "normal.csv", index=False)
    readings[14 * 24 :].to_csv(folder / "replay.csv", index=False)
    (folder / "town.inp").write_text(network.text)
    (folder / "sensors.toml").write_text(SENSOR.format(["pressure"]))
    _configure(folder, "network = 'town.inp'", sensors)


def calibrated_town(folder: Path, nodes: int) -> None:
    town(folder, nodes)
    flowmend.guard(folder / "guard.toml", folder / "replay.csv")


def tags(folder: Path, count: int) -> None:
    """Three weeks of pressures every 15 minutes, at one in ten of a town's junctions."""
    network, times = (
        generated(12 * count, 1),
        pd.date_range("2025-03-01", periods=2016, freq="15min"),
    )
    names = [f"SITE.{node}.PRESS" for node in network.nodes[: 10 * count : 10]]
    values = np.random.default_rng(1).normal(40, 2, (len(times), len(names))).round(2)
    pd.DataFrame(values, times.rename("time"), names).to_csv(folder / "normal.csv")
    (folder / "town.inp").write_text(network.text)
