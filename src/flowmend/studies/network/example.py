"""The bundled town, with simulated exports that have the quirks of real ones."""

from pathlib import Path

import numpy as np
import pandas as pd

from flowmend.errors import InputError
from flowmend.files import write_text
from flowmend.studies.loop.closing import unguarded
from flowmend.studies.loop.tampering import Tampering
from flowmend.studies.network.runs import HISTORY, MODEL
from flowmend.studies.network.town import DAY, Town, operate

_START = pd.Timestamp("2025-03-17", tz="Europe/Rome")
_TAGS = {
    "L_T1": "TOWN.T1.LEVEL",
    "L_T2": "HILL.T2.LEVEL",
    "F_PU1": "WELLS.PU1.FLOW",
    "S_PU1": "WELLS.PU1.RUN",
    "F_PU2": "WELLS.PU2.FLOW",
    "S_PU2": "WELLS.PU2.RUN",
    "P_J2": "WELLS.J2.PRESS",
    "F_PU3": "FIT-301",
    "S_PU3": "HILL.PU3.RUN",
    "P_J23": "HILL.PU3.SUCTION.PRESS",
    "P_J24": "HILL.PU3.DISCHARGE.PRESS",
}
# What goes wrong in the week after the history: the kind, from and until which day, and the size.
_INCIDENTS = {
    "L_T2": ("stuck", 1.4, 2.2, 0),
    "P_J2": ("dropout", 3.3, 3.6, 0),
    "L_T1": ("bias", 4.5, 5.5, 1.2),
}


def write_example(folder: Path) -> list[Path]:
    """Write the model, three weeks of normal operation, and a week with three incidents."""
    town = Town("town.inp", MODEL)
    history = operate(town, unguarded, HISTORY)
    tags, now = list(town.sensors), town.time
    tamperings = {
        tags.index(tag): Tampering(kind, now + start * DAY, now + end * DAY, town.random, size)
        for tag, (kind, start, end, size) in _INCIDENTS.items()
    }
    week = operate(town, unguarded, 7, tamperings)
    texts = {
        folder / "town.inp": MODEL,
        folder / "simulated-history.csv": _export(history, tags),
        folder / "simulated-week.csv": _export(week, tags),
    }
    for path, text in texts.items():
        if path.exists() and not (path.is_file() and path.read_text("utf-8", "replace") == text):
            raise InputError(
                f"{path}: differs from the example's own, so nothing was written. Choose another "
                "folder."
            )
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)


def _export(record: dict[str, np.ndarray], tags: list[str]) -> str:
    table = pd.DataFrame(record["reading"], columns=tags)[list(_TAGS)].round(2)
    for tag in table.filter(regex="^S_"):
        table[tag] = np.where(table[tag] > 0, "ON", "OFF")
    table["WELLS.CHLORINE"] = (0.5 + 0.05 * np.sin(record["time"] / DAY)).round(2)
    times = _START + pd.to_timedelta(record["time"], unit="s")
    table.index = pd.Index(times.strftime("%d/%m/%Y %H:%M"), name="Timestamp")
    text = table.rename(columns=_TAGS).to_csv(na_rep="Bad", lineterminator="\n")
    return f"Simulated readings of flowmend's example town\n\n{text}"
