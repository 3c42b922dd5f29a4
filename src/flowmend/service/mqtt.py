"""Readings from MQTT, and results to it.

Each direction has a connection of its own. On a shared one, a broker that gathers small packets
holds each reading back behind its acknowledgements of the results.
"""

import asyncio
import hashlib
import re
import socket
import time
from collections import deque
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote

from paho.mqtt.client import MQTTv5, MQTTv311, topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from pydantic_core import to_json

from flowmend.service.batching import publishing_client
from flowmend.service.engine import Engine
from flowmend.service.link import Link
from flowmend.service.messages import Refused
from flowmend.service.settings import Mqtt, Settings

_SESSION = 7 * 86400  # seconds for which the broker queues readings
_BATCH = 0.02  # seconds of work that one commit covers, at most
_WINDOW = 4000  # results that the broker has yet to acknowledge
_FILTER = re.compile(r"(([^+#/\0]*|\+)/)*([^+#/\0]*|\+|#)")


def level(tag: str) -> str:
    """A tag as one level of a topic, with what MQTT would act on escaped as in a URL."""
    return "".join(c if c.isprintable() and c not in "+#/%" else quote(c, "") for c in tag)


def topics_of(settings: Settings, table: Mqtt) -> tuple[list[str], dict[str, str]]:
    """What to subscribe to, and the name that each topic of a single tag stands for."""
    base, named = table.readings, {topic: name for name, topic in table.topics.items()}
    if len(named) < len(table.topics):
        raise settings.error("mqtt.topics", "gives two tags one topic. Use readings for that.")
    for key, topic in [("publish", table.publish), *(("topics", topic) for topic in named)]:
        if not topic or re.search(r"[+#\0]", topic):
            raise settings.error(f"mqtt.{key}", f"{topic!r} is no topic. Give one without + or #.")
    if base and not _FILTER.fullmatch(base):
        raise settings.error(
            "mqtt.readings", f'{base!r} is no topic. Give one as in "plant/readings".'
        )
    if base and not re.search("[+#]", base):
        named = {f"{base.rstrip('/')}/{level(name)}": name for name in settings.names} | named
    filters = [t for t in named if not (base and topic_matches_sub(base, t))] + [base] * bool(base)
    own = ["events", "status", "heartbeat", *(f"trusted/{level(n)}" for n in settings.names)]
    for topic in (f"{table.publish.rstrip('/')}/{end}" for end in own):
        if topic in named or (base and topic_matches_sub(base, topic)):
            raise settings.error(
                "mqtt.publish",
                f"{topic!r} would be taken for a reading, or overwrite one. Publish elsewhere.",
            )
    return [topic for topic in filters if topic], named


def _client_id(settings: Settings, table: Mqtt) -> str:
    place = f"{socket.gethostname()} {settings.store}".encode(errors="replace")
    return table.client_id or f"flowmend-{hashlib.sha256(place).hexdigest()[:10]}"


