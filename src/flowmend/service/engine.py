"""Messages in and results out, with everything stored in between. It knows no protocol.

A source offers its messages, commits, and only then acknowledges them. Results reach the
listeners after the same commit.
"""

import json
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from flowmend.service.events import Events
from flowmend.service.frames import Frames
from flowmend.service.intake import Intake, Sample
from flowmend.service.messages import REFUSALS, Message
from flowmend.service.overtaking import Overtakers
from flowmend.service.packing import pack, unpack
from flowmend.service.post import Post
from flowmend.service.settings import Service
from flowmend.service.store import Step, Store, text
from flowmend.service.watch import Progress, Watch

_REDONE = 0.3  # seconds of steps, at most, that a restart must take again
_RECENT = 600  # steps kept at hand
_WARMING, _WARMING_SECONDS = 2000, 5.0  # of stored steps, to bring a new calibration up to date
_TRIAL = 20  # steps that tell how long one takes
_STARTING = 60.0  # seconds for which a start without readings is no fault
_REMINDER = 60.0  # seconds between two lines of the log about one kind of refusal
log = logging.getLogger("flowmend")


@dataclass
class Counts:
    """Since the process started."""

    messages: int = 0
    readings: int = 0
    steps: int = 0
    step_seconds: float = 0.0
    refused: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(REFUSALS, 0)))


