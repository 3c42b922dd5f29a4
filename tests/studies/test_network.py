import numpy as np
import pytest

import flowmend
from flowmend import InputError
from flowmend.plants.network import Network
from flowmend.studies.loop.closing import unguarded
from flowmend.studies.loop.tampering import Tampering
from flowmend.studies.model import Run
from flowmend.studies.network import runs
from flowmend.studies.network.runs import MODEL
from flowmend.studies.network.town import DAY, Town, operate
from flowmend.studies.report import study_report
from flowmend.studies.store import Stored


def test_the_plant_differs_from_the_model_as_stated():
    model, plant = Network("town.inp", MODEL), Town("town.inp", MODEL).network
    toolkit = model.toolkit
    for values, code, share in (
        (Network.link_values, toolkit.ROUGHNESS, 0.1),
        (Network.node_values, toolkit.BASEDEMAND, 0.2),
    ):
        given = values(model, code) > 0
        errors = np.abs(values(plant, code)[given] / values(model, code)[given] - 1)
        assert 0.9 * share < errors.max() <= share


@pytest.mark.parametrize(("tank", "low", "high", "top"), [(0, 1.8, 4.2, 5), (1, 1.4, 3.3, 4)])
def test_controls_and_rules_follow_the_level_that_they_are_told(tank, low, high, top):
    def levels(error):
        lie = {tank: Tampering("bias", 0, np.inf, None, error)}
        record = operate(Town("town.inp", MODEL), unguarded, 5, lie)
        return record["true"][record["time"] > DAY, tank]

    assert (levels(0).min(), levels(0).max()) == pytest.approx((low, high), abs=0.25)
    assert levels(0.7).max() == pytest.approx(high - 0.7, abs=0.25)
    assert levels(-2).max() == pytest.approx(top)


def test_a_model_without_a_loop_is_refused(tmp_path):
    (path := tmp_path / "idle.inp").write_text(MODEL[: MODEL.index("[CONTROLS]")])
    with pytest.raises(InputError, match="no control or rule depends on a tank's level"):
        flowmend.study("network", tmp_path, data=path)


def test_the_guard_keeps_a_tank_from_running_dry(monkeypatch):
    monkeypatch.setattr(runs, "HISTORY", 7)
    monkeypatch.setattr(runs, "ATTACK", 2)
    truth = runs.bundled(None)
    pair = [Run("network", m, 1, 0, {"tampering": "bias"}) for m in ("unguarded", "flowmend")]
    stored = [Stored(run, truth, runs.perform(run, truth, None)) for run in pair]
    without, guarded = (each.outcome.scores for each in stored)
    assert without["hours_empty"] > 24
    assert guarded["hours"] == 0
    assert guarded["stand_in_error"] < 0.1
    assert "(holds: 1)" in study_report(stored)


def test_the_study_takes_a_users_model_and_says_that_it_simulates(tmp_path):
    (path := tmp_path / "mine.inp").write_text(MODEL.replace("T1", "North"))
    options = {"replicates": 1, "methods": ["unguarded"], "workers": 1}
    table = flowmend.study("network", tmp_path, data=path, **options).set_index("tampering")
    assert set(table["truth"]) == {"simulated on mine.inp"}
    assert table["hours"]["none"] == 0 < table["hours_overflow"]["scaling"]
    assert "level of North" in (tmp_path / "report.html").read_text("utf-8")
