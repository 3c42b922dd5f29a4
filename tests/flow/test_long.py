"""Long recordings. The windows are solved mode by mode, which is the quicker on a small grid."""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowmend
from flowmend import InputError, RunError
from flowmend.case import load_case
from flowmend.flow.long.cutting import windows_over
from flowmend.flow.long.need import windows_of
from flowmend.flow.long.piece import fit_piece
from flowmend.flow.long.results import middle_window
from flowmend.flow.problem import Problem
from flowmend.plants import build_guard
from flowmend.readings import read_readings

VISCOSITY, STEP, BAD_FRAME = 0.02, 0.15, 51
INNER = np.stack(np.meshgrid(*[np.linspace(0.15, 2.85, 10)] * 2), axis=-1).reshape(-1, 2)


def carried(x, y, t, viscosity=VISCOSITY):
    """Taylor and Green's vortices in an even stream."""
    decay, x = np.exp(-2 * viscosity * t), x - 0.5 * t
    u, v = 0.5 + decay * np.sin(x) * np.cos(y), -decay * np.cos(x) * np.sin(y)
    return u, v, decay**2 * (np.cos(2 * x) + np.cos(2 * y)) / 4


def wandering(x, y, t):
    """The same, in a stream that never repeats."""
    x, y = x - 1.3 * t - 0.3 * np.sin(0.31 * t), y - np.sin(0.43 * t)
    u, v = 1.3 + 0.093 * np.cos(0.31 * t), 0.43 * np.cos(0.43 * t)
    return u + np.sin(x) * np.cos(y), v - np.cos(x) * np.sin(y)


def waves(x, y, t):
    """Slow, but with more patterns as time goes on than a fit has modes."""
    angles, phases = np.random.default_rng(2).uniform(0, np.pi, (2, 40, 1))
    swings = 0.03 * np.cos(4 * (np.cos(angles) * (x - t) + np.sin(angles) * y) + 2 * phases)
    return 1 + (swings * np.sin(angles)).sum(axis=0), -(swings * np.cos(angles)).sum(axis=0)


def frames(flow, count, step, side=10, noise=0.02):
    axes = np.arange(count) * step, *[np.linspace(0, 3, side)] * 2
    t, x, y = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    u, v = np.random.default_rng(0).normal(flow(x, y, t)[:2], noise)
    return pd.DataFrame({"x": x, "y": y, "t": t, "u": u, "v": v})


def at(flow, times, std=False):
    found = flow.at(np.tile(INNER, (len(times), 1)), np.repeat(times, len(INNER)), std=std)
    return {name: values.reshape(len(times), -1) for name, values in found.items()}


def in_three(patch):
    patch.setattr("flowmend.flow.unknowns.LARGEST_WHOLE", 0)
    patch.setattr(
        "flowmend.jobs.fit.windows_of", lambda given: windows_over(np.unique(given.columns["t"]), 3)
    )


@pytest.fixture(scope="module")
def spoilt():
    """With a spurious vector in each window and overlap, and a bad frame in an overlap."""
    table = frames(carried, 150, STEP)
    table.loc[[1044, 4945, 7555, 9834, 14066], "u"] += 1.5
    table.loc[np.isclose(table.t, BAD_FRAME * STEP), ["u", "v"]] = 0.0
    return table.sample(frac=1, random_state=0)  # in no order


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("long")


@pytest.fixture(scope="module")
def flow(spoilt, folder):
    with pytest.MonkeyPatch.context() as patch:
        in_three(patch)
        return flowmend.fit(spoilt, folder, effort="quick", workers=1)


@pytest.fixture(scope="module")
def joins(flow):
    return flow.network.joins * flow.scales.length / flow.scales.speed


@pytest.mark.parametrize(
    ("fields", "count", "step", "cut"),
    [
        (wandering, 390, 0.8, False),  # short
        (wandering, 1200, 0.8, True),  # too quick for the knots
        (wandering, 1200, 0.1, False),
        (lambda x, y, t: carried(x, y, t, 0), 2000, 0.3, False),  # periodic
        (carried, 2000, 0.005, False),
        (waves, 500, 0.04, True),
    ],
)
def test_only_what_one_fit_cannot_hold_is_cut(fields, count, step, cut):
    readings = read_readings(frames(fields, count, step, 12, 0.01))
    assert bool(windows_of(Problem.pose(load_case({}, effort="quick"), readings))) == cut


