"""The map: the network's pipes or the flow's outline, with each sensor's state."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from flowmend.report.guard import svg
from flowmend.report.guard.replay import VERDICTS, Replay
from flowmend.report.guard.svg import element, path, text

_HEIGHT, _MARGIN = 600, 28
_SHAPES = {
    "tank": "m-9-9h18v18h-18z",
    "reservoir": "m-12-8h24l-5 16h-14z",
    "pump": "m-8-10l19 10l-19 10z",
    "valve": "m-9-7v14l18-14v14z",
}
_LABELS = 150  # at most, for which room is sought


def plan(replay: Replay, sketch: Mapping[str, Any]) -> Markup:
    (x0, x1), (y0, y1) = sketch["bounds"]
    scale = 1 / (max((x1 - x0) / (svg.WIDTH - 260), (y1 - y0) / _HEIGHT) or 1)
    height = (y1 - y0) * scale + 2 * _MARGIN

    def placed(points: object) -> np.ndarray:
        offsets = np.asarray(points) - [(x0 + x1) / 2, (y0 + y1) / 2]
        return offsets * [scale, -scale] + [svg.WIDTH / 2, height / 2]

    parts = [path(map(placed, sketch["lines"]), stroke="#93a1b3", stroke_width=1.3)]
    labels: list[tuple[int, np.ndarray, str, str]] = []
    for mark in sketch["marks"]:
        at, tip = placed(mark["place"]), element("title", f"{mark['kind']} {mark['id']}")
        shape = f"M{at[0]:.0f} {at[1]:.0f}{_SHAPES[mark['kind']]}"
        parts.append(element("path", tip, d=shape, fill="#e4edf7", stroke=svg.FAINT))
        labels.append(
            (5 if mark["kind"] in ("tank", "reservoir") else 6, at, mark["id"], svg.FAINT)
        )

    order, colours = list(VERDICTS), [*VERDICTS.values(), svg.SOUND]
    gravest = dict.fromkeys(replay.tags, len(order))
    for event in replay.events:
        for tag in gravest.keys() & event.tags:
            gravest[tag] = min(gravest[tag], order.index(event.verdict))
    sites: dict[tuple[float, ...], list[str]] = {}
    for tag in sorted(gravest, key=gravest.__getitem__):
        sites.setdefault(tuple(sketch["places"][tag]), []).append(tag)
    for place, tags in reversed(sites.items()):  # the gravest on top
        at, state = placed(place), gravest[tags[0]]
        style = {"r": 4 if state == len(order) else 6, "fill": colours[state], "stroke": "#fff"}
        parts.append(
            element("circle", element("title", " ".join(tags)), cx=at[0], cy=at[1], **style)
        )
        if state < len(order):
            labels += [(state, at, t, colours[gravest[t]]) for t in tags if gravest[t] < len(order)]
        elif sketch["kind"] == "flow":
            labels.append((7, at, " ".join(tags), svg.SOUND))
    dots = [*map(placed, sites), *(at for _, at, _, _ in labels)]
    taken = [(*(at - 7), *(at + 7)) for at in dots]
    for _, at, words, colour in sorted(labels, key=lambda label: label[0])[:_LABELS]:
        parts += _label(svg.shortened(words, 24), at, colour, taken)
    return svg.drawing(height, "Map of the sensors", parts)


def _label(words: str, at: np.ndarray, colour: str, taken: list[tuple]) -> list[Markup]:
    """Words beside a place, if there is room among the boxes that are `taken`."""
    width = 7.2 * len(words)
    for down in (0, -15, 15, -29, 29):
        for left in (at[0] + 13, at[0] - 13 - width):
            box = left, at[1] + down - 7, left + width, at[1] + down + 7
            others = np.array(taken)
            if not ((others[:, :2] < box[2:]) & (others[:, 2:] > box[:2])).all(axis=1).any():
                taken.append(box)
                x, anchor = (left, "start") if left > at[0] else (left + width, "end")
                halo = {"stroke": "#fff", "stroke_width": 3, "paint_order": "stroke"}
                return [text(words, x, at[1] + down + 4, anchor, fill=colour, **halo)]
    return []
