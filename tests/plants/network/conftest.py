"""The bundled town, run by EPANET with other roughness and demands than the guard's model has."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from flowmend.plants import build_guard
from flowmend.studies.loop.closing import unguarded
from flowmend.studies.network.runs import MODEL
from flowmend.studies.network.town import DESIGN, Town, operate

HISTORY = 4  # days


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder, town = tmp_path_factory.mktemp("town"), Town("town.inp", MODEL)
    record = operate(town, unguarded, HISTORY)
    history = pd.DataFrame(record["reading"], columns=list(town.sensors))
    history.insert(0, "time", record["time"])
    (folder / "town.inp").write_text(MODEL)
    plant = {"network": folder / "town.inp", "history": history, "calibration": folder / "kept"}
    config = {"plant": plant, "sensors": town.sensors}
    return SimpleNamespace(config=config, guard=build_guard(config), history=history, folder=folder)


@pytest.fixture(scope="session")
def run(site):
    """Goes on from the history. `meddle(town, row)` changes the real network, and
    `lie(readings, row)` what the guard is told. The controllers act on the truth."""

    def run(rows, meddle=None, lie=None, guard=site.guard):
        town = Town("town.inp", MODEL)
        operate(town, unguarded, HISTORY)
        state, events, found = guard.start(), {}, []
        times = town.time + DESIGN["interval"] * np.arange(rows)
        for row in range(rows):
            readings = pd.Series(town.read(), index=list(town.sensors))
            seen = readings.to_numpy().copy()
            if lie:
                lie(readings, row)
            state, trusted, news = guard.step(
                state, town.time, readings[list(guard.tags)].to_numpy()
            )
            events |= {event.number: event for event in news}
            found.append((pd.Series(town.true(), readings.index)[list(guard.tags)], *trusted))
            town.seen = seen
            if meddle:
                meddle(town, row)
            town.advance(town.seen)
        true, value, std, quality = (
            pd.DataFrame(np.array(column), columns=guard.tags)
            for column in zip(*found, strict=True)
        )
        tables = {"true": true, "value": value, "std": std, "quality": quality}
        return SimpleNamespace(**tables, times=times, events=[*events.values()], state=state)

    return run
