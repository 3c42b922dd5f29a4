"""What real plants send, and restarts, without a protocol in between."""

import json
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend.service.frames import Frames
from flowmend.service.intake import Intake
from flowmend.service.messages import Dialect, Message, Refused
from flowmend.service.overtaking import Overtakers


def feed(engine, bodies, name=None):
    for body in bodies:
        engine.offer(engine.post.dialect.read(json.dumps(body).encode(), name, engine.intake.due))
        engine.commit()


def feed_by_tag(engine, bodies, skew=lambda: 0):
    for body in bodies:
        for tag, value in body["values"].items():
            feed(engine, [{"time": body["time"] + skew(), "value": value}], tag)


def overdue(engine):
    for seconds in (60, 120):  # for stragglers, and then for the rest
        engine.overtakers.tick(time.monotonic() + seconds)
    engine.commit()


def rows(engine):
    return [row for step in engine.store.steps(0, 10_000) for row in step.rows()]


def refused(engine):
    return +engine.counts.refused


def shifted(bodies, seconds):
    return [body | {"time": body["time"] + seconds} for body in bodies]


def test_a_topic_a_tag_gives_the_values_of_a_replay(plant):
    engine, table = plant.engine(), plant.troubled()
    feed_by_tag(engine, plant.messages(table))
    assert rows(engine) == plant.expected(table)
    assert not refused(engine)


def test_tags_whose_times_differ_slightly_make_one_sample(plant):
    engine, table, random = plant.engine(), plant.troubled(), np.random.default_rng(0)
    feed_by_tag(engine, plant.messages(table), lambda: random.uniform(-0.002, 0.002))
    found, expected = rows(engine), plant.expected(table)
    assert [r["reading"] for r in found] == [r["reading"] for r in expected]
    assert np.allclose([r["value"] for r in found], [r["value"] for r in expected], atol=0.2)


def test_a_tag_that_runs_behind_the_others_is_waited_for(plant):
    engine, table = plant.engine(), plant.record(30)
    bodies = plant.messages(table)
    slow = [{"time": body["time"], "values": {"V2": body["values"].pop("V2")}} for body in bodies]
    for start in range(0, 30, 5):
        feed_by_tag(engine, bodies[start : start + 5] + slow[start : start + 5])
    assert rows(engine) == plant.expected(table)


def test_two_controllers_may_each_send_some_of_the_tags(plant):
    engine, table = plant.engine(), plant.record(30)
    for body in plant.messages(table):
        items = list(body["values"].items())
        feed(engine, [body | {"values": dict(part)} for part in (items[:3], items[3:])])
    assert rows(engine) == plant.expected(table)


def test_a_command_that_comes_alone_makes_no_sample_and_stands(plant):
    engine, table = plant.engine(), plant.record(20)
    table.loc[10:, "PUMP"] = 1.001
    bodies = plant.messages(table.drop(columns="PUMP"))
    feed(engine, [{"time": 20.0, "value": 1.0}], "PUMP")
    feed_by_tag(engine, bodies[:10])
    feed(engine, [{"time": bodies[9]["time"] + 0.01, "value": 1.001}], "PUMP")
    feed_by_tag(engine, bodies[10:])
    overdue(engine)
    assert rows(engine) == plant.expected(table)


def test_a_row_that_lacks_tags_is_not_kept_waiting(plant):
    engine, table = plant.engine(), plant.record(6)
    table.iloc[3:, 1:] = np.nan
    bodies = plant.messages(table)
    feed(engine, bodies[:4] + bodies[3:])
    assert rows(engine) == plant.expected(table)


