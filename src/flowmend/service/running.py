"""Start each part of the service on one event loop, and stop them in order."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from flowmend.errors import needs_extra
from flowmend.service import mqtt
from flowmend.service.advisor import Advisor
from flowmend.service.api import app_of
from flowmend.service.engine import Engine
from flowmend.service.post import post_of
from flowmend.service.settings import Settings
from flowmend.service.store import Store
from flowmend.service.web import WebServer

_TICK = 0.05  # seconds
_SUBSCRIBING = 1.0  # seconds for which the start waits for the broker
_SWITCH = 0.0005  # seconds for which another thread may hold up a reading
_GARBAGE = 2000  # objects; a collection of many more would hold up a reading
log = logging.getLogger("flowmend")

Source = Callable[[Engine, FastAPI], Coroutine[Any, Any, None]]


def run(settings: Settings, stop: threading.Event, source: Source | None = None) -> None:
    """Until `stop` is set, which SIGTERM and Ctrl-C do. `source` feeds the engine by itself."""
    table = settings.tables.store
    with ExitStack() as stack:
        store = stack.enter_context(
            closing(Store(settings.store, table.keep_days, table.max_megabytes))
        )
        post = post_of(settings, store)
        stack.enter_context(threadpool_limits(1))
        engine = stack.enter_context(closing(Engine(post, store, settings.tables.service)))
        advisor = stack.enter_context(closing(Advisor(settings.config, engine)))
        stack.enter_context(_prompt(stop))
        runner = stack.enter_context(asyncio.Runner(loop_factory=asyncio.SelectorEventLoop))
        runner.run(_Service(settings, engine, advisor).run(stop, source))
    log.info("Stopped after step %d.", engine.number)


class _Service:
    def __init__(self, settings: Settings, engine: Engine, advisor: Advisor) -> None:
        self.settings, self.engine = settings, engine
        self.app = app_of(settings, engine, advisor)
        self.publisher: mqtt.Publisher | None = None
        self.subscriber: mqtt.Subscriber | None = None

    async def run(self, stop: threading.Event, source: Source | None) -> None:
        web = WebServer(self.settings, self.engine, self.app)
        with closing(web.socket), ExitStack() as servers:
            feeders, tellers = self._sources(), await self._outputs(servers)
            gc.collect()
            gc.freeze()  # or each full collection would hold up a reading
            async with asyncio.TaskGroup() as group:
                feeding = [group.create_task(part.run()) for part in feeders]
                feeding += [group.create_task(source(self.engine, self.app))] if source else []
                telling = [group.create_task(part.run()) for part in tellers]
                if self.subscriber:  # so that whoever sees the dashboard may begin to publish
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.subscriber.ready.wait(), _SUBSCRIBING)
                group.create_task(web.serve([web.socket]))
                shadow = " in shadow mode" * self.engine.service.shadow
                log.info(
                    "Guarding %d tags%s. The dashboard is at %s",
                    len(self.engine.tags),
                    shadow,
                    web.url,
                )
                _tell_systemd("READY=1")
                await self._keep_time(stop)
                _tell_systemd("STOPPING=1")
                web.should_exit = True
                for task in feeding:
                    task.cancel()
                if self.publisher:
                    await self.publisher.leave()
                for task in telling:
                    task.cancel()

    def _sources(self) -> list[Any]:
        settings, tables, parts = self.settings, self.settings.tables, list[Any]()
        if tables.mqtt and (tables.mqtt.readings or tables.mqtt.topics):
            self.subscriber = mqtt.Subscriber(settings, tables.mqtt, self.engine)
            parts.append(self.subscriber)
        if tables.modbus.poll:
            from flowmend.service.modbus import Poller

            parts.append(Poller(tables.modbus, self.engine))
        if tables.opcua.subscribe:
            with needs_extra("opcua"):
                from flowmend.service.opcua import Subscriber
            parts.append(Subscriber(settings, tables.opcua.subscribe, self.engine))
        return parts

    async def _outputs(self, servers: ExitStack) -> list[Any]:
        settings, tables, engine, parts = (
            self.settings,
            self.settings.tables,
            self.engine,
            list[Any](),
        )
        if tables.mqtt and not tables.service.shadow:
            self.publisher = mqtt.Publisher(settings, tables.mqtt, engine)
            parts.append(self.publisher)
        else:  # what was only recorded must not go out later
            engine.listeners.append(lambda: engine.mark_published(engine.committed))
            engine.mark_published(engine.committed)
        if tables.modbus.serve and not tables.service.shadow:
            from flowmend.service.modbus import Server

            await servers.enter_context(
                closing(Server(settings, tables.modbus.serve, engine))
            ).start()
        if tables.opcua.serve and not tables.service.shadow:
            with needs_extra("opcua"):
                from flowmend.service import opcua
            parts.append(opcua.Server(settings, tables.opcua.serve, engine))
            await parts[-1].start()
        return parts

    async def _keep_time(self, stop: threading.Event) -> None:
        due = 0.0
        while not stop.is_set():
            self.engine.tick()
            if time.monotonic() >= due:
                due = time.monotonic() + 1 - _TICK / 2
                self.engine.beat()
                _tell_systemd("WATCHDOG=1")
                if self.publisher:
                    self.publisher.beat()
            await asyncio.sleep(_TICK)


@contextmanager
def _prompt(stop: threading.Event) -> Iterator[None]:
    """Heed signals, and let neither another thread nor the collector keep the interpreter long."""
    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = [signal.signal(number, lambda *_: stop.set()) for number in signals]
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    gc.set_threshold(_GARBAGE)
    sys.setswitchinterval(_SWITCH)
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)
        for number, handler in zip(signals, handlers, strict=True):
            signal.signal(number, handler)


def _tell_systemd(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(
                news.encode(),
                socket.MSG_DONTWAIT,
                "\0" + address[1:] if address[0] == "@" else address,
            )
