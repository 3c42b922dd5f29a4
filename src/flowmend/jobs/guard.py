"""Run the guard over a file of readings, or audit its sensors."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from flowmend.errors import InputError
from flowmend.files import PathLike, make_folder, write_text
from flowmend.guarding import Event, Guard, observability
from flowmend.jobs.progress import showing_progress
from flowmend.plants.build import build_site
from flowmend.readings import write_table
from flowmend.readings.wide import Wide

if TYPE_CHECKING:
    import pandas as pd

_EVENT_COLUMNS = ["raised", "start", "end", "tags", "kind", "verdict", "evidence"]
_MOST_LISTED = 10  # events in the summary


@dataclass(frozen=True)
class Guarded:
    """What was asked for; the rest is None."""

    trusted: "pd.DataFrame | None"
    events: "pd.DataFrame | None"
    audit: dict[str, Any] | None

    def __str__(self) -> str:
        lines = _on_audit(self.audit) if self.audit else []
        if self.trusted is not None and self.events is not None:
            lines += _on_replay(self.trusted, self.events)
        return "\n".join(lines)


def guard(
    config: PathLike | Mapping[str, Any],
    replay: Any = None,
    out: PathLike | None = None,
    audit: bool = False,
    *,
    progress: bool = False,
) -> Guarded:
    """Check sensors against a fitted flow and each other, and stand in for those that lie.

    Args:
        config: guard.toml, or the same keys in a mapping.
        replay: readings to run through the guard: a wide file or a DataFrame.
        out: a folder for trusted.csv and events.csv, and for audit.json.
        audit: whether to tell which sensors can be replaced, and which lies would go unseen.
        progress: whether to show progress on standard error.
    """
    if replay is None and not audit:
        raise InputError("There is nothing to do. Give --replay readings.csv, or --audit.")
    folder = None if out is None else make_folder(out)
    trusted = events = found = None
    with showing_progress(progress) as advance, threadpool_limits(1):
        advance(0, "Calibrating on the history")
        site = build_site(config)
        if replay is not None:
            trusted, events = _replayed(site.guard, site.read(replay), advance)
        if audit:
            found = observability.audit(site.guard)
    if folder and trusted is not None and events is not None:
        write_table(trusted, folder / "trusted.csv")
        write_table(events, folder / "events.csv")
    if folder and found:
        write_text(folder / "audit.json", json.dumps(found, indent=2) + "\n")
    return Guarded(trusted, events, found)


def _replayed(
    guard: Guard, wide: Wide, advance: Callable[[float, str], None]
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    import pandas as pd

    rows, count = len(wide.times), len(guard.tags)
    values, stds = np.empty((2, rows, count))
    qualities, state = np.empty((rows, count), object), guard.start()
    words = {word: word for word in ("measured", "substituted", "unavailable")}  # held once each
    events: dict[int, Event] = {}
    for row, (time, cells) in enumerate(zip(wide.times, wide.values, strict=True)):
        if row % max(rows // 10, 5000) == 0:
            advance(0.1 + 0.9 * row / rows, "Replaying")
        state, trusted, news = guard.step(state, time, cells[:count], cells[count:])
        values[row], stds[row] = trusted.value, trusted.std
        qualities[row] = [words[word] for word in trusted.quality.tolist()]
        events |= {event.number: event for event in news}
    events |= {case.event.number: case.event for case in state.cases}  # with the latest evidence

    def stamp(time: float | None) -> Any:
        return None if time is None else wide.stamps[np.searchsorted(wide.times, time)].item()

    table = {
        "time": wide.stamps.repeat(count),
        "tag": np.tile(np.array(guard.tags, object), rows),
        "reading": wide.values[:, :count].ravel(),
        "value": values.ravel(),
        "std": stds.ravel(),
        "quality": qualities.ravel(),
    }
    listed = [
        (*map(stamp, (e.raised, e.start, e.end)), " ".join(e.tags), e.kind, e.verdict, e.evidence)
        for e in events.values()
    ]
    return pd.DataFrame(table), pd.DataFrame(listed, columns=_EVENT_COLUMNS, dtype=object)


def _on_replay(trusted: "pd.DataFrame", events: "pd.DataFrame") -> list[str]:
    counts = ", ".join(f"{n:,} {name}" for name, n in trusted["quality"].value_counts().items())
    lines = [f"Values: {counts}. Events: {len(events):,}."]
    for event in events.head(_MOST_LISTED).itertuples():
        lines.append(f"{event.raised}: {event.kind}, {event.verdict}. {event.evidence}")
    return lines + ["More are in events.csv."] * (len(events) > _MOST_LISTED)


def _on_audit(audit: dict[str, Any]) -> list[str]:
    def number(value: float | None, otherwise: str) -> str:
        return otherwise if value is None else f"{value:.3g}"

    ever, width = f">{audit['reach']:.2g}", max(3, *map(len, audit["sensors"]))
    heads = [
        "replaceable",
        "noise",
        "stand-in",
        "tolerance",
        "lasts",
        "all lost",
        "rank",
        "condition",
    ]
    rows = {"tag": heads} | {
        tag: [
            "yes" if found["replaceable"] else "no",
            *(f"{found[key]:.3g}" for key in ("noise", "std", "tolerance")),
            *(number(found[key], ever) for key in ("lasts", "lasts_with_all_lost")),
            f"{found['rank']}/{audit['states']}",
            number(found["condition"], "infinite"),
        ]
        for tag, found in audit["sensors"].items()
    }
    lines = [
        f"With every sensor, the rank is {audit['rank']} of {audit['states']} and the condition "
        f"number {number(audit['condition'], 'infinite')}. With one sensor lost:",
        *(f"{tag:{width}}" + "".join(f"{c:>12}" for c in cells) for tag, cells in rows.items()),
    ]
    for unseen in audit["unseen"]:
        why = "they outvote the rest" if unseen["outvotes"] else "no other sensor would object"
        lines.append(
            f"Falsified as in a change of {unseen['change']}, this smallest set can go unseen, "
            f"since {why}: {' '.join(unseen['tags'])}."
        )
    return lines
