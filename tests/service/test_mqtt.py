"""Against mosquitto."""

import json
import logging
import signal
import sqlite3
import subprocess
from contextlib import closing

import pandas as pd
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

import flowmend
from flowmend.service.messages import Message
from flowmend.service.mqtt import level


def stored(plant):
    with closing(sqlite3.connect(plant.folder / "guard.db")) as store:
        store.row_factory = sqlite3.Row
        found = store.execute("SELECT time, tag, reading, value, std, quality FROM trusted")
        return [dict(row) for row in found]


def test_values_and_events_equal_those_of_a_replay(plant, broker):
    table = plant.troubled()
    start = pd.Timestamp("2024-03-01T00:00:00+01:00")
    table["time"] = [(start + pd.Timedelta(milliseconds=100 * i)).isoformat() for i in table.index]
    plant.serve(broker.table)
    broker.send(plant.messages(table))
    replay = flowmend.guard(plant.path, replay=table)
    expected = replay.trusted.astype(object).where(replay.trusted.notna(), None)
    assert broker.rows(len(expected)) == expected.to_dict("records")
    assert 'flowmend/trusted/=<img src=x>%2F%2B%23"' in dict(broker.heard)

    events = replay.events.drop(columns="evidence").to_dict("records")
    last = {event["number"]: event for event in broker.on("events")}
    assert [{key: event[key] for key in events[0]} for event in last.values()] == events


def test_a_topic_a_tag_from_mosquittos_own_client(plant, broker):
    table = plant.record(2)
    plant.serve(broker.table + "topics = { U1 = 'rig/meter' }\n[service]\nwait = 60")
    for body in plant.messages(table):
        for tag, value in body["values"].items():
            topic = "rig/meter" if tag == "U1" else f"plant/readings/{level(tag)}"
            payload = f'{{"time": {body["time"]}, "value": {value}}}'
            where = ["-h", "127.0.0.1", "-p", str(broker.port), "-t", topic]
            subprocess.run(
                [plant.program("mosquitto_pub"), *where, "-q", "1", "-m", payload], check=True
            )
    assert broker.rows(16) == plant.expected(table)


def test_a_wildcard_finds_the_tag_in_any_level_or_in_the_message(plant, broker):
    plant.serve(broker.table.replace("plant/readings", "site/#"))
    for topic, more in (("site/U1/pv", {}), ("site/all", {"tag": "V1"}), ("site/Z", {})):
        broker.send([{"time": 30, "value": 25.0} | more], topic)
    assert [row["reading"] for row in broker.rows(8)] == [25, 25] + [None] * 6
    assert plant.health()["refused"]["unknown"] == 1


def test_bad_messages_are_counted_and_the_sound_ones_go_on(plant, broker):
    table, bodies = plant.record(20), plant.messages(plant.record(20))
    broker.send(plant.messages(plant.record(1, 5.0)), retain=True)
    plant.serve(broker.table)
    broken = [
        b"",
        b"\xff\x00",
        b"3.2",
        b"[" * 100_000,
        {"values": {}},
        {"time": "soon", "values": {}},
    ]
    large, other = {"time": 30.55, "pad": "x" * 1_000_000}, {"time": 30.55, "values": {"Z": 1}}
    broker.send([*bodies[:5], *broken, large, other, *bodies[3:]])
    assert broker.rows(160) == plant.expected(table)
    counts = {"malformed": 6, "oversized": 1, "unknown": 1, "retained": 1, "repeated": 2}
    assert {k: n for k, n in plant.health()["refused"].items() if n} == counts
    assert 'flowmend_refused_total{reason="malformed"} 6.0' in plant.web.get("/metrics").text


def test_silence_makes_the_outputs_stale_and_stores_nothing(plant, broker):
    stop = plant.serve(broker.table + "[service]\nstale_after = 0.3")
    broker.send(plant.messages(plant.record(3)))
    rows = broker.rows(24)
    plant.until(lambda: any(beat["state"] == "stale" for beat in broker.on("heartbeat")))
    assert plant.web.get("/health").status_code == 503
    stop()
    plant.until(lambda: broker.on("status")[-1] == {"state": "offline"})
    assert [status["state"] for status in broker.on("status")][-3:] == ["live", "stale", "offline"]
    assert broker.on("trusted") == stored(plant) == rows


def test_shadow_mode_only_records_and_its_results_never_go_out(plant, broker):
    table, port = plant.record(10), plant.free_port()
    stop = plant.serve(f"{broker.table}[service]\nshadow = true\n[modbus.serve]\nport = {port}")
    broker.send(plant.messages(table[:5]))
    plant.until(lambda: plant.health()["steps"] == 5)
    assert not plant.listens(port)
    stop()
    assert not broker.heard
    plant.serve(broker.table)
    broker.send(plant.messages(table[5:]))
    assert broker.rows(40) == plant.expected(table)[40:]


def test_a_broker_that_is_down_at_first_and_restarts(plant, idle_broker):
    broker, table = idle_broker, plant.troubled(60)
    plant.serve(broker.table)
    assert str(broker.port) in plant.health()["problems"][0]
    for part in (table[:30], table[30:]):
        broker.start()
        plant.until(lambda: not any("MQTT" in problem for problem in plant.health()["problems"]))
        broker.send(plant.messages(part))
        rows = broker.rows(8 * (part.index[-1] + 1))
        broker.kill()
        plant.until(lambda: sum("MQTT" in problem for problem in plant.health()["problems"]) == 2)
    assert rows == plant.expected(table)


