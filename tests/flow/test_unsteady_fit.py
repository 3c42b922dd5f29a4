import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from scipy.ndimage import gaussian_filter

import flowmend
from flowmend.case import load_case
from flowmend.flow import unknowns
from flowmend.flow.frames import sound_frames
from flowmend.flow.problem import Problem
from flowmend.flow.worth import Worth
from flowmend.readings import read_readings


def taylor_green(drift, viscosity):
    def fields(x, y, t):
        x, decay = x - drift * t, np.exp(-2 * viscosity * t)
        u, v = drift - np.cos(x) * np.sin(y) * decay, np.sin(x) * np.cos(y) * decay
        return u, v, -(np.cos(2 * x) + np.cos(2 * y)) * decay**2 / 4

    return fields


@pytest.fixture(scope="module")
def decaying(exact):
    return exact(taylor_green(0, 0.05), [[0, 4], [0, 4], [0, 5]], 0.05)


@pytest.fixture(scope="module")
def drifting(exact):
    return exact(taylor_green(1, 0.01), [[0, 4], [0, 4], [0, 20]], 0.01)


@pytest.fixture(scope="module")
def scattered(decaying):
    return flowmend.fit(decaying.read(3000, 0.03), effort="quick")


def frames(flow, times, noise):
    places = flow.sample(300, seed=1)[["x", "y"]]
    table = flow.at(places.merge(pd.DataFrame({"t": times}), how="cross")).drop(columns="p")
    table[["u", "v"]] += np.random.default_rng(0).normal(0, noise, (len(table), 2))
    return table


def instant(flow, t):
    return flow.at(flow.sample(500)[["x", "y"]].assign(t=t))


def test_scattered_readings_give_the_flow_and_its_viscosity(scattered, decaying):
    assert scattered.viscosity == pytest.approx(0.05, rel=0.05)
    assert decaying.errors(scattered)[2] > 0.88
    velocity, pressure, _ = decaying.errors(scattered, instant(decaying, 2.0))
    assert velocity < 0.012
    assert pressure < 0.05


def test_error_bars_grow_in_time_and_cover_the_truth(scattered, decaying):
    at = scattered.predict([[1, 2, t] for t in (4, 5.5, 7, 50)])
    assert (np.diff(at[["u_std", "v_std", "p_std"]], axis=0) > 0).all()
    for t in (-2.0, 6.0, 15.0):
        assert decaying.errors(scattered, instant(decaying, t))[2] > 0.9


def test_an_unsteady_flow_needs_a_time(scattered):
    with pytest.raises(flowmend.InputError, match="no column t"):
        scattered.predict([[1, 2]])


def test_solving_by_mode_agrees_with_solving_whole(decaying, scattered, monkeypatch, tmp_path):
    monkeypatch.setattr(unknowns, "LARGEST_WHOLE", 0)
    flow = flowmend.fit(decaying.read(3000, 0.03), effort="quick")
    points = decaying.sample(500)[[*"xyt"]]
    at, whole = flow.predict(points), scattered.predict(points)
    assert np.sqrt(np.mean((at.u - whole.u) ** 2)) < 2 * whole.u_std.mean()
    assert 0.6 < at.u_std.mean() / whole.u_std.mean() < 2.5
    assert flow.viscosity == pytest.approx(scattered.viscosity, rel=0.05)
    flow.save(tmp_path / "model.flowmend")
    pd.testing.assert_frame_equal(flowmend.predict(tmp_path / "model.flowmend", points), at)


def test_the_equations_correct_the_modes_in_time(drifting, monkeypatch):
    readings, truth = frames(drifting, np.arange(100) / 5, 0.1), drifting.sample(1500)
    corrected = drifting.errors(flowmend.fit(readings, effort="quick"), truth)
    monkeypatch.setattr("flowmend.flow.retiming.retime", lambda _: None)
    as_learned = drifting.errors(flowmend.fit(readings, effort="quick"), truth)
    assert corrected[0] < 0.95 * as_learned[0]
    assert corrected[1] < 0.95 * as_learned[1]
    assert corrected[2] > 0.88


def test_a_mistimed_frame_is_set_aside(drifting):
    readings = frames(drifting, np.arange(100) / 5, 0.001)
    readings.loc[readings.t == 8, ["u", "v"]] = readings.loc[readings.t == 9, ["u", "v"]].to_numpy()
    flow = flowmend.fit(readings, effort="quick")
    assert flow.summary["frames_set_aside"] == pytest.approx([8])
    assert flow.summary["readings"] == {"used": 29_700, "rejected": 300}
    velocity, pressure, _ = drifting.errors(flow, instant(drifting, 8.1))
    assert velocity < 0.002
    assert pressure < 0.03


def test_spurious_vectors_and_a_dark_frame_are_set_aside(decaying):
    readings, random = frames(decaying, np.arange(30) / 6, 0.02), np.random.default_rng(1)
    bad = (random.random(len(readings)) < 0.05) | (readings.t == 2)
    readings.loc[bad, ["u", "v"]] += random.choice([-1, 1], (bad.sum(), 2))
    flow = flowmend.fit(readings, viscosity=0.05, effort="quick")
    assert flow.summary["frames_set_aside"] == pytest.approx([2])
    assert list(flow.rejected.row) == list(np.flatnonzero(bad))
    assert decaying.errors(flow, instant(decaying, 2.0))[0] < 0.008


@pytest.mark.parametrize("share", [0.15, 0.25, 0.4, 0.6])
def test_frames_with_most_vectors_missing_are_kept(drifting, share):
    table = frames(drifting, np.arange(40) / 5, 0.05).sample(frac=share, random_state=0)
    observations = Worth(Problem.pose(load_case({}), read_readings(table))).observations()
    assert sound_frames(observations).all()