def test_the_joins_are_as_good_as_the_rest(flow, joins):
    times = np.linspace(0, 149 * STEP, 300)
    found, (u, v, p) = at(flow, times, std=True), carried(*INNER.T, times[:, None])
    inside = ((times[:, None] > joins[:, 0]) & (times[:, None] < joins[:, 1])).any(axis=1)
    # The level is the mean over the domain, which reaches half a cell beyond the readings.
    cells = np.meshgrid(*(np.linspace(a, b, 81)[1::2] for a, b in flow.domain.bounds))
    p -= carried(*cells, times[:, None, None])[2].mean(axis=(1, 2))[:, None]
    for name, true, most in [("u", u, 0.004), ("v", v, 0.004), ("p", p, 0.005)]:
        squares = (found[name] - true) ** 2
        assert squares.mean() ** 0.5 < most
        assert squares[inside].mean() < 1.3**2 * squares[~inside].mean()
        assert np.mean((squares < 4 * found[f"{name}_std"] ** 2)[inside]) > 0.9


def test_values_and_rates_are_continuous(flow, joins):
    for end in joins.ravel():
        for values in at(flow, end + 1e-4 * np.arange(-2, 3)).values():
            rates = np.diff(values, axis=0) / 1e-4
            assert np.ptp(rates, axis=0).max() < 1e-3


def test_the_equations_see_the_rate_of_the_blend(flow):
    chain, places = flow.network, flow.scales.place(INNER)
    middle = chain.joins[0].mean()
    before, after = (chain.fields(places, np.full(100, middle + d))["u"] for d in (-1e-5, 1e-5))
    assert chain.derivatives(places, middle)("u", "t") == pytest.approx(
        (after - before) / 2e-5, abs=1e-6
    )


def test_the_viscosity_is_pooled(flow):
    own = [window["viscosity"] for window in flow.summary["windows"]]
    pooled = flow.summary["viscosity"]
    assert pooled["value"] == pytest.approx(VISCOSITY, abs=3 * pooled["std"])
    assert pooled["std"] < np.median([one["std"] for one in own if one["identifiable"]])
    assert flow.fitted_viscosity * flow.scales.viscosity == pytest.approx(pooled["value"])


def test_each_window_is_moved_to_the_pooled_viscosity(monkeypatch):
    """The fluid thickens halfway, so the windows' own viscosities differ."""
    in_three(monkeypatch)
    table = frames(lambda x, y, t: carried(x, y, t, 0.02 + 2e-4 * t), 90, STEP, noise=0.01)
    pieces = []

    def kept(*arguments):
        pieces.append(fit_piece(*arguments))
        return pieces[-1]

    monkeypatch.setattr("flowmend.jobs.long.fit_piece", kept)
    flow = flowmend.fit(table, effort="quick", workers=1)
    moved = flow.network.networks[-1]
    unmoved = replace(moved, weights=pieces[-1].arrays["weights"])
    residuals = [
        np.mean([replace(flow, network=n).balance(INNER, t)["residual"] ** 2 for t in (1, 2, 3)])
        for n in (moved, unmoved)
    ]
    assert residuals[0] < 0.8 * residuals[1]


def test_rows_are_set_aside_once(flow, spoilt, folder):
    rejected = pd.read_csv(folder / "rejected.csv")
    rows = spoilt.index[rejected.row]
    assert set(rows[rejected.reason != "bad frame"]) == {1044, 4945, 7555, 9834, 14066}
    assert sorted(rows[rejected.reason == "bad frame"]) == [*range(5100, 5200)]
    assert flow.summary["frames_set_aside"] == pytest.approx([BAD_FRAME * STEP])
    assert flow.summary["readings"] == {"used": 14_895, "rejected": 105}
    assert flow.summary["noise"] == pytest.approx({"u": 0.02, "v": 0.02}, rel=0.05)


