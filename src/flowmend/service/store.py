"""The SQLite file that holds the readings, the results, the events and the guard's state.

Writes gather in memory until `commit`. If the disk refuses them they stay there, up to a limit.
"""

import json
import logging
import sqlite3
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from flowmend.errors import InputError
from flowmend.files import make_folder
from flowmend.service.messages import Message, Stamp

FORMAT_VERSION = 1
_APPLICATION = 0x464C4D44
_MOST_UNSAVED = 500_000  # readings
_TRIMMED = 20_000  # readings at a time
_MOST_REFUSED = 100_000  # readings
# A store may lack this table until it is needed.
_REFUSED = """CREATE TABLE IF NOT EXISTS refused (
    number INTEGER PRIMARY KEY, wall REAL, reason TEXT, time, readings TEXT
)"""
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE memory (key TEXT PRIMARY KEY, value);
CREATE TABLE layouts (id INTEGER PRIMARY KEY, names TEXT);
CREATE TABLE steps (
    number INTEGER PRIMARY KEY, layout INTEGER, wall REAL, seconds REAL, time,
    readings TEXT, "values" TEXT, stds TEXT, qualities TEXT, withheld TEXT, events TEXT
);
CREATE INDEX steps_by_time ON steps (seconds);
CREATE TABLE events (
    number INTEGER PRIMARY KEY, wall REAL, raised, start, "end", tags TEXT, kind TEXT,
    verdict TEXT, evidence TEXT, acknowledged TEXT
);
CREATE TABLE journal (wall REAL, who TEXT, action TEXT, subject TEXT, note TEXT);
{_REFUSED};
CREATE VIEW trusted AS SELECT
    number AS step, time, tag.value AS tag,
    json_extract(readings, tag.fullkey) AS reading,
    json_extract("values", tag.fullkey) AS value,
    json_extract(stds, tag.fullkey) AS std,
    CASE substr(qualities, tag.key + 1, 1) WHEN 'm' THEN 'measured' WHEN 's' THEN 'substituted'
        ELSE 'unavailable' END AS quality