def test_late_repeated_future_and_hasty_messages_change_nothing(plant):
    engine, table = plant.engine(), plant.troubled()
    bodies, wild = plant.messages(table), dict.fromkeys(plant.tags, 1e3)
    feed(engine, [{"time": 4e10, "values": wild}, *bodies[:50], *bodies[:50]])
    feed(engine, [{"time": 31.05 + 0.1 * i, "values": wild} for i in range(20)] + bodies[50:60])
    feed(engine, [{"time": t, "values": wild} for t in (1e9, 1e9 + 0.1, 500, 40)] + bodies[60:70])
    feed(engine, [{"time": bodies[69]["time"] + 1e-6 * i, "values": wild} for i in range(1, 101)])
    feed(engine, bodies[70:])
    overdue(engine)
    assert rows(engine) == plant.expected(table)
    # The stream has passed 40 by the time that the reading for it is refused.
    kept = {"future": 4, "late": 21, "too_frequent": 100}
    assert refused(engine) == kept | {"repeated": 50}
    assert dict(engine.store.query("SELECT reason, count(*) FROM refused GROUP BY 1")) == kept


@pytest.mark.parametrize("queued", [1, 9, 40])
@pytest.mark.parametrize("by_tag", [False, True])
def test_messages_that_overtake_a_queue_wait_for_it_across_a_restart(plant, queued, by_tag):
    engine, table = plant.engine(), plant.troubled(70)
    bodies, send, size = plant.messages(table), feed, 1
    if by_tag:
        bodies = [b | {"values": {k: x}} for b in bodies for k, x in b["values"].items()]
        send, size = feed_by_tag, 9
    lost, back = 10 * size - 3, (10 + queued) * size + 4 * by_tag
    send(engine, bodies[:lost] + bodies[back : back + 12])
    engine.store.close()
    engine = plant.engine()
    send(engine, bodies[lost - 2 : back] + bodies[back + 12 :])
    assert rows(engine) == plant.expected(table)
    assert refused(engine) == {"repeated": 2}


def test_a_gap_is_waited_for_briefly_and_what_comes_after_that_is_stored(plant):
    engine, table = plant.engine(), plant.record(20)
    bodies = plant.messages(table)
    feed(engine, bodies[:10] + bodies[11:13])
    assert engine.number == 10
    engine.overtakers.tick(time.monotonic() + 0.21)
    assert engine.number == 12
    feed(engine, [bodies[10], *bodies[13:]])
    assert rows(engine) == plant.expected(table.drop(10))
    [(reason, moment, readings)] = engine.store.query("SELECT reason, time, readings FROM refused")
    assert (reason, {"time": moment, "values": json.loads(readings)}) == ("late", bodies[10])


def test_a_sample_that_an_outage_cut_in_two_waits_for_its_sender_to_return(plant):
    engine, table = plant.engine(), plant.record(6)
    parts = [b | {"values": {k: x}} for b in plant.messages(table) for k, x in b["values"].items()]
    feed_by_tag(engine, parts[:40])
    engine.overtakers.postpone(time.monotonic())
    engine.overtakers.tick(time.monotonic() + 2)
    feed_by_tag(engine, parts[40:])
    assert rows(engine) == plant.expected(table)


@pytest.mark.parametrize(("gap", "after"), [(3, 1), (500, 3), (1e6, 30)])
def test_a_stream_goes_on_after_an_outage(plant, gap, after):
    engine, table = plant.engine(), pd.concat([plant.record(20), plant.record(after, 32 + gap, 2)])
    feed(engine, plant.messages(table))
    overdue(engine)
    assert rows(engine) == plant.expected(table)


def test_an_outage_that_the_wall_clock_saw_needs_no_confirming(plant):
    engine = plant.engine()
    feed(engine, plant.messages(plant.record(5)))
    engine.intake.wall -= 3600
    feed(engine, plant.messages(plant.record(1, 3630.0)))
    engine.overtakers.tick(time.monotonic() + 1)
    assert engine.number == 6


def test_a_gateway_that_sends_its_backlog_after_a_live_reading_is_not_followed(plant, monkeypatch):
    monkeypatch.setattr("flowmend.service.intake._LASTING", 0.5)
    engine, bodies = plant.engine(), plant.messages(plant.record(300, time.time() - 30))
    for now, body in enumerate([bodies[-1], *bodies[:-1]]):
        engine.intake.offer(Message(body["time"], body["time"], body["values"]), now / 100)
        engine.intake.wall = bodies[-1]["time"]
    assert engine.number == 1


