"""A water network behind the same service."""

import pandas as pd

import flowmend
from flowmend.studies.loop.closing import unguarded
from flowmend.studies.network.runs import MODEL
from flowmend.studies.network.town import Town, operate


def test_a_network_is_served_as_it_is_replayed_and_can_be_asked_anywhere(plant, broker):
    town = Town("town.inp", MODEL)

    def readings(days):
        record = operate(town, unguarded, days)
        times = pd.Timestamp("2025-01-06") + pd.to_timedelta(record["time"], unit="s")
        table = pd.DataFrame(record["reading"], columns=list(town.sensors))
        return pd.DataFrame({"time": times.strftime("%Y-%m-%dT%H:%M:%S")}).join(table)

    (plant.folder / "town.inp").write_text(MODEL)
    readings(3).to_csv(plant.folder / "town.csv", index=False)
    sensors = (
        f"{t} = {{ measures = '{s['measures']}', at = '{s['at']}' }}\n"
        for t, s in town.sensors.items()
    )
    plant.head = (
        f"[plant]\nnetwork = 'town.inp'\nhistory = 'town.csv'\n[sensors]\n{''.join(sensors)}"
    )
    table = readings(0.5)
    table.loc[15:, "L_T1"] += 1.5
    network, truth = town.network, {}
    truth["J10", "pressure"] = network.node_values(network.toolkit.PRESSURE)[
        network.nodes.index("J10")
    ]
    truth["T1", "level"] = town.true()[0]
    table = pd.concat([table, readings(1 / 96).assign(L_T1=None)], ignore_index=True)

    for part in (table[:25], table[25:]):
        stop = plant.serve(broker.table)
        broker.send(plant.messages(part))
        rows = broker.rows((part.index[-1] + 1) * len(town.sensors))
        found = {at: plant.web.get("/api/value", params={"at": at}) for at in ("J10", "T1", "?")}
        stop()
    replay = flowmend.guard(plant.path, replay=table).trusted
    assert rows == replay.astype(object).where(replay.notna(), None).to_dict("records")
    assert rows[-2 * len(town.sensors)]["quality"] != "measured"
    for (at, measures), true in truth.items():
        estimate = found[at].json()["values"][measures]
        assert abs(estimate["value"] - true) < 4 * estimate["std"] < 8
    assert found["?"].status_code == 422
