"""How the service is, for people and for Prometheus."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from flowmend.service.engine import Engine
from flowmend.service.shapes import Health
from flowmend.service.store import QUALITIES


def health_of(engine: Engine) -> Health:
    pulse, store = engine.pulse(), engine.store
    problems = [f"{name}: {problem}" for name, problem in engine.links.items() if problem]
    if store.problem:
        problems.insert(0, f"The guard goes on, but {store.problem}")
    if pulse["state"] == "stale":
        problems.insert(0, f"No readings have been taken since {pulse['time'] or 'the start'}")
    if engine.intake.held and pulse["state"] != "live":
        problems.append(f"Readings come from another clock, at {engine.intake.held[-1].stamp}")
    return Health(
        ok=not problems,
        shadow=engine.service.shadow,
        problems=problems,
        steps=engine.number,
        unpublished=engine.committed - engine.published,
        held=len(engine.intake.held),
        refused=engine.counts.refused,
        **pulse,
    )


@dataclass
class Metrics:
    engine: Engine

    def collect(self) -> Iterator[Any]:
        engine, counts, health = self.engine, self.engine.counts, health_of(self.engine)
        for name, meaning, total in (
            ("messages", "Messages that could be read", counts.messages),
            ("readings", "Readings that went into a step", counts.readings),
            ("steps", "Steps of the guard", counts.steps),
            ("step_seconds", "Time spent in those steps", counts.step_seconds),
            ("unstored_steps", "Steps that could not be stored", engine.store.dropped),
        ):
            yield CounterMetricFamily(f"flowmend_{name}", meaning, total)
        last = engine.recent[-1] if engine.recent else None
        for name, meaning, level in (
            ("healthy", "Whether /health finds nothing wrong", health.ok),
            ("live", "Whether readings are arriving", health.state == "live"),
            ("storing", "Whether the store can be written", health.storing),
            ("store_bytes", "The store's size", engine.store.size),
            ("unpublished_steps", "Steps that the broker has yet to take", health.unpublished),
            ("held_messages", "Messages on another clock", health.held),
            ("open_events", "Events that have not ended", len(engine.events.open)),
            ("age_seconds", "Since the last step", time.time() - last.wall if last else "nan"),
        ):
            yield GaugeMetricFamily(f"flowmend_{name}", meaning, float(level))

        refused = CounterMetricFamily("flowmend_refused", "What was refused", labels=["reason"])
        for reason, count in counts.refused.items():
            refused.add_metric([reason], count)
        links = GaugeMetricFamily("flowmend_connected", "Whether a link works", labels=["link"])
        for link, problem in engine.links.items():
            links.add_metric([link], not problem)
        values = GaugeMetricFamily("flowmend_value", "The last trusted value", labels=["tag"])
        stds = GaugeMetricFamily("flowmend_std", "Its standard deviation", labels=["tag"])
        qualities = GaugeMetricFamily("flowmend_quality", "Its quality", labels=["tag", "quality"])
        for row in last.rows() if last else ():
            for family, level in ((values, row["value"]), (stds, row["std"])):
                family.add_metric([row["tag"]], float("nan") if level is None else level)
            for quality in QUALITIES.values():
                qualities.add_metric([row["tag"], quality], quality == row["quality"])
        yield from (refused, links, values, stds, qualities)