FROM steps CROSS JOIN layouts ON layouts.id = layout CROSS JOIN json_each(names) AS tag
WHERE tag.key < length(qualities);
COMMIT;
"""
QUALITIES = {"m": "measured", "s": "substituted", "u": "unavailable"}
log = logging.getLogger("flowmend")


class Step(NamedTuple):
    number: int
    names: tuple[str, ...]  # the tags, and then the inputs' columns
    wall: float  # when it was taken, in seconds since 1970
    time: float
    stamp: Stamp
    readings: list[float | None]  # over the names
    values: list[float]  # over the tags
    stds: list[float]
    qualities: str  # a letter a tag
    withheld: list[str]  # tags that were out of service
    events: list[dict[str, Any]]  # those that it raised, changed or closed

    def rows(self) -> list[dict[str, Any]]:
        """As in trusted.csv."""
        cells = zip(self.names, self.readings, self.values, self.stds, self.qualities, strict=False)
        return [
            {
                "time": self.stamp,
                "tag": tag,
                "reading": reading,
                "value": value,
                "std": std,
                "quality": QUALITIES[letter],
            }
            for tag, reading, value, std, letter in cells
        ]


def text(item: Any) -> str:
    return to_json(item, inf_nan_mode="null").decode()


class Store:
    def __init__(self, path: Path, keep_days: float, max_megabytes: float) -> None:
        self.path, self._keep, self._most = path, keep_days * 86400, max_megabytes * 1e6
        self.problem: str | None = None  # why the last commit failed
        self.dropped = 0  # steps that could be neither stored nor kept in memory
        self._steps: deque[Step] = deque()
        self._refused: deque[tuple] = deque()
        self._most_refused = _MOST_REFUSED  # messages
        self._rows: dict[tuple[str, Any], tuple] = {}  # by table and key
        self._ready, self._retry = False, 0.0
        make_folder(path.parent)
        try:
            self._lock = sqlite3.connect(f"{path}-lock", timeout=1, isolation_level=None)
            self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            self._open()
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                remedy = (
                    "Another flowmend is using it. Stop that one, or give another [store] path."
                )
            else:
                remedy = "Give another [store] path, or move this file away to start anew."
            raise InputError(f"{path}: cannot be used as a store ({error}). {remedy}") from None
        self._layouts = {i: tuple(json.loads(n)) for i, n in self.query("SELECT * FROM layouts")}

    def _open(self) -> None:
        # A disk that is full has no room for the index that readers share.
        for locking in ("NORMAL", "EXCLUSIVE"):
            self._db = sqlite3.connect(self.path, timeout=0.2, isolation_level=None)
            try:
                found = self._db.execute(f"PRAGMA locking_mode = {locking}").execute(
                    "SELECT *, (SELECT count(*) FROM sqlite_master) "
                    "FROM pragma_application_id, pragma_user_version"
                )
                application, version, self._ready = found.fetchone()
                break
            except sqlite3.OperationalError:
                self._db.close()
                if locking == "EXCLUSIVE":
                    raise
        if self._ready and (application, version) != (_APPLICATION, FORMAT_VERSION):
            self.close()
            what = f"has format version {version}" if application == _APPLICATION else "is not one"
            raise InputError(
                f"{self.path}: this flowmend reads stores of format version {FORMAT_VERSION}, and "
                f"this {what}. Give another [store] path, or use the program that wrote it."
            )
        self._db.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16000000")

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()
        self._lock.close()

    def query(self, sql: str, *arguments: Any) -> list[tuple]:
        try:
            return self._db.execute(sql, arguments).fetchall() if self._ready else []
        except sqlite3.Error as error:
            self._fail(error)
            return []

    def recall(self, key: str) -> Any:
        return next((v for (v,) in self.query("SELECT value FROM memory WHERE key = ?", key)), None)

    def remember(self, key: str, value: str | bytes) -> None:
        self._rows["memory", key] = key, value

    def add_step(self, step: Step) -> None:
        self._steps.append(step)
        if len(self._steps) * len(step.names) > _MOST_UNSAVED:
            self._steps.popleft()
            self.dropped += 1

    def add_refused(self, reason: str, message: Message, names: int) -> None:
        """Keep it among the latest, for a plant with so many names."""
        self._most_refused = _MOST_REFUSED // names
        self._refused.append((time.time(), reason, storable(message.stamp), text(message.values)))
        if len(self._refused) > self._most_refused:
            self._refused.popleft()

    def put(self, table: str, key: Any, *row: Any) -> None:
        self._rows[table, key] = row

    def unsaved(self, table: str) -> list[tuple]:
        return [row for (name, _), row in self._rows.items() if name == table]

    def commit(self) -> None:
        if not (self._steps or self._rows or self._refused) or time.monotonic() < self._retry:
            return None
        try:
            if not self._ready:
                self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
                self._ready = True
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany(f"REPLACE INTO steps VALUES (?{', ?' * 10})", self._packed())
            for (table, _), row in self._rows.items():
                self._db.execute(f"REPLACE INTO {table} VALUES (?{', ?' * (len(row) - 1)})", row)
            if self._refused:
                self._write_refused()
            self._db.execute("COMMIT")
        except sqlite3.Error as error:
            return self._fail(error)
        if self.problem:
            log.warning("The store can be written again. %d steps are missing.", self.dropped)
        self.problem = None
        self._steps.clear()
        self._refused.clear()
        return self._rows.clear()

    def steps(self, after: int, limit: int) -> list[Step]:
        """Those that follow a step's number."""
        found = self._read("number > ? ORDER BY number LIMIT ?", after, limit)
        return (found + [step for step in self._steps if step.number > after])[:limit]

    def step_at(self, moment: float, skew: float) -> list[Step]:
        """The steps that a reading of this time may have gone into."""
        low, high = moment, moment + 2 * skew
        found = self._read("seconds BETWEEN ? AND ? LIMIT 20", low, high)
        return found + [step for step in self._steps if low <= step.time <= high]

    @property
    def size(self) -> int:
        pages = self.query(
            "SELECT * FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        return sum((count - free) * size for count, free, size in pages)

    def trim(self, needed: int, unpublished: int) -> None:
        """Delete some of what is too old or too much, but no step after the number `needed`.
        Steps after `unpublished` go only for lack of room."""
        if self.problem or not self._ready:
            return
        old, full = time.time() - self._keep, self.size > self._most
        most = _TRIMMED // max(map(len, self._layouts.values()), default=1)
        try:
            for first, wall in self.query("SELECT number, wall FROM steps ORDER BY number LIMIT 1"):
                last = min(first + most, needed, needed if full else unpublished)
                if full or wall < old:
                    sql = "DELETE FROM steps WHERE number <= ? AND (? OR wall < ?)"
                    self._db.execute(sql, (last, full, old))
            for table, ended in (("events", '"end" IS NOT NULL'), ("journal", "1")):
                first = f"SELECT rowid FROM {table} WHERE {ended} ORDER BY rowid LIMIT 100"
                self._db.execute(
                    f"DELETE FROM {table} WHERE rowid IN ({first}) AND wall < ?", [old]
                )
        except sqlite3.Error as error:
            self._fail(error)

    def _fail(self, error: sqlite3.Error) -> None:
        with suppress(sqlite3.Error):
            self._db.rollback()
        if not self.problem:
            log.error("Cannot store in %s (%s). The guard goes on.", self.path, error)
        self.problem, self._retry = f"cannot store: {error}", time.monotonic() + 1

    def _write_refused(self) -> None:
        self._db.execute(_REFUSED)
        self._db.executemany("INSERT INTO refused VALUES (NULL, ?, ?, ?, ?)", self._refused)
        self._db.execute(
            "DELETE FROM refused WHERE number <= last_insert_rowid() - ?", [self._most_refused]
        )

    def _packed(self) -> Iterator[tuple]:
        ids = {names: number for number, names in self._layouts.items()}
        for s in self._steps:
            if s.names not in ids:
                new = ids[s.names] = len(ids) + 1
                self._layouts[new] = s.names
                self.put("layouts", new, new, text(s.names))
            arrays = map(text, (s.readings, s.values, s.stds))
            rare = (text(x) if x else None for x in (s.withheld, s.events))
            yield (
                s.number,
                ids[s.names],
                s.wall,
                s.time,
                storable(s.stamp),
                *arrays,
                s.qualities,
                *rare,
            )

    def _read(self, where: str, *arguments: Any) -> list[Step]:
        steps = []
        for row in self.query(f"SELECT * FROM steps WHERE {where}", *arguments):
            number, layout, wall, moment, stamp, *arrays, qualities, withheld, events = row
            readings, values, stds = map(json.loads, arrays)
            rare = json.loads(withheld or "[]"), json.loads(events or "[]")
            names = self._layouts[layout]
            steps.append(
                Step(number, names, wall, moment, stamp, readings, values, stds, qualities, *rare)
            )
        return steps


def storable(stamp: Stamp | None) -> Stamp | None:
    return float(stamp) if isinstance(stamp, int) and abs(stamp) >= 2**63 else stamp
