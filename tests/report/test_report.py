import base64
import re
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import flowmend
from flowmend.case import load_case
from flowmend.flow.problem import Problem
from flowmend.readings import read_readings
from flowmend.report import aside
from flowmend.report import fit as fit_module
from flowmend.report.maps import BARE, Colours
from flowmend.report.page import Plot, Section, Table, page
from flowmend.report.samples import Raster, Sample, snapshot

MARKUP = "<script>alert(1)</script>"


def fitted(readings, **case):
    problem = Problem.pose(load_case({}, **case), read_readings(readings))
    return flowmend.fit(readings, effort="quick", **case), problem


@pytest.fixture
def drawn(monkeypatch):
    """A function from a flow and its problem to the report's HTML and its axes by title."""

    def drawn(flow, problem):
        figures = []
        for module in (fit_module, aside):
            monkeypatch.setattr(module, "Plot", lambda f, text: figures.append(f) or Plot(f, text))
        html = fit_module.fit_report(flow, problem)
        every = [axes for figure in figures for axes in figure.axes]
        return html, {axes.get_title() or axes.get_ylabel(): axes for axes in every}

    return drawn


@pytest.fixture(scope="module")
def channel():
    """Poiseuille flow: u alone on a grid, with pressure taps along one wall."""
    x, y = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 40, 41), np.linspace(0, 10, 15)))
    u = np.random.default_rng(0).normal(2 * y * (10 - y), 1.0)
    p = np.where((y == 0) & (x % 10 == 0), 100 - 0.4e-3 * x, np.nan)
    readings = {"x [mm]": x, "y [mm]": y, "u [mm/s]": u, "p [kPa]": p}
    return fitted(readings, viscosity="100 cSt", density="1000 kg/m^3")


