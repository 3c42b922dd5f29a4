"""Axisymmetric, 3D, stereo and turbulent flow, against exact solutions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expi

import flowmend
from flowmend.errors import InputError


def table(fields, bounds, count, seed=9):
    """Rows of an exact flow. `bounds` has a range by coordinate, and `fields` gives a dict."""
    random = np.random.default_rng(seed)
    points = {axis: random.uniform(*ends, count) for axis, ends in bounds.items()}
    return pd.DataFrame(points | fields(**points))


def read(fields, bounds, count, noise):
    readings = table(fields, bounds, count, seed=0).drop(columns="p")
    velocity = [name for name in "uvw" if name in readings]
    readings[velocity] += np.random.default_rng(1).normal(0, noise, (count, len(velocity)))
    return readings


def errors(flow, fields, bounds):
    """Relative errors of velocity and pressure, and the share of velocities inside 95%."""
    truth = table(fields, bounds, 1000)
    at, velocity = flow.predict(truth[[*bounds]]), [name for name in "uvw" if name in truth]
    miss = (at[velocity] - truth[velocity]).to_numpy()
    pressure = at.p - truth.p
    if "t" in bounds:  # each instant has a level of its own
        pressure -= np.polynomial.Polynomial.fit(truth.t, pressure, 3)(truth.t)
    return (
        np.linalg.norm(miss) / np.linalg.norm(truth[velocity]),
        pressure.std() / truth.p.std(),
        np.mean(np.abs(miss) < 1.96 * at[[f"{name}_std" for name in velocity]].to_numpy()),
    )


def burgers(x, y):
    """A vortex that is stretched along its axis, at a viscosity of 0.02."""
    s = y**2 / 0.08
    swirl = 1.125 * (expi(-s) - expi(-2 * s) - np.expm1(-s) ** 2 / (2 * s))
    return {"u": x, "v": -y / 2, "w": -0.3 * np.expm1(-s) / y, "p": swirl - x**2 / 2 - y**2 / 8}


def abc(x, y, z, t=0.0):
    """Arnold, Beltrami and Childress's flow, which decays at a viscosity of 0.3."""
    u, v, w = (np.sin(a) + np.cos(b) for a, b in ((z, y), (x, z), (y, x)))
    u, v, w = np.exp(-0.3 * t) * np.array([u, v, w])
    return {"u": u, "v": v, "w": w, "p": -(u**2 + v**2 + w**2) / 2}


def test_a_swirling_flow_about_an_axis(tmp_path):
    half, both = {"x": (-0.5, 1), "y": (0, 1)}, {"x": (-0.5, 1), "y": (-1, 1)}
    flowmend.fit(read(burgers, both, 800, 0.02), tmp_path, axisymmetric=True, effort="quick")
    flow = flowmend.load(tmp_path / "model.flowmend")
    for bounds in (half, both):
        velocity, pressure, covered = errors(flow, burgers, bounds)
        assert velocity < 0.01
        assert pressure < 0.02
        assert covered > 0.9
    assert flow.viscosity == pytest.approx(0.02, rel=0.1)
    assert flow.balance(np.array([[0.5, 0.0]]))["residual"] < 0.05


def test_a_given_flow_rate_corrects_readings_that_are_all_too_low():
    def pipe(x, y):
        return {"u": 1 - y**2, "v": 0 * x, "p": -0.2 * x}

    bounds = {"x": (0, 10), "y": (0, 1)}
    readings = read(pipe, bounds, 100, 0.1).eval("u = 0.95 * u")
    flow = flowmend.fit(
        readings,
        axisymmetric=True,
        viscosity=0.05,
        domain={"box": [[0, 10], [0, 1]]},
        boundary={"left": {"flow_rate": np.pi / 2}, "top": "wall"},
    )
    at = flow.predict([[3, 0], [9, 0]])
    np.testing.assert_allclose(at.u, 1, atol=0.015)
    assert at.p[0] - at.p[1] == pytest.approx(1.2, rel=0.03)


