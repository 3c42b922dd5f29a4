import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from flowmend.readings.dates import iso
from flowmend.report.guard import Replay, charts, guard_report
from flowmend.report.guard.replay import Spell

TAGS = ("L_T1", '<script>alert("&")</script>')
SKETCH = {
    "kind": "network",
    "lines": [[[0, 0], [4, 1]]],
    "places": dict(zip(TAGS, ([0, 0], [4, 1]), strict=True)),
    "marks": [{"id": "<b>", "kind": "tank", "place": [0, 0]}],
    "bounds": [[0, 4], [0, 1]],
}


def replay(rows, start=None):
    """Two sine waves. The second reads 1 too high, in the one row `start`."""
    times = 1.7e9 + 300.0 * np.arange(rows)
    values = np.sin(times / 2e4)[:, None] * np.ones(2)
    readings, qualities, events = values.copy(), np.zeros((rows, 2), np.uint8), []
    if start is not None:
        readings[start, 1], qualities[start, 1] = values[start, 1] + 1, 1
        events = [Spell(start, start, start, TAGS[1:], "spike", "fault", f"{TAGS[1]} is off")]
    stds, captions = np.full((rows, 2), 0.05), ("level at T1 [m]", "flow at <b>")
    return Replay(
        "<i>.csv",
        times,
        iso(times, None),
        TAGS,
        captions,
        readings,
        values,
        stds,
        qualities,
        events,
        (),
    )


def test_a_year_makes_a_small_page_that_still_shows_one_bad_row():
    year = replay(105_120, start=52_560)
    html = guard_report(year, SKETCH)
    assert len(html) < 100_000
    assert "1 event (1 fault)." in html
    assert not re.search("<(script|b|i)>|https?:", html)
    drawings = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", html)]
    stand_ins = [
        p.get("d") for p in drawings[-2].iter("path") if p.get("stroke") == charts.STAND_IN
    ]
    assert stand_ins[-1].startswith("M552 ")  # halfway across
    assert ">2024-07<" in html


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("stamps", [np.arange(50) / 10, np.array([f"0:{m:02}" for m in range(50)])])
def test_records_that_are_short_or_empty_or_undated(rows, stamps):
    short = replace(replay(rows, start=0), stamps=stamps[:rows])
    short.readings[:, 0], short.stds[:, 0], short.qualities[:, 0] = np.nan, np.inf, 2
    html = guard_report(short, SKETCH)
    assert f"{rows} unavailable" in html
    assert not re.search(r"\bnan\b|\binf\b", html)
