"""Verdicts and pages, from made-up scores."""

from flowmend.studies.cavity import CAVITY
from flowmend.studies.model import Outcome, Run
from flowmend.studies.report import study_report
from flowmend.studies.results import Results
from flowmend.studies.store import Stored

FULL = 100_000


def made(truth, method, steps, noise, error, replicate=0, readings=2500, boundary="known"):
    settings = {"noise_percent": noise, "readings": readings, "boundary": boundary}
    run = Run("noise" if readings == 2500 else "sparsity", method, replicate, steps, settings)
    scores = {"velocity_mse": error, "pressure_mse": error, "seconds": 1.0}
    return Stored(run, truth, Outcome(scores, {"values": truth.values[0]}))


def verdicts(truth, *runs):
    results = Results(CAVITY, truth, [made(truth, *run) for run in runs])
    return {claim.name: claim.verdict for claim in CAVITY.claims(results)}


def test_claims_are_judged_by_the_longest_runs(square):
    short = [("dnn", 500, 10, 1e-4), ("pinn", 500, 100, 1e-2)]
    assert verdicts(square, *short)["A2"] == "does not hold with Adam shortened"
    short += [("pinn", FULL, 100, 2e-4)]
    assert verdicts(square, *short)["A2"] == "holds with Adam shortened"
    assert verdicts(square, *short, ("dnn", FULL, 10, 1e-4))["A2"] == "holds"
    assert verdicts(square, *short, ("dnn", FULL, 10, 1e-5))["A2"] == "does not hold"


def test_missing_runs_test_nothing_but_one_failed_check_refutes(square):
    found = verdicts(square, ("dnn", FULL, 100, 1e-2))
    assert found.pop("A1") == "not tested in full"
    assert set(found.values()) == {"not tested"}
    assert verdicts(square, ("dnn", FULL, 100, 0.5))["A1"] == "does not hold"


def test_targets_take_the_median_and_keep_blind_runs_apart(square):
    ours = [("flowmend", 0, 100, error, n) for n, error in enumerate([1e-6, 1e-5, 1.0])]
    blind = [
        ("flowmend", 0, 100, 1e-4, 0, 2500, "blind"),
        ("pinn", FULL, 100, 4e-4, 0, 2500, "blind"),
    ]
    found = verdicts(square, ("pinn", FULL, 100, 6e-5), *ours, *blind)
    assert (found["T1"], found["T1 blind"]) == ("holds", "does not hold")


def test_the_page_has_the_papers_figures_and_owns_up_to_short_runs(square):
    runs = [("dnn", 500, 20, 1e-3), ("dnn", FULL, 20, 1e-4), ("pinn", 500, 10, 1e-3, 0, 500)]
    html = study_report([made(square, *run) for run in runs])
    assert html.count("<img") == (1 + 2 + 3) + (
        1 + 2 + 2
    )  # the readings, box plots and contours of each
    assert "shortened from 100,000 steps in 2 of 3 runs" in html
    assert "<td>dnn, 500 steps (shortened)</td>" in html
    assert "<td>dnn, 100,000 steps</td>" in html