def test_a_clock_that_jumps_and_comes_back_leaves_the_state_as_it_was(plant):
    engine, table = plant.engine(), plant.troubled()
    bodies = plant.messages(table)
    feed(engine, bodies[:60] + shifted(bodies[:12], 1e7))
    engine.store.close()
    engine = plant.engine()
    feed(engine, bodies[60:])
    assert [row for row in rows(engine) if row["time"] < 1e6] == plant.expected(table)
    assert [e["tags"] for e in engine.events.latest(99, 99) if e["end"] is None] == ["U1"]
    assert "came back" in engine.events.journal(1)[0]["action"]


def test_a_clock_that_goes_back_for_good_is_followed(plant, monkeypatch):
    engine, bodies = plant.engine(), plant.messages(plant.record(90))
    feed(engine, bodies[:30] + shifted(bodies[30:40], -3600))
    assert engine.number == 30
    monkeypatch.setattr("flowmend.service.intake._LASTING", 0)
    feed(engine, shifted(bodies[40:], -3600))
    assert (engine.number, engine.recent[-1].qualities) == (90, "m" * 8)


def test_a_restart_at_any_message_changes_no_value_and_no_event(plant):
    engine, table = plant.engine(), plant.troubled(70)
    bodies = plant.messages(table)
    parts = [{"time": b["time"], "values": {k: x}} for b in bodies for k, x in b["values"].items()]
    for start in range(0, len(parts), 47):
        feed_by_tag(engine, parts[max(start - 5, 0) : start + 47])
        engine.store.close()  # as a kill would leave it
        engine = plant.engine()
    assert rows(engine) == plant.expected(table)
    found = [(e["number"], e["tags"], e["kind"], e["end"]) for e in engine.events.latest(9, 9)]
    assert found == [(1, "U1", "bias", None), (2, "V1", "dropout", 34.9)]


def test_a_changed_guard_toml_calibrates_anew_and_still_knows_the_liar(plant):
    engine, bodies = plant.engine(), plant.messages(plant.troubled())
    feed(engine, bodies[:100])
    engine.store.close()
    plant.head = "".join(line for line in plant.head.splitlines(True) if "'V2'" not in line)
    engine = plant.engine()
    feed(engine, bodies[95:101])
    assert (engine.recent[-1].qualities, refused(engine)) == ("smmmmmm", {"repeated": 5})
    assert len(rows(engine)) == 100 * 8 + 7
    assert [e["tags"] for e in engine.events.latest(9, 9) if e["end"] is None] == ["U1"]


def test_a_stand_in_lasts_no_longer_than_its_limit(plant):
    engine = plant.engine("[service]\nstand_in_limit = '1 h'\nstand_in_limits = { V1 = 0.55 }")
    feed(engine, plant.messages(plant.troubled(52)))
    assert "".join(step.qualities[1] for step in engine.recent)[39:] == "msssssuuuuumm"
    assert engine.recent[-1].qualities[0] == "s"


def test_a_sensor_stays_out_of_service_across_a_restart(plant):
    engine, table = plant.engine(), plant.record(30)
    engine.set_in_service("U2", False, "Shift A", "cleaning")
    feed(engine, plant.messages(table[:10]))
    engine.store.close()
    engine = plant.engine()
    feed(engine, plant.messages(table[10:20]))
    engine.set_in_service("U2", True, "Shift A", "")
    feed(engine, plant.messages(table[20:]))
    table.loc[:19, "U2"] = np.nan
    assert [r["value"] for r in rows(engine)] == [r["value"] for r in plant.expected(table)]
    assert [(e["kind"], e["end"]) for e in engine.events.latest(9, 9)] == [("out_of_service", 31.9)]


