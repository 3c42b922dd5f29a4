"""Print the live service's figures beside their targets. It needs Linux and mosquitto.

    python benchmarks/service.py [PART ...] [--small-disk DIR]

The part `disk` fills DIR, so give it a file system of its own, of about 20 MB.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from service_rig import (
    PROMPT,
    QUEUEING,
    TAGS,
    Rig,
    commission,
    cpu,
    paced,
    payloads,
    record,
    same,
    wait_for,
)

import flowmend

PARTS = ("latency", "load", "kills", "disk", "abuse", "loop")
FIRST, RATE, TOPIC = 2000, 100, "plant/readings"


def row(what: str, measured: str, target: str) -> None:
    print(f"| {what} | {measured} | {target} |", flush=True)


def heard(path: Path) -> pd.DataFrame:
    """The rows in lines of an arrival time and a payload."""
    lines = (line.partition(" ") for line in path.read_text().splitlines(True) if line[-1] == "\n")
    return pd.DataFrame([json.loads(body) | {"at": float(at)} for at, _, body in lines])


def stream(rig: Rig, table: pd.DataFrame, by_tag=False, between=lambda client, time: None):
    """Send rows at 100 Hz. Returns what came back, and each row's milliseconds until all had."""
    with (path := rig.folder / "heard").open("w") as file:
        rig.listen("%U %p", stdout=file)
    client, sent = rig.client(), {}
    batches = [[(TOPIC, payload)] for payload in payloads(table)]
    if by_tag:
        batches = [
            [(f"{TOPIC}/{tag}", json.dumps({"time": r["time"], "value": r[tag]})) for tag in TAGS]
            for r in table.to_dict("records")
        ]
    for moment, batch in paced(zip(table["time"], batches, strict=True), RATE):
        for topic, payload in batch:
            sent[moment] = time.time()
            client.publish(topic, payload, 1)
        between(client, moment)
    wait_for(lambda: (h := rig.health())["time"] == moment and not h["unpublished"])
    time.sleep(0.5)
    rows = heard(path)
    return rows, 1000 * (rows.groupby("time")["at"].max() - pd.Series(sent))


def spread(delays: pd.Series) -> str:
    return f"{delays.quantile(0.99):.1f} ms at the 99th percentile, {delays.median():.1f} ms median"


def latency(rig_of, options) -> None:
    def watch(rig: Rig) -> None:  # as the page does
        while rig.get("/api/overview"):
            for path in ("events", "journal", "series?tag=U0", "horizons?also_lost=U0"):
                rig.get(f"/api/{path}")
            time.sleep(0.5)

    for name, broker, by_tag, watched in (
        ("32 tags in a message", PROMPT, False, False),
        ("the same with a dashboard open", PROMPT, False, True),
        ("a topic a tag, from the last of them", PROMPT, True, False),
        ("32 tags in a message, with mosquitto's defaults", "", False, False),
    ):
        with rig_of(broker) as rig:
            rig.start()
            if watched:
                threading.Thread(target=watch, args=[rig], daemon=True).start()
            delays = stream(rig, record(FIRST, RATE * options.seconds, True), by_tag)[1]
        row(f"Latency at 100 Hz, {name}", spread(delays), "under 10 ms")


