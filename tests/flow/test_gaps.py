"""Gaps in the readings that the case does not explain."""

import numpy as np
import pytest

import flowmend

BOX = [[-4, 4], [-4, 4]]


def spinning(x, y):
    """A stream round a unit cylinder with a circulation of 2π, so that its lift is 2π."""
    z = x + 1j * y
    w = 1 - z**-2 + 1j / z
    return w.real, -w.imag, -(abs(w) ** 2) / 2


def couette(x, y):
    """Round a unit cylinder at rest. It bears a torque, and no force."""
    r2 = x**2 + y**2
    return -y * (1 - 1 / r2), x * (1 - 1 / r2), r2 / 2 - np.log(r2) - 1 / (2 * r2)


def outside(table, radius=1.0):
    return table[np.hypot(table.x, table.y) > radius]


@pytest.mark.parametrize(("fields", "force"), [(spinning, [0, 2 * np.pi]), (couette, [0, 0])])
def test_a_body_is_found_and_spoils_no_pressure(exact, fields, force, tmp_path):
    true = exact(fields, BOX, 0.05)
    flowmend.fit(outside(true.read(4000, 0.02)), tmp_path, viscosity=0.05, effort="quick")
    flow = flowmend.load(tmp_path / "model.flowmend")
    assert "body1 at" in " ".join(flow.summary["verdict"])
    assert flow.summary["forces"]["body1"]["value"] == pytest.approx(force, abs=0.2)
    assert flow.summary["readings"]["rejected"] < 5
    velocity, pressure, _ = true.errors(flow, outside(true.sample(3000)))
    assert velocity < 0.01
    assert pressure < 0.05
    assert np.isnan(flow.predict([[0, 0]]).u[0])


def test_an_empty_list_of_holes_says_that_all_is_fluid(exact):
    readings = outside(exact(spinning, BOX, 0.05).read(2000, 0.02))
    flow = flowmend.fit(readings, domain={"box": BOX, "holes": []}, effort="quick")
    assert not flow.summary["forces"]
    assert np.isfinite(flow.predict([[0, 0]]).u[0])


def test_a_gap_at_a_stagnation_point_is_filled_in(kovasznay):
    flow = flowmend.fit(outside(kovasznay.read(2000, 0.02), 0.2), effort="quick")
    assert not flow.summary["forces"]
    assert kovasznay.errors(flow)[0] < 0.01
