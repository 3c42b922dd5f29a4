"""From a problem to a fitted flow."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from flowmend.errors import RunError
from flowmend.flow.faces import edges_of
from flowmend.flow.loads import with_loads
from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem
from flowmend.flow.reach import Reach, spells_of
from flowmend.flow.state import State
from flowmend.flow.summary import Findings, identifiable, summarise
from flowmend.flow.training import EFFORTS, Progress, train
from flowmend.flow.uncertainty import network_of, sample_places, viscosity_std
from flowmend.flow.worth import Worth
from flowmend.solve.device import Device

if TYPE_CHECKING:
    from flowmend.flow.recipes.presets import Recipe

_UNRESOLVED = 0.02  # of the speed: a misfit that may hold flow worth keeping


def fit_flow(
    problem: Problem,
    device: Device,
    progress: Progress,
    recipe: "Recipe | None" = None,
    states: list[State] | None = None,
) -> Flow:
    """The fit's last state is added to `states`, for those who want more than the flow."""
    try:
        if recipe:
            from flowmend.flow.recipes.fitting import fit_recipe

            return fit_recipe(problem, recipe, device, progress)
        with np.errstate(over="raise", invalid="raise"), device.working_on(0):
            flow = _fit(problem, device, progress, [] if states is None else states)
            return with_loads(flow, problem.readings)
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        raise RunError(
            f"{problem.readings.name}: the fit diverged ({error}), and nothing was saved. Check "
            "the units of the readings, the viscosity and the boundary values."
        ) from error


def _fit(problem: Problem, device: Device, progress: Progress, states: list[State]) -> Flow:
    case, scales = problem.case, problem.scales
    random = np.random.default_rng(case.seed)
    worth = Worth(problem)
    edges = edges_of(problem.domain, problem.boundaries, scales, problem.form)
    viscosity = case.viscosity / scales.viscosity if case.viscosity else None
    trained = train(worth, edges, viscosity, EFFORTS[case.effort], random, device, progress)

    progress(0.95, "Working out the error bars")
    state, times, rejects = trained.state, worth.ledger.times[worth.frames], worth.rejects()
    set_aside = worth.ledger.times[~worth.frames] * scales.length / scales.speed + scales.start
    variances = zip(state.misfits, state.variances, strict=True)
    noise = {name: worth.unweighted(name, v, state.used)[0] ** 0.5 for name, v in variances}
    states.append(state)
    findings = Findings(
        viscosity=state.viscosity,
        viscosity_std=viscosity_std(state) if viscosity is None else 0.0,
        noise=noise,
        held_out=trained.held_out,
        imbalance=state.imbalance,
        overruled=trained.overruled,
        conserves_mass=not state.layer.form.leaky,
        rows=len(worth.ledger.place) - len(rejects.rows),
        set_aside=rejects.counts,
        redundancy={name: of.redundancy for name, of in worth.noises.items()},
        sensors={n: of.by_sensor for n, of in worth.noises.items() if of.by_sensor is not None},
        frames_set_aside=set_aside.tolist(),
        network={"units": len(state.layer), "modes": len(state.setting.timeline)},
    )
    network = network_of(state, trained.shortfall, identifiable(problem, findings), random)
    misfit = np.mean([noise[name] ** 2 for name in state.setting.observations.velocities])
    if len(times) > 1 and misfit > _UNRESOLVED**2:
        from flowmend.flow.eddies import detail_of  # which imports SciPy

        if found := detail_of(worth, network, float(misfit)):
            network, beyond = replace(network, detail=found[0]), float(np.sqrt(misfit - found[1]))
            noise |= dict.fromkeys(problem.form.components, np.sqrt(found[1]))
            findings = replace(findings, noise=noise, detail=beyond)
    summary = summarise(problem, findings)
    # Learned modes are taken as exact, so their error bars know of no gap in time.
    spells = spells_of(times) if trained.learned_modes else np.array([[0, times[-1]]])
    reach = Reach.of(network, sample_places(state, 100, random), spells)
    return Flow(
        network, scales, reach, problem.domain, problem.units, state.viscosity, summary, rejects
    )