def load(rig_of, options) -> None:
    """As fast as the results come back, with at most 500 messages under way."""
    rows, count, sizes = options.readings // len(TAGS), 0, []
    with rig_of(QUEUEING) as rig:
        rig.start()
        controller, client = rig.listen("%q", stdout=subprocess.PIPE), rig.client()
        results, start, before = controller.stdout.fileno(), time.perf_counter(), cpu(rig.service)
        for first in range(0, rows, 2500):
            batch = payloads(record(FIRST + first, min(2500, rows - first)))
            for number, payload in enumerate(batch, first + 1):
                while count < len(TAGS) * (number - 500):
                    time.sleep(0.05)
                    count += os.read(results, 1 << 20).count(b"\n")
                client.publish(TOPIC, payload, 1)
            sizes.append(rig.megabytes())
            print(f"{count:,} readings, {sizes[-1]:.0f} MB", file=sys.stderr)
        while count < len(TAGS) * rows:
            count += os.read(results, 1 << 20).count(b"\n")
        seconds = time.perf_counter() - start
        costs = np.array([cpu(rig.service) - before, cpu(rig.broker), cpu(controller)]) / count
        size = rig.store.stat().st_size / count
    later = sizes[len(sizes) // 10 :]
    row(
        f"{count:,} readings, each stored and published at QoS 1",
        f"{count / seconds:,.0f} a second; the service, the broker and the subscriber take "
        f"{np.round(1e6 * costs)} µs each; {min(later):.0f} to {max(later):.0f} MB after the "
        f"first tenth; {size:.0f} bytes a reading in the store",
        "20,000 a second, flat memory",
    )


def kills(rig_of, options) -> None:
    """The plant sends at 100 Hz, up to 500 messages ahead. At every tenth, the broker restarts."""
    table, chance, done = (
        record(FIRST, 600 * (options.kills + 5), True),
        random.Random(0),
        threading.Event(),
    )
    with rig_of(f"{QUEUEING}persistence true\n") as rig:
        rig.start()
        with (path := rig.folder / "heard").open("w") as file:
            rig.listen("%U %p", stdout=file)
        client, sent, waits, served = rig.client(), [], [], 0

        def feed() -> None:
            for payload in payloads(table):
                while not done.wait(1 / RATE) and len(sent) > served + 500:
                    pass
                if done.is_set():
                    return
                sent.append(client.publish(TOPIC, payload, 1))

        def has_served(count: int) -> bool:
            nonlocal served
            if health := rig.health():
                served = health["steps"] - health["unpublished"]
            return bool(health) and served >= count

        (feeder := threading.Thread(target=feed, daemon=True)).start()
        for kill in range(1, options.kills + 1):
            time.sleep(chance.uniform(0, 0.8))
            if kill % 10 == 0:
                rig.broker.terminate()
                rig.broker.wait()
                rig.start_broker()
                time.sleep(chance.uniform(0, 2))
            rig.service.kill()
            killed, due = time.perf_counter(), len(sent)
            rig.service.wait()
            rig.start_service()
            if kill % 5 == 1:  # the next kill comes while it is starting
                time.sleep(chance.uniform(0, 1))
                continue
            wait_for(lambda due=due: has_served(due + 1))
            waits.append(time.perf_counter() - killed)
            print(f"Kill {kill}: {waits[-1]:.1f} s", file=sys.stderr)
        done.set()
        feeder.join()
        wait_for(lambda: has_served(len(sent)))
        time.sleep(3)
        replay = flowmend.guard(rig.config, replay=table[: len(sent)]).trusted
        rows = heard(path).drop(columns="at")
        distinct = rows.drop_duplicates()
        row(
            f"{options.kills} kills and {options.kills // 10} restarts of the broker",
            f"Of {len(replay):,} rows, the store's equal a replay's: {same(rig.stored(), replay)}; "
            f"so do those published: {same(distinct, replay)}, with "
            f"{1 - len(distinct) / len(rows):.1%} sent again. Serving again after "
            f"{np.median(waits):.1f} s, at most {max(waits):.1f} s",
            "none lost or doubled, 5 s",
        )


def disk(rig_of, options) -> None:
    if not options.small_disk:
        return row("A full disk", "not run: give --small-disk", "")
    table, said = record(FIRST, 1500, True), {}
    with tempfile.TemporaryDirectory(dir=options.small_disk) as folder:
        filler = Path(folder, "filler")

        def fill() -> None:
            with suppress(OSError), filler.open("ab", 0) as file:
                while True:
                    file.write(bytes(4096))

        def between(client, moment: float) -> None:
            number = round(moment * RATE) - FIRST
            if number == 200:
                fill()
            if number in (700, 1499):
                said[number] = rig.health()["problems"]
                filler.unlink(missing_ok=True)

        with rig_of(store=Path(folder, "guard.db")) as rig:
            rig.start()
            rows, delays = stream(rig, table, between=between)
            replay, stored = flowmend.guard(rig.config, replay=table).trusted, rig.stored()
            rig.service.terminate()
            rig.service.wait()
            fill()
            rig.start_service()
            wait_for(rig.health)
            rig.client().publish(TOPIC, payloads(record(FIRST + 1500, 1))[0], 1)
            wait_for(lambda: rig.health()["steps"] == 1501, 10)
            said["restart"] = rig.health()["problems"]
    return row(
        "A full disk for 5 s, and a restart on one",
        f"Results equal a replay's: {same(rows, replay)}, {spread(delays)}; the store caught up: "
        f"{same(stored, replay)}. It said: {said}",
        "keeps guarding, and says so",
    )


def abuse(rig_of, options) -> None:
    table, values = record(FIRST, RATE * options.seconds), dict.fromkeys(TAGS, 1e3)

    def between(client, moment: float) -> None:
        times = (moment - 5.005, 1e9 * random.random() + 1e6, moment + 1e-5, moment + 2e-5)
        for junk in ("{", *(json.dumps({"time": t, "values": values}) for t in times)):
            client.publish(TOPIC, junk, 1)
        if round(moment * RATE) % 200 == 0:
            client.publish(TOPIC, bytes(1_100_000), 1)

    with rig_of() as rig:
        rig.start()
        rows, delays = stream(rig, table, between=between)
        refused = {reason: count for reason, count in rig.health()["refused"].items() if count}
        replay = flowmend.guard(rig.config, replay=table).trusted
    row(
        "Five bad messages for each sound one",
        f"Results equal a replay's: {same(rows, replay)}, {spread(delays)}. Refused: {refused}",
        "refused and counted",
    )


def loop(rig_of, options) -> None:
    from service_loop import compared

    row("The closed loop of `study attack`", compared(rig_of, options.cache), "as in-process")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--cache", type=Path, default=Path(tempfile.gettempdir(), "flowmend-service")
    )
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--readings", type=int, default=10_000_000)
    parser.add_argument("--kills", type=int, default=100)
    options = parser.parse_args()
    usual = commission(options.cache.resolve())
    with tempfile.TemporaryDirectory() as scratch:

        def rig_of(broker: str = "", store: Path | None = None, plant: Path = usual) -> Rig:
            return Rig(Path(tempfile.mkdtemp(dir=scratch)), plant, broker, store)

        for part in options.parts or PARTS:
            globals()[part](rig_of, options)


if __name__ == "__main__":
    main()
