import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import flowmend
from flowmend.solve.device import Device

WALLS = {"top": "wall", "bottom": "wall"}
LID = {"top": {"velocity": [1, 0]}, "rest": "wall"}
SQUARE = {"box": [[0, 1], [0, 1]]}


@pytest.fixture(scope="module")
def fitted(kovasznay):
    return flowmend.fit(kovasznay.read(2000, 0.1))


@pytest.fixture(scope="module")
def cavity():
    return flowmend.simulate("cavity", grid=200).table


def test_velocity_pressure_viscosity_and_noise_come_from_velocity_alone(fitted, kovasznay):
    velocity, pressure, _ = kovasznay.errors(fitted)
    assert velocity < 0.015
    assert pressure < 0.05
    summary = fitted.summary
    assert abs(fitted.viscosity - kovasznay.viscosity) < 3 * summary["viscosity"]["std"] < 0.002
    assert summary["noise"] == pytest.approx({"u": 0.1, "v": 0.1}, rel=0.05)
    assert summary["held_out_error"] == pytest.approx(0.1, rel=0.15)
    assert summary["equations"]["hold"]


def test_the_pressure_has_zero_mean(fitted):
    x, y = np.meshgrid(*(np.linspace(a, b, 201)[1::2] for a, b in fitted.domain.bounds))
    pressure = fitted.at(np.column_stack([x.ravel(), y.ravel()]))["p"]
    assert abs(pressure.mean()) < 0.01 * pressure.std()


def test_error_bars_cover_the_truth(kovasznay):
    flows = [flowmend.fit(kovasznay.read(600, 0.1, seed), effort="quick") for seed in range(10)]
    assert 0.9 < np.mean([kovasznay.errors(flow)[2] for flow in flows]) < 0.99
    scores = [(f.viscosity - kovasznay.viscosity) / f.summary["viscosity"]["std"] for f in flows]
    assert 0.4 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_error_bars_grow_outside(fitted):
    at = fitted.predict([[x, 0.3] for x in (0.5, 1.1, 1.5, 4, 1000)])
    assert np.isfinite(at.to_numpy(dtype=float)).all()
    assert (np.diff(at[["u_std", "v_std", "p_std"]], axis=0) > 0).all()


def test_a_gap_in_the_readings_obeys_the_equations(kovasznay):
    def in_gap(table):
        return np.hypot(table.x - 0.2, table.y - 0.5) < 0.4

    readings, truth = kovasznay.read(1500, 0.05), kovasznay.sample(3000)
    flow = flowmend.fit(readings[~in_gap(readings)])
    assert kovasznay.errors(flow, truth[in_gap(truth)])[0] < 0.015


def test_other_units_and_a_far_origin_give_the_same_flow(kovasznay):
    readings, points = kovasznay.read(500, 0.05), kovasznay.sample(50)[["x", "y"]]
    plain = flowmend.fit(readings, effort="quick")
    names = {"x": "x [mm]", "y": "y [mm]", "u": "u [cm/s]", "v": "v [cm/s]"}
    moved = (readings + np.array([5e4, 0, 0, 0])).rename(columns=names)
    small = flowmend.fit(moved, density="1000 kg/m^3", effort="quick")
    expected, at = (
        plain.predict(points),
        small.predict((points + np.array([5e4, 0])).rename(columns=names)),
    )
    np.testing.assert_allclose(at["u [cm/s]"], expected.u, atol=1e-3)
    np.testing.assert_allclose(at["p [Pa]"], 0.1 * expected.p, atol=1e-3)
    assert small.viscosity == pytest.approx(1e-5 * plain.viscosity, rel=1e-2)


@pytest.mark.parametrize("noise", [0, 0.02, 0.2])
def test_a_viscosity_that_leaves_no_trace_gets_no_number(poiseuille, noise):
    summary = flowmend.fit(poiseuille.read(800, noise), effort="quick").summary
    assert summary["viscosity"] == {
        "value": None,
        "std": None,
        "identifiable": False,
        "given": False,
    }
    assert summary["equations"]["hold"]
    assert "cannot be identified" in " ".join(summary["verdict"])


