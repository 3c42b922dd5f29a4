"""Against node-opcua, which `make test` installs beside the Python packages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

NODES = ["ns=2;s=trusted.U1", "ns=2;s=trusted.V1", "ns=2;s=trusted.U2", "ns=2;s=std.U1"]


@pytest.fixture
def peer(plant):
    modules = Path(sys.prefix, "opcua", "node_modules")
    if not (modules / "node-opcua").is_dir():
        pytest.skip("node-opcua is not installed")
    process = plant.start(
        plant.program("node"),
        Path(__file__).with_name("opcua_peer.js"),
        cwd=plant.folder,
        env=os.environ | {"NODE_PATH": str(modules), "XDG_CONFIG_HOME": str(plant.folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def ask(command, **given):
        print(json.dumps({"command": command, **given}), file=process.stdin, flush=True)
        return json.loads(next(line for line in process.stdout if line.startswith("answer "))[7:])

    return ask


def test_values_are_served_with_standard_status_codes(plant, broker, peer, monkeypatch):
    port, table = plant.free_port(), plant.troubled(50)
    service = "[service]\nstand_in_limits = { V1 = 0.2 }\nstale_after = 600\n"
    stop = plant.serve(f"{broker.table}{service}[opcua.serve]\nport = {port}")
    assert peer("read", port=port, ids=NODES[:1]) == [[None, "BadWaitingForInitialData"]]
    broker.send(plant.messages(table))
    liar, _, sound = broker.rows(400)[-8:-5]
    expected = [
        [liar["value"], "UncertainSubstituteValue"],
        [None, "BadSensorFailure"],
        [sound["value"], "Good"],
        [liar["std"], "UncertainSubstituteValue"],
    ]
    plant.until(lambda: peer("read", port=port, ids=NODES) == expected)
    assert peer("read", port=port, ids=NODES, write=True) == "BadNotWritable"
    stop()

    monkeypatch.setenv("WORD", "s3cr3t")
    plant.serve(
        f"{broker.table}[opcua.serve]\nport = {port}\nusername = 'plc'\npassword_env = 'WORD'"
    )
    broker.send(plant.messages(plant.record(1, 35.0)))
    ids, stale = [NODES[0], "ns=2;s=state"], [[None, "BadNoCommunication"], ["stale", "Good"]]
    plant.until(lambda: peer("read", port=port, ids=ids, password="s3cr3t") == stale)
    assert "BadUserAccessDenied" in peer("read", port=port, ids=NODES, password="guess")
    assert peer("read", port=port, ids=NODES).startswith("Error")


def test_readings_are_subscribed_to_with_their_own_times(plant, peer):
    port, table = plant.free_port(), plant.record(12, 1.7e9).rename(columns={plant.odd: "V4"})
    bodies, names = plant.messages(table), list(table.columns[1:])
    bodies[5]["values"]["V1"] = None
    certificate = peer("serve", port=port, names=names, password="s3cr3t")
    peer("set", time=1.6e9, values={"PUMP": 1.0})
    peer("set", **bodies[0])
    (plant.folder / "word").write_text("s3cr3t\n")
    nodes = "\n".join(
        f"'{t}' = 'ns=1;s={n}'" for t, n in zip([*plant.tags, "PUMP"], names, strict=True)
    )
    plant.serve(f"""
        [opcua.subscribe]
        url = "opc.tcp://127.0.0.1:{port}"
        username = "guard"
        password_file = "word"
        server_certificate_file = '{plant.folder / certificate}'
        [opcua.subscribe.nodes]
        {nodes}
    """)
    for count, body in enumerate(bodies, 1):
        peer("set", **body)
        plant.until(lambda count=count: plant.health()["steps"] == count)
    series = plant.web.get("/api/series", params={"tag": "V1"}).json()
    assert series["reading"] == [body["values"]["V1"] for body in bodies]
    assert series["seconds"] == pytest.approx(table["time"].tolist(), abs=2e-3, rel=0)
    peer("stop")
    plant.until(lambda: "OPC UA in" in str(plant.health()["problems"]))
