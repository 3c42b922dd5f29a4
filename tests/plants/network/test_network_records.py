"""Other ways in which a network is run or logged, each with a calibration of its own."""

import numpy as np
import pandas as pd
import pytest

import flowmend
from flowmend.plants.network import Network
from flowmend.studies.loop.closing import unguarded
from flowmend.studies.network.runs import MODEL
from flowmend.studies.network.town import Town, operate

DAY = 96  # rows


@pytest.fixture
def guarded(tmp_path):
    """Calibrates on a table's first rows, and replays the rest."""

    def guarded(town, table, first, inputs=None):
        (tmp_path / "town.inp").write_text(town.network.text)
        plant = {"network": tmp_path / "town.inp", "history": table[:first]}
        config = {"plant": plant, "sensors": town.sensors, "inputs": inputs or {}}
        return flowmend.guard(config, replay=table[first:])

    return guarded


def recorded(town, days):
    record = operate(town, unguarded, days)
    return pd.DataFrame(
        {"time": record["time"]} | dict(zip(town.sensors, record["reading"].T, strict=True))
    )


def test_tags_with_a_dead_band_raise_only_the_lie(guarded):
    town = Town("town.inp", MODEL)
    table = recorded(town, 11)
    table.loc[8 * DAY : 8 * DAY + 40, "L_T1"] += 0.6
    for tag in town.sensors:
        band, last = {"L": 0.05, "P": 0.5, "F": 1.0, "S": 0.0}[tag[0]], np.inf
        for row, value in enumerate(table[tag].tolist()):
            is_news = abs(value - last) > band
            last, table.loc[row, tag] = (value, value) if is_news else (last, np.nan)
    result = guarded(town, table, 7 * DAY)
    assert "Logged only on a change" in str(result)
    assert result.events["tags"].tolist() == ["L_T1"]
    assert (result.trusted["quality"] != "measured").sum() == pytest.approx(41, abs=2)


def test_a_pump_may_stop_and_start_between_two_rows(guarded):
    narrow = "LINK PU3 OPEN IF NODE T2 BELOW 2.9\nLINK PU3 CLOSED IF NODE T2 ABOVE 3.3\n"
    text = MODEL[: MODEL.index("[RULES]")] + narrow + MODEL[MODEL.index("[TIMES]") :]
    town, rows = Town("town.inp", text), []
    town.network = network = Network("town.inp", text)  # whose controls act at once
    network.call("settimeparam", network.toolkit.DURATION, 15 * 86400)
    network.call("openH")
    network.call("initH", 0)
    while town.time < 14 * 86400:
        if town.time == 13 * 86400:  # it is kept on, which shows only if it is known to obey
            network.call("setcontrol", 6, *network.call("getcontrol", 6)[:4], 9.0)
        network.call("runH")
        rows += [[town.time, *town.read()]] * (town.time % 3600 == 0)
        town.time += network.call("nextH")
    table = pd.DataFrame(rows, columns=["time", *town.sensors])
    paused = (table["S_PU3"].rolling(2).sum() == 2) & (table["L_T2"].diff() < -0.1)
    assert paused[10 * 24 : 13 * 24].sum() >= 3
    events = guarded(town, table, 10 * 24).events
    assert set(events["kind"]) == {"control"}
    assert events["raised"].min() >= 13 * 86400


def test_commands_move_the_model_and_raise_nothing(guarded):
    town = Town("town.inp", MODEL[: MODEL.index("[RULES]")] + MODEL[MODEL.index("[TIMES]") :])
    network, random, rows, speed = town.network, np.random.default_rng(0), [], 1.0
    town.sensors["P_J35"] = {"measures": "pressure", "at": "J35"}  # behind the valve
    for row in range(6 * DAY):
        level = town.true()[1]
        if level > 3.3 or level < 1.4 or (speed and row % 8 == 0):
            speed = (level < 3.3) * random.uniform(0.88, 1.05)
        commands = {"PU3": speed, "V1": 24.0 + row // 24 % 7}
        for link, value in commands.items():
            network.call(
                "setlinkvalue", network.links.index(link) + 1, network.toolkit.SETTING, value
            )
        network.call("runH")
        readings = town.read()
        tap = network.node_values(network.toolkit.PRESSURE)[network.nodes.index("J35")]
        rows.append([town.time, *readings, tap + 0.1 * random.normal(), *commands.values()])
        town.advance(readings)
    table = pd.DataFrame(rows, columns=["time", *town.sensors, "SPEED", "SETTING"])
    table.loc[5 * DAY : 5 * DAY + 30, "P_J35"] += 2
    result = guarded(town, table, 4 * DAY, {"PU3": "SPEED", "V1": "SETTING"})
    assert result.events["tags"].tolist() == ["P_J35"]
    behind = result.trusted.query("tag == 'P_J35'")["value"].to_numpy()
    assert behind == pytest.approx(table["SETTING"][4 * DAY :].to_numpy(), abs=0.5)
