"""Run the guard over a file of readings, audit its sensors, or draft its guard.toml."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from flowmend.errors import InputError
from flowmend.files import PathLike
from flowmend.guarding import Event, observability
from flowmend.jobs.folder import Folder
from flowmend.jobs.progress import showing_progress
from flowmend.plants.build import Site, build_site
from flowmend.plants.config import Config, load_config
from flowmend.plants.drafting import Draft, draft
from flowmend.plants.sketch import sketch
from flowmend.readings import write_table
from flowmend.readings.historian.settings import Historian
from flowmend.readings.wide import Wide
from flowmend.report.guard import Replay, guard_report
from flowmend.report.guard.replay import QUALITIES, Spell

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 10  # events in the summary


@dataclass(frozen=True)
class Guarded:
    """What was asked for; the rest is None."""

    trusted: "pd.DataFrame | None" = None
    events: "pd.DataFrame | None" = None
    audit: dict[str, Any] | None = None
    draft: Draft | None = None
    notes: tuple[str, ...] = ()  # on how the files were read, and on what was written

    def __str__(self) -> str:
        lines = _on_audit(self.audit) if self.audit else []
        if self.trusted is not None and self.events is not None:
            lines += _on_replay(self.trusted, self.events)
        return str(self.draft or "\n".join([*lines, *self.notes]))


def guard(
    config: PathLike | Mapping[str, Any] | None = None,
    replay: Any = None,
    out: PathLike | None = None,
    audit: bool = False,
    *,
    init: PathLike | None = None,
    history: PathLike | Sequence[PathLike] = (),
    example: PathLike | None = None,
    day_first: bool | None = None,
    time_zone: str | None = None,
    report: bool = True,
    progress: bool = False,
) -> Guarded:
    """Check sensors against a model and each other, and stand in for those that lie.

    Args:
        config: guard.toml, or the same keys in a mapping.
        replay: readings to run through the guard: a file, a glob, a DataFrame or a list of those.
        out: a folder for trusted.csv, events.csv and report.html, audit.json or guard.toml.
        audit: whether to tell which sensors can be replaced, and which lies would go unseen.
        init: an EPANET model for which to draft guard.toml, in place of all that.
        history: with `init`, the files of normal operation whose tags are to be matched.
        example: a folder for a small town's model and simulated exports, in place of all that.
        day_first: whether 01/02/2024 is in February. It overrides guard.toml.
        time_zone: of times that have none, as in "Europe/Rome". It overrides guard.toml.
        report: whether to write report.html for a replay.
        progress: whether to show progress on standard error.
    """
    if sum(map(bool, [init, example, config is not None or replay is not None or audit])) > 1:
        raise InputError("--init, --example and a run of guard.toml are separate steps. Give one.")
    flags = {"day_first": day_first, "time_zone": time_zone}
    historian = {key: value for key, value in flags.items() if value is not None}
    if example:
        from flowmend.studies.network.example import write_example

        return Guarded(notes=tuple(f"Wrote {path}." for path in write_example(Path(example))))
    if init:
        return Guarded(draft=_drafted(init, history, Path(out or ""), historian))
    if config is None:
        raise InputError("Give guard.toml, or draft one with --init town.inp history.csv.")
    if replay is None and not audit:
        raise InputError("There is nothing to do. Give --replay readings.csv, or --audit.")

    told = _overridden(load_config(config), historian)
    folder = Folder.made(out, "guard", [replay, told.located(told.table.plant.history)])
    with showing_progress(progress) as advance, threadpool_limits(1):
        advance(0, "Calibrating on the history")
        site = build_site(told)
        result = Guarded(audit=observability.audit(site.guard) if audit else None)
        if folder and result.audit:
            folder.write("audit.json", json.dumps(result.audit, indent=2) + "\n")
        if replay is None:
            return result
        replayed = _replayed(site, site.read(replay), advance)
        trusted, events = _tables(replayed)
        if folder:
            write_table(trusted, folder.place("trusted.csv"))
            write_table(events, folder.place("events.csv"))
            page = guard_report(replayed, asdict(sketch(site.config))) if report else None
            folder.write("report.html", page)
    return replace(result, trusted=trusted, events=events, notes=replayed.notes)


def _drafted(model: PathLike, history: Any, out: Path, historian: dict[str, Any]) -> Draft:
    files = [history] if isinstance(history, str | os.PathLike) else list(history)
    if not files:
        raise InputError(f"--init needs a history too, as in: --init {model} history.csv")
    return draft(model, files, out if out.suffix == ".toml" else out / "guard.toml", historian)


def _overridden(config: Config, historian: dict[str, Any]) -> Config:
    Historian.of(config.table.historian, config.name)
    update = {"historian": {**(config.table.historian or {}), **historian}}
    return replace(config, table=config.table.model_copy(update=update))


def _replayed(site: Site, wide: Wide, advance: Callable[[float, str], None]) -> Replay:
    guard = site.guard
    rows, count = len(wide.times), len(guard.tags)
    values, stds = np.empty((2, rows, count))
    qualities, state = np.empty((rows, count), np.uint8), guard.start()
    codes = {word: code for code, word in enumerate(QUALITIES)}
    events: dict[int, Event] = {}
    for row, (time, cells) in enumerate(zip(wide.times, wide.values, strict=True)):
        if row % max(rows // 10, 5000) == 0:
            advance(0.1 + 0.9 * row / rows, "Replaying")
        state, trusted, news = guard.step(state, time, cells[:count], cells[count:])
        values[row], stds[row] = trusted.value, trusted.std
        qualities[row] = [codes[word] for word in trusted.quality.tolist()]
        events |= {event.number: event for event in news}
    events |= {case.event.number: case.event for case in state.cases}  # with the latest evidence

    def row_at(time: float | None) -> Any:
        return None if time is None else int(np.searchsorted(wide.times, time))

    spells = [
        Spell(
            row_at(e.raised), row_at(e.start), row_at(e.end), e.tags, e.kind, e.verdict, e.evidence
        )
        for e in events.values()
    ]
    captions = []
    for tag, sensor in site.config.table.sensors.items():
        at = (
            sensor.at
            if isinstance(sensor.at, str)
            else f"({', '.join(f'{x:g}' for x in sensor.at)})"
        )
        unit = site.units[tag].symbol if tag in site.units else ""
        captions.append(f"{sensor.measures} at {at}" + f" [{unit}]" * bool(unit))
    return Replay(
        wide.name,
        wide.times,
        wide.stamps,
        guard.tags,
        tuple(captions),
        wide.values[:, :count],
        values,
        stds,
        qualities,
        spells,
        wide.notes,
    )


def _tables(replay: Replay) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Those of trusted.csv and events.csv."""
    import pandas as pd

    stamps = replay.stamps.astype(object) if replay.stamps.dtype.kind == "U" else replay.stamps
    trusted = {
        "time": stamps.repeat(len(replay.tags)),
        "tag": np.tile(np.array(replay.tags, object), len(stamps)),
        "reading": replay.readings.ravel(),
        "value": replay.values.ravel(),
        "std": replay.stds.ravel(),
        "quality": np.array(QUALITIES, object)[replay.qualities.ravel()],
    }
    events = [
        [None if row is None else replay.stamps[row].item() for row in (e.raised, e.start, e.end)]
        + [" ".join(e.tags), e.kind, e.verdict, e.evidence]
        for e in replay.events
    ]
    return pd.DataFrame(trusted), pd.DataFrame(events, columns=list(Spell._fields), dtype=object)


def _on_replay(trusted: "pd.DataFrame", events: "pd.DataFrame") -> list[str]:
    counts = ", ".join(f"{n:,} {name}" for name, n in trusted["quality"].value_counts().items())
    lines = [f"Values: {counts}. Events: {len(events):,}."]
    for event in events.head(_MOST_LISTED).itertuples():
        lines.append(f"{event.raised}: {event.kind}, {event.verdict}. {event.evidence}")
    return lines + ["More are in events.csv."] * (len(events) > _MOST_LISTED)


def _on_audit(audit: dict[str, Any]) -> list[str]:
    def number(value: float | None, otherwise: str) -> str:
        return otherwise if value is None else f"{value:.3g}"

    def span(seconds: float) -> str:
        return f"{seconds / 3600:,.1f} h" if audit["reach"] > 7200 else f"{seconds:.3g}"

    ever, width = f">{span(audit['reach'])}", max(3, *map(len, audit["sensors"]))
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
            *(
                ever if found[key] is None else span(found[key])
                for key in ("lasts", "lasts_with_all_lost")
            ),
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
