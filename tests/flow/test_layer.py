import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from flowmend.flow.lattice import Lattice
from flowmend.flow.layer import FIELDS, Layer

seeds = st.integers(0, 10**6)
CORNER = np.array([[-0.501, -0.501, np.pi / 4]])


def grown(random):
    lattice = Lattice.over(shapely.box(-0.5, -0.5, 0.5, 0.5), random.uniform(0.5, 2))
    for _ in range(3):
        lattice = lattice.split(lattice.leaves(random.uniform(-0.5, 0.5, (3, 2))), 60)
    return lattice


@given(seeds, st.sampled_from(["p", "psi"]), st.integers(0, 2), st.integers(0, 1))
def test_derivatives_are_the_slopes_of_the_units(seed, head, a, axis):
    random = np.random.default_rng(seed)
    layer = Layer(CORNER, random.uniform(-1, 1, (9, 2)), random.uniform(0.2, 1, (9, 2)))
    places, step = random.uniform(-0.4, 0.5, (5, 2)), 1e-6 * np.eye(2)[axis]
    b = random.integers(0, 3 - a)
    lower, higher = (head, a, b), (head, a + 1 - axis, b + axis)
    ahead, behind = (layer.features(places + s * step, [lower])[lower] for s in (1, -1))
    slope = layer.features(places, [higher])[higher]
    np.testing.assert_allclose((ahead - behind) / 2e-6, slope, rtol=1e-5, atol=1e-5)


def test_corner_units_solve_stokes_equations():
    layer = Layer(CORNER, np.zeros((1, 2)), np.ones((1, 2)))
    keys = [("p", 1, 0), ("p", 0, 1), *(("psi", a, 3 - a) for a in range(4))]
    f = layer.features(np.random.default_rng(0).uniform(-0.4, 0.5, (9, 2)), keys)
    np.testing.assert_allclose(f["p", 1, 0][:2], (f["psi", 2, 1] + f["psi", 0, 3])[:2])
    np.testing.assert_allclose(f["p", 0, 1][:2], -(f["psi", 3, 0] + f["psi", 1, 2])[:2])


@given(seeds, st.booleans())
def test_the_quick_sum_equals_the_sum_over_units(seed, curl):
    random = np.random.default_rng(seed)
    lattice = grown(random)
    layer = Layer(CORNER[: int(curl)], lattice.centres, lattice.sides, curl)
    weights = random.normal(size=(len(layer.heads), 2, len(layer)))
    places = random.uniform(-0.5, 0.5, (20, 2))
    fields = layer.fields(places, weights)
    for name, response in layer.responses(places, FIELDS).items():
        np.testing.assert_allclose(fields[name], weights[layer.head_of(name)] @ response, atol=1e-9)


@given(seeds)
def test_the_samples_of_a_refined_lattice_tile_the_region(seed):
    lattice = grown(np.random.default_rng(seed))
    sizes = lattice.sizes[lattice.leaves(lattice.samples(4))]
    assert np.sum(sizes**2) / 4 == pytest.approx(1)
