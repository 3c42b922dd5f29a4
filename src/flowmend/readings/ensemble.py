"""The mean of many frames, with its uncertainty and the Reynolds stresses."""

import numpy as np
import pandas as pd

from flowmend.errors import InputError
from flowmend.readings.extras import STRESSES
from flowmend.readings.sheet import VALUES

_ENOUGH = 10  # vectors at a place, for their scatter to mean something
_GROSS = 8  # standard deviations, which even intermittent turbulence seldom reaches


def averaged(columns: dict[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """At each place and for each sensor, the mean of the valid values that are not gross errors."""
    keys = [key for key in ("x", "y", "z", "sensor") if key in columns]
    table = pd.DataFrame({key: values for key, values in columns.items() if key != "t"})
    place = table.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    first = np.unique(place, return_index=True)[1]
    if len(first) == len(table):
        raise InputError(f"{name}: no place is measured twice. Remove average.")
    values = table[[key for key in VALUES if key in columns]]
    values = values.mask(_gross(values, place))
    groups = values.groupby(place)
    mean, count = groups.mean(), groups.count()
    result = {key: columns[key][first] for key in keys} | dict(mean.items())
    swing = values - mean.to_numpy()[place]

    def covariance(a: str, b: str) -> pd.Series:
        products = (swing[a] * swing[b]).groupby(place)
        return (products.sum() / (products.count() - 1)).where(products.count() >= _ENOUGH)

    for key in values:
        if (count[key] >= _ENOUGH).mean() > 0.5:
            result[f"{key}_std"] = np.sqrt(covariance(key, key) / count[key])
    for key in STRESSES:
        if key in table:
            result[key] = table[key].groupby(place).mean()
        elif {"u_std", "v_std"} <= result.keys():
            result[key] = covariance(key[0], key[1])
    return {key: np.array(column) for key, column in result.items()}


def _gross(values: pd.DataFrame, place: np.ndarray) -> np.ndarray:
    """Spurious vectors, by their distance from the median at their place."""
    velocity = values.drop(columns="p", errors="ignore")
    away = (velocity - velocity.groupby(place).transform("median")).abs()
    groups = away.groupby(place)
    # Four fifths of Gaussian noise lie within 1.28 deviations. Bursts that are commoner stay.
    scatter = groups.quantile(0.8, interpolation="lower") / 1.28
    scatter = scatter.clip(lower=scatter.median(), axis=1).where(groups.count() >= 5)
    gross = (away > _GROSS * scatter.where(scatter > 0).to_numpy()[place]).any(axis=1).to_numpy()
    return gross[:, None] & (values.columns != "p")
