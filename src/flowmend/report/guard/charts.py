"""Events, readings and trusted values against time."""

import numpy as np
from markupsafe import Markup

from flowmend.report.guard import svg
from flowmend.report.guard.replay import QUALITIES, VERDICTS, Replay, Spell
from flowmend.report.guard.svg import Axis, element, path, text

READING, STAND_IN, UNAVAILABLE = "#39465a", "#009e73", "#e69f00"
_LANES, _LANE, _BARS = 30, 20, 2000
_TOP, _BOTTOM, _LEFT = 20, 92, 56  # of a tag's plot


def timeline(replay: Replay) -> Markup:
    """A lane for each tag that has an event."""
    lanes: dict[str, list[tuple[int, Spell]]] = {}
    for number, event in enumerate(replay.events, 1):
        for tag in event.tags or ("the process",):
            lanes.setdefault(tag, []).append((number, event))
    if len(lanes) > _LANES:
        others = [item for tag in list(lanes)[_LANES - 1 :] for item in lanes.pop(tag)]
        lanes["other tags"] = others
    labels = [svg.shortened(tag, 28) for tag in lanes]
    axis = Axis(replay, slice(None), 16 + 7.5 * max(map(len, labels)))
    bottom = _LANE * len(lanes) + 4
    parts, is_crowded = axis.drawn(0, bottom), sum(map(len, lanes.values())) > _BARS
    for lane, (label, events) in enumerate(zip(labels, lanes.values(), strict=True)):
        top, bars = _LANE * lane + 5, {}
        parts.append(text(label, axis.left - 8, top + 11, "end", fill=svg.INK))
        for number, event in sorted(events, key=lambda e: -list(VERDICTS).index(e[1].verdict)):
            x, width = axis.span(event.start, replay.last_row(event))
            tip = element("title", f"{number}. {event.kind}, {event.verdict}. {event.evidence}")
            box = {"x": x, "y": top, "width": width, "height": _LANE - 6}
            place = round(x / 4), round(width / 4), event.verdict, is_crowded or number
            bars[place] = element(
                "rect", *[tip] * (not is_crowded), **box, fill=VERDICTS[event.verdict]
            )
        parts += bars.values()
    return svg.drawing(bottom + 22, "Timeline of the events", parts)


def strip(replay: Replay, tag: int, rows: slice, columns: int) -> Markup:
    """A tag's readings and stand-ins, as their least and greatest in each of so many columns."""
    axis, name = Axis(replay, rows, _LEFT), replay.tags[tag]
    x, quality = axis.x(replay.times[rows]), replay.qualities[rows, tag]
    reading, value, std = (a[rows, tag] for a in (replay.readings, replay.values, replay.stds))
    low, high = _limits(reading, np.where(quality < 2, value, np.nan))
    slots = ((x - axis.left) / (axis.right - axis.left) * columns).astype(int)
    # Lines break where rows are missing.
    breaks = np.diff(x, prepend=x[0]) > max(5 * np.median(np.diff(x, prepend=x[0])), 3)

    def y(values: np.ndarray) -> np.ndarray:
        return _BOTTOM - (_BOTTOM - _TOP) * np.clip((values - low) / (high - low), 0, 1)

    def runs(least: np.ndarray, most: np.ndarray, shown: np.ndarray) -> list[np.ndarray]:
        """(columns, 3) for each unbroken stretch: the place, and the two extremes."""
        if not len(at := np.flatnonzero(shown)):
            return []
        starts = np.flatnonzero(np.diff(slots[at], prepend=-1))
        firsts, lasts = at[starts], at[np.append(starts[1:], len(at)) - 1]
        extremes = np.minimum.reduceat(least[at], starts), np.maximum.reduceat(most[at], starts)
        apart = (firsts[1:] - lasts[:-1] > 1) & (np.diff(slots[firsts]) > 1) | breaks[firsts[1:]]
        return np.split(np.column_stack([x[firsts], *map(y, extremes)]), np.flatnonzero(apart) + 1)

    def line(values: np.ndarray, shown: np.ndarray, **style: object) -> Markup:
        zigzags = []
        for run in runs(values, values, shown):
            falls = np.diff(run[:, 1] + run[:, 2], prepend=run[0, 1] + run[0, 2]) > 0
            ends = np.where(falls[:, None], run[:, :0:-1], run[:, 1:])
            zigzags.append(np.column_stack([run[:, 0].repeat(2), ends.ravel()]))
        return path(zigzags, **style)

    shades = {
        (*np.round(axis.span(event.start, replay.last_row(event))), event.verdict)
        for event in replay.events
        if name in event.tags and event.start < rows.stop and replay.last_row(event) >= rows.start
    }
    box = {"y": _TOP, "height": _BOTTOM - _TOP, "opacity": "0.14"}
    parts = [element("rect", x=a, width=b, fill=VERDICTS[c], **box) for a, b, c in sorted(shades)]
    parts += axis.drawn(_TOP, _BOTTOM)
    for tick in svg.round_numbers(low, high, 4):
        parts.append(text(f"{tick:.5g}", _LEFT - 6, float(y(tick)) + 4, "end", font_size=11))
    parts.append(line(reading, np.isfinite(reading), stroke=READING))
    for code, colour in ((1, STAND_IN), (2, UNAVAILABLE)):
        shown = (quality == code) & np.isfinite(value + std)
        bands = runs(value - 2 * std, value + 2 * std, shown)
        outlines = [np.vstack([run[:, :2], run[::-1, ::2]]) for run in bands]
        parts.append(path(outlines, fill=colour, stroke=colour, opacity="0.25"))
        parts.append(line(value, shown, stroke=colour, stroke_width=2))

    counts = np.bincount(quality, minlength=3)
    tally = ", ".join(f"{n:,} {word}" for n, word in zip(counts, QUALITIES, strict=True) if n)
    title = element("tspan", svg.shortened(name, 60), fill=svg.INK, font_weight=600)
    parts.append(element("text", title, f" {replay.captions[tag]}", x=_LEFT, y=13))
    parts.append(text(tally, axis.right, 13, "end"))
    return svg.drawing(_BOTTOM + 26, f"{name}: {tally}", parts)


def _limits(reading: np.ndarray, trusted: np.ndarray) -> tuple[float, float]:
    """A range for the trusted values, and for the readings that are not far outside it."""
    both = np.concatenate([trusted, reading])
    if not np.isfinite(both).any():
        return 0.0, 1.0
    core = trusted if np.isfinite(trusted).any() else reading
    low, high = np.nanmin(core), np.nanmax(core)
    reach = 3 * (high - low) + 0.5 * max(abs(low), abs(high)) or np.inf
    low, high = max(np.nanmin(both), low - reach), min(np.nanmax(both), high + reach)
    margin = 0.06 * (high - low) or 0.1 * abs(high) or 1
    return float(low - margin), float(high + margin)
