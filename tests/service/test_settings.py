"""Unsafe and mistaken settings are refused before anything listens or connects."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import flowmend
from flowmend.plants.config import load_config
from flowmend.service.settings import Settings

STOPPED = threading.Event()
STOPPED.set()
MQTT = "[mqtt]\nurl = 'mqtt://127.0.0.1:1'\nreadings = 'plant/readings'\n"


@pytest.mark.parametrize(
    ("tables", "web", "message"),
    [
        ("", "", "no readings would arrive"),
        (MQTT, "host = '0.0.0.0'", "web: listening on '0.0.0.0'.*needs credentials"),
        (MQTT, "host = ''", "needs credentials"),
        (MQTT, "username = 'a'", "needs credentials"),
        (MQTT, "username = 'a'\npassword_env = 'UNSET_s3cr3t'", "gives no password"),
        (MQTT, "username = 'a'\npassword = 's3cr3t'", "Did you mean 'password_env'"),
        (MQTT + "[modbus.serve]\nhost = '::'", "", "modbus.serve: .*needs a list of clients"),
        (MQTT + "[opcua.serve]\nhost = '0.0.0.0'", "", "opcua.serve: .*needs credentials"),
        (MQTT.replace("//", "//a:s3cr3t@"), "", "mqtt.url: holds a name or a password"),
        (MQTT.replace("[mqtt]", "[[mqtt]]") + "password = 's3cr3t'", "", "mqtt: .* not a table"),
        ("[opcua]\nsubscribe = 'opc.tcp://a:s3cr3t@127.0.0.1:1'", "", "subscribe: .* not a table"),
        (MQTT.replace("mqtt:", "http:"), "", "mqtt.url: is not an address"),
        (MQTT + "ca_file = 'normal.csv'", "", "need TLS"),
        (MQTT.replace("plant/readings", "#"), "", "would be taken for a reading"),
        (MQTT + "topics = { U1 = 'flowmend/trusted/U1' }", "", "or overwrite one"),
        (MQTT.replace("plant/readings", "a/#/b"), "", "mqtt.readings: 'a/#/b' is no topic"),
        (MQTT + "topics = { u1 = 'a' }", "", "'u1' is no sensor or input"),
        (MQTT + "[service]\nstand_in_limit = '2 kg'", "", "service.stand_in_limit"),
        ("[opcua.subscribe]\nurl = '127.0.0.1:1'\nnodes = { U1 = 'x' }", "", "not the id of a"),
    ],
)
def test_refusals(plant, tables, web, message):
    with pytest.raises(flowmend.InputError, match=message) as caught:
        flowmend.serve(plant.write(tables, web), stop=STOPPED)
    assert "s3cr3t" not in str(caught.value)


def test_other_addresses_are_accepted_with_credentials_or_a_list(plant):
    login = "host = '0.0.0.0'\nusername = 'a'\npassword_env = 'WORD'\n"
    servers = f"[opcua.serve]\n{login}[modbus.serve]\nhost = '::'\nallow = ['192.0.2.0/24']"
    tables = Settings.of(load_config(plant.write(servers, login))).tables  # which opens nothing
    assert (tables.web.host, tables.modbus.serve.host) == ("0.0.0.0", "::")


def test_a_busy_port_is_named(plant):
    with (
        socket.create_server(("127.0.0.1", plant.port)),
        pytest.raises(flowmend.InputError, match=f"web: cannot listen on port {plant.port}"),
    ):
        flowmend.serve(plant.write(MQTT), stop=STOPPED)


def test_systemd_accepts_the_unit(plant):
    unit = (Path(__file__).parents[2] / "deploy" / "flowmend.service").read_text()
    assert "/opt/flowmend/bin/flowmend serve" in unit
    path = plant.folder / "flowmend.service"
    path.write_text(unit.replace("/opt/flowmend/bin/flowmend", sys.executable))
    done = subprocess.run([plant.program("systemd-analyze"), "verify", path], capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="there are no Unix sockets")
def test_systemd_hears_that_it_is_ready_and_alive(plant, broker, monkeypatch):
    monkeypatch.chdir(plant.folder)
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("notify")
        systemd.settimeout(30)
        plant.serve(broker.table)
        assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
