"""The guard's events under numbers that last, and the journal of what operators did."""

import json
import time
from collections.abc import Callable, Collection, Iterable
from typing import Any

from flowmend.guarding import Event
from flowmend.service.messages import Stamp
from flowmend.service.store import Store, storable, text

Row = dict[str, Any]  # as in events.csv, with a number
_COLUMNS = ("raised", "start", "end", "tags", "kind", "verdict", "evidence")
_JOURNAL = ("at", "who", "action", "subject", "note")


class Events:
    """A guard numbers its events from one, so after a new calibration its numbers come again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.count, opened = json.loads(store.recall("events") or "[0, {}]")
        self.open: dict[str, Row] = opened  # by the guard's own name for each

    def report(
        self, events: Iterable[Event], stamp: Callable[[float], Stamp], withheld: Collection[str]
    ) -> list[Row]:
        """Record events, and give the rows of those that are news."""
        news = []
        for event in events:
            key, tags = _key(event), " ".join(event.tags)
            old = self.open.pop(key, None)
            self.count += old is None
            row = {
                "number": old["number"] if old else self.count,
                "raised": old["raised"] if old else stamp(event.raised),
                "start": stamp(event.start),
                "end": None if event.end is None else stamp(event.end),
                "tags": tags,
                "kind": event.kind,
                "verdict": event.verdict,
                "evidence": event.evidence,
            }
            meant = old and (old["kind"], old["tags"]) == ("out_of_service", tags)
            if event.kind == "dropout" and (meant or set(event.tags) <= set(withheld)):
                row |= {"kind": "out_of_service", "verdict": "undetermined"}
                row["evidence"] = f"An operator took {tags} out of service."
            if event.end is None:
                self.open[key] = row
            if row != old:
                news.append(self._kept(row))
        return news

    def has(self, event: Event) -> bool:
        return _key(event) in self.open

    def close_all_but(self, events: Iterable[Event], end: Stamp) -> list[Row]:
        """Close the events of a state that has been left."""
        left = sorted(self.open.keys() - set(map(_key, events)))
        return [self._kept(self.open.pop(key) | {"end": end}) for key in left]

    def acknowledge(self, number: int, who: str, note: str) -> bool:
        """False if there is no such event."""
        found = self._rows("WHERE number = ?", number)
        if number in found:
            self._store.put("events", number, *found[number][:-1], who)
            self.note(who, "acknowledged", f"event {number}", note)
        return number in found

    def note(self, who: str, action: str, subject: str, note: str = "") -> None:
        key = len(self._store.unsaved("journal"))
        self._store.put("journal", key, time.time(), who, action, subject, note)

    def latest(self, limit: int, before: int) -> list[Row]:
        """The newest first, but the open ones before all."""
        rows = self._rows("WHERE number < ? ORDER BY number DESC LIMIT ?", before, limit)
        rows |= self._rows("WHERE number IN (SELECT value FROM json_each(?))", text(self._numbers))
        listed = [
            {
                "number": number,
                **dict(zip(_COLUMNS, row[2:], strict=False)),
                "acknowledged_by": row[-1],
            }
            for number, row in rows.items()
            if number < before
        ]
        return sorted(listed, key=lambda row: (row["end"] is not None, -row["number"]))[:limit]

    def journal(self, limit: int) -> list[Row]:
        rows = self._store.query("SELECT * FROM journal ORDER BY rowid DESC LIMIT ?", limit)
        rows = (self._store.unsaved("journal")[::-1] + rows)[:limit]
        return [dict(zip(_JOURNAL, row, strict=True)) for row in rows]

    @property
    def _numbers(self) -> list[int]:
        return [row["number"] for row in self.open.values()]

    def _rows(self, where: str, *arguments: Any) -> dict[int, tuple]:
        stored = self._store.query(f"SELECT * FROM events {where}", *arguments)
        return {row[0]: row for row in stored + self._store.unsaved("events")}

    def _kept(self, row: Row) -> Row:
        """An acknowledgement lapses when the verdict or the tags change."""
        number = row["number"]
        old = self._rows("WHERE number = ?", number).get(number)
        seen = old[-1] if old and (old[5], old[7]) == (row["tags"], row["verdict"]) else None
        cells = (storable(row[column]) for column in _COLUMNS)
        self._store.put("events", number, number, time.time(), *cells, seen)
        self._store.remember("events", text([self.count, self.open]))
        return row


def _key(event: Event) -> str:
    return f"{event.number} {float(event.raised)!r}"
