"""Tables in tiles give what whole ones do."""

import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmend.flow.gaussians import Gaussians
from flowmend.flow.lattice import Lattice
from flowmend.flow.tiles import add_block, tables, tiles_for


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_products_in_tiles_equal_those_of_the_whole_table(seed):
    random = np.random.default_rng(seed)
    lattice = Lattice.over(shapely.box(-4, -0.125, 4, 0.125), random.uniform(0.7, 1.5))
    layer = Gaussians(np.array([[-4.01, -0.13, 0.8]]), lattice.centres, 1.2 * lattice.sides)
    places = random.uniform([-4, -0.125], [4, 0.125], (1500, 2))
    tiles = tiles_for(layer, places, 2)
    assert len(tiles) > 2
    table = tables(layer, places, tiles, lambda some, held: some.responses(places[held], "u"))["u"]
    whole = layer.responses(places, "u")["u"]
    weights, values = random.normal(size=(2, len(layer))), random.normal(size=(3, len(places)))
    gram = np.zeros((len(layer) + 2,) * 2)
    for tile, (_, block) in table.blocks.items():
        add_block(gram, block @ block.T, tile, [1])
    for found, true in [
        (weights @ table, weights @ whole),
        (table.gathered(values), values @ whole.T),
        (table.dense(slice(3, 90)), whole[3:90]),
        (gram, np.pad(whole @ whole.T, 1)),
    ]:
        np.testing.assert_allclose(found, true, atol=1e-6 * np.abs(true).max())
