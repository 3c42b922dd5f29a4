import numpy as np
import pytest
import skfem

from flowmend.case import load_case
from flowmend.errors import InputError, RunError
from flowmend.jobs.simulate import simulate
from flowmend.reference import Problem, Stepper
from flowmend.reference.equations import Equations

BOX = {"box": [[0, 1], [0, 1]]}
PLUG = {
    "fluid": {"viscosity": 0.01, "density": 2},
    "domain": BOX,
    "boundary": {"left": {"velocity": [1, 0]}, "right": "outflow", "rest": "slip"},
}


def wake(reynolds):
    sides = {"left": {"velocity": [1, 0]}, "right": "outflow", "hole1": "wall", "rest": "slip"}
    domain = {"box": [[-4, 10], [-4, 4]], "holes": [{"disc": [0, 0, 0.5]}]}
    return {"fluid": {"viscosity": 1 / reynolds}, "domain": domain, "boundary": sides}


def test_a_taylor_green_vortex_decays_at_second_order_in_time():
    case = load_case({"domain": BOX, "boundary": {"rest": "slip"}})
    mesh = skfem.MeshTri.init_symmetric().refined(4)
    equations = Equations(mesh, case.boundaries(case.domain), viscosity=0.1)
    x, y = np.pi * equations.space.nodes.T
    start = np.zeros(equations.space.size)
    equations.space.velocity(start)[:] = np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)
    start *= 0.01

    def error(step):
        stepper = Stepper(equations, start, longest=step)
        stepper.advance(0.4)
        assert stepper.dt == pytest.approx(step)
        return equations.speed(stepper.state - start * np.exp(-0.08 * np.pi**2))

    coarse, fine = error(0.04), error(0.02)
    assert fine < 1e-5
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.2)


def test_the_inflow_is_set_step_by_step_and_the_pressure_accelerates_it():
    stepper = Problem(PLUG, refine=0.5, spin_up=0).stepper()
    read, before = stepper.probe([[0.25, 0.3]]), 1.0
    for inflow in (1.5, 1.5, 6, 0.2, None):
        stepper.advance(0.2, inflow)
        now = before if inflow is None else inflow
        assert read()[0] == pytest.approx([now, 0, 2 * 0.75 * (now - before) / 0.2], abs=1e-5)
        before = now
    assert stepper.time == pytest.approx(1)


def test_the_stepper_refuses_nonsense_and_reports_divergence():
    stepper = Problem(PLUG, refine=0.5, spin_up=0).stepper()
    for duration, inflow in [(0, 1), (np.nan, 1), (1, np.inf)]:
        with pytest.raises(InputError, match="positive duration"):
            stepper.advance(duration, inflow)
    with pytest.raises(InputError, match=r"\(3, 0.5\)"):
        stepper.probe([[3, 0.5]])
    stepper.state = np.random.default_rng(0).normal(0, 1e4, len(stepper.state))
    with pytest.raises(RunError, match="diverged at t"):
        stepper.advance(1)


def test_a_wake_that_sheds_is_not_given_as_steady():
    flow = simulate(wake(100), refine=0.4, sensors=[[3, 0]])
    # Blockage raises the open stream's Strouhal number of 0.164.
    assert 0.17 < 1 / flow.period < 0.2
    v = flow.table.v.to_numpy()
    assert v.std() > 0.3
    later = np.interp(flow.times[:100] + flow.period, flow.times, v)
    assert later == pytest.approx(v[:100], abs=0.01)


def test_a_wake_below_the_onset_of_shedding_is_steady_and_stepping_finds_the_same():
    steady = simulate(wake(20), refine=0.4, grid=20)
    stepped = simulate(wake(20), refine=0.4, grid=20, snapshots=2)
    assert steady.times is None
    assert stepped.period == np.inf
    assert stepped.values[-1] == pytest.approx(steady.values[0], abs=2e-4)
