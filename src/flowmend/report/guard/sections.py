"""The page: the verdict, the map, the events, and every tag."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from flowmend.report.guard import charts, svg
from flowmend.report.guard.plan import plan
from flowmend.report.guard.replay import QUALITIES, VERDICTS, Replay, Spell
from flowmend.report.page import Drawing, Section, Table, page

_LISTED, _CLOSE_UPS, _TAGS_SHOWN = 200, 12, 3
_COLUMNS = 150_000  # shared among the tags' plots, which bounds the page's size
_STRIP = {
    "reading": charts.READING,
    "stand-in, ± 2 standard deviations": charts.STAND_IN,
    "stand-in too uncertain to act on": charts.UNAVAILABLE,
}


def guard_report(replay: Replay, sketch: Mapping[str, Any]) -> str:
    """The page's HTML. `sketch` has the fields of `plants.sketch.Sketch`."""
    events = replay.events
    states = {"no event": svg.SOUND} | VERDICTS
    shapes = "Squares are tanks, basins reservoirs, triangles pumps and bow ties valves. "
    on_map = shapes * bool(sketch["marks"]) + (
        "Each dot has the colour of the gravest verdict on its sensors. Point at it for their tags."
    )
    sections = [Section("Map", [_key(states), Drawing(plan(replay, sketch), on_map)])]
    if events:
        sections += [_events(replay), _close_ups(replay)]
    sections.append(_tags(replay))
    warning = any(event.verdict != "process" for event in events)
    return page(f"flowmend guard: {replay.name}", _verdict(replay), sections, warning=warning)


def _verdict(replay: Replay) -> list[str]:
    verdicts = Counter(event.verdict for event in replay.events)
    tally = ", ".join(
        f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if verdicts[verdict]
    )
    count = len(replay.events)
    lines = [f"{count:,} event{'s' * (count > 1)} ({tally})." if count else "No events."]
    if still := sum(event.end is None for event in replay.events):
        lines[0] += f" Still open at the end: {still:,}."
    counts = [np.count_nonzero(replay.qualities == code) for code in range(len(QUALITIES))]
    shares = ", ".join(f"{n:,} {word}" for n, word in zip(counts, QUALITIES, strict=True))
    span = f"from {replay.when(0)} to {replay.when(-1)}"
    return [*lines, f"{len(replay.tags):,} tags, {span}. Values: {shares}.", *replay.notes]


def _key(colours: dict[str, str]) -> Drawing:
    parts, x = [], 8.0
    for words, colour in colours.items():
        parts += [svg.element("circle", cx=x, cy=9, r=5, fill=colour), svg.text(words, x + 10, 13)]
        x += 34 + 6.6 * len(words)
    return Drawing(svg.drawing(18, "Key to the colours", parts))


def _described(event: Spell) -> Markup:
    return svg.element("strong", f"{event.kind}, {event.verdict}.") + f" {event.evidence}"


def _events(replay: Replay) -> Section:
    def when(row: int | None) -> str:
        words = ["open"] if row is None else replay.when(row).split()
        return Markup(" ").join(svg.element("time", word) for word in words)

    rows = [
        [number, when(e.start), when(e.end), " ".join(e.tags), _described(e)]
        for number, e in enumerate(replay.events[:_LISTED], 1)
    ]
    caption = (
        "Each bar runs from the estimated onset to the last sample in alarm. A process event is "
        "real, and its readings are passed on."
    )
    table = Table(["", "Start", "End", "Tags", "Kind, verdict and evidence"], rows)
    more = [f"These are the first {_LISTED}. events.csv has all."] * (len(replay.events) > _LISTED)
    return Section(
        "Events", [_key(VERDICTS), Drawing(charts.timeline(replay), caption), table, *more]
    )


def _close_ups(replay: Replay) -> Section:
    def weight(item: tuple[int, Spell]) -> tuple[bool, int]:
        return item[1].verdict != "attack", item[1].start - replay.last_row(item[1])

    tagged = [item for item in enumerate(replay.events, 1) if item[1].tags]
    parts: list[str | Drawing] = [_key(_STRIP)]
    if len(tagged) > _CLOSE_UPS:
        parts.insert(0, f"The {_CLOSE_UPS} longest events, with attacks taken first.")
    for number, event in sorted(sorted(tagged, key=weight)[:_CLOSE_UPS]):
        end = replay.last_row(event)
        margin = max((end - event.start) // 2, 24)
        rows = slice(max(event.start - margin, 0), end + margin + 1)
        tags = [replay.tags.index(tag) for tag in event.tags[:_TAGS_SHOWN]]
        strips = Markup("").join(charts.strip(replay, tag, rows, 500) for tag in tags)
        parts.append(Drawing(strips, f"{number}. " + _described(event)))
    return Section("The events, close up", parts)


def _tags(replay: Replay) -> Section:
    doubted = np.count_nonzero(replay.qualities, axis=0)
    columns, rows = min(_COLUMNS // len(replay.tags), 1000), slice(0, len(replay.times))
    order = np.argsort(-doubted, kind="stable")
    words = (
        "Where only the reading is drawn, it is the trusted value. Events are shaded. The tags "
        "with the most stand-ins come first."
    )
    strips = [Drawing(charts.strip(replay, tag, rows, columns)) for tag in order]
    return Section("Each tag's reading and trusted value", [words, _key(_STRIP), *strips])