def test_pressure_taps_fix_the_level_and_reveal_the_viscosity(poiseuille):
    taps = poiseuille.sample(6)[["x", "y", "p"]]
    flow = flowmend.fit(pd.concat([poiseuille.read(800, 0.02), taps]), effort="quick")
    assert flow.summary["pressure"]["gauge"] == "readings"
    assert flow.viscosity == pytest.approx(0.01, rel=0.05)
    assert poiseuille.errors(flow, gauge=False)[1] < 0.05


@pytest.mark.parametrize(
    "ends",
    [
        {"left": {"velocity": [1, 0], "profile": "parabolic"}, "right": "outflow"},
        {
            "left": {"pressure": 0.32, "normal_gradient": [0, 0]},
            "right": {"pressure": 0, "normal_gradient": [0, 0]},
        },
    ],
)
def test_known_boundaries_fix_a_flow_that_the_readings_hardly_show(poiseuille, ends):
    known = {"domain": {"box": [[0, 4], [0, 1]]}, "boundary": WALLS | ends, "viscosity": 0.01}
    flow = flowmend.fit(poiseuille.read(10, 0.3), **known)
    assert max(poiseuille.errors(flow, gauge=False)[:2]) < 0.01


def test_slip_stops_flow_and_shear_at_a_side(exact, poiseuille):
    half = exact(poiseuille.fields, [[0, 4], [0, 0.5]], 0.01)
    sides = {"top": "slip", "bottom": "wall"}
    flow = flowmend.fit(
        half.read(40, 0.1), viscosity=0.01, domain={"box": [[0, 4], [0, 0.5]]}, boundary=sides
    )
    top = np.column_stack([np.linspace(0.1, 3.9, 20), np.full(20, 0.5)])
    assert np.abs(flow.at(top)["v"]).max() < 1e-3
    assert np.abs(flow.balance(top)["vorticity"]).max() < 0.05
    assert half.errors(flow)[0] < 0.05


def test_flow_round_a_hole(exact):
    """Couette's flow round a turning cylinder, in a hexagon."""

    def fields(x, y):
        squared = x * x + y * y
        return -y / squared, x / squared, -0.5 / squared

    vortex = exact(fields, [[-2, 2], [-2, 2]], 0.1)
    corners = [[2 * np.cos(a), 2 * np.sin(a)] for a in np.arange(6) * np.pi / 3]
    fluid = shapely.Polygon(corners).difference(shapely.Point(0, 0).buffer(0.61))
    truth, readings = vortex.sample(2000), vortex.read(1500, 0.05)
    readings = readings[np.hypot(readings.x, readings.y) > 0.61]
    domain = {"polygon": corners, "holes": [{"disc": [0, 0, 0.6]}]}
    flow = flowmend.fit(readings, viscosity=0.1, domain=domain, effort="quick")
    velocity, pressure, _ = vortex.errors(flow, truth[shapely.contains_xy(fluid, truth.x, truth.y)])
    assert velocity < 0.02
    assert pressure < 0.08
    assert flow.summary["readings"]["rejected"] > 300
    assert flow.predict([[0, 0], [3, 3]]).u.isna().tolist() == [True, False]


def test_the_default_domain_leaves_out_a_bay(kovasznay):
    readings = kovasznay.read(2000, 0.05).query("x > 0.25 or y < 0.5")
    domain = flowmend.fit(readings, effort="quick").domain
    assert domain.contains(readings[["x", "y"]].to_numpy()).all()
    assert not domain.contains([[0.0, 0.8]]).any()


@pytest.mark.parametrize(
    ("boundary", "effort", "target"),
    [(LID, "quick", 1e-4), (LID, "normal", 1e-5), (None, "quick", 6e-4), (None, "normal", 2.5e-4)],
)
def test_the_cavity_at_full_noise(cavity, boundary, effort, target):
    clean = cavity[((cavity[["x", "y"]] * 200).astype(int) % 4 == 2).all(axis=1)][[*"xyuv"]]
    errors = []
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(0, [0, 0, *cavity[[*"uv"]].std()], clean.shape)
        flow = flowmend.fit(
            clean + noise, viscosity=0.01, domain=SQUARE, boundary=boundary, effort=effort
        )
        at = flow.predict(cavity[["x", "y"]], std=False)
        errors.append(np.mean((at[[*"uv"]] - cavity[[*"uv"]]).to_numpy() ** 2))
    assert np.median(errors) < target


