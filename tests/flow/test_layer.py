import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from flowmend.flow.form import Form
from flowmend.flow.gaussians import Gaussians, Rings
from flowmend.flow.lattice import Lattice
from flowmend.flow.polynomials import Polynomials

seeds = st.integers(0, 10**6)
forms = st.sampled_from(
    [Form(), Form(has_w=True, leaky=True), Form("axisymmetric", True), Form("3D", True)]
)
CORNER = np.array([[-0.501, -0.501, np.pi / 4]])


def grown(random):
    lattice = Lattice.over(shapely.box(-0.5, -0.5, 0.5, 0.5), random.uniform(0.5, 2))
    for _ in range(3):
        lattice = lattice.split(lattice.leaves(random.uniform(-0.5, 0.5, (3, 2))), 60)
    return lattice


@given(seeds, st.sampled_from(["p", "psi"]), st.integers(0, 2), st.integers(0, 1))
def test_derivatives_are_the_slopes_of_the_units(seed, head, a, axis):
    random = np.random.default_rng(seed)
    layer = Gaussians(CORNER, random.uniform(-1, 1, (9, 2)), random.uniform(0.2, 1, (9, 2)))
    places, step = random.uniform(-0.4, 0.5, (5, 2)), 1e-6 * np.eye(2)[axis]
    b = random.integers(0, 3 - a)
    lower, higher = (head, a, b), (head, a + 1 - axis, b + axis)
    ahead, behind = (layer.features(places + s * step, [lower])[lower] for s in (1, -1))
    slope = layer.features(places, [higher])[higher]
    np.testing.assert_allclose((ahead - behind) / 2e-6, slope, rtol=1e-5, atol=1e-5)


def test_corner_units_solve_stokes_equations():
    layer = Gaussians(CORNER, np.zeros((1, 2)), np.ones((1, 2)))
    keys = [("p", 1, 0), ("p", 0, 1), *(("psi", a, 3 - a) for a in range(4))]
    f = layer.features(np.random.default_rng(0).uniform(-0.4, 0.5, (9, 2)), keys)
    np.testing.assert_allclose(f["p", 1, 0][:2], (f["psi", 2, 1] + f["psi", 0, 3])[:2])
    np.testing.assert_allclose(f["p", 0, 1][:2], -(f["psi", 3, 0] + f["psi", 1, 2])[:2])


def layer_of(form, random):
    if form.space == "3D":
        return Polynomials(np.unique(random.integers(0, 5, (30, 3)), axis=0), np.ones(3), form)
    lattice, corners = grown(random), CORNER[: int(form == Form())]
    kind = Gaussians if form.space == "plane" else Rings
    return kind(corners, lattice.centres, lattice.sides, form)


@given(seeds, forms, st.sampled_from(["", "x", "y"]), st.integers(0, 2))
def test_every_field_has_its_slopes_as_derivatives(seed, form, by, axis):
    random, axis = np.random.default_rng(seed), axis % len(form.axes)
    layer, step = layer_of(form, random), 1e-6 * np.eye(len(form.axes))[axis]
    places = random.uniform(0, 0.4, (5, len(step)))

    def field(name, by, places):
        sign, key = layer.source(name, by)
        return sign * layer.features(places, [key])[key]

    for name in form.fields:
        slope = field(name, by + "xyz"[axis], places)
        change = field(name, by, places + step) - field(name, by, places - step)
        np.testing.assert_allclose(change / 2e-6, slope, atol=1e-6 * (1 + np.abs(slope).max()))


@given(seeds)
def test_rings_conserve_mass_and_neither_cross_nor_circle_the_axis(seed):
    random = np.random.default_rng(seed)
    layer, places = layer_of(Form("axisymmetric", True), random), random.uniform(0.01, 0.5, (9, 2))
    sources = [layer.source("u", "x"), layer.source("v", "y"), layer.source("v")]
    u_x, v_y, v = (sign * layer.features(places, [key])[key] for sign, key in sources)
    np.testing.assert_allclose(u_x + v_y + v / places[:, 1], 0, atol=1e-8)
    assert not np.any(list(layer.responses(places * [1, 0], "vw").values()))


@given(seeds, forms)
def test_the_quick_sum_equals_the_sum_over_units(seed, form):
    random = np.random.default_rng(seed)
    layer = layer_of(form, random)
    weights = random.normal(size=(len(layer.heads), 2, len(layer)))
    places = random.uniform(-0.5, 0.5, (20, len(form.axes)))
    fields = layer.fields(places, weights)
    for name, response in layer.responses(places, form.fields).items():
        np.testing.assert_allclose(fields[name], weights[layer.head_of(name)] @ response, atol=1e-9)


@given(seeds)
def test_the_samples_of_a_refined_lattice_tile_the_region(seed):
    lattice = grown(np.random.default_rng(seed))
    sizes = lattice.sizes[lattice.leaves(lattice.samples(4))]
    assert np.sum(sizes**2) / 4 == pytest.approx(1)
