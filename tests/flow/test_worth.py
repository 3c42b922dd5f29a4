"""Spurious readings, and noise that is uneven or shared."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter, uniform_filter

import flowmend
from flowmend.flow import neighbours
from flowmend.flow.zones import false_zones

SIDE = 40


def fit(readings, *out, **options):
    return flowmend.fit(readings, *out, effort="quick", report=False, **options)


def on_grid(flow, noise=0.0, window=1, seed=0):
    """Readings whose noise is a mean over `window` cells each way."""
    x, y = np.meshgrid(*(np.linspace(*ends, SIDE) for ends in flow.bounds))
    table = flow.at(pd.DataFrame({"x": x.ravel(), "y": y.ravel()})).drop(columns="p")
    white = np.random.default_rng(seed).normal(0, noise * window, (SIDE, SIDE, 2))
    table[["u", "v"]] += uniform_filter(white, (window, window, 1), mode="wrap").reshape(-1, 2)
    return table


def spoilt(table, kind):
    random, table = np.random.default_rng(1), table.copy()
    bad = random.random(len(table)) < 0.05
    if kind == "patch":
        bad = np.hypot(table.x - 0.3, table.y - 0.6).to_numpy() < 0.17
        table.loc[bad, ["u", "v"]] += [1.0, -1.0]
    else:
        size = {"spikes": 1, "huge": 10 ** random.uniform(1, 9, bad.sum())}.get(kind)
        turn = np.exp(2j * np.pi * random.random(bad.sum()))
        table.loc[bad, "u"] = 9999.0 if size is None else table.u[bad] + size * turn.real
        table.loc[bad, "v"] += 0 if size is None else size * turn.imag
    return table, np.flatnonzero(bad)


@pytest.mark.parametrize("kind", ["spikes", "patch", "huge", "sentinel"])
@pytest.mark.parametrize("gridded", [True, False])
def test_spurious_vectors_are_named_and_do_no_harm(kovasznay, kind, gridded):
    clean = on_grid(kovasznay, 0.05) if gridded else kovasznay.read(1600, 0.05)
    readings, bad = spoilt(clean, kind)
    flow, without = fit(readings), fit(clean.drop(index=bad))
    assert list(flow.rejected.row) == list(bad)
    assert flow.summary["readings"] == {"used": 1600 - len(bad), "rejected": len(bad)}
    assert flow.scales.speed == pytest.approx(without.scales.speed, rel=0.1)
    assert kovasznay.errors(flow)[0] ** 2 < 1.3 * kovasznay.errors(without)[0] ** 2
    assert flow.summary["held_out_error"] == pytest.approx(0.05, rel=0.2)


def test_rejected_rows_are_listed_as_the_file_has_them(kovasznay, tmp_path):
    table = kovasznay.read(400, 0.02).rename(columns={"u": "u [mm/s]", "v": "v [mm/s]"})
    table = table.rename(columns={"x": "x [mm]", "y": "y [mm]"})
    fit(table, tmp_path)
    assert not (tmp_path / "rejected.csv").exists()
    spoiled = table.copy()
    spoiled.iloc[3, 2:], spoiled.iloc[7, 2], spoiled.iloc[90, 3] = np.nan, -1e38, 2.5
    spoiled.iloc[5, 0] = 50  # outside
    flow = fit(spoiled, tmp_path, domain={"unit": "mm", "box": kovasznay.bounds.tolist()})
    listed = pd.read_csv(tmp_path / "rejected.csv")
    pd.testing.assert_frame_equal(listed, flow.rejected, check_dtype=False)
    assert listed.reason.tolist() == ["implausible", "spurious vector"]
    np.testing.assert_allclose(listed[table.columns], spoiled.loc[[7, 90]])
    assert listed.row.tolist() == [7, 90]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["readings"] == {"used": 396, "rejected": 4}
    assert flowmend.load(tmp_path / "model.flowmend").rejected is None
    fit(table, tmp_path)
    assert not (tmp_path / "rejected.csv").exists()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("shape", [lambda y: np.cosh(y / 0.04) ** -2, lambda y: np.tanh(y / 0.02)])
def test_a_thin_jet_or_shear_layer_is_kept(exact, shape, noise):
    layer = exact(lambda x, y: (shape(y - 0.43), 0, 0), [[0, 1], [0, 1]], None)
    assert fit(on_grid(layer, noise)).summary["readings"]["rejected"] == 0


def test_noise_that_grows_with_speed_is_kept_and_weighed(kovasznay):
    readings = kovasznay.read(1500, 0)
    spread = 0.002 + 0.1 * np.hypot(readings.u, readings.v).to_numpy()
    readings[["u", "v"]] += np.random.default_rng(0).normal(0, spread[:, None], (1500, 2))
    flow, told = fit(readings), fit(readings.assign(u_std=spread, v_std=spread))
    assert flow.summary["readings"]["rejected"] == 0
    assert flow.summary["noise"]["u"] == pytest.approx(np.sqrt(np.mean(spread**2)), rel=0.1)
    assert kovasznay.errors(flow)[0] < 1.3 * kovasznay.errors(told)[0]


@pytest.mark.parametrize("stated", [True, False])
def test_precise_readings_count_for_more(kovasznay, stated):
    fine, coarse = kovasznay.read(300, 0.005, seed=1), kovasznay.read(1200, 0.3)
    if stated:  # in the right proportion, but all too small
        parts = fine.assign(u_std=0.001, v_std=0.001), coarse.assign(u_std=0.06, v_std=0.06)
    else:
        parts = fine.assign(sensor="laser"), coarse.assign(sensor="vane")
    flow = fit(pd.concat(parts))
    velocity, _, covered = kovasznay.errors(flow)
    assert velocity < 0.003
    assert covered > 0.88
    assert flow.summary["readings"]["rejected"] == 0
    if not stated:
        noise = {label: of["u"] for label, of in flow.summary["noise_by_sensor"].items()}
        assert noise == pytest.approx({"laser": 0.005, "vane": 0.3}, rel=0.2)


@pytest.mark.parametrize("window", [1, 2, 4])
def test_overlapping_windows_leave_the_error_bars_honest(kovasznay, window):
    flows = [fit(on_grid(kovasznay, 0.05, window, seed)) for seed in range(3)]
    summaries = [flow.summary for flow in flows]
    assert np.mean([s["redundancy"]["u"] for s in summaries]) == pytest.approx(window**2, rel=0.3)
    assert all(s["equations"]["hold"] for s in summaries)
    assert np.mean([kovasznay.errors(flow)[2] for flow in flows]) > 0.88


def test_an_error_shared_along_a_profile_counts_once(kovasznay):
    random, parts = np.random.default_rng(0), []
    for lab in "abc":
        for x in np.linspace(-0.5, 1, 6):
            line = kovasznay.at(pd.DataFrame({"x": x, "y": np.linspace(-0.5, 1.5, 80)}))
            shared = gaussian_filter(random.normal(0, 0.25, (80, 2)), (8, 0), mode="wrap")
            line[["u", "v"]] += shared + random.normal(0, 0.005, (80, 2))
            parts.append(line.drop(columns="p").assign(sensor=lab))
    flow = fit(pd.concat(parts), viscosity=kovasznay.viscosity)
    assert min(flow.summary["redundancy"].values()) > 8
    assert kovasznay.errors(flow)[2] > 0.85


def test_a_window_s_mean_leaves_wall_shear_unbiased(exact):
    """Poiseuille's flow, in windows a third of the channel wide. The outer ones reach the walls."""
    channel = exact(lambda x, y: (0, 0, 0), [[0, 2], [0.0125, 0.9875]], 0.01)
    readings = on_grid(channel, 0.002)
    low, high = np.clip([readings.y - 0.16, readings.y + 0.16], 0, 1)
    readings["u"] += 2 * (low + high) - 4 * (low**2 + low * high + high**2) / 3
    known = {"domain": {"box": [[0, 2], [0, 1]]}, "boundary": {"top": "wall", "bottom": "wall"}}
    wall = np.column_stack([np.linspace(0.5, 1.5, 7), np.zeros(7)])

    def shear(**options):
        return -fit(readings, viscosity=0.01, **known, **options).balance(wall)["vorticity"].mean()

    assert shear(window=0.32) == pytest.approx(4, rel=0.01)
    assert shear() != pytest.approx(4, rel=0.1)