def test_an_unsteady_flow_in_3d(tmp_path):
    bounds = dict.fromkeys("xyz", (0, 3)) | {"t": (0, 1)}
    flowmend.fit(
        read(abc, bounds, 5000, 0.1), tmp_path, viscosity=0.3, effort="quick", report=False
    )
    flow = flowmend.load(tmp_path / "model.flowmend")
    velocity, pressure, covered = errors(flow, abc, bounds)
    assert velocity < 0.02
    assert pressure < 0.06
    assert covered > 0.9
    inside, outside = flow.predict([[1, 1, 2.9, 0.5], [1, 1, 4, 0.5]]).w_std
    assert outside > 5 * inside
    with pytest.raises(InputError, match="no column z"):
        flow.predict({"x": [1.0], "y": [1.0], "t": [0.0]})


@pytest.mark.parametrize("ends", ["wall", "slip"])
def test_a_duct_with_its_walls_and_flow_rate(ends):
    def duct(x, y, z):
        u = y * (1 - y) / 2
        for n in range(1, 40, 2) if ends == "wall" else ():
            k = n * np.pi
            u = u - 4 / k**3 * np.sin(k * y) * np.cosh(k * (z - 0.5)) / np.cosh(k / 2)
        return {"u": 10 * u, "v": 0 * x, "w": 0 * x, "p": -x}

    bounds = {"x": (0, 3), "y": (0, 1), "z": (0, 1)}
    rate = 0.351443 if ends == "wall" else 10 / 12
    boundary = {"left": {"flow_rate": rate}, "right": "unknown", "front": ends, "back": ends}
    flow = flowmend.fit(
        read(duct, bounds, 300, 0.05),
        viscosity=0.1,
        domain={"box": list(bounds.values())},
        boundary=boundary | {"rest": "wall"},
    )
    velocity, pressure, _ = errors(flow, duct, bounds)
    assert velocity < 0.02
    assert pressure < 0.04


def test_stereo_readings_give_w_and_say_what_was_assumed(kovasznay):
    def stereo(x, y):
        u, v, p = kovasznay.fields(x, y)
        return {"u": u, "v": v, "w": 5 + 4 * v, "p": p}  # v is a multiple of the vorticity

    bounds = dict(zip("xy", kovasznay.bounds, strict=True))
    flow = flowmend.fit(read(stereo, bounds, 1000, 0.05).assign(z=2.0), effort="quick")
    velocity, pressure, covered = errors(flow, stereo, bounds)
    assert velocity < 0.004
    assert pressure < 0.03
    assert covered > 0.9
    assert "change along z" in " ".join(flow.summary["verdict"])


def mean_channel(x, y):
    """Stresses that hold a flat profile against the pressure, at a viscosity of 0.01."""
    profile = {"u": 1 - y**4, "v": 0 * x, "p": -0.04 * x - 0.1 * y**2}
    return profile | {"uu": 0.2 * y**2, "uv": 0.04 * (y - y**3), "vv": 0.1 * y**2}


def test_measured_stresses_enter_the_pressure_by_default():
    bounds = {"x": (0, 3), "y": (-1, 1)}
    readings = read(mean_channel, bounds, 1000, 0.01)
    flow = flowmend.fit(readings, viscosity=0.01, effort="quick")
    without = flowmend.fit(readings, viscosity=0.01, effort="quick", turbulence="none")
    assert (
        errors(flow, mean_channel, bounds)[1] < 0.1 < 0.5 < errors(without, mean_channel, bounds)[1]
    )


def test_an_eddy_viscosity_is_inferred(kovasznay):
    readings = kovasznay.read(1500, 0.02)
    flow = flowmend.fit(readings, viscosity=1e-5, turbulence="eddy", effort="quick")
    assert kovasznay.errors(flow)[1] < 0.03
    found = flow.balance(np.array([[0.0, 0.3], [0.3, 0.8]]))["eddy_viscosity"]
    np.testing.assert_allclose(found, kovasznay.viscosity, rtol=0.2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ("z = x + y", {}, "lie in one plane"),
        ("z = x * y", {"axisymmetric": True}, "said to be axisymmetric"),
        ("x = x", {"domain": {"box": [[0, 1]] * 3}}, "has no column z"),
        ("x = x", {"turbulence": "measured"}, "uu, uv and vv"),
        ("x = x", {"turbulence": "eddy"}, "own viscosity"),
    ],
)
def test_readings_that_do_not_suit_the_form_are_refused(kovasznay, change, options, message):
    with pytest.raises(InputError, match=message):
        flowmend.fit(kovasznay.read(50, 0.1).eval(change), **options)
