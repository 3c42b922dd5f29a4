"""Axisymmetric and 3D domains, and given flow rates."""

import numpy as np
import pytest

from flowmend import InputError
from flowmend.case import Domain, load_case

PIPE = {"axisymmetric": True, "domain": {"box": [[0, 4], [0, 0.5]]}}
DUCT = {"domain": {"box": [[0, 4], [0, 1], [0, 2]]}}


def placed(keys, **boundary):
    case = load_case(keys | {"boundary": boundary})
    return case.boundaries(case.domain)


def test_the_axis_takes_no_condition():
    inlet, wall = placed(PIPE, left={"flow_rate": "5 mL/s"}, bottom="axis", rest="wall")
    assert (inlet.kind, inlet.value) == ("flow_rate", (pytest.approx(5e-6),))
    assert wall.path.tolist() == [[4, 0], [4, 0.5], [0, 0.5]]


@pytest.mark.parametrize(
    ("keys", "side", "centre", "peak"),
    [
        (PIPE, "left", [0, 0], [2 * 3 / (np.pi / 4), 0]),
        ({"domain": {"box": [[0, 4], [0, 2]]}}, "top", [2, 2], [0, -1.5 * 3 / 4]),
        (DUCT, "right", [4, 0.5, 1], [-2.25 * 3 / 2, 0, 0]),
        (DUCT, "front", [2, 0.5, 2], [0, 0, -2.25 * 3 / 4]),
        ({"domain": {"disc": [1, 1, 1], "depth": [0, 5]}}, "back", [1, 1, 0], [0, 0, 6 / np.pi]),
    ],
)
def test_a_parabolic_profile_carries_the_flow_rate(keys, side, centre, peak):
    (inlet,) = placed(keys, **{side: {"flow_rate": 3, "profile": "parabolic"}})
    np.testing.assert_allclose(inlet.values([centre]), [peak], rtol=2e-4, atol=1e-12)


def test_a_block_has_six_sides():
    lid, walls, back, front = placed(DUCT, top={"velocity": [1, 0]}, rest="wall")
    assert (lid.value, walls.value, lid.cap) == ((1, 0, 0), (0, 0, 0), None)
    assert (back.cap, front.cap, front.value) == (0, 1, (0, 0, 0))
    domain = load_case(DUCT).domain
    assert domain.contains([[1, 1, 2], [1, 1, 2.1]]).tolist() == [True, False]
    assert Domain.from_json(domain.to_json()).depth == Domain.box(DUCT["domain"]["box"]).depth


@pytest.mark.parametrize(
    ("keys", "boundary", "message"),
    [
        (PIPE, {"bottom": "wall"}, "bottom: lies on the axis"),
        (PIPE, {"top": "axis"}, "top: the axis is the edge on y = 0"),
        (PIPE, {"left": {"flow_rate": "1 m^2/s"}}, "not plane"),
        (PIPE, {"back": "wall"}, "no range of z"),
        (PIPE | {"axisymmetric": False}, {"left": {"flow_rate": "1 L/s"}}, "unit of depth"),
        (PIPE | {"domain": {"box": [[0, 1], [-1, 1]]}}, {}, "y is the radius"),
        (PIPE | DUCT, {}, "no range of z"),
        (DUCT, {"rest": {"flow_rate": 1}}, "3 separate parts"),
    ],
)
def test_contradictions_are_refused(keys, boundary, message):
    with pytest.raises(InputError, match=message):
        placed(keys, **boundary)
