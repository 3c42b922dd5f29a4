import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import flowmend
from flowmend.case import load_case
from flowmend.flow import equations
from flowmend.flow.fitting import fit_flow
from flowmend.flow.problem import Problem
from flowmend.flow.recipes.deep import DeepNetwork
from flowmend.flow.recipes.points import Points
from flowmend.flow.recipes.presets import RECIPES
from flowmend.readings import read_readings
from flowmend.solve.device import Device

jax = pytest.importorskip("jax")
jnp = jax.numpy
pytest.importorskip("optax")

from flowmend.flow.recipes.activations import sincos  # noqa: E402
from flowmend.flow.recipes.loss import Loss  # noqa: E402
from flowmend.solve.descent import adam  # noqa: E402

CAVITY = {
    "viscosity": 0.01,
    "domain": {"box": [[0, 1], [0, 1]]},
    "boundary": {"top": {"velocity": [1, 0]}, "bottom": "wall", "left": "wall", "right": "wall"},
}
SMALL = {"trunk": (16, 16), "branch": ()}  # compiles quickly


def vortex(count, seed=0, viscosity=0.2):
    """The decaying Taylor–Green vortex, far from the origin of time."""
    t, x, y = np.random.default_rng(seed).uniform(0, [[1], [3], [3]], (3, count))
    decay = np.exp(-2 * viscosity * t)
    u, v = np.sin(x) * np.cos(y) * decay, -np.cos(x) * np.sin(y) * decay
    p = (np.cos(2 * x) + np.cos(2 * y)) / 4 * decay**2
    return {"t": t + 1e6, "x": x, "y": y, "u": u, "v": v}, p


def on_grid(count):
    line = (4 * np.arange(50) + 2.5) / 200
    rows = np.random.default_rng(0).permutation(2500)[:count]
    x, y = (axis.ravel()[rows] for axis in np.meshgrid(line, line))
    return {"x": x, "y": y, "u": y**2, "v": x - 0.5}


def pose(readings, **case):
    return Problem.pose(load_case({}, **case), read_readings(readings))


def started(recipe, problem):
    random = np.random.default_rng(0)
    loss = Loss(recipe, Points.of(problem, recipe, random), problem.case.viscosity)
    return loss, loss.start(random)


def plain(layers, activation, name, point):
    """One output at one point, with none of the code under test."""
    for weights, biases in layers["trunk"] + layers[name][:-1]:
        point = getattr(jnp, activation)(weights @ point + biases[:, 0])
    weights, biases = layers[name][-1]
    return (weights @ point + biases[:, 0])[0]


def by(function, axis):
    return lambda point: jax.jvp(function, [point], [jnp.zeros_like(point).at[axis].set(1)])[1]


def laplacian(function, point):
    return by(by(function, -2), -2)(point) + by(by(function, -1), -1)(point)


def test_sine_and_cosine_are_accurate_in_single_precision():
    z = np.linspace(-300, 300, 200_001, dtype="f4")
    exact = [np.sin(z.astype(float)), np.cos(z.astype(float))]
    np.testing.assert_allclose(jax.jit(sincos)(z), exact, rtol=0, atol=3e-7)


def test_the_networks_have_the_papers_sizes():
    def size(name, problem):
        return sum(part.size for part in jax.tree.leaves(started(RECIPES[name], problem)[1][0]))

    assert size("a-pinn", pose(on_grid(9))) == 3 * 32 + 33 * 20 + (2 + 3 * 3) * 21 * 20 + 3 * 21
    assert size("b-pinn", pose(vortex(9)[0])) == 4 * 20 + 6 * 21 * 20 + 2 * 21


@pytest.mark.parametrize("count", [500, 2500])
def test_paper_a_imposes_the_equations_at_every_grid_point(count):
    points = started(RECIPES["a-pinn"], pose(on_grid(count), **CAVITY))[0].points
    assert points.imposed.sum() == len(np.unique(points.inside.T, axis=0)) == 2500
    assert np.isfinite(points.readings["u"]).sum() == count


def test_paper_a_loss_and_gradient_match_automatic_differentiation():
    recipe = replace(RECIPES["a-pinn"], trunk=(6,), branch=(5,))
    readings = on_grid(700)
    loss, unknowns = started(recipe, pose(readings, **CAVITY))
    nodes = on_grid(2500)
    along, zero = (np.arange(50) + 0.5) / 50, np.zeros(50)
    edge = np.hstack([[along, zero + 1], [along, zero], [zero, along], [zero + 1, along]]).T

    def expected(layers):
        u, v, p = (partial(plain, layers, "sin", name) for name in "uvp")

        def squares(at):
            def momentum(c, axis):
                flux = by(lambda q: u(q) * c(q), 0)(at) + by(lambda q: v(q) * c(q), 1)(at)
                return flux + by(p, axis)(at) - 0.01 * laplacian(c, at)

            return (by(u, 0)(at) + by(v, 1)(at)) ** 2 + momentum(u, 0) ** 2 + momentum(v, 1) ** 2

        def misfit(at, *given):
            pairs = zip((u, v), given, strict=True)
            return sum(jnp.mean((jax.vmap(c)(at) - values) ** 2) for c, values in pairs)

        return (
            misfit(np.c_[readings["x"], readings["y"]], readings["u"], readings["v"])
            + misfit(edge, edge[:, 1] == 1, 0)
            + jax.vmap(squares)(np.c_[nodes["x"], nodes["y"]]).mean()
        )

    value, (gradient, _) = jax.jit(loss.value_and_gradient)(unknowns)
    wanted = jax.jit(jax.value_and_grad(expected))(unknowns[0])
    jax.tree.map(
        partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4), (value, gradient), wanted
    )