def test_a_mistimed_first_frame_is_found_under_noise(flow_data):
    stored = loadmat(flow_data / "cylinder_wake" / "cylinder_nektar_wake.mat")
    (x, y), (u, v) = stored["X_star"].T[:, :, None], stored["U_star"].swapaxes(0, 1)
    u, v = (np.random.default_rng(0).normal(part, 0.1 * part.std()) for part in (u, v))
    table = dict(zip("xytuv", np.broadcast_arrays(x, y, stored["t"].T, u, v), strict=True))
    readings = read_readings({name: column[::3].ravel() for name, column in table.items()})
    observations = Worth(Problem.pose(load_case({}), readings)).observations()
    assert list(np.flatnonzero(~sound_frames(observations))) == [0]


def test_eddies_beyond_the_network_are_kept_and_their_gaps_filled(tmp_path):
    """Frozen eddies, carried along x by three cells a frame."""
    random = np.random.default_rng(0)
    eddies = gaussian_filter(random.normal(size=(2, 120, 24)), (0, 2, 2))
    t, x, y = np.indices((20, 40, 24))
    u, v = eddies[:, x - 3 * t + 60, y] / eddies.std() / 2 + [[[[3]]], [[[0]]]]
    hidden = (np.abs(x - 5 - 7 * t % 30) < 4) & (np.abs(y - 4 - 5 * t % 16) < 4)
    table = {"x": x, "y": y, "t": t, "u": random.normal(u, 0.01), "v": random.normal(v, 0.01)}
    fitted = flowmend.fit({n: c[~hidden] for n, c in table.items()}, viscosity=1e-3, effort="quick")
    fitted.save(tmp_path / "model.flowmend")
    at = flowmend.load(tmp_path / "model.flowmend").at(np.c_[x.ravel(), y.ravel()], t.ravel())
    misses = (at["u"] - u.ravel()).reshape(u.shape)
    assert fitted.summary["noise"]["u"] == pytest.approx(0.01, rel=0.5)
    assert misses[~hidden].std() < 0.015
    assert misses[hidden].std() < 0.15
    assert np.mean((np.abs(misses.ravel()) < 1.96 * at["u_std"])[hidden.ravel()]) > 0.88


def test_error_bars_grow_in_a_break_between_recordings(drifting):
    times = np.r_[np.arange(40), np.arange(60, 100)] / 5
    flow = flowmend.fit(frames(drifting, times, 0.01), viscosity=0.01, effort="quick")
    read, unread = flow.predict([[2, 2, 4], [2, 2, 10]]).u_std
    assert unread > 10 * read
    assert drifting.errors(flow, instant(drifting, 4.1))[0] < 0.005
    assert drifting.errors(flow, instant(drifting, 10.0))[2] > 0.9


def test_raissis_wake(flow_data):
    stored = loadmat(flow_data / "cylinder_wake" / "cylinder_nektar_wake.mat")
    (x, y), (u, v) = stored["X_star"].T[:, :, None], stored["U_star"].swapaxes(0, 1)
    table = dict(zip("xytuv", np.broadcast_arrays(x, y, stored["t"].T, u, v), strict=True))
    read = np.random.default_rng(0).random(len(x)) < 0.7
    flow = flowmend.fit({name: column[read].ravel() for name, column in table.items()})
    assert flow.summary["frames_set_aside"] == [0]
    assert flow.viscosity == pytest.approx(0.01, rel=0.02)

    at = flow.predict({name: table[name][~read, 1:].ravel() for name in "xyt"})
    truth = {"u": u[~read, 1:], "v": v[~read, 1:], "p": stored["p_star"][~read, 1:]}
    inside = [np.abs(at[n] - truth[n].ravel()) < 1.96 * at[f"{n}_std"] for n in "uv"]
    assert 0.9 < np.mean(inside) < 0.99
    for name, target in [("u", 0.002), ("v", 0.008), ("p", 0.02)]:
        found, exact = at[name].to_numpy().reshape(truth[name].shape), truth[name]
        if name == "p":
            found, exact = found - found.mean(axis=0), exact - exact.mean(axis=0)
        assert np.linalg.norm(found - exact) < target * np.linalg.norm(exact)


def test_the_pressure_of_a_flow_that_never_repeats():
    """Taylor and Green's vortices, in a stream that wanders in x and in y."""
    centres = (np.arange(14) + 0.5) * 3 / 14
    t, x, y = np.reshape(np.meshgrid(np.arange(120) / 2, centres, centres, indexing="ij"), (3, -1))
    paces = np.array([[0.092, 0.164, 0.268], [0.124, 0.212, 0.316]])[..., None]
    stream, waves = 0.1 * np.cos(paces * t).sum(axis=1), 0.1 * np.sin(paces * t)
    (a, b), pushes = [x - 0.3 * t, y] - (waves / paces).sum(axis=1), (waves * paces).sum(axis=1)
    velocity = stream + np.array([0.3 + np.sin(a) * np.cos(b), -np.cos(a) * np.sin(b)])
    pressure = (np.cos(2 * a) + np.cos(2 * b)) / 4 + pushes[0] * x + pushes[1] * y
    u, v = np.random.default_rng(0).normal(velocity, 0.02)
    flow = flowmend.fit({"x": x, "y": y, "t": t, "u": u, "v": v}, viscosity=1e-6)
    miss = flow.at(np.column_stack([x, y]), t, std=False)["p"] - pressure
    assert miss.reshape(120, -1).std(axis=1).mean() < 0.06 * pressure.std()
