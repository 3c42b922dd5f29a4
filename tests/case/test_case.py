import json
import re
import tomllib

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from flowmend import InputError
from flowmend.case import Domain, load_case

CHANNEL = """
readings = "piv/*.csv"
[fluid]
viscosity = "1 mPa·s"
density = "1 g/cm³"
[domain]
unit = "mm"
box = [[0, 2200], [0, 410]]
holes = [{ name = "Cylinder", disc = [200, 200, 50] }, { box = [[0, 100], [0, "0.1 m"]] }]
[boundary]
left = { velocity = ["30 cm/s", "unknown"], profile = "parabolic" }
right = { pressure = "1 kPa", normal_gradient = [0, 0] }
cylinder = "wall"
bottom = "wall"
gap = { from = [600, 0], to = [500, 0], condition = "unknown" }
rest = "slip"
[simulate]
Anything = 3
"""
SQUARE = "[domain]\nbox = [[0, 1], [0, 1]]\n"


def lengths(case):
    total = {}
    for boundary in case.boundaries(case.domain):
        key = boundary.name, boundary.kind
        total[key] = total.get(key, 0) + shapely.LineString(boundary.path).length
    return total


@pytest.fixture
def channel():
    return load_case(tomllib.loads(CHANNEL))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_file_in_any_encoding_and_letter_case(tmp_path, encoding):
    (tmp_path / "piv").mkdir()
    files = [tmp_path / "piv" / name for name in ("a.csv", "b.csv")]
    for file in files:
        file.touch()
    text = CHANNEL.replace("[fluid]", "[Fluid]").replace('"wall"', '"Wall"')
    (tmp_path / "case.toml").write_text(text, encoding=encoding, newline="\r\n")
    case = load_case(tmp_path / "case.toml")
    assert case.readings == tuple(files)
    assert (case.viscosity, case.density) == pytest.approx((1e-6, 1000))
    assert case.dimensional
    assert case.simulate == {"anything": 3}


def test_defaults_and_overrides():
    case = load_case({})
    assert (case.viscosity, case.density, case.domain) == (None, None, None)
    assert (case.effort, case.seed, case.dimensional) == ("normal", 0, False)
    given = {"Seed": 1, "fluid": {"viscosity": "2 cP", "density": 2}}
    case = load_case(given, density=1000, seed=4, effort="Quick", viscosity=None)
    assert (case.viscosity, case.seed, case.effort) == (pytest.approx(2e-6), 4, "quick")
    assert load_case(given, viscosity="auto").viscosity is None
    assert load_case({}, domain={"box": np.array([[0, 2], [0, 1]])}).domain.shape.area == 2


def test_conditions_cover_their_sides(channel):
    assert lengths(channel) == pytest.approx(
        {
            ("left", "velocity"): 0.31,
            ("right", "pressure"): 0.41,
            ("right", "normal_gradient"): 0.41,
            ("cylinder", "velocity"): np.pi * 0.1,
            ("bottom", "velocity"): 2.0,
            ("rest", "slip"): 2.2 + 0.2,
        },
        rel=1e-4,
    )


def test_values(channel):
    inlet, pressure, *_ = channel.boundaries(channel.domain)
    y = np.linspace(0.1, 0.41, 7)
    values = inlet.values(np.column_stack([0 * y, y]))
    assert values[:, 0] == pytest.approx(1.2 * (y - 0.1) * (0.41 - y) / 0.31**2)
    assert np.isnan(values[:, 1]).all()
    assert pressure.values([[2.2, 0.1]]).tolist() == [[1000]]


def test_fluid_is_on_the_left_of_every_path(channel):
    domain = channel.domain
    paths = [boundary.path for boundary in channel.boundaries(domain)]
    for path in [*paths, *domain.rings, *(p for side in domain.sides.values() for p in side)]:
        middle, step = (path[1:] + path[:-1]) / 2, np.diff(path, axis=0)
        left = 1e-3 * step[:, ::-1] * [-1, 1] / np.hypot(*step.T)[:, None]
        assert domain.contains(middle + left).all()
        assert not domain.contains(middle - left).any()


def test_fluid_and_solid_survive_json(channel):
    domain = Domain.from_json(json.loads(json.dumps(channel.domain.to_json())))
    points = [[0.2, 0.2], [0.05, 0], [0.25, 0.2], [0.1, 0.05], [3, 0], [np.nan, 0]]
    assert domain.solid(points).tolist() == [True, True, False, False, False, False]
    assert domain.contains(points).tolist() == [False, False, True, True, False, False]
    assert domain.discs == channel.domain.discs == (pytest.approx((0.2, 0.2, 0.05)),)
    assert set(domain.sides) == {"left", "right", "bottom", "top", "cylinder", "hole2"}


