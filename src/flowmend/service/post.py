"""A calibrated guard with what the service must know of its plant. The store keeps it, so that a
restart need not calibrate again."""

import hashlib
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.files import matching
from flowmend.guarding import Guard
from flowmend.plants.config import Config
from flowmend.service.messages import Dialect
from flowmend.service.packing import pack, unpack
from flowmend.service.settings import Settings
from flowmend.service.store import Store

log = logging.getLogger("flowmend")


@dataclass(frozen=True)
class Post:
    key: str  # of all that the calibration depends on
    guard: Guard
    dialect: Dialect
    units: dict[str, str]  # of the tags that have one


def post_of(settings: Settings, store: Store) -> Post:
    key = _key(settings.config)
    if store.recall("calibration_key") == key:
        return unpack(store.recall("calibration"))
    log.info("Reading the history.")
    post = _calibrated(settings, key)
    if settings.config.table.plant.network is None:  # a network's has a file of its own
        store.remember("calibration_key", key)
        store.remember("calibration", pack(post))
    return post


def _calibrated(settings: Settings, key: str) -> Post:
    from flowmend.plants.build import build_site

    config = settings.config
    site = build_site(config)
    history = site.read(config.located(config.table.plant.history))
    row, clock, unit, is_local = np.abs(history.times).argmax(), site.manner.clock, 1.0, False
    if history.stamps.dtype.kind in "if":
        unit = float(f"{history.times[row] / history.stamps[row]:.12g}")
    elif "T" in history.stamps[row] and not config.historian.time_zone:
        is_local = datetime.fromisoformat(history.stamps[row]).tzinfo is None
    dialect = Dialect(
        tuple(settings.names),
        unit,
        float(history.times[-1]),
        getattr(clock.zone, "key", None)
        or datetime(1970, 1, 1, tzinfo=clock.zone or UTC).timestamp() * -1,
        clock.shift,
        is_local,
        tuple(compress(settings.names, history.on_change)),
    )
    return Post(key, site.guard, dialect, {tag: u.symbol for tag, u in site.units.items()})


def _key(config: Config) -> str:
    table, digest = config.table, hashlib.sha256()
    sensors = [(tag, dict(sensor)) for tag, sensor in table.sensors.items()]
    said = sensors, table.inputs, dict(table.detection), table.historian, table.plant.dayfirst
    digest.update(repr(said).encode())
    code = sorted(Path(__file__).parents[1].rglob("*.py"))
    sources = config.located([table.plant.model, table.plant.network, table.plant.history])
    for content in _contents([sources, code]):
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


def _contents(source: Any) -> Iterator[bytes]:
    if isinstance(source, list):
        for item in source:
            yield from _contents(item)
    elif isinstance(source, Path):
        for path in matching(source):
            if path.is_dir():
                yield from _contents(sorted(path.iterdir()))
            elif os.access(path, os.R_OK):
                yield path.read_bytes()
    elif source is not None:
        yield os.urandom(16)  # a model or a table in memory may differ each time