def test_a_step_that_fails_does_not_stop_the_stream(plant, monkeypatch):
    engine, bodies = plant.engine(), plant.messages(plant.record(40))
    feed(engine, bodies[:5])
    with monkeypatch.context() as patch:
        patch.setattr(type(plant.guard), "step", lambda *_: 1 / 0)
        feed(engine, bodies[5:6])
    feed(engine, bodies[6:])
    assert (engine.recent[5].qualities, engine.recent[-1].qualities) == ("u" * 8, "m" * 8)


@pytest.mark.parametrize(
    ("given", "stamp"),
    [
        (1709251200, 1709251200),
        ("1709251200.0", 1709251200.0),
        (1709251200000, 1709251200000),
        (1709251200 * 10**9, 1709251200 * 10**9),
        ("2024-03-01 00:00:00", "2024-03-01T00:00:00"),
        ("2024-03-01T00:00:00Z", "2024-03-01T00:00:00+00:00"),
        ("2024-03-01T01:00:00.000+01:00", "2024-03-01T01:00:00+01:00"),
    ],
)
def test_times_are_read_in_any_usual_form_and_written_in_the_same(given, stamp):
    dialect = Dialect(("A",))
    assert dialect.time(given) == (1709251200, stamp)
    assert dialect.stamp(1709251200.0, stamp) == stamp


def test_numbers_keep_the_historys_unit_however_large_they_grow():
    assert Dialect(("A",), unit=1e-6, end=60.0).time(2 * 10**11)[0] == pytest.approx(2e5)
    assert Dialect(("A",), unit=1e-3, end=1.7e9).time(1.8e9)[0] == 1.8e9


def test_the_hour_that_comes_twice_is_read_twice():
    dialect, start = Dialect(("A",), zone="Europe/Rome"), datetime(2024, 10, 26, 23, tzinfo=UTC)
    for hours, wall in enumerate(["01", "02", "02", "03"]):
        true = (start + timedelta(hours=hours)).timestamp()
        assert dialect.time(f"2024-10-27T{wall}:00:00", true - 60)[0] == true


def test_values_are_read_as_in_a_replay_file():
    body = (
        b'{"time": 1, "values": {"a": "ON", "B": NaN, "C": "2.5", "D": -9999, "E": true, "F": 1}}'
    )
    values = Dialect(tuple("ABCDE")).read(body).values
    assert values == {"A": 1, "B": None, "C": 2.5, "D": None, "E": 1}


_ANY = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | st.just(10**400),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("AB"), inner),
)
_BODIES = st.fixed_dictionaries(
    {"time": _ANY | st.datetimes().map(str)}, optional={"values": _ANY, "value": _ANY}
)


@given(st.binary() | _BODIES.map(lambda body: json.dumps(body).encode()))
def test_any_payload_is_a_message_or_is_refused(payload):
    try:
        message = Dialect(("A",), zone="Europe/Rome").read(payload, "A")
    except Refused:
        return
    assert np.isfinite([message.time, *(x or 0 for x in message.values.values())]).all()


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9) | st.integers(0, 40), st.sets(st.sampled_from("ABP"))))
)
def test_no_messages_can_stall_a_sound_stream_that_follows(mess):
    samples, tags = [], frozenset("AB")
    frames = Frames(tags, frozenset("P"), frozenset("P"), 0.5, 1e-3)
    intake = Intake(frames, 1.0, 0.0, samples.append, lambda *_: None, lambda _: False)
    door, sound = Overtakers(intake), [(100.0 + i, "ABP") for i in range(30)]
    for now, (moment, names) in enumerate([*mess, *sound]):
        door.offer(Message(moment, moment, dict.fromkeys(names, 1.0)), now)
        door.tick(now + 0.4)
    assert [sample.time for sample in samples[-20:]] == [moment for moment, _ in sound[-20:]]
    assert all(b.time > a.time or b.turn for a, b in pairwise(samples))
