"""SVG's elements, with all text escaped, and a time axis."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from flowmend.report.guard.replay import Replay

WIDTH = 1056
INK, FAINT, RULE, SOUND = "#1c2430", "#515c6b", "#d5dae1", "#23794b"
_TICKS = 9  # at most
# Steps between the ticks of a calendar: a unit, how many of it, and the part of a date to show.
_STEPS = (
    *(("s", n, slice(11, 19)) for n in (1, 5, 15, 30)),
    *(("m", n, slice(11, 16)) for n in (1, 5, 15, 30)),
    *(("h", n, slice(5, 16)) for n in (1, 3, 6, 12)),
    *(("D", n, slice(0, 10)) for n in (1, 2, 4, 7, 14)),
    *(("M", n, slice(0, 7)) for n in (1, 2, 3, 6, 12, 60, 600)),
)


def element(name: str, *content: str, **attributes: object) -> Markup:
    """An underscore in an attribute's name stands for a hyphen."""
    listed = Markup("").join(
        Markup(' {}="{}"').format(key.replace("_", "-"), f"{v:.1f}" if isinstance(v, float) else v)
        for key, v in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, listed, Markup("").join(content))


def drawing(height: float, label: str, parts: Iterable[str]) -> Markup:
    style = {"font_size": 12, "stroke_linecap": "round", "stroke_linejoin": "round"}
    box = f"0 0 {WIDTH} {height:.0f}"
    return element("svg", *parts, viewBox=box, role="img", aria_label=label, fill=FAINT, **style)


def text(words: str, x: float, y: float, anchor: str = "start", **style: object) -> Markup:
    return element("text", words, x=x, y=y, text_anchor=anchor, **style)


def path(runs: Iterable[np.ndarray], **style: object) -> Markup:
    """Polylines of (points, 2), in whole pixels. One of a single point shows as a dot."""
    moves = []
    for run in runs:
        points = np.round(run).astype(int)
        steps = np.diff(points, axis=0)
        listed = " ".join(map(str, steps[steps.any(axis=1)].ravel().tolist())) or "0 0"
        moves.append(f"M{points[0, 0]} {points[0, 1]}l{listed.replace(' -', '-')}")
    return element("path", d="".join(moves), **{"fill": "none"} | style) if moves else Markup()


def shortened(words: str, most: int) -> str:
    return words if len(words) <= most else f"…{words[1 - most :]}"


@dataclass(frozen=True)
class Axis:
    """Some rows of a replay, spread between two places across the page."""

    replay: Replay
    rows: slice
    left: float
    right: float = WIDTH - 8.0

    def x(self, times: np.ndarray) -> np.ndarray:
        first, last = self.replay.times[self.rows][[0, -1]]
        return self.left + (self.right - self.left) * (times - first) / (last - first or 1)

    def span(self, start: int, end: int) -> tuple[float, float]:
        """The place and the width of a stretch of rows."""
        left, right = np.clip(self.x(self.replay.times[[start, end]]), self.left, self.right)
        return float(left), max(float(right - left), 2.0)

    def drawn(self, top: float, bottom: float) -> list[Markup]:
        """A rule and a label at each tick."""
        times, labels = self._ticks()
        places = self.x(times).tolist()
        rules = path([np.array([[x, top], [x, bottom]]) for x in places], stroke=RULE)
        return [rules] + [
            text(label, min(max(x, 34), WIDTH - 36), bottom + 14, "middle", font_size=11)
            for x, label in zip(places, labels, strict=True)
        ]

    def _ticks(self) -> tuple[np.ndarray, list[str]]:
        times, stamps = self.replay.times[self.rows], self.replay.stamps[self.rows]
        if stamps.dtype.kind != "U":
            ticks = round_numbers(stamps[0], stamps[-1], _TICKS)
            return np.interp(ticks, stamps, times), [f"{tick:.10g}" for tick in ticks]
        rows = np.unique(np.linspace(0, len(times) - 1, 200).astype(int))
        if not re.match(r"\d{4}-", stamps[0]):  # times of day
            rows = rows[:: len(rows) // 6 + 1]
            return times[rows], stamps[rows].tolist()
        walls = stamps[rows].astype("U19").astype("datetime64[s]")
        for unit, count, shown in _STEPS:  # noqa: B007
            first, last = walls[[0, -1]].astype(f"datetime64[{unit}]").astype(int)
            if (last - first) / count < _TICKS:
                break
        ticks = np.arange(first // count * count, last + 1, count).astype(f"datetime64[{unit}]")
        ticks = ticks.astype("datetime64[s]")
        ticks = ticks[ticks >= walls[0]]
        ahead = np.interp(ticks.astype(int), walls.astype(int), walls.astype(int) - times[rows])
        return ticks.astype(int) - ahead, [str(tick).replace("T", " ")[shown] for tick in ticks]


def round_numbers(low: float, high: float, most: int) -> np.ndarray:
    least = (high - low) / most or 1
    steps = np.array([1, 2, 5, 10]) * 10.0 ** np.floor(np.log10(least))
    step = steps[steps >= least][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
