"""Run the guard live."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from flowmend.errors import needs_extra
from flowmend.files import PathLike
from flowmend.plants.config import load_config
from flowmend.service.settings import Settings


def serve(
    config: PathLike | Mapping[str, Any],
    shadow: bool = False,
    *,
    stop: threading.Event | None = None,
    progress: bool = False,
) -> None:
    """Guard readings as they arrive, and give a controller trusted values, until stopped.

    Args:
        config: guard.toml, or the same keys in a mapping.
        shadow: whether only to record, and to send nothing to the controller.
        stop: an event that ends the service, as SIGTERM and Ctrl-C do in the main thread.
        progress: whether to write the log, which is named "flowmend", on standard error.
    """
    settings = Settings.of(load_config(config), shadow)
    if not settings.has_source:
        raise settings.error(
            "mqtt",
            "no readings would arrive. Add [mqtt] with url and readings, [[modbus.poll]] or "
            "[opcua.subscribe].",
        )
    with needs_extra("serve"):
        from flowmend.service.running import run
    with showing_log(progress):
        run(settings, stop or threading.Event())


@contextmanager
def showing_log(shown: bool) -> Iterator[None]:
    log, handler = logging.getLogger("flowmend"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    if shown:
        log.addHandler(handler)
        log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
