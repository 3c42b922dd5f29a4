"""Let stragglers fill a gap in the times before the messages beyond it are taken.

A sender that publishes while it reconnects, as paho does, sends its newest messages ahead of
those that it has queued. A message that follows the stream with no gap is never kept waiting.
"""

from bisect import insort
from dataclasses import dataclass, field

from flowmend.service.intake import Intake, room_for
from flowmend.service.messages import Message

_GAP = 1.5  # times the longest recent step
_MOST_QUEUED = 100_000  # steps; a longer gap is another clock
_SHORTEST, _LONGEST = 0.1, 1.0  # seconds of waiting, which between these is as long as the gap
_RENEWAL = 0.8  # of the time that stragglers make up; under 1, so that a live stream uses it up


@dataclass
class Overtakers:
    intake: Intake
    waiting: list[Message] = field(default_factory=list)  # in order of time
    _since: float = 0.0  # on the monotonic clock
    _patience: float = 0.0
    _passed: bool = False  # whether the stream has gone on since the last of them came

    def offer(self, message: Message, now: float) -> None:
        skew = self.intake.frames.skew
        self._catch_up(message.time - skew, now)
        if self._is_ahead(message):
            return self.keep(message, now)
        before = self._gap(message)
        self.intake.offer(message, now)
        if self.waiting and (made_up := before - self._gap(message)) > 0:
            self._since, self._passed = min(self._since + _RENEWAL * made_up, now), True
        return self._catch_up(message.time + skew, now)

    def keep(self, message: Message, now: float) -> None:
        if not self.waiting:
            self._since, self._patience = now, min(max(self._gap(message), _SHORTEST), _LONGEST)
        insort(self.waiting, message, key=lambda kept: kept.time)
        self._passed = False
        if len(self.waiting) > room_for(message):
            self._give_up(now)

    def tick(self, now: float) -> None:
        if self.waiting and now - self._since >= self._patience:
            self._give_up(now)
        self.intake.tick(now)

    def postpone(self, now: float) -> None:
        self._since = now
        self.intake.postpone(now)

    def _gap(self, message: Message) -> float:
        newest = self.intake.frames.newest
        return message.time - newest.time if newest else 0.0

    def _is_ahead(self, message: Message) -> bool:
        if (gap := self._gap(message)) <= 0:
            return False
        usual = self.intake.spacing
        return _GAP * max([usual, *self.intake.gaps]) < gap < _MOST_QUEUED * usual

    def _catch_up(self, until: float, now: float) -> None:
        """Take those that the stream has reached."""
        while self.waiting and self.waiting[0].time <= until:
            if self._is_ahead(self.waiting[0]):
                return
            self.intake.offer(self.waiting.pop(0), now)

    def _give_up(self, now: float) -> None:
        waiting, self.waiting = self.waiting, []
        for message in waiting:
            self.intake.offer(message, now)
        if self._passed:  # what is still far ahead is then on a clock of its own
            self.intake.let_go(len(self.intake.held))