def test_a_wrong_tap_and_probes_of_one_component(kovasznay):
    probes, taps = kovasznay.read(600, 0.03), kovasznay.sample(8)[[*"xyp"]]
    probes.loc[::2, "u"] = probes.loc[1::2, "v"] = np.nan
    probes.loc[10, "v"] += 1
    taps["p"] += np.random.default_rng(0).normal(0, 0.003, 8) + 0.3 * (taps.index == 2)
    flow = fit(pd.concat([probes, taps]))
    assert flow.rejected[["row", "reason"]].to_numpy().tolist() == [
        [10, "spurious vector"],
        [602, "spurious pressure"],
    ]
    velocity, pressure, _ = kovasznay.errors(flow, gauge=False)
    assert velocity < 0.01
    assert pressure < 0.04


def test_a_band_of_false_vectors_is_no_jet():
    random = np.random.default_rng(0)
    x, y = np.indices((60, 60)).reshape(2, -1) / 60
    band, (u, v) = np.abs(x - 0.3) < 0.04, random.normal([[1], [0]], 0.05, (2, 3600))
    fast = band * random.normal(10, 2, 3600)
    assert set(np.flatnonzero(band)) <= set(false_zones({"x": x, "y": y, "u": u + fast, "v": v}))
    assert not len(false_zones({"x": x, "y": y, "u": u, "v": v + fast}))


def test_the_band_in_a_real_stereo_field(flow_data):
    flow = fit(flow_data / "piv" / "davis" / "SOV2_01_100_davis.txt")
    speeds = np.linalg.norm(flow.rejected.filter(regex="^[uvw] "), axis=1)
    assert (speeds > 20).sum() > 0.9 * 797
    assert len(speeds) < 1300


@pytest.mark.parametrize("pairs", [0, 10**9])
def test_neighbours_are_the_nearest_by_either_search(monkeypatch, pairs):
    monkeypatch.setattr(neighbours, "_MOST_PAIRS", pairs)
    points, some = np.random.default_rng(0).random((200, 3)), np.arange(0, 200, 7)
    order = np.argsort(np.linalg.norm(points[some, None] - points, axis=2), axis=1)
    found = neighbours.nearest(points, some, 5)
    np.testing.assert_array_equal(np.sort(found, axis=1), np.sort(order[:, 1:6], axis=1))


def test_one_real_frame_of_a_turbulent_jet_is_followed(flow_data):
    with zipfile.ZipFile(flow_data / "piv_series" / "impinging_jet_100.zip") as archive:
        first = min(name for name in archive.namelist() if name.endswith(".dat"))
        frame = pd.DataFrame(np.loadtxt(archive.open(first), skiprows=1), columns=[*"xyuv"])
    hidden = frame.sample(1000, random_state=0)
    flow = flowmend.fit(frame.drop(hidden.index), effort="quick")
    miss = flow.predict(hidden[["x", "y"]])[["u", "v"]].to_numpy() - hidden[["u", "v"]].to_numpy()
    assert np.linalg.norm(miss) < 0.15 * np.linalg.norm(hidden[["u", "v"]])
    assert not flow.summary["equations"]["hold"]
