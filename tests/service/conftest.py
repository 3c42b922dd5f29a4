"""A small plant, a mosquitto of the tests' own, and the service in a thread or a process."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

import flowmend
from flowmend.plants import build_guard
from flowmend.plants.config import load_config
from flowmend.service import simulated
from flowmend.service.engine import Engine
from flowmend.service.post import post_of
from flowmend.service.settings import Settings
from flowmend.service.store import Store

ODD = '=<img src=x>/+#"'  # a tag that pages, topics and spreadsheets might act on
TAGS = [*list(simulated.SENSORS)[:-1], ODD]


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or pytest.skip(f"{name} is not installed")


def record(rows, start=30.0, seed=1):
    """Sound readings."""
    times = np.round(start + 0.1 * np.arange(rows), 6)
    columns = simulated.readings(times, np.random.default_rng(seed)).values()
    return pd.DataFrame({"time": times, **dict(zip(TAGS, columns, strict=True)), "PUMP": 1.0})


def troubled(rows=120):
    """U1 lies, V1 drops out for a while, and the pump's command moves a little."""
    table = record(rows)
    table.loc[20:, "U1"] += 10
    table.loc[40:49, "V1"] = np.nan
    table["PUMP"] += 1e-4 * np.arange(rows)
    return table


def messages(table):
    rows = table.to_dict("records")
    return [{"time": r.pop("time"), "values": {k: x for k, x in r.items() if x == x}} for r in rows]


@pytest.fixture(scope="session")
def master(tmp_path_factory):
    """A folder with a model, a history, guard.toml and a store that holds its calibration."""
    folder = tmp_path_factory.mktemp("plant")
    flowmend.fit(**simulated.survey()).save(folder / "model.flowmend")
    record(150, 0.0, seed=0).to_csv(folder / "normal.csv", index=False)
    sensors = (
        f"'{tag}' = {{ measures = '{field}', at = [{x}, {y}], unit = 'mm/s' }}\n"
        for tag, (field, x, y) in zip(TAGS, simulated.SENSORS.values(), strict=True)
    )
    (folder / "guard.toml").write_text(
        "[plant]\nmodel = 'model.flowmend'\nhistory = 'normal.csv'\n"
        f"[inputs]\npump = 'PUMP'\n[sensors]\n{''.join(sensors)}"
    )
    settings = Settings.of(load_config(folder / "guard.toml"))
    with closing(Store(settings.store, 1, 100)) as store:
        post_of(settings, store)
        store.commit()
    return folder


@pytest.fixture(scope="session")
def guard(master):
    return build_guard(master / "guard.toml")


class Plant:
    """One test's copy of the plant, with ways to run the service on it."""

    tags, odd = TAGS, ODD
    until, free_port, listens = map(staticmethod, (until, free_port, listens))
    program, record, troubled, messages = map(staticmethod, (program, record, troubled, messages))

    def __init__(self, folder, guard, stack):
        self.folder, self.guard, self.stack, self.port = folder, guard, stack, free_port()
        self.path = folder / "guard.toml"
        self.head = self.path.read_text()
        url = f"http://127.0.0.1:{self.port}"
        self.web = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))

    def write(self, tables="", web=""):
        self.path.write_text(f"{self.head}\n{tables}\n[web]\nport = {self.port}\n{web}")
        return self.path

    def engine(self, tables=""):
        """The service without its protocols."""
        settings = Settings.of(load_config(self.write(tables)))
        table = settings.tables.store
        store = Store(settings.store, table.keep_days, table.max_megabytes)
        self.stack.callback(store.close)
        return Engine(post_of(settings, store), store, settings.tables.service)

    def serve(self, tables="", web="", work=None):
        """In a thread. Returns the function that stops it."""
        path, stop = self.write(tables, web), threading.Event()
        pool = self.stack.enter_context(ThreadPoolExecutor(1))
        running = pool.submit(work or flowmend.serve, path, stop=stop)

        def end():
            stop.set()
            running.result(30)

        self.stack.callback(end)
        until(lambda: listens(self.port) or (running.done() and running.result()), 90)
        return end

    def start(self, *command, **options):
        process = self.stack.enter_context(subprocess.Popen(command, **options))
        self.stack.callback(process.kill)
        return process

    def process(self, tables, **options):
        process = self.start(
            sys.executable, "-m", "flowmend", "serve", self.write(tables), **options
        )
        until(lambda: listens(self.port) or process.poll() is not None, 90)
        return process

    def health(self):
        return self.web.get("/health").json()

    def expected(self, table):
        """The rows of a replay, straight from the guard's step."""
        state, rows = self.guard.start(), []
        for time_, *cells in table.to_numpy(float).tolist():
            state, trusted, _ = self.guard.step(state, time_, cells[:-1], cells[-1:])
            readings = [None if np.isnan(x) else x for x in cells[:-1]]
            keys = ("tag", "reading", "value", "std", "quality")
            found = zip(TAGS, readings, *(column.tolist() for column in trusted), strict=True)
            rows += [{"time": time_} | dict(zip(keys, row, strict=True)) for row in found]
        return rows


class Broker:
    """mosquitto with its default limits, and a client that hears all that flowmend publishes."""

    def __init__(self, plant):
        self.plant, self.port, self.heard = plant, free_port(), []
        self.table = (
            f"[mqtt]\nurl = 'mqtt://127.0.0.1:{self.port}'\n"
            "readings = 'plant/readings'\npublish = 'flowmend'\n"
        )

    def start(self, more=""):
        settings = self.plant.folder / "mosquitto.conf"
        settings.write_text(
            "per_listener_settings true\n"
            + "user root\n" * (hasattr(os, "geteuid") and os.geteuid() == 0)
            + f"listener {self.port} 127.0.0.1\nallow_anonymous true\n{more}"
        )
        self.process = self.plant.start(
            program("mosquitto"), "-c", settings, stderr=subprocess.DEVNULL
        )
        until(lambda: listens(self.port))
        client = self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        subscribed, properties = threading.Event(), Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = 60_000
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda c, d, m: self.heard.append((m.topic, json.loads(m.payload)))
        client.connect("127.0.0.1", self.port, properties=properties)
        client.subscribe("flowmend/#", 1)
        client.loop_start()
        self.plant.stack.callback(client.disconnect)
        assert subscribed.wait(30)
        return self

    def kill(self):
        self.client.disconnect()
        self.process.kill()
        self.process.wait()

    def send(self, bodies, topic="plant/readings", **options):
        for body in bodies:
            payload = body if isinstance(body, bytes) else json.dumps(body)
            sent = self.client.publish(topic, payload, 1, **options)
        sent.wait_for_publish(30)

    def on(self, topic):
        return [body for name, body in list(self.heard) if name.startswith(f"flowmend/{topic}")]

    def rows(self, count):
        """The trusted rows without exact repeats, once there are so many."""

        def distinct():
            found = list({json.dumps(row): row for row in self.on("trusted")}.values())
            return found if len(found) >= count else None

        return until(distinct)


@pytest.fixture
def plant(master, guard, tmp_path):
    with ExitStack() as stack:
        yield Plant(Path(shutil.copytree(master, tmp_path / "plant")), guard, stack)


@pytest.fixture
def idle_broker(plant):
    return Broker(plant)


@pytest.fixture
def broker(idle_broker):
    return idle_broker.start()
