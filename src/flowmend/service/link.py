"""A connection to an MQTT broker on the event loop, which is made again whenever it is lost."""

import asyncio
import socket
import ssl
import time
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from flowmend.service.engine import Engine
from flowmend.service.settings import Mqtt, Settings

_KEEPALIVE = 10  # seconds; the broker sends the will after half as long again
_ANSWER = 2.5  # seconds in which a broker must accept; some that lack MQTT 5 never answer
_LONGEST_PAUSE = 1.0  # between attempts


class Link:
    """Each attempt gets a new client, since what must be sent again is in the store."""

    name: str
    kind = Client

    def __init__(self, settings: Settings, table: Mqtt, engine: Engine) -> None:
        self.table, self.engine = table, engine
        self.client: Any = None
        self.ready = asyncio.Event()
        self._password, self._context = settings.password("mqtt", table), _tls(settings, table)
        self._lost: asyncio.Future[str] = asyncio.Future()
        self._fd, self._writing, self._accepted = -1, False, False
        engine.links[self.name] = "not connected yet"

    def made(self) -> Any:
        """A client that is ready to connect."""
        raise NotImplementedError

    def connect(self, client: Any, **options: Any) -> None:
        client.connect(self.table.url.host, self.table.url.port, _KEEPALIVE, **options)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def accepted(self) -> None:
        raise NotImplementedError

    def read(self) -> None:
        raise NotImplementedError

    def lost(self, was_accepted: bool) -> None:
        self.ready.clear()

    def new(self, client_id: str, **options: Any) -> Any:
        client = self.kind(
            CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False, **options
        )
        if self.table.username:
            client.username_pw_set(self.table.username, self._password)
        if self._context:
            client.tls_set_context(self._context)
        client.on_socket_register_write = lambda *_: None  # so that only `flush` writes
        client.on_connect = self._answered
        return client

    async def run(self) -> None:
        loop, pause = asyncio.get_running_loop(), 0.05
        while True:
            client, self._lost, self._accepted = self.made(), loop.create_future(), False
            try:
                await asyncio.to_thread(self.connect, client)
            except OSError as error:
                problem = str(error)
            else:
                problem = await self._serve(client)
            self.engine.report(self.name, f"{self.table.url}: {problem}")
            pause = 0.05 if self._accepted else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    def flush(self) -> None:
        if self.client:
            self.client.loop_write()
        if self.client and self._writing != self.client.want_write():
            loop, self._writing = asyncio.get_running_loop(), not self._writing
            loop.add_writer(self._fd, self.flush) if self._writing else loop.remove_writer(self._fd)

    def end(self, problem: str) -> None:
        if self.client:
            asyncio.get_running_loop().remove_reader(self._fd)
            asyncio.get_running_loop().remove_writer(self._fd)
            self.client, self._writing = None, False
            self.lost(self._accepted)
            self._lost.set_result(problem)

    async def _serve(self, client: Any) -> str:
        self.client, self._fd = client, client.socket().fileno()
        client.on_socket_close = self._closed
        asyncio.get_running_loop().add_reader(self._fd, self._readable)
        deadline = time.monotonic() + _ANSWER
        try:
            while not self._lost.done():
                if not self._accepted and time.monotonic() > deadline:
                    self.end("the broker does not answer")
                client.loop_misc()
                self.flush()
                await asyncio.wait([self._lost], timeout=1)
        finally:
            self.end("stopped")
            if connection := client.socket():
                connection.close()
        return self._lost.result()

    def _closed(self, client: Any, *_: Any) -> None:
        if client is self.client:
            self.end("the connection was lost")

    def _readable(self) -> None:
        if self.client:
            self.read()
            self.flush()
            connection = self.client and self.client.socket()
            if isinstance(connection, ssl.SSLSocket) and connection.pending():
                asyncio.get_running_loop().call_soon(self._readable)

    def _answered(self, client: Any, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self.end(f"the broker refused the connection ({reason})")
        else:
            self._accepted = True
            self.accepted()


def _tls(settings: Settings, table: Mqtt) -> ssl.SSLContext | None:
    keys = ("ca_file", "certificate_file", "key_file")
    authority, certificate, key = (settings.file(f"mqtt.{k}", getattr(table, k)) for k in keys)
    if table.url.scheme != "mqtts":
        if authority or certificate or key:
            raise settings.error("mqtt.url", "certificates need TLS. Begin it with mqtts://.")
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        problem = (
            f"a certificate or key cannot be read ({error}). Give PEM files, with no password."
        )
        raise settings.error("mqtt", problem) from None
    return context