def test_a_step_in_other_units_leaves_no_sliver():
    step = {"box": [[0, 1], ["100 mm", "350 mm"]]}
    for top in (0.35, 0.35 + 1e-15):
        domain = load_case({}, domain={"box": [[-1, 2], [0, top]], "holes": [step]}).domain
        assert len(domain.rings) == 1
        assert domain.shape.length == pytest.approx(7.2)


@given(st.integers(0, 39), st.integers(1, 19))
def test_a_piece_takes_the_shorter_way_round(start, length):
    ring = shapely.box(0, 0, 10, 10).exterior
    ends = [ring.interpolate(along % 40).coords[0] for along in (start, start + length)]
    piece = {"from": ends[0], "to": ends[1], "condition": "outflow"}
    case = load_case({}, domain={"box": [[0, 10]] * 2}, boundary={"a": piece, "rest": "wall"})
    expected = {("a", "outflow"): length, ("rest", "velocity"): 40 - length}
    assert lengths(case) == pytest.approx(expected)


def test_sides_of_the_box_round_the_readings():
    (top,) = load_case({}, boundary={"top": "wall"}).boundaries(Domain.box([[0, 2], [0, 1]]))
    assert top.path.tolist() == [[2, 1], [0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[fluid]\nviscosty = 1", "fluid: unknown key 'viscosty'. Did you mean 'viscosity'?"),
        ("viscosity = 1", "Move it under [fluid]"),
        ("fluid = 1", "fluid: 1 is not a table"),
        ("[fluid]\nviscosity = -1", "fluid.viscosity: -1 is not positive"),
        ("[fluid]\nviscosity = nan", "fluid.viscosity: nan is not finite"),
        ("[fluid]\ndensity = 0", "fluid.density: 0 is not positive"),
        ("[fluid]\nviscosity = '1 mPa s'", "Give the density too"),
        ("[fluid]\nviscosity = '1 m/s'", "not a unit of kinematic viscosity"),
        ("[fluid]\nviscosity = 1 cSt", "line 2"),
        ("[[run]]\nreadings = 'a.csv'", "inputs: this key is missing"),
        ("effort = 'quik'", "Did you mean 'quick'?"),
        ("seed = -1", "seed: -1"),
        ("readings = 3", "readings: give a path"),
        ("[domain]\nbox = [[0, 0], [1, 1]]", "domain.box: the box"),
        ("[domain]\nbox = [[0, 1]]", "domain.box: [[0, 1]] has too few"),
        ("[domain]\npolygon = [[0, 0], [1, 1], [1, 0], [0, 1]]", "domain.polygon: the polygon cro"),
        ("[domain]\nunit = 'mm'", "either box or polygon"),
        (SQUARE + "holes = [{ disc = [3, 3, 1] }]", "'hole1' lies outside"),
        (SQUARE + "holes = [{ disc = [0, 0, -1] }]", "domain.holes[1].disc.radius"),
        (SQUARE + "holes = [{ box = [[0.4, 0.6], [0, 1]] }]", "separate parts"),
        (SQUARE + "holes.top = { disc = [0.5, 0.5, 0.1] }", "'top' is taken"),
        (SQUARE + "[boundary]\ntpo = 'wall'", "Did you mean 'top'?"),
        (SQUARE + "[boundary]\ntop = 'wal'", "Did you mean 'wall'?"),
        (SQUARE + "[boundary]\ntop = { velocity = 1 }", "boundary.top.velocity: 1 is not a list"),
        (SQUARE + "[boundary]\ntop = { condition = 'wall', velocity = [1, 0] }", "contradicts"),
        (SQUARE + "[boundary]\na = { from = [0, 0], to = [0.5, 0.5], pressure = 0 }", "nothing"),
        (SQUARE + "[boundary]\na = { from = [0, 0], to = [1, 1], pressure = 0 }", "equally long"),
        (
            SQUARE + "[boundary]\na = { from = [0, 0], to = [0.6, 0], pressure = 0 }\n"
            "b = { from = [0.4, 0], to = [1, 0], pressure = 1 }",
            "boundary.b: overlaps boundary.a",
        ),
        (
            "[domain]\npolygon = [[0, 0], [2, 0], [1, 1]]\n[boundary]\ntop = 'wall'",
            "boundary.top: touches nothing",
        ),
    ],
)
def test_errors_name_the_file_the_key_and_the_remedy(tmp_path, text, message):
    (tmp_path / "case.toml").write_text(text)
    with pytest.raises(InputError, match=r"case\.toml: .*" + re.escape(message)):
        load_case(tmp_path / "case.toml")


@pytest.mark.parametrize("word", ["no-slip", "noSlip", "no slip"])
def test_no_slip_is_a_wall_and_not_a_misspelt_slip(word):
    assert load_case({"boundary": {"top": word}}).sides["top"].condition == "wall"
