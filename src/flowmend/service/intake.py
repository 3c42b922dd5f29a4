"""Keep the samples in order, whatever the plant's clocks do.

A message that is behind the stream, or far ahead of it, is held. It is refused when the stream goes
on, and believed when the stream has moved to its clock.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any, Literal, NamedTuple

from flowmend.service.frames import Frames
from flowmend.service.messages import Message, Stamp

_USUAL_GAP = 3.5  # intervals, beyond which a time is ahead
_SHORT_GAP = 100  # intervals that one reading can vouch for
_FEW, _MANY = 3, 10  # samples on another clock
_LASTING = 5.0  # seconds for which readings must keep coming from a clock that went back
_RETURNING = 3.0  # seconds by which a sender may find the broker again later than the guard
_MOST_HELD = 2000  # messages
_MOST_HELD_VALUES = 20_000
_DAY = 86400

Turn = Literal["", "jump", "return"]


class Sample(NamedTuple):
    time: float
    stamp: Stamp
    values: dict[str, float | None]
    turn: Turn  # whether the clock has jumped, or has come back from a jump


def room_for(message: Message) -> int:
    """How many messages of this size may be held."""
    return min(_MOST_HELD, _MOST_HELD_VALUES // (len(message.values) + 1))


@dataclass
class Intake:
    frames: Frames
    interval: float  # of the history
    end: float  # of the history
    step: Callable[[Sample], None]
    refuse: Callable[[str, Message], None]
    is_stored: Callable[[Message], bool]
    patience: float | None = None  # for the rest of a sample; by default it follows the pace
    held: list[Message] = field(default_factory=list)
    fork: float | None = None  # the last time before the latest jump
    since: int = 0  # samples since then
    wall: float = 0.0  # when the last sample was taken, in seconds since 1970
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=5))  # between samples' times
    pauses: deque[float] = field(default_factory=lambda: deque(maxlen=5))  # and their arrivals
    _held_at: float = 0.0
    _held_samples: int = 0
    _turn: Turn = ""

    @property
    def spacing(self) -> float:
        return median_low(self.gaps) if len(self.gaps) >= _FEW else self.interval

    @property
    def due(self) -> float:
        """The time that the next sample should have."""
        newest = self.frames.newest
        return newest.time + self.spacing * (not self.frames.open) if newest else 0.0

    @property
    def pace(self) -> float:
        """The seconds of the wall clock from one sample to the next."""
        newest = self.frames.newest
        if newest and abs(newest.time - time.time()) < _DAY:  # a backlog does not mislead this
            return self.spacing
        return median_low(self.pauses) if len(self.pauses) >= _FEW else 0.0

    @property
    def wait(self) -> float:
        return self.patience or min(max(self.pace / 2, 0.5), 30.0)

    def offer(self, message: Message, now: float) -> None:
        fault = "future" if message.time > self._latest() else self.frames.add(message, now)
        if fault == "late" and (self.is_stored(message) or self._is_open(message)):
            fault = "repeated"
        if fault in ("late", "future"):
            self._hold(message, now)
        elif fault:
            self.refuse(fault, message)
        else:
            self.let_go(len(self.held))
            if message.form != "change":  # those come in batches, which the next tick follows
                self._drain(-math.inf)

    def tick(self, now: float) -> None:
        """Go on without what is overdue."""
        if self.held and not self._is_behind(self.held[0]) and now - self._held_at >= self.wait:
            newest = self.frames.newest
            short = newest and self.held[0].time - newest.time < _SHORT_GAP * self._unit
            if short or self._held_samples >= _FEW:
                self._believe(now, "jump")
        self._drain(now - self.wait)

    def postpone(self, now: float) -> None:
        """Nothing is overdue that had no way to arrive."""
        self._held_at = now
        for frame in self.frames.open:
            frame.touched = now + _RETURNING

    def let_go(self, count: int) -> None:
        """Refuse the first so many of those held."""
        for message in self.held[: max(count, 0)]:
            self.refuse("late" if self._is_behind(message) else "future", message)
        del self.held[: max(count, 0)]

    def saved(self) -> dict[str, Any]:
        plain = {key: getattr(self, key) for key in ("held", "fork", "since", "wall")}
        return plain | {"pace": [list(self.gaps), list(self.pauses)], "frames": self.frames.saved()}

    def restore(self, saved: dict[str, Any], now: float) -> None:
        self.frames.restore(saved["frames"], now)
        self.fork, self.since, self.wall = saved["fork"], saved["since"], saved["wall"]
        self.gaps.extend(saved["pace"][0])
        self.pauses.extend(saved["pace"][1])
        for message in saved["held"]:
            self._hold(Message(*message), now)

    @property
    def _unit(self) -> float:
        return max(self.spacing, self.interval)

    def _latest(self) -> float:
        """The furthest time that needs no other reading to vouch for it."""
        newest, now = self.frames.newest, time.time()
        if newest is None:
            return max(self.end + _SHORT_GAP * self.interval, now + _DAY)
        outage = 1.1 * max(now - self.wall, 0) if self.wall else 0
        return newest.time + _USUAL_GAP * self._unit + outage

    def _is_behind(self, message: Message) -> bool:
        newest = self.frames.newest
        return newest is not None and message.time <= newest.time + self.frames.skew

    def _is_open(self, message: Message) -> bool:
        return any(message.values.items() <= f.values.items() for f in self.frames.open)

    def _hold(self, message: Message, now: float) -> None:
        if message in self.held:
            return self.refuse("repeated", message)
        gap = message.time - self.held[-1].time if self.held else math.inf
        if not -self.frames.skew <= gap <= 10 * _SHORT_GAP * self._unit or (
            self._is_behind(message) != self._is_behind(self.held[0])
        ):
            self.let_go(len(self.held))
            self._held_at, self._held_samples = now, 0
        self._held_samples += not self.held or gap > self.frames.skew
        self.held.append(message)
        self.let_go(len(self.held) - room_for(message))
        return self._weigh(now)

    def _weigh(self, now: float) -> None:
        """Believe what is held, if there is enough of it."""
        count, first, lasted = self._held_samples, self.held[0].time, now - self._held_at
        if self.fork == -math.inf:  # the very first samples may have been the wrong ones
            resumes = self.since < _MANY
        else:
            resumes = self.fork is not None and 0 < first - self.fork < _SHORT_GAP * self._unit
        if not self._is_behind(self.held[0]):
            if count >= _MANY:
                back = resumes and self.fork != -math.inf and self.since < _SHORT_GAP
                self._believe(now, "return" if back else "jump")
            return
        # A jump is undone when more samples go on from before it than have come since.
        is_enough = lasted >= _LASTING or (resumes and count > self.since)
        if is_enough and count >= _FEW and not self._is_backlog(lasted):
            self._believe(now, "return" if resumes else "jump")

    def _is_backlog(self, lasted: float) -> bool:
        """Whether old readings are being sent in haste, behind a stream whose clock is right."""
        last, slack = self.frames.last, _USUAL_GAP * self._unit
        is_right = last is not None and abs(last.time - self.wall) < slack + _LASTING
        return is_right and self.held[-1].time - self.held[0].time > 2 * lasted + self._unit

    def _believe(self, now: float, turn: Turn) -> None:
        held, self.held = self.held, []
        self._drain(math.inf)
        last = self.frames.last
        self._turn, self.fork, self.since = turn, last.time if last else -math.inf, 0
        if last and held[0].time <= last.time + self.frames.skew:
            self.frames.forget()
        for message in held:
            if fault := self.frames.add(message, now):
                self.refuse(fault, message)
            self._drain(-math.inf)

    def _drain(self, before: float) -> None:
        while self.frames.open:
            last, whole = self.frames.last, self.frames.next(before)
            if whole is None:
                return
            (frame, values), now, turn = whole, time.time(), self._turn
            if not (turn or last):
                turn, self.fork, self.since = "jump", -math.inf, 0
            if last:
                self.gaps.append(frame.time - last.time)
                self.pauses.append(now - self.wall)
            self._turn, self.wall, self.since = "", now, self.since + 1
            self.step(Sample(frame.time, frame.stamp, values, turn))