def test_a_sender_that_publishes_while_it_reconnects_loses_nothing(plant, broker):
    table, sender = plant.troubled(40), Client(CallbackAPIVersion.VERSION2)
    bodies, arrived = plant.messages(table), []
    broker.client.message_callback_add("plant/#", lambda c, d, m: arrived.append(m.payload))
    broker.client.subscribe("plant/#", 1)
    plant.serve(broker.table)
    broker.send(bodies[:10])
    broker.rows(80)
    sender.connect_async("127.0.0.1", broker.port)
    for number, body in enumerate(bodies[10:], 10):
        if number == 28:
            sender.reconnect()
        if number == 30:
            sender.loop_start()
            plant.until(lambda: len(arrived) == 30)
        sender.publish("plant/readings", json.dumps(body), 1)
    plant.stack.callback(sender.disconnect)
    assert [json.loads(payload) for payload in arrived[10:13]] == [*bodies[28:30], bodies[10]]
    plant.until(lambda: plant.health()["time"] == bodies[-1]["time"])
    assert {k: n for k, n in plant.health()["refused"].items() if n} == {}
    assert broker.rows(320) == plant.expected(table)


@pytest.mark.parametrize("paho", [None, "2.99.0"])
def test_results_that_were_stored_but_not_sent_go_out_after_a_restart(
    plant, broker, monkeypatch, paho
):
    if paho:
        monkeypatch.setattr("paho.mqtt.__version__", paho)
        monkeypatch.delattr("flowmend.service.batching.BatchClient")
    engine, table = plant.engine(), plant.troubled(700)
    for body in plant.messages(table):
        engine.offer(Message(body["time"], body["time"], body["values"]))
    engine.commit()
    engine.store.close()
    plant.serve(broker.table)
    assert broker.rows(5600) == plant.expected(table)
    plant.until(lambda: not plant.health()["unpublished"])


def test_a_kill_and_a_sigterm_lose_nothing_and_count_nothing_twice(plant, broker):
    table = plant.troubled(600)
    bodies = plant.messages(table)
    for number, part in ((signal.SIGKILL, bodies[:300]), (signal.SIGTERM, bodies[300:550])):
        process = plant.process(broker.table)
        broker.send(part)
        broker.rows(8 * (bodies.index(part[0]) + 20))
        process.send_signal(number)
        assert process.wait(30) == (0 if number == signal.SIGTERM else -number)
        plant.until(lambda: broker.on("status")[-1] == {"state": "offline"})
    broker.send(bodies[550:])
    plant.serve(broker.table)
    assert broker.rows(4800) == stored(plant) == plant.expected(table)


def test_it_keeps_guarding_while_it_cannot_store_and_says_so(plant, broker):
    resource, table = pytest.importorskip("resource"), plant.troubled()
    process = plant.process(broker.table, stderr=subprocess.PIPE, text=True)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    broker.send(plant.messages(table))
    assert broker.rows(960) == plant.expected(table)
    assert "cannot store" in " ".join(plant.health()["problems"])
    plant.until(lambda: not broker.on("heartbeat")[-1]["storing"])
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    plant.until(lambda: plant.health()["storing"])
    process.kill()
    assert "Cannot store" in process.stderr.read()
    assert stored(plant) == plant.expected(table)


def test_tls_and_a_password_that_reaches_no_log(plant, idle_broker, monkeypatch, caplog):
    broker, folder, port, secret = idle_broker, plant.folder, plant.free_port(), "s3cr3t-wörd"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"]
    name = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-out", "ca.pem"]
    for program, *arguments in (
        ["openssl", "req", "-x509", *key, *name],
        ["mosquitto_passwd", "-c", "-b", "users", "guard", secret],
    ):
        subprocess.run(
            [plant.program(program), *arguments], cwd=folder, check=True, capture_output=True
        )
    broker.start(
        f"listener {port} 127.0.0.1\npassword_file {folder / 'users'}\n"
        f"certfile {folder / 'ca.pem'}\nkeyfile {folder / 'key.pem'}\n"
    )
    caplog.set_level(logging.DEBUG)
    table = (
        f"[mqtt]\nurl = 'mqtts://127.0.0.1:{port}'\nreadings = 'plant/readings'\n"
        "username = 'guard'\npassword_env = 'BROKER_WORD'\n"
    )
    for password, more, problem in (
        (secret, "", "CERTIFICATE_VERIFY_FAILED"),
        (secret + "!", "ca_file = 'ca.pem'", "Not authorized"),
    ):
        monkeypatch.setenv("BROKER_WORD", password)
        stop = plant.serve(table + more)
        plant.until(lambda text=problem: text in str(plant.health()["problems"]))
        stop()
    monkeypatch.setenv("BROKER_WORD", secret)
    plant.serve(table + "ca_file = 'ca.pem'")
    broker.send(plant.messages(plant.record(100)))
    assert broker.rows(800) == plant.expected(plant.record(100))
    assert "s3cr3t" not in caplog.text
