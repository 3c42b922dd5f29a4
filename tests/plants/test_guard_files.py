import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import flowmend
from flowmend import InputError
from flowmend.cli import app
from flowmend.plants import build_guard


def test_replay_and_audit_from_the_command_line(make_scene, tmp_path):
    scene = make_scene("channel", "uuuu")
    scene.model().save(tmp_path / "model.flowmend")
    history, table = scene.record(np.ones(100), 60)[0], scene.record(np.ones(60), 60)[0]
    table.loc[10:19, "U1"] += 0.1
    table.loc[50:, "U2"] = np.nan
    for name, record in (("normal", history), ("readings", table)):
        record["time"] = pd.to_datetime(record["time"], unit="s", utc=True).dt.tz_convert("+02:00")
        record.to_csv(tmp_path / f"{name}.csv", index=False, na_rep="Bad")
    sensors = scene.config(None)["sensors"]
    (tmp_path / "guard.toml").write_text(
        '[plant]\nmodel = "model.flowmend"\nhistory = "normal.csv"\n[web]\nport = 8750\n[sensors]\n'
        + "".join(f'{tag} = {{ measures = "u", at = {s["at"]} }}\n' for tag, s in sensors.items())
    )
    paths = [str(tmp_path / name) for name in ("guard.toml", "readings.csv", "out")]
    arguments = ["guard", paths[0], "--replay", paths[1], "--out", paths[2], "--audit"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "U1 is off by" in result.stdout

    trusted = pd.read_csv(tmp_path / "out/trusted.csv")
    assert list(trusted) == ["time", "tag", "reading", "value", "std", "quality"]
    assert trusted["time"][0] == "1970-01-01T03:41:00+02:00"
    assert ((trusted["value"] == trusted["reading"]) == (trusted["quality"] == "measured")).all()
    events = pd.read_csv(tmp_path / "out/events.csv", keep_default_na=False)
    assert list(events) == ["raised", "start", "end", "tags", "kind", "verdict", "evidence"]
    assert events[["start", "tags", "kind"]].to_numpy().tolist() == [
        ["1970-01-01T03:51:00+02:00", "U1", "bias"],
        ["1970-01-01T04:31:00+02:00", "U2", "dropout"],
    ]
    assert [bool(end) for end in events["end"]] == [True, False]
    audit = json.loads((tmp_path / "out/audit.json").read_text())
    assert audit["rank"] == audit["states"] == 1
    assert all(sensor["replaceable"] for sensor in audit["sensors"].values())
    assert len(audit["unseen"][0]["tags"]) == 3

    early = flowmend.guard(paths[0], table[:15]).trusted
    assert early["value"].to_numpy() == pytest.approx(trusted["value"][:60], rel=1e-12)


def test_a_flows_replay_may_be_on_another_clock_than_its_history(make_scene):
    def dated(table, **zone):
        return table.assign(time=pd.to_datetime(table["time"] + 1.7e9, unit="s", **zone))

    scene = make_scene("channel", "uuu")
    history, table = scene.record(np.ones(50), 60)[0], scene.record(np.ones(30), 60)[0]
    unix = table.assign(time=table["time"] + 1.7e9)
    zoned, unzoned = dated(history, utc=True), dated(history)
    for past, replay in [
        (zoned, table),
        (history, dated(table)),
        (unzoned, unix),
        (unzoned, dated(table, utc=True)),
        (zoned, unix),
    ]:
        assert flowmend.guard(scene.config(past), replay).events.empty


def test_the_audit_tells_how_long_a_stand_in_lasts(scene):
    config = scene.config(scene.record(np.ones(100))[0])
    found = flowmend.guard(config, audit=True).audit["sensors"]["V1"]
    assert found["lasts"] is None
    table = scene.record(np.ones(300), found["lasts_with_all_lost"] / 200)[0]
    table[scene.tags] = np.nan
    quality = flowmend.guard(config, table).trusted.query("tag == 'V1'")["quality"]
    assert 150 < (quality == "unavailable").argmax() < 250


def test_each_tag_keeps_the_unit_of_its_history(make_scene):
    scene = make_scene("channel", "uuu")
    history, (table, true) = scene.record(np.ones(50))[0], scene.record(np.ones(5))
    history["U0"] *= 1000
    with pytest.raises(InputError, match=r"U0 reads .* times the flow's typical speed"):
        build_guard(scene.config(history))
    table["U0"] = [100 * true[0, 0], *[np.nan] * 4]
    config = scene.config(history.rename(columns={"U0": "U0 [mm/s]"}))
    trusted = flowmend.guard(config, table.rename(columns={"U0": "U0 (cm/s)"})).trusted
    assert trusted["value"][::3].to_numpy() == pytest.approx(1000 * true[:, 0], abs=3)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c["sensors"].update(U9=c["sensors"]["U0"]), "the tag 'U9' is unknown"),
        (lambda c: c["sensors"]["U0"].update(at=[9, 1]), r"sensors.U0: \(9, 1\) is outside"),
        (lambda c: c["sensors"]["U0"].update(measures="w"), "plane flow"),
        (lambda c: c["sensors"]["U0"].update(tolerance="1 Pa"), "sensors.U0.tolerance"),
        (lambda c: c["plant"].update(history=c["plant"]["history"][:9]), "too short: it has 9"),
        (lambda c: c["plant"].update(history=c["plant"]["history"][::-1]), "row 2: .* backwards"),
        (lambda c: c["plant"].update(history=c["plant"]["history"].round()), "repeats"),
        (lambda c: c["plant"].update(model="none.flowmend"), "cannot be opened"),
        (lambda c: c.update(detection={"false_alarm_rate": 0}), "false_alarm_rate"),
        (lambda c: c.update(inputs={"pump": "U0"}), "both a sensor and an input"),
    ],
)
def test_bad_input_is_named(make_scene, spoil, message):
    scene = make_scene("channel", "uuu")
    config = scene.config(scene.record(np.ones(50))[0])
    spoil(config)
    with pytest.raises(InputError, match=message):
        build_guard(config)
