"""Gather messages into the samples that the guard steps on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from flowmend.service.messages import Message, Stamp

_MOST_OPEN = 200  # samples that wait for a tag


@dataclass
class Frame:
    start: float  # of its first reading
    time: float  # of its latest
    stamp: Stamp
    values: dict[str, float | None]
    sensed: bool  # false while it holds only commands that came on their own
    touched: float  # on the monotonic clock


@dataclass
class Frames:
    """A sample is whole when each tag has read, has gone on to a later time, or is overdue."""

    tags: frozenset[str]
    inputs: frozenset[str]
    steady: frozenset[str]  # those, and the tags that are sent only when they change
    skew: float  # the readings of one sample lie within this of the first
    shortest: float  # from one sample to the next
    open: list[Frame] = field(default_factory=list)
    last: Frame | None = None
    regular: set[str] = field(default_factory=set)  # in each of the last two samples
    heard: dict[str, float] = field(default_factory=dict)  # each name's latest time
    standing: dict[str, float | None] = field(default_factory=dict)  # values that stay
    split: bool = False  # whether samples have been seen to come in several messages

    def __post_init__(self) -> None:
        self.standing = dict.fromkeys(self.steady)

    @property
    def newest(self) -> Frame | None:
        return next((frame for frame in reversed(self.open) if frame.sensed), self.last)

    def add(self, message: Message, now: float) -> str | None:
        """Take a message in, or say which of the refusals keeps it out."""
        (time, _, values, form), last = message, self.last
        heard = max((self.heard.get(name, -math.inf) for name in values), default=-math.inf)
        stays = form == "change" or (form == "part" and self.steady.issuperset(values))
        if time == heard and form == "change":  # its status has changed, or it was asked for anew
            return self._stand(message)
        if time <= heard:
            return "late"
        if time - heard < self.shortest and not stays:
            return "too_frequent"
        frame = next((frame for frame in self.open if self._belongs(message, frame)), None)
        if frame is None and last:
            straggles = bool(values) and self._belongs(message, last)
            self.split |= straggles
            if straggles and stays:
                last.values |= values  # so that it will be waited for
            if straggles or time <= last.time:
                return self._stand(message) if stays else "late"
            if time - last.time < self.shortest:
                return self._stand(message) if stays else "too_frequent"
        self.split |= frame is not None or form != "row"
        self._join(message, frame, now)
        if stays:
            self.standing = dict.fromkeys(values) | self.standing
        return None

    def next(self, before: float) -> tuple[Frame, dict[str, float | None]] | None:
        """The oldest sample with all its values, if it is whole or was last touched `before`."""
        while self.open and (self.open[0].touched <= before or self._whole(self.open[0])):
            frame, last = self.open.pop(0), self.last
            self.standing |= {k: frame.values[k] for k in self.standing if k in frame.values}
            if frame.sensed and not (last and frame.time <= last.time):
                self.regular = frame.values.keys() & (last or frame).values.keys()
                self.last = frame
                return frame, self.standing | frame.values
        return None

    def lose(self, names: Iterable[str]) -> None:
        """These values stand no longer, since their changes would not be heard of."""
        for name in names:
            self.standing.pop(name, None)
            self.heard.pop(name, None)

    def forget(self) -> None:
        """Let any time come next."""
        self.last, self.heard = None, {}

    def saved(self) -> dict[str, Any]:
        keys = ("open", "last", "regular", "heard", "standing", "split")
        return {key: getattr(self, key) for key in keys}

    def restore(self, saved: dict[str, Any], now: float) -> None:
        self.open = [Frame(**frame | {"touched": now}) for frame in saved["open"]]
        self.last = saved["last"] and Frame(**saved["last"])
        self.regular, self.heard = set(saved["regular"]) & (self.tags | self.inputs), saved["heard"]
        self.standing |= {k: x for k, x in saved["standing"].items() if k in self.steady}
        self.split = saved["split"]

    def _join(self, message: Message, frame: Frame | None, now: float) -> None:
        time, stamp, values, form = message
        if frame is None:
            frame = Frame(time, time, stamp, {}, False, now)
            self.open.append(frame)
        senses = form == "row" or not self.inputs.issuperset(values)
        if senses and (time > frame.time or not frame.sensed):
            frame.time, frame.stamp, frame.sensed = time, stamp, True
        frame.values |= values
        frame.touched = now
        self.open.sort(key=lambda frame: frame.time)
        self.heard |= dict.fromkeys(values, time)

    def _stand(self, message: Message) -> str | None:
        """A value that is too late for its own sample holds for the next."""
        self.standing |= message.values
        self.heard |= dict.fromkeys(message.values, message.time)
        return None

    def _belongs(self, message: Message, frame: Frame) -> bool:
        gap = abs(message.time - frame.start)
        near = gap == 0 or (gap < self.skew and bool(message.values and frame.values))
        return near and frame.values.keys().isdisjoint(message.values)

    def _whole(self, frame: Frame) -> bool:
        if len(self.open) > _MOST_OPEN or (self.last and not self.split):
            return True
        known = {name for name, value in self.standing.items() if value is not None}
        usual = self.regular if self.last else (self.tags | self.inputs) - known
        awaited = usual | self.tags.difference(self.standing) if len(self.open) == 1 else usual
        missing = awaited - frame.values.keys()
        return all(self.heard.get(name, -math.inf) > frame.time for name in missing)