def test_a_page_is_self_contained_and_its_text_stays_text():
    parts = [MARKUP, Table([MARKUP], [[MARKUP]]), Plot(Figure(), MARKUP)]
    html = page(MARKUP + "\udcff", [MARKUP], [Section('"' + MARKUP, parts)])
    assert b"<script" not in html.encode()
    assert html.count("&lt;script&gt;") == 9
    icon, image = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert icon == "data:,"
    assert base64.b64decode(image.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")


def test_maps_show_the_flow_in_the_users_units(drawn, channel):
    with mpl.rc_context({"text.usetex": True}):
        html, axes = drawn(*channel)
        assert mpl.rcParams["text.usetex"]
    assert 'class="verdict"' in html
    assert "Readings of v" not in axes
    readings, fit = axes["Readings of u"].collections[0], axes["Fitted u"].images[0]
    assert readings.get_clim() == fit.get_clim()
    assert fit.colorbar.ax.get_ylabel() == "mm/s"
    assert axes["Fitted u"].get_xlabel() == "x [mm]"
    assert axes["Fitted u"].get_xlim() == pytest.approx((0, 40), abs=1.5)
    assert fit.get_array().max() == pytest.approx(50, abs=1)
    assert axes["Pressure"].images[0].get_clim() == pytest.approx((99.984, 100), abs=2e-3)
    assert len(axes["Readings of p"].collections[0].get_offsets()) == 5
    vorticity = axes["Vorticity"].images[0].get_array()
    assert vorticity[len(vorticity) // 4].mean() == pytest.approx(-10, abs=2)
    assert axes["Readings minus fit, u"].collections[0].get_array().std() == pytest.approx(1, 0.15)


def test_a_bad_fit_is_marked_and_a_file_name_stays_text(channel):
    flow, problem = channel
    summary = flow.summary | {"equations": {"hold": False, "imbalance": 0.5}}
    named = replace(problem, readings=replace(problem.readings, name="<b>&.csv"))
    html = fit_module.fit_report(replace(flow, summary=summary), named)
    assert 'class="verdict warning"' in html
    assert "&lt;b&gt;&amp;.csv" in html


def test_uniform_flow_from_twenty_readings_looks_uniform(drawn):
    x, y = np.random.default_rng(0).uniform(size=(2, 20))
    _, axes = drawn(*fitted({"x": x, "y": y, "u": 1 + 0 * x, "v": 0 * x}))
    for title in ("Fitted u", "Fitted v", "Vorticity", "Speed and streamlines"):
        image = axes[title].images[0]
        assert np.ptp(image.norm(image.get_array())) < 0.25, title


def test_unsteady_flow_gets_a_trace(drawn):
    random = np.random.default_rng(0)
    x, y, t = np.indices((8, 8, 3)).reshape(3, -1) / [[7], [7], [1]]
    u, v = random.normal([1 + t / 2, 0 * t], 0.02)
    readings = {
        "x [m]": x,
        "y [m]": y,
        "t [ms]": 1000 * t,
        "u [cm/s]": 100 * u,
        "v [cm/s]": 100 * v,
    }
    html, axes = drawn(*fitted(readings, viscosity=0.01))
    assert "All maps show t = 1000 ms." in html
    times, values = axes["u [cm/s]"].lines[0].get_data()
    np.testing.assert_allclose(values, 100 + times / 20, atol=3)


def test_what_was_set_aside_is_marked_and_listed(drawn):
    random = np.random.default_rng(0)
    x, y = random.uniform(size=(2, 300))
    u, v = random.normal([1 + y, 0 * y], 0.01)
    u[[4, 200]] = -9999, 3
    sensor = np.where(x < 0.5, MARKUP, "right")
    html, axes = drawn(*fitted(pd.DataFrame({"x": x, "y": y, "u": u, "v": v, "sensor": sensor})))
    marks = axes["Set aside, over the speed"].collections[-1].get_offsets()
    np.testing.assert_allclose(marks, np.column_stack([x, y])[[4, 200]])
    assert len(axes["Readings of u"].collections[0].get_offsets()) == 298
    assert ">-9999<" in html
    assert "&lt;script&gt;" in html
    assert "<script" not in html


def test_a_3d_flow_is_drawn_on_three_planes(drawn):
    x, y, z = np.indices((11, 11, 5)).reshape(3, -1) / [[10], [10], [2]]
    readings = {"x": x, "y": y, "z": z, "u": z, "v": 0 * z, "w": 1 + 0 * z}
    html, axes = drawn(*fitted(readings, viscosity=0.1))
    assert "The maps show the plane z = 1." in html
    assert axes["Readings of u"].collections[0].get_array().std() == 0
    assert axes["Fitted w"].images[0].get_array().mean() == pytest.approx(1, abs=0.01)
    side = axes["u, through the plane"]
    assert (side.get_xlabel(), side.get_ylabel()) == ("y", "z")
    assert side.images[0].get_array()[-1].mean() == pytest.approx(2, abs=0.05)


def test_a_singular_corner_does_not_set_the_colours():
    values = np.r_[np.linspace(-1, 1, 1000), 1e6]
    for scale in (Colours.spanning, Colours.signed, Colours.sizes):
        assert 0.9 < scale(BARE, values, 0).high <= 1


def test_a_raster_fills_the_fluid_round_a_hole():
    case = {"domain": {"box": [[0, 4], [0, 2]], "holes": [{"disc": [1, 1, 0.8]}]}}
    domain = load_case(case).domain
    raster = Raster.over(domain, 0.5, 2000)
    assert len(raster.places) == pytest.approx(2000, rel=0.05)
    assert not domain.solid(raster.places).any()
    radii = np.hypot(*np.meshgrid(raster.x - 1, raster.y - 1))
    assert np.isfinite(raster.image(raster.places[:, 0])[radii > 0.72]).all()


@pytest.mark.parametrize("gridded", [True, False])
def test_a_million_readings_are_thinned_evenly(gridded):
    places = np.indices((1000, 1000)).reshape(2, -1).T / 1000
    if not gridded:
        places = np.random.default_rng(0).uniform(size=places.shape)
    sample, edges = snapshot(Sample(places, np.zeros(len(places)), places[:, 0]), 0.0)
    assert (edges is not None) == gridded
    assert 1000 < len(sample) < 30_000
    np.testing.assert_array_equal(sample.values, sample.places[:, 0])
    np.testing.assert_allclose(sample.places.mean(axis=0), 0.5, atol=0.02)


def test_readings_scattered_in_time_are_shown_near_the_instant():
    rows = np.random.default_rng(0).uniform(size=(50_000, 3))
    sample, _ = snapshot(Sample(rows[:, :2], rows[:, 2], rows[:, 2]), 0.3)
    assert len(sample) > 300
    np.testing.assert_allclose(sample.times, 0.3, atol=0.005)


def test_fixed_sensors_are_shown_at_the_instant_alone():
    places, times = np.tile(np.eye(2), (500, 1)), np.repeat(np.arange(500.0), 2)
    sample, _ = snapshot(Sample(places, times, times), 123.0)
    assert list(sample.values) == [123, 123]
