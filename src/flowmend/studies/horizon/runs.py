"""Fit the wake, let the guard watch it, cut every sensor, and follow the stand-ins."""

import numpy as np

from flowmend.studies.loop import rig
from flowmend.studies.loop.closing import Guarding
from flowmend.studies.loop.survey import SURVEY, fitted, surveyed
from flowmend.studies.model import Fit, Outcome, Run, Truth
from flowmend.studies.store import SIMULATED

NOISE = 0.05  # of the sensors, in standard deviations of their component over the survey
HISTORY, WATCHED, LOST = 15, 15, 200  # shedding periods
INTERVAL = 2 * rig.INTERVAL
LIMITS = {"u": 0.01, "v": 0.043}
RECORDING = {"rig": rig.DESIGN, "survey": SURVEY, "periods": (HISTORY, WATCHED, LOST)}


def record(fit: Fit) -> Truth:
    """The true values at the sensors, which begin as the survey ends."""
    channel = rig.channel()
    frames, probe, values = surveyed(channel), channel.probe(rig.PLACES), []
    assert channel.period is not None
    start, count = channel.time, round((HISTORY + WATCHED + LOST + 2) * channel.period / INTERVAL)
    for _ in range(count):
        values.append(probe())
        channel.advance(INTERVAL)
    extras = {"survey": frames, "period": np.array([channel.period])}
    times = np.round(start + INTERVAL * np.arange(count), 6)
    return Truth(SIMULATED, rig.PLACES, times, np.array(values), extras)


def perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    random, frames = np.random.default_rng([2, run.replicate]), truth.extras["survey"]
    flow, true = fitted(frames, fit, random), rig.sensed(truth.values)
    noise = NOISE * rig.sensed(np.tile(frames.std(axis=(0, 1)), (len(rig.SENSORS), 1)))
    readings = true + noise * random.normal(size=true.shape)
    periods = (truth.times - truth.times[0]) / truth.extras["period"].item()
    live, since = periods >= HISTORY, periods - (HISTORY + WATCHED + random.random())
    readings[since >= 0] = np.nan

    history = {"time": truth.times[~live]} | dict(zip(rig.SENSORS, readings[~live].T, strict=True))
    step = Guarding(rig.guard_of(flow, history, {}))
    trusted = [
        step(time, row, np.zeros(0))
        for time, row in zip(truth.times[live], readings[live], strict=True)
    ]
    value, std, quality = (
        np.array([getattr(each, name) for each in trusted]) for name in ("value", "std", "quality")
    )
    curves = by_period(since[live], true[live], value, std, quality)
    series = {"since": since[live], "true": true[live], "value": value, "std": std}
    return Outcome(scores(curves), curves | ({} if run.replicate else series))


def by_period(
    since: np.ndarray, true: np.ndarray, value: np.ndarray, std: np.ndarray, quality: np.ndarray
) -> dict[str, np.ndarray]:
    """For each whole period since the loss: relative L2 errors, their bars, and shares."""
    lost = (since >= 0) & (since < LOST)
    period = since[lost].astype(int)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(period, values[lost].mean(axis=1)) / np.bincount(period)

    curves = {
        "coverage": mean(np.abs(value - true) <= 1.96 * std),
        "unavailable": mean(quality == "unavailable"),
    }
    for name in LIMITS:
        own = np.array([field == name for field, *_ in rig.SENSORS.values()])
        size = mean(true[:, own] ** 2)
        curves[f"{name}_error"] = np.sqrt(mean((value - true)[:, own] ** 2) / size)
        curves[f"{name}_std"] = np.sqrt(mean(std[:, own] ** 2) / size)
    return curves


def scores(curves: dict[str, np.ndarray]) -> dict[str, float]:
    def lasts(good: np.ndarray) -> int:
        return int(np.argmin(np.r_[good, False]))

    within = {name: lasts(curves[f"{name}_error"] <= most) for name, most in LIMITS.items()}
    return (
        {"periods_within": min(within.values())}
        | {f"{name}_periods_within": periods for name, periods in within.items()}
        | {"periods_available": lasts(curves["unavailable"] == 0)}
        | {"periods_followed": len(curves["coverage"])}
        | {f"{name}_first_error": float(curves[f"{name}_error"][0]) for name in LIMITS}
        | {"coverage": float(curves["coverage"].mean())}
    )