def test_a_wrong_viscosity_is_trusted_less_and_reported(kovasznay):
    flow = flowmend.fit(kovasznay.read(2000, 0.03), viscosity=10 * kovasznay.viscosity)
    assert not flow.summary["equations"]["hold"]
    assert "fit badly" in flow.summary["verdict"][0]
    assert kovasznay.errors(flow)[0] < 0.01


def test_flow_through_the_plane_is_followed_and_reported(exact):
    cut = exact(lambda x, y: (np.sin(2 * x) + y, np.cos(3 * y) * x, x), [[0, 2], [0, 2]], None)
    flow = flowmend.fit(cut.read(1500, 0.05), effort="quick")
    assert not flow.summary["equations"]["conserves_mass"]
    assert flow.viscosity is None
    assert cut.errors(flow)[0] < 0.02


def test_many_readings_are_merged_without_loss(kovasznay):
    flow = flowmend.fit(kovasznay.read(300_000, 0.2), effort="quick")
    assert flow.summary["readings"]["used"] == 300_000
    assert flow.summary["noise"]["u"] == pytest.approx(0.2, rel=0.02)
    assert kovasznay.errors(flow)[0] < 0.004


def test_fluid_at_rest(exact):
    flow = flowmend.fit(exact(lambda x, y: (0, 0, x), [[0, 1], [0, 1]], 1).read(50, 0))
    assert np.abs(flow.predict([[0.5, 0.5]])[[*"uvp"]].to_numpy()).max() < 1e-9


def test_jax_solves_as_numpy_does(kovasznay, monkeypatch):
    """The GPU's code, on whichever device JAX has."""
    jax = pytest.importorskip("jax")
    readings, points = kovasznay.read(300, 0.05), kovasznay.sample(50)[["x", "y"]]
    expected = flowmend.fit(readings, effort="quick").predict(points)
    monkeypatch.setattr(Device, "named", lambda _: Device(jax.numpy))
    with jax.enable_x64():
        at = flowmend.fit(readings, effort="quick", device="gpu").predict(points)
    np.testing.assert_allclose(at, expected, atol=1e-4)


def test_a_model_of_format_1_opens(kovasznay):
    flow = flowmend.load(Path(__file__).with_name("kovasznay-format-1.flowmend"))
    velocity, pressure, covered = kovasznay.errors(flow)
    assert velocity < 0.01
    assert pressure < 0.04
    assert covered > 0.8
    assert flow.viscosity == pytest.approx(kovasznay.viscosity, rel=0.05)


places = st.sampled_from([0.0, 0.1, 0.5, 1.0, 3.0]) | st.floats(-5, 5)
values = st.just(np.nan) | st.floats(-100, 100)


@settings(max_examples=40, phases=[Phase.generate])
@given(st.lists(st.tuples(places, places, values, values, values), min_size=3, max_size=40))
def test_any_small_table_gives_a_finite_flow_or_a_message(rows):
    table = pd.DataFrame(rows, columns=[*"xyuvp"])
    with suppress(flowmend.InputError):
        flow = flowmend.fit(table, effort="quick")
        assert np.isfinite(flow.predict(table[["x", "y"]]).to_numpy()).all()
        assert json.loads(json.dumps(flow.summary, allow_nan=False))["status"] == "ok"


@pytest.mark.parametrize("seed", [0, 1])
def test_a_creeping_flow_claims_no_viscosity_or_pressure_that_it_cannot_know(flow_data, seed):
    """Sun and Wang's stenosis, whose Reynolds number is about 5."""
    stored = np.load(flow_data / "stenosis" / "stenosis_hard_coord.npz")
    table = pd.DataFrame(np.hstack([stored[key] for key in "xyuvP"]), columns=[*"xyuvp"])
    truth = table[table.x.between(0.2, 0.8) & (table.y.abs() < 0.027)]
    readings = truth.drop(columns="p")
    spread = 0.2 * truth[[*"uv"]].std().to_numpy()
    readings[[*"uv"]] += np.random.default_rng(seed).normal(0, spread, (len(truth), 2))
    flow = flowmend.fit(readings)
    viscosity, at = flow.summary["viscosity"], flow.predict(truth[[*"xy"]])
    assert not viscosity["identifiable"] or abs(viscosity["value"] - 1e-3) < 3 * viscosity["std"]
    miss = at.p - truth.p
    assert np.mean(np.abs(miss - miss.mean()) < 1.96 * at.p_std) > 0.9
