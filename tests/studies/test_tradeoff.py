"""The study of sensor count against noise."""

import numpy as np
import pytest

import flowmend
from flowmend.planning import rehearsal
from flowmend.studies.model import Outcome, Truth
from flowmend.studies.plan import plan
from flowmend.studies.report import study_report
from flowmend.studies.store import SIMULATED, Stored
from flowmend.studies.tradeoff import TRADEOFF


def test_a_run_fits_the_planned_layout_and_notes_the_promise(square, monkeypatch):
    monkeypatch.setattr(rehearsal, "MOST_TRIALS", 2)
    x, y = square.xy.T
    stagnation = Truth(SIMULATED, square.xy, square.times, np.dstack([x, -y, -(x**2 + y**2) / 2]))
    run = plan("tradeoff", 1, None, True, ["flowmend"], [30])[-1]
    assert run.settings == {"sensors": 30, "noise_percent": 40, "boundary": "blind"}
    scores = TRADEOFF.perform(run, stagnation, flowmend.fit).scores
    assert scores["rmse"] < 0.4 * x.std() / 2
    assert scores["expected_rmse"] == pytest.approx(scores["rmse"], rel=0.7)


def test_the_report_finds_the_price_at_which_a_better_sensor_pays(square):
    def stored(run):
        rmse = 0.01 * run.settings["noise_percent"] / run.settings["sensors"] ** 0.5
        scores = {"velocity_mse": 3 * rmse**2}
        if run.method == "flowmend":
            scores = {"velocity_mse": rmse**2, "expected_rmse": 1.1 * rmse}
        return Stored(run, square, Outcome(scores))

    runs = [stored(run) for run in plan("tradeoff", 1, None, False, None, None)]
    page = study_report(runs)
    assert "holds: 2" in page
    assert page.count("worth up to 4.0 times the price") == 2
    assert "not tested: 2" in study_report(runs[:1])