class Subscriber(Link):
    """In MQTT 5 where the broker has it, which lets it send a burst without dropping any."""

    name = "MQTT in"

    def __init__(self, settings: Settings, table: Mqtt, engine: Engine) -> None:
        super().__init__(settings, table, engine)
        self._id, (self._filters, self._named) = (
            _client_id(settings, table),
            topics_of(settings, table),
        )
        self._levels = {level(name): name for name in settings.names}
        self._modern = engine.deaf = True
        self._taken: list[Any] = []

    def made(self) -> Any:
        older = {"protocol": MQTTv311, "clean_session": False}
        client = self.new(
            self._id, manual_ack=True, **({"protocol": MQTTv5} if self._modern else older)
        )
        client.on_message = lambda client, data, message: self._taken.append(message)
        client.on_subscribe = self._subscribed
        return client

    def connect(self, client: Any, **options: Any) -> None:
        if client.protocol == MQTTv5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval, properties.ReceiveMaximum = _SESSION, 10_000
            options = {"clean_start": False, "properties": properties}
        super().connect(client, **options)

    def accepted(self) -> None:
        self.client.subscribe([(topic, 1) for topic in self._filters])

    def lost(self, was_accepted: bool) -> None:
        super().lost(was_accepted)
        self._modern, self.engine.deaf = was_accepted or not self._modern, True

    def read(self) -> None:
        client, taken, until = self.client, self._taken, time.perf_counter() + _BATCH
        while self.client and time.perf_counter() < until:
            count = len(taken)
            client.loop_read()
            if len(taken) == count:
                break
            self._take(taken[-1])
        self.engine.commit()
        for message in taken:
            client.ack(message.mid, message.qos)
        taken.clear()

    def _subscribed(self, client: Any, data: Any, mid: int, reasons: list, properties: Any) -> None:
        denied = [t for t, reason in zip(self._filters, reasons, strict=False) if reason.is_failure]
        self.engine.report(self.name, f"the broker denies {denied[0]!r}" if denied else None)
        self.engine.deaf = False
        self.ready.set()

    def _take(self, packet: Any) -> None:
        engine, base = self.engine, self.table.readings
        try:
            topic = packet.topic
            name = self._named.get(topic)
            if name is None and topic != base:
                if not (base and topic_matches_sub(base, topic)):  # from an earlier guard.toml
                    raise Refused("unknown", f"topic {topic!r:.80}")
                name = next(filter(None, map(self._levels.get, topic.split("/")[::-1])), None)
            message = engine.post.dialect.read(packet.payload, name, engine.intake.due)
            # What is sent only when it changes is still in force.
            if packet.retain and (message.form == "row" or name not in engine.intake.frames.steady):
                raise Refused("retained", f"topic {topic!r:.80}")
        except UnicodeDecodeError:
            engine.refuse("malformed", "a topic that is no text")
        except Refused as refusal:
            engine.refuse(*refusal.args)
        else:
            engine.offer(message)


class Publisher(Link):
    """Sends each step's results in order, from the last that the broker acknowledged."""

    name = "MQTT out"

    def __init__(self, settings: Settings, table: Mqtt, engine: Engine) -> None:
        super().__init__(settings, table, engine)
        topics_of(settings, table)
        self.kind = publishing_client()
        self._id, prefix = f"{_client_id(settings, table)}-out", table.publish.rstrip("/")
        self._status, self._heartbeat = f"{prefix}/status", f"{prefix}/heartbeat"
        self._events = f"{prefix}/events".encode()
        self._topic = cache(lambda tag: f"{prefix}/trusted/{level(tag)}".encode())
        self._steps: deque[tuple[int, list[int]]] = deque()  # under way, with their messages' ids
        self._sent, self._state = 0, ""
        engine.listeners.append(self.send)

    def made(self) -> Any:
        client = self.new(self._id, protocol=MQTTv311)
        client.will_set(self._status, to_json({"state": "offline"}), 1, retain=True)
        return client

    def accepted(self) -> None:
        self._steps.clear()
        self._sent, self._state = self.engine.published, ""
        self.engine.report(self.name, None)
        self.ready.set()

    def read(self) -> None:
        client = self.client
        client.read_all()
        while self._steps and self.ready.is_set() and client.flying.isdisjoint(self._steps[0][1]):
            self.engine.mark_published(self._steps.popleft()[0])
        self.send()

    def send(self) -> None:
        if not self.ready.is_set():
            return
        if self._state != (state := self.engine.state):
            self._state = state
            self.client.publish_all([(self._status.encode(), to_json({"state": state}))], True)
        room = _WINDOW // len(self.engine.tags) + 1 - len(self._steps)
        due = self.engine.committed - self._sent
        # A backlog is read from the store, so it goes in large pieces.
        if due > 0 and (room >= due or room > len(self._steps)):
            for step in self.engine.steps(self._sent, min(room, due)):
                rows = [(self._topic(row["tag"]), row) for row in step.rows()]
                rows += [(self._events, row) for row in step.events]
                messages = ((topic, to_json(row, inf_nan_mode="null")) for topic, row in rows)
                self._steps.append((step.number, self.client.publish_all(messages)))
                self._sent = step.number
        self.flush()

    def beat(self) -> None:
        if self.ready.is_set():
            self.client.publish(self._heartbeat, to_json(self.engine.pulse()))
            self.send()

    async def leave(self) -> None:
        """Wait a little for what is under way. The connection then just ends, so that the broker
        sends the will."""
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self.client and self.client.flying:
                    await asyncio.sleep(0.01)