def test_paper_b_momentum_matches_automatic_differentiation():
    layers = started(replace(RECIPES["b-pinn"], trunk=(5, 5, 5)), pose(vortex(9)[0]))[1][0]
    psi, p = (partial(plain, layers, "tanh", name) for name in ("psi", "p"))
    u, v = by(psi, 2), by(lambda q: -psi(q), 1)

    def momentum(at):
        return [
            by(c, 0)(at) + u(at) * by(c, 1)(at) + v(at) * by(c, 2)(at) + by(p, axis)(at)
            - 0.7 * laplacian(c, at)
            for c, axis in ((u, 1), (v, 2))
        ]  # fmt: skip

    at = np.random.default_rng(1).normal(size=(20, 3))
    f = DeepNetwork("tanh", layers, np.zeros((2, 1))).derivatives(at[:, 1:], at[:, 0])
    wanted = jax.jit(jax.vmap(momentum))(at)
    np.testing.assert_allclose(equations.momentum(f, 0.7), wanted, atol=1e-5)


def test_paper_b_recovers_pressure_and_viscosity_and_reloads(tmp_path):
    recipe = replace(RECIPES["b-pinn"], **SMALL, subsample=250, steps=500, lbfgs_share=2.0)
    flow = fit_flow(pose(vortex(400)[0], density=3), Device(), lambda *_: None, recipe)
    truth, pressure = vortex(500, seed=1)
    points = {name: truth[name] for name in "xyt"}
    values = flow.predict(points)
    assert np.std(values["u"] - truth["u"]) < 0.02
    assert np.std(values["p"] / 3 - pressure) < 0.08
    assert flow.viscosity == pytest.approx(0.2, rel=0.1)
    assert flow.summary["recipe"]["readings"] == 250
    flow.save(tmp_path / "model.flowmend")
    assert flowmend.load(tmp_path / "model.flowmend").predict(points).equals(values)


@pytest.mark.parametrize("side", ["slip", "outflow", {"pressure": 2}, {"normal_gradient": [0, 0]}])
def test_every_kind_of_boundary_enters_the_loss(side):
    def value(**boundary):
        problem = pose(on_grid(20), **CAVITY | {"boundary": boundary})
        loss, unknowns = started(replace(RECIPES["a-dnn"], **SMALL), problem)
        return jax.jit(lambda at: loss.value_and_gradient(at)[0])(unknowns)

    assert value(right=side) > value() + 1e-3


def test_a_fit_repeats_and_its_model_predicts_without_jax(tmp_path):
    readings = on_grid(60)
    first, second = (
        flowmend.fit(readings, tmp_path, recipe="a-dnn", steps=450, report=False) for _ in range(2)
    )
    values = first.predict({name: readings[name] for name in "xy"})
    assert np.std(values["u"] - readings["u"]) < 0.02
    assert values["u_std"].isna().all()
    assert "no error bars" in " ".join(first.summary["verdict"])
    assert first.viscosity is None
    np.testing.assert_equal(first.network.tensors(), second.network.tensors())
    script = (
        "import sys, flowmend, numpy; flowmend.load('model.flowmend').at(numpy.ones((1, 2)));"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_rate_falls_to_its_floor_on_a_plateau():
    def travelled(steps):
        return -adam(lambda _: (1.0, jnp.ones(1)), np.zeros(1, "f4"), steps, 1, 0.2, lambda *_: 0)[
            0
        ]

    assert travelled(1000) == pytest.approx(1000, rel=1e-3)
    assert travelled(5000) - travelled(4000) == pytest.approx(200, rel=1e-2)


def test_divergence_fails_and_saves_nothing(tmp_path):
    readings = on_grid(20)
    readings["u"] *= 1e25
    with pytest.raises(flowmend.RunError, match="diverged"):
        flowmend.fit(readings, tmp_path, recipe="b-dnn", steps=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "c-pinn"}, "no recipe 'c-pinn'"),
        ({"steps": 10}, "needs a recipe"),
        ({"recipe": "b-pinn", "steps": 0}, "whole number"),
        ({"recipe": "a-pinn"}, "for steady flow"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(flowmend.InputError, match=message):
        flowmend.fit(vortex(20)[0], **options)
