"""The web server."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn

from flowmend.service.engine import Engine
from flowmend.service.gate import Gate
from flowmend.service.settings import Address, Settings

_MOST_CONNECTIONS = 200


class WebServer(uvicorn.Server):
    def __init__(self, settings: Settings, engine: Engine, app: Any) -> None:
        table = settings.tables.web
        password = settings.password("web", table)
        certificate = settings.file("web.certificate_file", table.certificate_file)
        config = uvicorn.Config(
            Gate(app, engine, password and f"{table.username}:{password}"),
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=1,
            ssl_certfile=certificate,
            ssl_keyfile=settings.file("web.key_file", table.key_file),
        )
        try:
            config.load()
        except (AssertionError, OSError):
            problem = "the certificate and its key cannot be read. Give both, as PEM files."
            raise settings.error("web", problem) from None
        super().__init__(config)
        self.url = Address("https" if certificate else "http", table.host, table.port, "/")
        # Bound at once, to tell of a busy port early. It listens only when all is ready.
        self.socket = socket.socket(socket.AF_INET6 if ":" in table.host else socket.AF_INET)
        try:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
            self.socket.bind((table.host, table.port))
        except (OSError, TypeError):
            self.socket.close()
            raise settings.taken("web", table.host, table.port) from None

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the service has its own handlers
