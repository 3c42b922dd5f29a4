import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from flowmend import InputError
from flowmend.service.events import Events
from flowmend.service.messages import Message
from flowmend.service.packing import pack, unpack
from flowmend.service.store import Step, Store


def step(number, age=0.0):
    values = np.random.default_rng(number).random(50).tolist()
    names = tuple(map(str, range(50)))
    return Step(
        number, names, time.time() - age, number, number, values, values, values, "m" * 50, [], []
    )


def numbers(store):
    return [n for (n,) in store.query("SELECT number FROM steps")]


def test_a_store_of_format_1_still_opens(tmp_path):
    path = shutil.copy(Path(__file__).with_name("store-format-1.db"), tmp_path)
    with closing(Store(Path(path), 1e6, 100)) as store:
        rows = [row for step in store.steps(0, 10) for row in step.rows()]
        assert [tuple(row.values()) for row in rows] == [
            ("2024-03-01T00:00:00", "L1", 3.25, 3.25, 0.01, "measured"),
            ("2024-03-01T00:00:00", "P1", None, 41.5, 0.5, "substituted"),
        ]
        assert store.query("SELECT * FROM trusted") == [(1, *row.values()) for row in rows]
        events = Events(store)
        assert [(e["kind"], e["acknowledged_by"]) for e in events.latest(9, 9)] == [
            ("dropout", "A")
        ]
        assert events.journal(9)[0]["subject"] == "event 1"


def test_only_the_latest_refused_readings_are_kept_also_in_a_store_without_their_table(tmp_path):
    path = shutil.copy(Path(__file__).with_name("store-format-1.db"), tmp_path)
    with closing(Store(Path(path), 1e6, 100)) as store:
        for moment in range(500):
            store.add_refused("late", Message(moment, moment, {"L1": 1.0}), 500)
            if moment in (100, 499):
                store.commit()
        assert store.query("SELECT min(time), count(*) FROM refused") == [(300, 200)]


def test_a_second_instance_is_refused_until_the_first_has_gone(tmp_path):
    with closing(Store(tmp_path / "a.db", 1, 1)), pytest.raises(InputError, match="Another"):
        Store(tmp_path / "a.db", 1, 1)
    Store(tmp_path / "a.db", 1, 1).close()


@pytest.mark.parametrize("script", [None, "CREATE TABLE mine (x)", "PRAGMA user_version = 2"])
def test_another_file_is_refused_and_left_alone(tmp_path, script):
    path = tmp_path / "a.db"
    if script and "version" in script:
        shutil.copy(Path(__file__).with_name("store-format-1.db"), path)
    if script:
        with closing(sqlite3.connect(path)) as other:
            other.execute(script)
    else:
        path.write_text("time,U1\n" * 200)
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"a\.db.*another \[store\] path"):
        Store(path, 1, 1)
    assert path.read_bytes() == before


def test_old_steps_go_unless_they_are_still_needed(tmp_path):
    with closing(Store(tmp_path / "a.db", 1, 100)) as store:
        for number in range(1, 11):
            store.add_step(step(number, age=2 * 86400 * (number < 8)))
        store.commit()
        for needed, unpublished, first in ((2, 10, 3), (10, 4, 5), (10, 10, 8)):
            store.trim(needed, unpublished)
            assert numbers(store) == list(range(first, 11))


def test_the_file_stops_growing_at_its_limit(tmp_path):
    with closing(Store(tmp_path / "a.db", 1, 2)) as store:
        for number in range(1, 3001):
            store.add_step(step(number))
            if number % 100 == 0:
                store.commit()
                store.trim(number, 0)
        assert numbers(store)[-1] == 3000
    assert 1e6 < (tmp_path / "a.db").stat().st_size < 3e6


def test_packing_is_exact_and_builds_only_records_of_flowmend(guard):
    readings = np.linspace(20, 50, 8)
    one, other = (g.step(g.start(), 99, readings, [1])[1] for g in (guard, unpack(pack(guard))))
    assert all(map(np.array_equal, one, other))
    for module, name in (
        ("os", "system"),
        ("flowmend.service.store", "Store"),
        ("flowmend.service.post", "Path"),
    ):
        with pytest.raises(TypeError):
            unpack(f'{{"record": ["{module}", "{name}", []]}}\n'.encode())
