"""Record a network's normal operation once, then run its loop under each attack."""

from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.plants import build_guard
from flowmend.plants.network import open_network
from flowmend.studies.loop.closing import Guarding, unguarded
from flowmend.studies.loop.tampering import Tampering
from flowmend.studies.model import Fit, Outcome, Run, Truth
from flowmend.studies.network.town import DAY, DESIGN, Town, operate
from flowmend.studies.store import SIMULATED

HISTORY, BEFORE, ATTACK, AFTER = 21, 1, 4, 1  # days
SIZE = 0.5  # of the tank's height
KINDS = {
    "none": "Nothing is tampered with.",
    "dropout": "The level is cut off, and the pumps stay as they are.",
    "stuck": "The level repeats its last reading.",
    "bias": f"The level reads too high by {SIZE:.0%} of the tank's height.",
    "scaling": f"The level reads {SIZE:.0%} too low.",
    "drift": f"The level reads ever lower, in the end by {2 * SIZE:.0%} of the tank's height.",
    "replay": "The level's readings from the day before the attack are played in a loop.",
    "station": "So are the flows and the statuses of the pumps and valves that it controls.",
}
MODEL = (files("flowmend") / "examples" / "town.inp").read_text("utf-8")
COMMISSIONING = {"model": MODEL, "design": DESIGN, "history": HISTORY}
SCENARIO = {"days": (BEFORE, ATTACK, AFTER), "design": DESIGN, "tampering": KINDS}
_BRIM = 1e-3  # of its height, within which a tank is full or empty


def bundled(fit: Fit) -> Truth:
    return _commission(SIMULATED, Town("town.inp", MODEL))


def read(path: Path) -> Truth:
    town = Town(str(path), open_network(path).text)
    if not town.conditions:
        raise InputError(
            f"{path}: no control or rule depends on a tank's level, so there is no loop to attack. "
            "Give a model that has one, as in LINK PU1 OPEN IF NODE T1 BELOW 2."
        )
    return _commission(f"{SIMULATED} on {path.name}", town)


def _commission(name: str, town: Town) -> Truth:
    """The sensors' true values in normal operation, with all that a guard is built from."""
    record = operate(town, unguarded, HISTORY)
    extras = {"model": np.frombuffer(town.network.text.encode(), np.uint8)}
    extras["reading"] = record["reading"]
    return Truth(name, np.zeros((0, 2)), record["time"], record["true"], extras)


def town_of(truth: Truth) -> Town:
    return Town(truth.name, truth.extras["model"].tobytes().decode())


def target(town: Town, replicate: int) -> int:
    """Replicates attack the tanks on which controls depend, each in turn."""
    tanks = np.flatnonzero(np.isin(town.tanks, [c.tank for c in town.conditions]))
    return int(tanks[replicate % len(tanks)])


def perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    town, kind = town_of(truth), run.settings["tampering"]
    operate(town, unguarded, HISTORY)  # the history again, from whose end the run goes on
    town.random, chance = np.random.default_rng([1, run.replicate]).spawn(2)
    tank = target(town, run.replicate)
    start = town.time + DAY * (BEFORE + chance.random())
    start -= start % DESIGN["interval"]
    spell, size = (start, start + DAY * ATTACK), SIZE * town.limits[1, tank]
    size *= -2 if kind == "drift" else 1
    tamperings = {
        sensor: Tampering(kind.replace("station", "replay"), *spell, chance, size, SIZE)
        for sensor in (town.station(tank) if kind == "station" else [tank])
    }
    step = Guarding(_guard(truth)) if run.method == "flowmend" else unguarded
    record = operate(town, step, (start - town.time) / DAY + ATTACK + AFTER, tamperings)
    own = {name: rows[:, tank] if rows.ndim > 1 else rows for name, rows in record.items()}
    own["time"] = own["time"] - start
    attacked = (own["time"] >= 0) & (own["time"] < DAY * ATTACK)
    falsified = np.outer(
        attacked & (kind != "none"), np.isin(range(len(town.sensors)), [*tamperings])
    )
    scores = _harm(town, truth.values, record["true"][own["time"] >= 0])
    scores |= _defence(own, attacked, town.network.units["level"].factor)
    scores["sound_withheld"] = float(np.mean(record["quality"][~falsified] != "measured"))
    return Outcome(scores, own)


@lru_cache(maxsize=1)
def _guard(truth: Truth) -> Any:
    sensors = town_of(truth).sensors
    history = {"time": truth.times} | dict(zip(sensors, truth.extras["reading"].T, strict=True))
    with TemporaryDirectory() as folder:
        truth.extras["model"].tofile(model := Path(folder, "model.inp"))
        return build_guard({"plant": {"network": model, "history": history}, "sensors": sensors})


def _harm(town: Town, normal: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Hours in which some tank is at a limit that it keeps clear of in normal operation."""

    def at_limits(values: np.ndarray) -> np.ndarray:
        """(rows, 2, tanks): empty, and full."""
        gaps = np.abs(values[:, None, : len(town.tanks)] - town.limits)
        return gaps <= _BRIM * town.limits[1]

    settled = normal[DAY // DESIGN["interval"] :]
    harmed = at_limits(true) & (at_limits(settled).mean(axis=0) < 0.002)
    empty, full = harmed.any(axis=2).T * DESIGN["interval"] / 3600
    hours = {"hours": np.maximum(empty, full), "hours_empty": empty, "hours_overflow": full}
    return {name: float(rows.sum()) for name, rows in hours.items()}


def _defence(level: dict[str, np.ndarray], attacked: np.ndarray, metres: float) -> dict[str, float]:
    """From the record of the level under attack."""
    errors, doubted = np.abs(level["value"] - level["true"]), level["quality"] != "measured"
    stood_in = attacked & doubted & np.isfinite(errors)
    scores = dict.fromkeys(["delay", "stand_in_error", "coverage"], np.nan)
    if stood_in.any():
        scores["delay"] = float(level["time"][stood_in][0] / 3600)
        scores["stand_in_error"] = float(metres * np.sqrt(np.mean(errors[stood_in] ** 2)))
        scores["coverage"] = float(np.mean((errors <= 1.96 * level["std"])[stood_in]))
    qualities = level["quality"][attacked]
    return scores | {q: float(np.mean(qualities == q)) for q in ("substituted", "unavailable")}