class Engine:
    def __init__(self, post: Post, store: Store, service: Service) -> None:
        guard, names = post.guard, post.dialect.names
        self.post, self.store, self.service, self.tags = post, store, service, guard.tags
        limits = (service.stand_in_limits.get(tag, service.stand_in_limit) for tag in self.tags)
        self.watch = Watch(guard, names, np.array([limit or math.inf for limit in limits]))
        self.events, self.counts = Events(store), Counts()
        self.recent: deque[Step] = deque(maxlen=_RECENT)
        self.listeners: list[Callable[[], None]] = []  # told of new results
        self.links: dict[str, str | None] = {}  # what is wrong with each connection, if anything
        self.registers: dict[str, int] = {}  # each tag's Modbus address, if they are served
        self.deaf = False  # while readings may be queued at a broker that is out of reach
        self.out_of_service = set(json.loads(store.recall("out_of_service") or "[]")) & set(names)
        self.published = int(store.recall("published") or 0)  # the last step that has gone out
        self.progress, self.number, self.beats = self.watch.start(), 0, 0
        self._forked: Progress | None = None  # as it was before the clock last jumped
        self.committed = 0  # the last step that may go out
        self._spent, self._arrived, self._saved, self._changed = 0.0, -math.inf, 0, False
        self._logged: dict[str, float] = {}

        habits = guard.contest.detector.habits
        # Where the history's own rows each hold few tags, so may a live sample.
        skew = service.skew or habits.interval / 2 * bool(habits.absence.mean() < 0.4)
        inputs, shortest = frozenset(names[len(self.tags) :]), min(habits.interval / 100, 5e-4)
        self.intake = Intake(
            Frames(
                frozenset(self.tags), inputs, inputs.union(post.dialect.on_change), skew, shortest
            ),
            habits.interval,
            post.dialect.end,
            self._step,
            self._turn_away,
            self._is_stored,
            service.wait,
        )
        self.overtakers = Overtakers(self.intake)
        self._started = time.monotonic()
        self._recover()

    @property
    def state(self) -> Literal["waiting", "live", "stale"]:
        """By the wall clock, which changes nothing else."""
        allowed, now = self.service.stale_after or max(3 * self.intake.pace, 2.0), time.monotonic()
        if self.recent and now - self._arrived <= allowed:
            return "live"
        is_early = not self.counts.steps and now - self._started <= max(allowed, _STARTING)
        return "waiting" if is_early else "stale"

    def pulse(self) -> dict[str, Any]:
        """What the heartbeat says."""
        last = self.recent[-1].stamp if self.recent else None
        storing = not self.store.problem
        return {"beat": self.beats, "state": self.state, "time": last, "storing": storing}

    def offer(self, message: Message) -> None:
        """From a source whose messages may overtake each other."""
        self._arrive(self.overtakers, message)

    def offer_at(self, date: datetime, values: dict[str, float | None], form: Any = "row") -> None:
        moment = self.post.dialect.moment(date, self.intake.due)
        self._arrive(self.intake, Message(*moment, values, form))

    def refuse(self, reason: str, seen: str) -> None:
        self.counts.refused[reason] += 1
        if time.monotonic() - self._logged.get(reason, -math.inf) > _REMINDER:
            self._logged[reason], count = time.monotonic(), self.counts.refused[reason]
            log.warning("Refused %s: %s (%d so far).", REFUSALS[reason], seen, count)

    def report(self, link: str, problem: str | None) -> None:
        """Say what is wrong with a connection, or that nothing is."""
        if self.links.get(link) != problem:
            (log.warning if problem else log.info)("%s: %s.", link, problem or "connected")
        self.links[link] = problem

    def commit(self) -> None:
        if self._changed:
            saved = self.intake.saved() | {"overtakers": self.overtakers.waiting}
            self.store.remember("intake", text(saved))
            self.store.remember("published", str(self.published))
            self._changed = False
        self.store.commit()
        if self.committed < self.number:
            self.committed = self.number
            for listener in self.listeners:
                listener()

    def mark_published(self, number: int) -> None:
        self.published, self._changed = number, True

    def tick(self) -> None:
        """Several times a second."""
        kept = len(self.overtakers.waiting)
        (self.overtakers.postpone if self.deaf else self.overtakers.tick)(time.monotonic())
        self._changed |= kept != len(self.overtakers.waiting)
        self.commit()

    def beat(self) -> None:
        """Once a second."""
        self.beats += 1
        if self.recent:  # evidence grows without being news
            stamp = partial(self.post.dialect.stamp, like=self.recent[-1].stamp)
            known = [c.event for c in self.progress.state.cases if self.events.has(c.event)]
            self.events.report(known, stamp, self.out_of_service)
        self.commit()
        for _ in range(4):
            self.store.trim(self._saved - 1, self.published)

    def set_in_service(self, tag: str, in_service: bool, who: str, note: str) -> None:
        if in_service == (tag in self.out_of_service):
            self.out_of_service ^= {tag}
            self.store.remember("out_of_service", text(sorted(self.out_of_service)))
            action = "put back in service" if in_service else "took out of service"
            self.events.note(who, action, tag, note)
            self.commit()

    def steps(self, after: int, limit: int) -> list[Step]:
        is_old = not self.recent or after + 1 < self.recent[0].number
        if is_old and (stored := self.store.steps(after, limit)):
            return stored
        count = min(self.number - after, len(self.recent))
        return [self.recent[i] for i in range(-count, min(limit - count, 0))]

    def close(self) -> None:
        self._save()
        self.commit()

    def _arrive(self, door: Intake | Overtakers, message: Message) -> None:
        self.counts.messages += 1
        self._changed = True
        door.offer(message, time.monotonic())

    def _turn_away(self, reason: str, message: Message) -> None:
        """Its sender is told that it arrived, so readings that no step has are kept."""
        self.refuse(reason, f"time {message.stamp}")
        if reason != "repeated":
            self.store.add_refused(reason, message, len(self.watch.names))
        self._changed = True

    def _step(self, sample: Sample) -> None:
        started, withheld = time.perf_counter(), sorted(self.out_of_service)
        if sample.turn:
            self._turn(sample)
        self.progress, trusted, events = self.watch.step(
            self.progress, sample.time, sample.values, withheld
        )
        news, cases = [], self.progress.state.cases
        if events or cases or self.events.open:
            stamp = partial(self.post.dialect.stamp, like=sample.stamp)
            news = self.events.report(events, stamp, withheld)
            # After a new calibration or a clock's return, the guard's open events are others.
            opened = [case.event for case in cases]
            news += self.events.close_all_but(
                opened, (self.recent[-1] if self.recent else sample).stamp
            )
            unknown = [event for event in opened if not self.events.has(event)]
            news += self.events.report(unknown, stamp, withheld)
        self.number += 1
        step = Step(
            self.number,
            self.watch.names,
            time.time(),
            sample.time,
            sample.stamp,
            [sample.values.get(name) for name in self.watch.names],
            trusted.value.tolist(),
            trusted.std.tolist(),
            "".join([quality[0] for quality in trusted.quality.tolist()]),
            withheld,
            news,
        )
        self.recent.append(step)
        self.store.add_step(step)
        self._arrived, self._changed, spent = time.monotonic(), True, time.perf_counter() - started
        self.counts.steps += 1
        self.counts.readings += len(sample.values)
        self.counts.step_seconds += spent
        self._spent += spent
        if sample.turn or self._spent > _REDONE:
            self._save()

    def _turn(self, sample: Sample) -> None:
        left, self._forked = self._forked, self.progress
        if sample.turn == "return" and left:
            self.progress = left
        self.store.remember("forked", pack(self._forked))
        if self.recent:
            what = "came back" if sample.turn == "return" else "jumped"
            span = f"from {self.recent[-1].stamp} to {sample.stamp}"
            self.events.note("flowmend", f"the readings' time {what}", span)

    def _is_stored(self, message: Message) -> bool:
        return any(
            message.values.items() <= dict(zip(step.names, step.readings, strict=True)).items()
            for step in self.store.step_at(message.time, self.intake.frames.skew)
        )

    def _save(self) -> None:
        self.store.remember("calibration_of_state", self.post.key)
        self.store.remember("state", pack((self.number, self.progress)))
        self._spent, self._saved = 0.0, self.number

    def _recover(self) -> None:
        """Go on from the saved state by taking the steps since then again."""
        store = self.store
        found = store.query("SELECT max(number) FROM steps")
        self.number = self.committed = sum(number or 0 for (number,) in found)
        latest = reversed(store.steps(self.number - _RECENT, _RECENT))
        self.recent.extendleft(takewhile(lambda step: step.names == self.watch.names, latest))
        if store.recall("calibration_of_state") == self.post.key:
            saved, self.progress = unpack(store.recall("state"))
            self._forked = unpack(store.recall("forked") or pack(None))
            self._redo(store.steps(saved, self.number - saved))
        elif self.number:
            self._warm()
        if intake := json.loads(store.recall("intake") or "{}"):
            self.intake.restore(intake, time.monotonic())
            for message in intake.get("overtakers", ()):
                self.overtakers.keep(Message(*message), time.monotonic())
            self._arrived = time.monotonic() - abs(time.time() - self.intake.wall)
        self.close()

    def _warm(self) -> None:
        """Let a new calibration see the latest readings, so that it knows which sensors lie."""
        self.events.note(
            "flowmend", "calibrated anew", "the plant, its sensors or flowmend changed"
        )
        self.store.remember("forked", pack(None))
        steps, started = self.store.steps(self.number - _WARMING, _WARMING), time.perf_counter()
        self._redo(steps[-_TRIAL:])
        each = (time.perf_counter() - started) / _TRIAL
        self.progress = self.watch.start()
        self._redo(steps[-max(int(_WARMING_SECONDS / each), _TRIAL) :])

    def _redo(self, steps: list[Step]) -> None:
        for step in steps:
            values = dict(zip(step.names, step.readings, strict=True))
            self.progress = self.watch.step(self.progress, step.time, values, step.withheld)[0]
