"""The closed loop and its two studies. A pump without a channel stands in where one will do."""

import numpy as np
import pytest

from flowmend.studies.attack import ATTACK
from flowmend.studies.attack import runs as attack
from flowmend.studies.horizon import HORIZON
from flowmend.studies.horizon import runs as horizon
from flowmend.studies.loop import rig, survey
from flowmend.studies.loop.closing import Controller, Holding, close_loop, unguarded
from flowmend.studies.loop.tampering import KINDS, Tampering
from flowmend.studies.model import Outcome, Run, Truth
from flowmend.studies.plan import plan
from flowmend.studies.report import study_report
from flowmend.studies.results import Results
from flowmend.studies.store import SIMULATED, Store, Stored

SAMPLES = round(attack.END / rig.INTERVAL)


class Pump:
    def __init__(self, tamper):
        self.time, self.flow, self.tamper = 0.0, 1.0, tamper

    def read(self):
        return self.tamper(self.time, np.array([self.flow]))

    def advance(self, command):
        self.time = round(self.time + rig.INTERVAL, 9)
        self.flow = rig.delivery(command, attack.supply(self.time))


def looped(kind, hold=False):
    tampering = Tampering(kind, *attack.ATTACK, np.random.default_rng(0))
    step = Holding(tampering.active) if hold else unguarded
    record = close_loop(Pump(tampering), Controller(rig.INTERVAL, 1.0), step, np.ones(SAMPLES))
    record["true"] = record["flow"]
    return {name: values[:, 0] if values.ndim > 1 else values for name, values in record.items()}


def flow_as_the_attack_ends(record):
    return record["flow"][record["time"] < attack.ATTACK[1]][-1]


@pytest.mark.parametrize(
    ("kind", "flow"), [("none", 1), ("bias", 0.9), ("scaling", 1 / 0.9), ("coordinated", 1 / 1.1)]
)
def test_the_controller_brings_what_it_reads_to_the_set_point(kind, flow):
    assert flow_as_the_attack_ends(looped(kind)) == pytest.approx(flow, abs=1e-3)


@pytest.mark.parametrize("kind", ["bias", "dropout"])
def test_holding_is_exact_until_the_supply_changes_and_does_not_wind_up(kind):
    record = looped(kind, hold=True)
    assert attack.scores(record)["rms_error_steady_supply"] < 1e-12
    assert flow_as_the_attack_ends(record) == pytest.approx(np.sqrt(1 - attack.DROP))
    assert record["flow"][-1] == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "none"])
def test_tampering_keeps_to_its_spell_and_its_sensors(kind):
    random = np.random.default_rng(0)
    tampering, true = Tampering(kind, 20, 80, random), random.uniform(1, 2, (100, 8))
    changed = np.array([tampering(time, row.copy()) for time, row in enumerate(true)]) != true
    assert not changed[:20].any()
    assert not changed[80:].any()
    assert changed.any(axis=0).sum() == (4 if kind == "coordinated" else 1)


def test_the_guard_holds_the_flow_in_the_solved_channel(monkeypatch):
    """The whole study in small: a coarse channel, one survey, and a short history."""
    from flowmend import fit

    monkeypatch.setattr(rig, "REFINE", 0.35)
    monkeypatch.setattr(rig, "_spun_up", rig.cache(rig._spun_up.__wrapped__))
    monkeypatch.setattr(attack, "COMMANDS", (1.0,))
    monkeypatch.setattr(attack, "SETTLING", 1)
    monkeypatch.setitem(attack.NORMAL, "spell", 15)
    monkeypatch.setitem(survey.SURVEY, "places", 500)
    truth = ATTACK.make(lambda *args, **case: fit(*args, **case, effort="quick"))
    settings = {"tampering": "bias", "sensors": 8}
    guarded, held = (
        ATTACK.perform(Run("attack", method, 0, 0, settings), truth, fit).scores
        for method in ("flowmend", "hold")
    )
    assert guarded["substituted"] > 0.9
    assert guarded["rms_error"] < 0.01 < 0.04 < held["rms_error"]


@pytest.fixture
def truth():
    frame = np.random.default_rng(0).normal(size=(survey.SURVEY["places"], 2))
    return Truth(SIMULATED, rig.PLACES, np.zeros(1), np.zeros((1, 8, 3)), {"frame": frame})


def test_a_truth_is_stored_and_known_by_its_extras_too(tmp_path, truth):
    Store(tmp_path).keep_truth(ATTACK, truth)
    assert Store(tmp_path).simulated(ATTACK).digest == truth.digest
    assert Truth(SIMULATED, truth.xy, truth.times, truth.values).digest != truth.digest


def test_the_attack_page_judges_each_kind_and_draws_what_was_run(truth):
    records = {kind: looped(kind) for kind in KINDS} | {"hold": looped("dropout", hold=True)}
    stored = []
    for run in plan("attack", None, None, False, None, None):
        kind = run.settings["tampering"]
        record = records[{"unguarded": kind, "hold": "hold", "flowmend": "none"}[run.method]]
        stored.append(Stored(run, truth, Outcome(attack.scores(record), record)))
    assert len(stored) == 3 * 2 * len(KINDS)
    within, _, than_hold = ATTACK.claims(Results(ATTACK, truth, stored))
    assert (within.verdict, than_hold.verdict) == ("holds", "holds")
    assert study_report(stored).count("<img") == 2
    alone = study_report([each for each in stored if each.run.method == "hold"])
    assert alone.count("<img") == 1
    assert "not tested: 3" in alone


def test_the_horizon_is_the_time_until_an_error_first_passes_its_limit(truth):
    since = np.arange(-20, 10 * horizon.LOST) / 10
    true = np.ones((len(since), 8))
    error = 0.00021 * np.floor(since)[:, None] * true
    quality = np.where(error > 0.03, "unavailable", "substituted")
    series = {"since": since, "true": true, "value": true + error, "std": 0.01 * true}
    curves = horizon.by_period(*series.values(), quality)
    scores = horizon.scores(curves)
    assert (scores["u_periods_within"], scores["v_periods_within"]) == (48, horizon.LOST)
    assert (scores["periods_within"], scores["periods_available"]) == (48, 143)
    assert scores["coverage"] == pytest.approx(94 / horizon.LOST)
    outcome = Outcome(scores | {"seconds": 1.0}, curves | series)
    stored = [Stored(Run("horizon", "flowmend", 0, 0, {}), truth, outcome)]
    assert HORIZON.claims(Results(HORIZON, truth, stored))[1].verdict == "does not hold"
    assert "lasts 48 shedding periods" in study_report(stored)
