"""Plans, readings, scores and the store, with stand-ins for the fit."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import flowmend
from flowmend import InputError, RunError
from flowmend.flow.recipes.presets import RECIPES
from flowmend.studies.cavity import CAVITY
from flowmend.studies.cavity.runs import read
from flowmend.studies.model import Outcome
from flowmend.studies.plan import plan
from flowmend.studies.wake import WAKE
from flowmend.studies.wake.runs import scored, split


def runs(name, replicates=1, steps=None, blind=False, methods=None, settings=None):
    return plan(name, replicates, steps, blind, methods, settings)


def answering(truth, change, seen):
    """A fit that notes its arguments, and answers with the truth after a change."""
    places = {tuple(xy): index for index, xy in enumerate(truth.xy)}

    def at(xy, t, std):
        values = truth.values[np.searchsorted(truth.times, t), [places[tuple(p)] for p in xy]]
        return dict(zip("uvp", change(values, t).T, strict=True))

    def fit(readings, **case):
        seen.append((readings, case))
        return SimpleNamespace(at=at)

    return fit


def test_the_defaults_are_the_papers_protocols():
    noise = runs("noise", 10)
    assert len(noise) == 7 * 3 * 10
    assert {run.method: run.steps for run in noise} == {"dnn": 1e5, "pinn": 1e5, "flowmend": 0}
    assert len(runs("sparsity", 10, blind=True)) == 2 * 4 * 3 * 10
    assert runs("noise", steps=100_000, settings=[10, 10]) == runs("noise", settings=[10])


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("nois", {}, "noise, sparsity"),
        ("noise", {"replicates": 0}, "--replicates"),
        ("noise", {"steps": 0}, "--steps"),
        ("noise", {"methods": ["cnn"]}, "dnn, pinn, flowmend"),
        ("noise", {"settings": [0.1]}, "whole number"),
        ("sparsity", {"settings": [2501]}, "2,500"),
        ("noise", {"data": "wake.mat"}, "--data"),
        ("noise", {"workers": 0}, "--workers"),
        ("noise", {"workers": 1, "scheduler": "tcp://127.0.0.1:port"}, "--workers"),
        ("noise", {"scheduler": "tcp://127.0.0.1:port"}, "not an address"),
        ("wake", {"blind": True}, "--blind"),
        ("wake", {"settings": [10]}, "--settings"),
    ],
)
def test_bad_options_are_refused(tmp_path, name, options, words):
    with pytest.raises(InputError, match=words):
        flowmend.study(name, tmp_path, **options)


def test_noise_is_a_share_of_each_components_spread(square):
    clean, noisy, other = (
        read(square, 0, 0, 2500),
        read(square, 0, 50, 2500),
        read(square, 1, 50, 2500),
    )
    assert len(set(clean["x"])) == len(set(clean["y"])) == 50
    for index, name in enumerate("uv"):
        spread = square.values[..., index].std()
        assert np.std(noisy[name] - clean[name]) == pytest.approx(spread / 2, rel=0.05)
    assert abs(np.corrcoef(noisy["u"] - clean["u"], other["u"] - clean["u"])[0, 1]) < 0.1


def test_all_methods_see_the_same_readings_and_blind_ones_no_boundary(square):
    seen, planned = [], runs("sparsity", blind=True, settings=[500])
    fit = answering(square, lambda values, t: values + np.array([0.1, 0.3, 5]), seen)
    for run in planned:
        scores = CAVITY.perform(run, square, fit).scores
        assert scores == pytest.approx({"velocity_mse": 0.05, "pressure_mse": 0})
        readings, case = seen[-1]
        assert (case["boundary"] is None) == (run.settings["boundary"] == "blind")
        assert sorted(readings) == ["u", "v", "x", "y"]
        np.testing.assert_equal(readings, seen[0][0])
    assert len(set(zip(readings["x"], readings["y"], strict=True))) == 500


def test_a_fit_that_diverges_is_a_failure(square):
    fit = answering(square, lambda values, t: values * np.nan, [])
    with pytest.raises(RunError, match="diverged"):
        CAVITY.perform(runs("noise")[0], square, fit)


def test_the_wake_is_scored_at_unread_places_without_a_mistimed_snapshot(wake_file):
    assert scored(WAKE.read(wake_file())).all()
    truth, seen = WAKE.read(wake_file(early=0.1)), []

    def change(values, t):
        return values * [1.01, 0.96, 1] + np.outer(t, [0, 0, 1]) + 9 * (t == 0)[:, None]

    run = runs("wake", methods=["flowmend"])[0]
    scores = WAKE.perform(run, truth, answering(truth, change, seen)).scores
    assert [scores[f"{name}_relative_l2"] for name in "uvp"] == pytest.approx([0.01, 0.04, 0])
    readings, test = seen[0][0], split(truth, 0)[1]
    places = set(zip(readings["x"], readings["y"], strict=True))
    assert (len(places), len(test), "p" in readings) == (84, 36, False)
    assert places.isdisjoint(map(tuple, truth.xy[test]))


def test_only_the_first_of_raissis_snapshots_is_left_out(flow_data):
    truth = WAKE.read(flow_data / "cylinder_wake" / "cylinder_nektar_wake.mat")
    assert np.flatnonzero(~scored(truth)).tolist() == [0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"p_star": None}, "has no p_star"),
        ({"t": np.arange(5.0)}, "shapes"),
        ({"t": np.zeros(16)}, "rising"),
        ({"X_star": np.full((120, 2), np.nan)}, "not finite"),
        ({"t": "noon"}, "cannot be read"),
    ],
)
def test_a_bad_wake_file_is_refused(wake_file, changes, words):
    with pytest.raises(InputError, match=f"wake.mat: .*{words}"):
        WAKE.read(wake_file(**changes))


def test_a_run_is_not_reused_once_anything_changes(store, square, monkeypatch):
    run = runs("noise", steps=50, methods=["pinn"])[0]
    store.keep(run, square, Outcome({"velocity_mse": 1.0}))
    changes = [{"steps": 51}, {"replicate": 1}, {"method": "dnn"}]
    changes += [{"settings": run.settings | s} for s in ({"boundary": "blind"}, {"readings": 9})]
    assert not any(store.has(replace(run, **change), square) for change in changes)
    for change in (
        lambda patch: patch.setattr("flowmend.keeping.VERSION", "99"),
        lambda patch: patch.setitem(CAVITY.case, "viscosity", 0.02),
        lambda patch: patch.setitem(RECIPES, "a-pinn", replace(RECIPES["a-pinn"], rate=1)),
    ):
        with monkeypatch.context() as patch:
            change(patch)
            assert (store.has(run, square), list(store.runs())) == (False, [])
    assert [stored.run for stored in store.runs()] == [run]
    moved = replace(square, values=square.values + 1e-12)
    store.keep_truth(CAVITY, moved)
    assert (store.has(run, moved), list(store.runs())) == (False, [])


@pytest.mark.parametrize("size", [0, 3, 300])
def test_a_damaged_run_counts_as_missing(store, square, size):
    run = runs("noise")[0]
    store.keep(run, square, Outcome({"velocity_mse": 1.0}))
    (path,) = store.folder.glob("runs/*")
    path.write_bytes(path.read_bytes()[:size])
    assert (store.has(run, square), list(store.runs())) == (False, [])
