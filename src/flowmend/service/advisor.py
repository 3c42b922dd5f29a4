"""Questions that take longer than a step. A thread answers them, since a state never changes."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from flowmend.guarding import State
from flowmend.guarding.observability import Audit
from flowmend.plants.config import Config
from flowmend.service.engine import Engine
from flowmend.service.shapes import Horizon

_FRESH = 3.0  # seconds for which a forecast is used again, at least
_IDLE = 20  # times what it cost, at least


class Advisor:
    def __init__(self, config: Config, engine: Engine) -> None:
        self._config, self._engine = config, engine
        self._thread = ThreadPoolExecutor(1)
        self._forecasts: dict[frozenset[str], tuple[float, np.ndarray, float]] = {}

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def sketch(self) -> dict[str, Any]:
        return await self._ask(lambda: self._sketch)

    async def value(self, place: Any) -> dict[str, Any]:
        state = self._engine.progress.state
        return await self._ask(lambda: self._probe.at(state, place))

    async def horizons(self, also_lost: str | None) -> dict[str, Horizon]:
        engine = self._engine
        state, measured = engine.progress
        letters = (
            dict(zip(engine.tags, engine.recent[-1].qualities, strict=True))
            if engine.recent
            else {}
        )
        lost = frozenset(t for t in engine.tags if letters.get(t, "m") != "m" or t == also_lost)
        if not lost:
            return {}
        lasts, reach = await self._ask(lambda: self._forecast(state, lost))
        lasts = np.minimum(lasts, engine.watch.limits - np.nan_to_num(state.time - measured))
        lasts = np.where([letters.get(tag) == "u" for tag in engine.tags], 0, lasts)
        return {
            tag: Horizon(seconds=np.clip(left, 0, reach), or_more=bool(left > reach))
            for tag, left in zip(engine.tags, lasts, strict=True)
            if tag in lost
        }

    async def _ask(self, question: Callable[[], Any]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, question)

    def _forecast(self, state: State, lost: frozenset[str]) -> tuple[np.ndarray, float]:
        """How long each stand-in lasts, and how far ahead that was looked for."""
        now = time.monotonic()
        self._forecasts = {k: kept for k, kept in self._forecasts.items() if kept[0] > now}
        if lost not in self._forecasts:
            audit = Audit(replace(self._engine.post.guard, opening=state))
            ends = state.time + audit.stand_ins(lost)[1]
            until = now + max(_FRESH, _IDLE * (time.monotonic() - now))
            self._forecasts[lost] = until, ends, audit.reach
        _, ends, reach = self._forecasts[lost]
        return ends - state.time, reach

    @cached_property
    def _probe(self) -> Any:
        from flowmend.plants.probe import probe_of

        return probe_of(self._config, self._engine.post.guard)

    @cached_property
    def _sketch(self) -> dict[str, Any]:
        from flowmend.plants.sketch import sketch

        return asdict(sketch(self._config))
