"""A plant of 32 tags at 100 Hz, with mosquitto and `flowmend serve` as processes on loopback."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

import flowmend
from flowmend.plants.config import load_config
from flowmend.service import simulated
from flowmend.service.post import post_of
from flowmend.service.settings import Settings
from flowmend.service.store import Store

TAGS, INTERVAL = [f"{'UV'[i % 2]}{i}" for i in range(32)], 0.01
PLACES = np.random.default_rng(0).uniform((0.03, 0.03), (0.57, 0.27), (len(TAGS), 2))
COLUMNS = ["time", "tag", "reading", "value", "std", "quality"]
QUEUEING, PROMPT = "max_queued_messages 1000000\n", "set_tcp_nodelay true\n"  # as the manual has


def record(
    first: int, rows: int, troubled: bool = False, where: dict | None = None
) -> pd.DataFrame:
    """Rows by their numbers. With trouble, a tag lies and another is lost, in spells."""
    index = np.arange(first, first + rows)
    times, random = np.round(INTERVAL * index, 2), np.random.default_rng(first)
    table = pd.DataFrame({"time": times})
    for tag, (x, y) in where.items() if where else zip(TAGS, PLACES, strict=True):
        true = 1000 * simulated.velocity(x, y, times)[tag[0].lower()]
        table[tag] = true + random.normal(0, simulated.NOISE, rows)
    if troubled:
        table.loc[index % 1000 > 700, "U0"] += 10
        table.loc[index % 770 > 700, "V5"] = np.nan
    return table


def payloads(table: pd.DataFrame) -> list[str]:
    rows = table.to_dict("records")
    return [json.dumps({"time": row.pop("time"), "values": row}) for row in rows]


def commission(folder: Path) -> Path:
    if not (folder / "normal.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        flowmend.fit(**simulated.survey()).save(folder / "model.flowmend")
        record(0, 2000).to_csv(folder / "normal.csv", index=False)
    sensors = (
        f"{tag} = {{ measures = '{tag[0].lower()}', at = [{x}, {y}], unit = 'mm/s' }}\n"
        for tag, (x, y) in zip(TAGS, PLACES, strict=True)
    )
    plant = f"model = '{folder / 'model.flowmend'}'\nhistory = '{folder / 'normal.csv'}'"
    return calibrated(folder, f"[plant]\n{plant}\n[sensors]\n{''.join(sensors)}")


def calibrated(folder: Path, tables: str) -> Path:
    """A folder with guard.toml and a store that holds its calibration, for rigs to copy."""
    folder.mkdir(exist_ok=True)
    (folder / "guard.toml").write_text(tables)
    settings = Settings.of(load_config(folder / "guard.toml"))
    with closing(Store(settings.store, 1, 100)) as store:
        post_of(settings, store)
        store.commit()
    return folder


def wait_for(condition, seconds: float = 300) -> None:
    for _ in range(round(seconds / 0.05)):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


class Rig(ExitStack):
    def __init__(self, folder: Path, plant: Path, broker: str = "", store: Path | None = None):
        super().__init__()
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            self.port, self.web = a.getsockname()[1], b.getsockname()[1]
        self.folder, self.store = folder, store or folder / "guard.db"
        self.config = folder / "guard.toml"
        shutil.copy(plant / "guard.db", self.store)
        self.config.write_text(
            f"{(plant / 'guard.toml').read_text()}\n"
            f"[mqtt]\nurl = 'mqtt://127.0.0.1:{self.port}'\nreadings = 'plant/readings'\n"
            f"publish = 'flowmend'\n[store]\npath = '{self.store}'\n[web]\nport = {self.web}\n"
        )
        user = "user root\n" * (os.geteuid() == 0)
        (folder / "mosquitto.conf").write_text(
            f"{user}listener {self.port} 127.0.0.1\nallow_anonymous true\n{broker}"
        )

    def spawn(self, *command: object, **options) -> subprocess.Popen:
        options = {"cwd": self.folder, "stderr": subprocess.DEVNULL} | options
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.kill)
        return process

    def start_broker(self) -> None:
        self.broker = self.spawn(
            shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", "mosquitto.conf"
        )
        wait_for(self._broker_listens)

    def start_service(self) -> None:
        self.service = self.spawn(sys.executable, "-m", "flowmend", "serve", self.config)

    def start(self) -> None:
        self.start_broker()
        self.start_service()
        wait_for(self.health)

    def get(self, path: str) -> dict | None:
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", self.web)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def health(self) -> dict | None:
        return self.get("/health")

    def listen(self, form: str, **options) -> subprocess.Popen:
        """mosquitto's own subscriber, which costs the two cores less than one in Python."""
        session = ["-c", "-i", "controller", "-V", 5, "-D", "connect", "receive-maximum", 60_000]
        where = ["-h", "127.0.0.1", "-p", self.port, "-q", 1, "-t", "flowmend/trusted/#"]
        process = self.spawn("mosquitto_sub", *where, *session, "-F", form, **options)
        time.sleep(0.5)
        return process

    def client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_socket_open = lambda c, d, s: s.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        client.max_inflight_messages = 1000
        client.reconnect_delay_set(0.1, 0.2)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self.callback(client.disconnect)
        wait_for(client.is_connected)
        return client

    def stored(self) -> pd.DataFrame:
        with closing(sqlite3.connect(self.store)) as store:
            return pd.read_sql(f"SELECT {', '.join(COLUMNS)} FROM trusted", store)

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.service.pid}/statm").read_text().split()[1]) * 4096 / 1e6

    def _broker_listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def cpu(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def paced(items, rate: float):
    start = time.perf_counter()
    for count, item in enumerate(items):
        time.sleep(max(start + count / rate - time.perf_counter(), 0))
        yield item


def same(found: pd.DataFrame, replay: pd.DataFrame) -> bool:
    """To the last bit."""
    return len(found) == len(replay) and all(
        np.array_equal(found[c], replay[c], equal_nan=c == "reading") for c in COLUMNS
    )
