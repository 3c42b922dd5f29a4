import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend import InputError
from flowmend.units import COMMON, parse_quantity, parse_unit

PINT = pint.UnitRegistry()


@pytest.mark.parametrize("kind", COMMON)
def test_common_units_have_pints_values(kind):
    for symbol, factor in COMMON[kind].items():
        assert PINT.Quantity(1.0, symbol).to_base_units().m == pytest.approx(factor, rel=1e-12)
        assert PINT.Unit(symbol).is_compatible_with(next(iter(COMMON[kind])))


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("1.0 cSt", "kinematic viscosity", 1e-6),
        ("1.5e-5 m²/s", "kinematic viscosity", 1.5e-5),
        ("2 cm2/s", "kinematic viscosity", 2e-4),
        ("2 m**2 s**-1", "kinematic viscosity", 2),
        ("1 mPa·s", "dynamic viscosity", 1e-3),
        ("3 Pa-s", "dynamic viscosity", 3),
        ("3 kg/(m*s)", "dynamic viscosity", 3),
        ("998 kg m-3", "density", 998),
        ("1 g/mL", "density", 1000),
        ("36 km/h", "velocity", 10),
        ("5MM", "length", 5e-3),
        ("2 MPa", "pressure", 2e6),
        ("2 mPa", "pressure", 2e-3),
        ("1 mmH2O", "pressure", 9.80665),
        (PINT.Quantity(3, "mm/s"), "velocity", 3e-3),
        (PINT.Quantity(3, "g/cm^3"), "density", 3e3),
    ],
)
def test_spellings(text, kind, value):
    assert parse_quantity(text, kind) == (pytest.approx(value), kind)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("1,5 mm", "comma"),
        ("3 kg", "not a unit of length"),
        ("3 blips", "not known"),
        ("1 m**9**9**9", "not known"),
        ("1e999", "not finite"),
        (True, "not a number"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(InputError, match=message):
        parse_quantity(given, "length")


@given(st.text("mskg/^*()-.12 ", max_size=8))
def test_any_symbol_is_a_unit_or_an_input_error(symbol):
    try:
        unit, _ = parse_unit(symbol, "length")
    except InputError:
        return
    assert unit.factor > 0
