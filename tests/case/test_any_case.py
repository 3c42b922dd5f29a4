"""Whatever a case file holds, it gives a case or a clear error."""

import copy
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from flowmend import InputError
from flowmend.case import load_case
from flowmend.readings.recording import Recording

CASE = {
    "window": "32 x 16 px",
    "scale": "20 px/mm",
    "frame_rate": "2 kHz",
    "units": "mm, m/s",
    "axisymmetric": False,
    "fluid": {"viscosity": "1 cP", "density": 998},
    "domain": {
        "unit": "mm",
        "box": [[0, 4], [0, 2]],
        "depth": [0, 1],
        "holes": [{"disc": [1, 1, 0.5]}, {"name": "step", "polygon": [[3, 0], [4, 0], [4, 1]]}],
    },
    "boundary": {
        "left": {"flow_rate": "1 mL/s", "profile": "parabolic"},
        "leak": {"from": [1, 0], "to": [2, 0], "velocity": [0, "unknown"]},
        "rest": "wall",
    },
}
WORDS = ["", "wall", "axis", "1 m", "3 x", "2 px", "1e999", "px/0 mm", "__import__('os')", "a x b"]
VALUES = st.recursive(
    st.sampled_from([*WORDS, 0, 1, 2, -1, 0.5, 1e300, float("nan"), True]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["box", "disc", "mask", "mesh", "to"]), inner, max_size=2)
    ),
    max_leaves=5,
)


def slots(table):
    for key, value in table.items() if isinstance(table, dict) else enumerate(table):
        yield table, key
        if isinstance(value, dict | list):
            yield from slots(value)


@settings(max_examples=200)
@given(st.integers(0, len(list(slots(CASE))) - 1), VALUES)
def test_any_value_anywhere(place, value):
    keys = copy.deepcopy(CASE)
    table, key = list(slots(keys))[place]
    table[key] = value
    with suppress(InputError):
        case = load_case(keys)
        Recording.of(**case.recording)
        assert case.from_masks or case.domain.shape.area > 0
