"""Refuse a history whose numbers cannot be those of the model, and say which unit would fit."""

import numpy as np

from flowmend.errors import InputError
from flowmend.guarding.calibration import Record
from flowmend.plants.network.inp import FLOW_UNITS, PRESSURE_UNITS
from flowmend.plants.network.passage import stories
from flowmend.plants.network.plant import NetworkPlant
from flowmend.units import Unit

_ROWS = 48
_UNITS = {
    "level": (Unit("m", 1), Unit("ft", 0.3048), Unit("cm", 0.01), Unit("mm", 0.001)),
    "pressure": PRESSURE_UNITS,
    "flow": tuple(
        Unit(unit.symbol, 1e3 * unit.factor)
        for unit in FLOW_UNITS[:2] + FLOW_UNITS[5:] + FLOW_UNITS[2:3]
    ),
}
# The ratio to the model that one tag may have, and that most tags of a kind may have.
_ALONE, _TOGETHER = {"pressure": 2.8, "flow": 3.0}, {"pressure": 1.33, "flow": 2.2}


def refuse_misfits(name: str, plant: NetworkPlant, history: Record) -> None:
    tags, hydraulics = plant.model.tags, plant.model.hydraulics

    def refuse(sensor: int | np.integer, ratio: float, seen: str) -> None:
        measures, tag = tags.measures[sensor], tags.names[sensor]
        misfits = {
            u.symbol: abs(np.log(u.factor * tags.factors[sensor] * ratio)) for u in _UNITS[measures]
        }
        likely = min(misfits, key=misfits.__getitem__)
        raise InputError(
            f"{name}: the units do not fit the model: {tag} {seen}. Bare numbers are in the "
            f"model's unit, {hydraulics.network.units[measures].symbol}. Give its unit, as in "
            f'unit = "{likely}" or the header "{tag} [{likely}]", and check its place.'
        )

    levels = np.flatnonzero(tags.measures == "level")
    tanks = np.searchsorted(hydraulics.tanks, tags.at[levels])
    tops = np.nanquantile(history.readings[:, levels], 0.98, axis=0) if len(levels) else np.zeros(0)
    depths = hydraulics.depths[tanks] * tags.factors[levels]
    for sensor, top, depth in zip(levels, tops, depths, strict=True):
        if top > 1.5 * depth + 0.3 * tags.factors[sensor] or (
            0 < top <= (tops / depths).max() * depth < 0.32 * depth and len(levels) > 1
        ):
            refuse(
                sensor, top / depth / 0.85, f"reaches {top:.4g} in a tank that is {depth:.4g} deep"
            )
    if history.times[-1] - history.times[0] < 6 * 3600:
        raise InputError(
            f"{name}: the history covers only {history.times[-1] - history.times[0]:g} s. Give a "
            'week or more. Times that are numbers are seconds, unless the header is as "time [h]".'
        )

    # The model runs on the levels and the switches alone, and the rest is held against it.
    record = history.rows(slice(-_ROWS, None))
    checked = np.isin(tags.measures, list(_ALONE))
    is_pump = plant.witnesses.links[: len(hydraulics.pumps.links)].any(axis=0)
    values = []
    for story, _ in stories(plant, record, 1e-3, rounds=0):
        values.append(
            np.where(story.outlook.variance < story.outlook.values**2, story.outlook.values, np.nan)
        )
    expected, seen = np.abs(values), np.abs(record.readings)
    least = (
        np.where(tags.measures == "flow", 0.02 * np.abs(hydraulics.loads).sum(), 8) * tags.factors
    )
    ratios = np.full(len(checked), np.nan)
    for sensor in np.flatnonzero(checked):
        both = (expected[:, sensor] > least[sensor]) & (
            seen[:, sensor] > 0.2 * abs(plant.model.tuning.centres[sensor])
        )
        if both.sum() >= 5:
            ratios[sensor] = np.median(seen[both, sensor] / expected[both, sensor])
    for measures, alone in _ALONE.items():
        own = np.flatnonzero((tags.measures == measures) & np.isfinite(ratios))
        logs = np.log(ratios[own])
        # The flow in a pipe of a loop may be anything, so it counts only among others.
        odd = np.abs(logs) > np.log(alone) * np.where(is_pump[own] | (measures != "flow"), 1, 2.5)
        if len(own) >= 2:
            near = np.abs(logs - np.median(logs)) < 0.1 + 0.3 * (measures == "flow")
            odd |= near & (near.mean() > 0.7) & (abs(np.median(logs)) > np.log(_TOGETHER[measures]))
        for sensor in own[odd]:
            refuse(sensor, ratios[sensor], f"reads {ratios[sensor]:.3g} times what the model gives")
