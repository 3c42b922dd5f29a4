"""What every format's reader returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmend.readings.columns import Column


@dataclass(frozen=True)
class Sheet:
    """One source's table, with the wanted columns as numbers in their own units."""

    name: str
    labels: list[str]
    columns: dict[str, Column]
    numbers: dict[str, np.ndarray]
    others: dict[int, Any]  # the remaining columns by position, as given, if they were asked for