def test_the_model_is_one_file(flow, folder):
    names = {"model.flowmend", "summary.json", "report.html", "rejected.csv"}
    assert {path.name for path in folder.iterdir()} == names
    assert "fitted in 3 windows" in (folder / "report.html").read_text(encoding="utf-8")
    points = pd.DataFrame({"x": 1.0, "y": [2, 2, 2, 2, 9], "t": [-3, 7.7, 12, 40, np.nan]})
    found = flowmend.load(folder / "model.flowmend").predict(points)
    pd.testing.assert_frame_equal(found, flow.predict(points))
    assert found.u_std[[0, 3]].min() > 10 * found.u_std[[1, 2]].max()


def test_a_stored_model_keeps_opening():
    flow = flowmend.load(Path(__file__).with_name("windows-format-2.flowmend"))
    found = flow.at(np.array([[1.0, 2.0]] * 3), [2, 7.5, 20])  # it has been cut down to few units
    assert found["v"] == pytest.approx([1.246803, -0.696246, -0.540502], abs=1e-5)
    assert found["u_std"] == pytest.approx([0.55791, 0.69617, 0.28774], abs=1e-3)


def test_derived_results_cross_the_joins(flow, joins):
    times = np.r_[1, joins.mean(axis=1), 20]
    spin = flow.vorticity(INNER, times)
    true = 2 * np.sin(INNER[:, 0] - 0.5 * times[:, None]) * np.sin(INNER[:, 1])
    assert spin.value == pytest.approx(true * np.exp(-2 * VISCOSITY * times)[:, None], abs=0.06)
    assert 0 < spin.std.min() < spin.std.max() < 0.06

    def rate(t):
        return 1.5 + np.exp(-2 * VISCOSITY * t) * np.sin(1 - 0.5 * t) * np.sin(3)

    assert flow.flow_rate((1, 0), (1, 3), times).value == pytest.approx(rate(times), abs=0.01)
    mean = rate(np.linspace(0, 149 * STEP, 1000)).mean()
    assert flow.flow_rate((1, 0), (1, 3)).value == pytest.approx(mean, abs=0.003)
    table = flowmend.export(flow, grid=16, time=list(times))
    assert table.u.to_numpy() == pytest.approx(carried(table.x, table.y, table.t)[0], abs=0.03)


def test_a_plan_is_for_the_middle_window(flow):
    part, times = middle_window(flow), np.array([10.0, 12.0])
    assert at(part, times)["u"] == pytest.approx(at(flow, times)["u"])
    assert part.summary["times"] == pytest.approx(54, abs=2)


def test_a_guard_takes_it_as_its_plant(flow):
    places, times = INNER[[12, 27, 44, 58, 73, 86]], np.arange(140) * STEP
    true = carried(*places.T, times[:, None])[0]
    readings = np.random.default_rng(0).normal(true, 0.005)
    history = pd.DataFrame(readings, columns=[*"abcdef"])
    history.insert(0, "time", times)
    sensors = {tag: {"measures": "u", "at": [*p]} for tag, p in zip("abcdef", places, strict=True)}
    guard = build_guard({"plant": {"model": flow, "history": history}, "sensors": sensors})
    state = guard.start()
    for now, row in zip(times[:60], readings, strict=False):
        state, trusted, _ = guard.step(state, now, np.r_[np.nan, row[1:]], np.zeros(0))
    assert trusted[0][0] == pytest.approx(true[59, 0], abs=0.05)


def test_a_window_whose_taps_were_silent_doubts_its_level(monkeypatch):
    in_three(monkeypatch)
    table = frames(carried, 90, STEP)
    tapped = table.index.isin(table.index[44::100]) & (table.t < 50 * STEP)
    table["p"] = np.where(tapped, 5 + carried(table.x, table.y, table.t)[2], np.nan)
    flow = flowmend.fit(table, viscosity=VISCOSITY, effort="quick", workers=1)
    times = np.array([2.0, 12.0])
    found = at(flow, times, std=True)
    misses = np.abs(found["p"] - 5 - carried(*INNER.T, times[:, None])[2]).mean(axis=1)
    assert misses[0] < 0.03 < misses[1] < 2 * found["p_std"][1].mean()
    assert "No pressure was read in 1 of them" in flow.summary["verdict"][-1]


