import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowmend
from flowmend.case import load_case
from flowmend.flow.blending import Blending
from flowmend.flow.family import Family
from flowmend.flow.pooling import pooled

PUMPS = (0.6, 1.0, 1.4)
PLACES = np.random.default_rng(1).uniform(0.1, 0.9, (200, 2))


def stagnation(x, y, pump):
    """An exact flow whose velocity and pressure both bend with the pump."""
    rate = pump**1.5
    return {"u": rate * x, "v": -rate * y, "p": -(rate**2) * (x**2 + y**2) / 2}


def points(pump):
    return pd.DataFrame({"x": PLACES[:, 0], "y": PLACES[:, 1], "Pump": pump})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("family"), np.random.default_rng(0)
    case = 'effort = "quick"\n[fluid]\nviscosity = 0.01\n[domain]\nbox = [[0, 1], [0, 1]]\n'
    for pump in PUMPS:
        x, y = random.uniform(size=(2, 300))
        read = {n: v + random.normal(0, 0.01, 300) for n, v in stagnation(x, y, pump).items()}
        pd.DataFrame({"x": x, "y": y} | read).to_csv(folder / f"{pump}.csv", index=False)
        case += f'[[run]]\nreadings = "{pump}.csv"\ninputs = {{ pump = {pump} }}\n'
    (folder / "case.toml").write_text(case)
    return folder


@pytest.fixture(scope="module")
def family(folder):
    return flowmend.fit(folder / "case.toml", folder / "out")


def test_fit_writes_one_model_summary_and_report_for_all_runs(folder, family):
    summary = json.loads((folder / "out/summary.json").read_text())
    assert summary["status"] == "ok"
    assert summary["readings"] == {"used": 900, "rejected": 0}
    assert summary["viscosity"]["value"] == 0.01
    assert summary["noise"]["u"] == pytest.approx(0.01, rel=0.2)
    assert summary["held_out_error"] == pytest.approx(0.01, rel=0.4)
    assert [run["inputs"]["pump"] for run in summary["runs"]] == list(PUMPS)
    assert (folder / "out/report.html").read_text().count("<h2>At pump = ") == 3
    mixed = points(np.resize([0.6, 0.8, 1.4], 200))
    pd.testing.assert_frame_equal(
        flowmend.predict(folder / "out/model.flowmend", mixed), family.predict(mixed)
    )


def test_at_a_run_the_family_is_that_run(family):
    pd.testing.assert_frame_equal(family.predict(points(1.4)), family.flows[2].predict(points(1.4)))


@pytest.mark.parametrize("runs", [(0, 1, 2), (0, 2)])
@pytest.mark.parametrize("pump", [0.8, 1.25, 1.6])
def test_between_and_beyond_the_runs_the_error_bars_hold_the_truth(family, runs, pump):
    family = Family(tuple(family.flows[i] for i in runs), tuple(family.inputs[i] for i in runs))
    table = family.predict(points(pump))
    for name, true in stagnation(*PLACES.T, pump).items():
        error = np.abs(table[name] - true)
        assert (error < 2 * table[f"{name}_std"]).mean() > 0.9
        if name != "p" and len(runs) == 3 and pump < 1.4:
            assert error.max() < 0.02
            assert table[f"{name}_std"].max() < 0.06


def test_an_empty_input_gives_empty_values(family):
    table = family.predict(points(np.resize([np.nan, 0.7], 200)))
    assert table["u"].isna().tolist() == [True, False] * 100


def test_points_need_numbers_for_each_input(family):
    with pytest.raises(flowmend.InputError, match="no column pump"):
        family.predict(PLACES)
    with pytest.raises(flowmend.InputError, match=r"column Pump: .*high"):
        family.predict(points("high"))


def test_an_input_that_no_run_varied_cannot_be_changed(family):
    fixed = Family(family.flows, tuple(inputs | {"valve": 0.0} for inputs in family.inputs))
    assert fixed.predict(points(0.8).assign(valve=0))["u"].notna().all()
    with pytest.raises(flowmend.InputError, match=r"valve = 0\.5, and the runs do not show"):
        fixed.predict(points(0.8).assign(valve=0.5))


def test_unsteady_runs_serve_their_own_inputs_only(tmp_path):
    x, y, t = (a.ravel() for a in np.meshgrid(*3 * [np.linspace(0, 1, 7)]))
    flow = flowmend.fit({"x": x, "y": y, "t": t, "u": 1 + t, "v": 0 * t}, effort="quick")
    Family((flow, flow), ({"pump": 1.0}, {"pump": 2.0})).save(tmp_path / "model.flowmend")
    family = flowmend.load(tmp_path / "model.flowmend")
    assert family.predict(points(2).assign(t=0.5))["u"].to_numpy() == pytest.approx(1.5, abs=0.01)
    with pytest.raises(flowmend.InputError, match="a clock of its own"):
        family.predict(points(1.5).assign(t=0.5))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_blending_is_exact_for_a_linear_field(seed, size):
    random = np.random.default_rng(seed)
    runs, wanted = random.normal(size=(2, size + 3, size))
    assert Blending(runs).weights(wanted)[0].T @ runs == pytest.approx(wanted, abs=1e-5)


def test_runs_that_disagree_widen_the_viscosity(family):
    def pool(*values):
        found = [{"value": v, "std": 0.01, "identifiable": True, "given": False} for v in values]
        runs = [family.flows[0].summary | {"viscosity": each} for each in found]
        return pooled(runs, family.inputs[:2])

    assert pool(1.0, 1.0)["viscosity"]["std"] == pytest.approx(0.01 / np.sqrt(2))
    apart = pool(1.0, 1.2)
    assert (apart["viscosity"]["value"], apart["viscosity"]["std"]) == pytest.approx((1.1, 0.1))
    assert "disagree" in " ".join(apart["verdict"])


def run(**inputs):
    return {"readings": "a.csv", "inputs": inputs}


def test_a_run_may_have_a_boundary_of_its_own():
    fast = run(pump=2) | {"boundary": {"left": {"velocity": [2, 0]}}}
    shared = {"left": {"velocity": [1, 0]}, "top": "wall"}
    case = load_case({"boundary": shared, "run": [run(pump=1), fast]})
    assert [each.sides["left"].velocity for each in case.runs] == [(1, 0), (2, 0)]
    assert all("top" in each.sides for each in case.runs)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"run": run(pump=1)}, r"Head each run \[\[run\]\]"),
        ({"run": [run(pump=1)], "readings": "b.csv"}, "beside the runs"),
        ({"run": [run(pump=1), run(valve=1)]}, "run 2 has the inputs valve"),
        ({"run": [run(pump=1), run(pump=1.0)]}, "runs 1 and 2 have the same inputs"),
        ({"run": [run()]}, r"run\[1\].inputs: is empty"),
        ({"run": [run(x=1)]}, "'x' is taken"),
        ({"run": [run(pump="fast")]}, r"run\[1\].inputs.pump"),
        ({"run": [run(pump=float("nan"))]}, "finite"),
    ],
)
def test_faulty_runs_are_refused(case, message):
    with pytest.raises(flowmend.InputError, match=message):
        load_case(case)
