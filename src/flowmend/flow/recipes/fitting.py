"""From a problem to a flow fitted by a recipe."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from flowmend.errors import needs_extra
from flowmend.flow import equations
from flowmend.flow.form import PLANE
from flowmend.flow.layer import FIELDS
from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem
from flowmend.flow.reach import Reach
from flowmend.flow.recipes.deep import DeepNetwork, Layers, with_inputs
from flowmend.flow.recipes.points import Points, grid
from flowmend.flow.recipes.presets import Recipe
from flowmend.flow.rejects import Rejects
from flowmend.flow.summary import Findings, summarise
from flowmend.flow.training import Progress
from flowmend.solve.device import Device

_REPORTS = 20  # of progress, for each optimiser
_INSTANTS = 400  # at which an unsteady pressure's mean is taken
_REACH = 0.2  # over which the fields level off outside the fluid


def fit_recipe(problem: Problem, recipe: Recipe, device: Device, progress: Progress) -> Flow:
    scales, random = problem.scales, np.random.default_rng(problem.case.seed)
    points = Points.of(problem, recipe, random)
    layers, viscosity, record = _train(problem, recipe, points, random, device, progress)
    viscosity /= scales.viscosity
    network = DeepNetwork(recipe.activation, _dimensionless(layers, problem), np.zeros((2, 1)))

    columns = problem.columns
    times = scales.time(columns["t"]) if "t" in columns else np.zeros(len(columns["x"]))
    span = float(times.max())
    places = scales.place(grid(problem.domain, 30 if span else 100))
    if problem.gauge == "zero mean":
        instants = np.linspace(0, span, _INSTANTS if span else 1)
        means = [network.fields(places, np.full(len(places), t))["p"].mean() for t in instants]
        network = replace(network, level=np.array([instants, means]))

    read = scales.place(points.inside[-2:].T)
    fitted = network.fields(read, scales.time(points.inside[0] + scales.start) * bool(span))
    misfits = {
        name: fitted[name] - scales.value(name, values * (scales.density if name == "p" else 1))
        for name, values in points.readings.items()
    }
    f = network.derivatives(places, random.uniform(0, span, len(places)))
    rejects = Rejects.of(problem, *np.zeros((3, 0), dtype=int))
    findings = Findings(
        viscosity=viscosity,
        viscosity_std=None,
        noise={name: float(np.sqrt(np.nanmean(misfit**2))) for name, misfit in misfits.items()},
        held_out={},
        imbalance=_imbalance(f, viscosity),
        rows=len(times) - len(rejects.rows),
        set_aside=rejects.counts,
        frames_set_aside=[],
        network={"parameters": sum(w.size + b.size for part in layers.values() for w, b in part)},
        recipe=record,
    )
    nothing = dict.fromkeys(FIELDS, 0.0)
    reach = Reach(_REACH, min(span, _REACH) or _REACH, nothing, nothing, [[0.0, span]])
    summary = summarise(problem, findings)
    return Flow(network, scales, reach, problem.domain, problem.units, viscosity, summary, rejects)


def _train(
    problem: Problem,
    recipe: Recipe,
    points: Points,
    random: np.random.Generator,
    device: Device,
    progress: Progress,
) -> tuple[Layers, float, dict[str, Any]]:
    """The layers and the viscosity in the case's units, and a record of what was run."""
    with needs_extra("recipes"):
        import jax

        from flowmend.flow.recipes.loss import Loss
        from flowmend.solve.descent import adam, lbfgs

    most = round(recipe.steps * recipe.lbfgs_share)
    record = {"name": recipe.name, "physics": bool(recipe.residuals), "readings": points.rows}
    record |= {"adam_steps": recipe.steps, "lbfgs_iterations": 0}

    def watcher(optimiser: str, before: int, steps: int) -> Callable[[int, float], None]:
        told = 0

        def watch(done: int, value: float) -> None:
            nonlocal told
            record["loss"] = float(value)
            if done * _REPORTS // steps > told:
                told = done * _REPORTS // steps
                share = 0.95 * (before + done) / (recipe.steps + most)
                progress(share, f"{optimiser} step {done:,} of {steps:,}, loss {value:.3g}")

        return watch

    loss = Loss(recipe, points, problem.case.viscosity)
    objective, rates = loss.value_and_gradient, (recipe.rate, recipe.least_rate)
    progress(0.0, f"Compiling {recipe.name}")
    with jax.default_device("cpu" if device.xp is np else None), jax.enable_x64(False):
        watch = watcher("Adam", 0, recipe.steps)
        unknowns = adam(objective, loss.start(random), recipe.steps, *rates, watch)
        if most:
            watch = watcher("L-BFGS", recipe.steps, most)
            unknowns, record["lbfgs_iterations"] = lbfgs(objective, unknowns, most, watch)
    layers, viscosity = jax.tree.map(lambda part: np.asarray(part, dtype=float), unknowns)
    return loss.layers(layers), problem.case.viscosity or float(viscosity), record


def _dimensionless(layers: Layers, problem: Problem) -> Layers:
    """Fold the engine's scales into the first and last layers."""
    scales, inputs = problem.scales, 3 if "t" in problem.columns else 2
    gains = np.array([1 / scales.speed, 1, 1]) * scales.length
    layers = with_inputs(layers, gains[-inputs:], np.array([0, *scales.centre])[-inputs:])
    for name in layers.keys() - {"trunk"}:
        *hidden, (weights, biases) = layers[name]
        unit = scales.speed * {"p": scales.speed, "psi": scales.length}.get(name, 1)
        offset = scales.offset(name) / scales.density
        layers[name] = [*hidden, (weights / unit, (biases - offset) / unit)]
    return layers


def _imbalance(f: equations.Fields, viscosity: float) -> float:
    forces = np.array([equations.forces(f, viscosity, c) for c in PLANE.axes])
    return equations.imbalance(forces[:, :, None])