def test_a_stopped_fit_goes_on_only_with_the_same_input(flow, spoilt, monkeypatch, tmp_path):
    in_three(monkeypatch)
    starts = []

    def counted(part, *more):
        starts.append(part.scales.start)
        if len(starts) >= most:
            raise KeyboardInterrupt
        return fit_piece(part, *more)

    def first_fitted(table=spoilt, **options):
        starts.clear()
        with pytest.raises(KeyboardInterrupt):
            flowmend.fit(table, tmp_path, **{"effort": "quick", "workers": 1} | options)
        return starts[0]

    monkeypatch.setattr("flowmend.jobs.long.fit_piece", counted)
    most = 3
    first_fitted()
    most = 1
    assert first_fitted() == flow.summary["windows"][2]["start"]
    changed = spoilt.assign(x=spoilt.x.mask(spoilt.index == 55, 1.0))
    assert first_fitted(changed) == 0
    for options in [{"seed": 1}, {"viscosity": 0.02}, {"boundary": {"top": "slip"}}]:
        assert first_fitted(**options) == 0

    damaged = min(tmp_path.glob("unfinished/*"))
    damaged.write_bytes(damaged.read_bytes()[:5000])
    starts.clear()
    most = 3
    assert flowmend.fit(spoilt, tmp_path, effort="quick", workers=1).summary == flow.summary
    assert len(starts) == 2
    assert not (tmp_path / "unfinished").exists()


def test_a_run_killed_without_dask_ends_on_dask_with_the_same_model(tmp_path):
    frames(waves, 1000, 0.04, 12, 0.01).to_csv(tmp_path / "long.csv", index=False)
    line = ["fit", "long.csv", "--viscosity", "1e-6", "--effort", "quick", "--no-report", "--out"]
    bare = "import sys; sys.modules['distributed'] = None; from flowmend.cli import main; main()"
    with subprocess.Popen([sys.executable, "-c", bare, *line, "out"], cwd=tmp_path) as process:
        while not list(tmp_path.glob("out/unfinished/window-*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    command = [sys.executable, "-m", "flowmend", *line]
    options = {"cwd": tmp_path, "check": True, "capture_output": True, "text": True}
    said = subprocess.run([*command, "out", "--workers", "2"], **options).stderr
    assert "Going on from" in said
    assert "as Dask tasks" in said
    subprocess.run([*command, "calm", "--workers", "1"], **options)
    resumed, calm = (flowmend.load(tmp_path / name / "model.flowmend") for name in ("out", "calm"))
    times = np.linspace(0, 39.9, 200)
    assert at(resumed, times)["u"] == pytest.approx(at(calm, times)["u"], abs=1e-6)
    true = np.array([waves(*INNER.T, t)[0] for t in times])
    assert np.std(at(calm, times)["u"] - true) < 0.005  # half the noise


def test_a_scheduler_gets_the_windows_and_tells_of_those_that_fail(monkeypatch, tmp_path):
    from distributed import LocalCluster

    def faulty(part, device):
        if part.scales.start:
            raise RunError("it diverged.")
        return fit_piece(part, device)

    in_three(monkeypatch)
    monkeypatch.setattr("flowmend.jobs.long.fit_piece", faulty)
    table = frames(carried, 60, STEP)
    where = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as cluster,
        pytest.raises(RunError, match=r"2 of 3 windows .* it diverged. The others are kept"),
    ):
        flowmend.fit(table, tmp_path, effort="quick", scheduler=cluster.scheduler_address)
    assert len(list(tmp_path.glob("unfinished/*"))) == 1


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "scheduler": "tcp://"}])
def test_wrong_workers_are_refused(options):
    with pytest.raises(InputError, match="--workers"):
        flowmend.fit(frames(carried, 3, STEP), **options)
