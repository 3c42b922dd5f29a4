"""Fit the cavity with jinns' natural gradient.

The modes `known` and `blind` have the settings that reached their targets soonest, and run until
they are stopped. `yardstick` is a fixed piece of work: 30 steps with jinns' usual settings.
"""

import os
from dataclasses import dataclass

import common
import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.data._AbstractDataGenerator import AbstractDataGenerator
from jinns.validation import AbstractValidationModule

# Compiling takes longer than training does, so slower code that compiles sooner wins.
FAST_COMPILE = "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=0"


@dataclass(frozen=True)
class Settings(common.Problem):
    gram_reg: float = 1e-4
    steps: int = 10_000
    double: bool = False
    xla_flags: str = FAST_COMPILE
    checkpoints: bool = True


MODES = {
    "known": Settings(hidden=(8,) * 5, physics=5.0, walls=5.0, grid=22),
    "blind": Settings(hidden=(10,) * 4, physics=0.5, walls=0.0, grid=16),
    "yardstick": Settings(
        hidden=(20,) * 3,
        physics=1.0,
        walls=1.0,
        grid=50,
        crowding=0.0,
        corner=0.0,
        gram_reg=1e-5,
        steps=30,
        double=True,
        xla_flags="",
        checkpoints=False,
    ),
}


class NavierStokes(jinns.loss.PDEStatio):
    corner: float = eqx.field(static=True, kw_only=True)

    def equation(self, x, u, params):
        def along(step):
            def slope(at):
                return jax.jvp(lambda z: u(z, params), (at,), (step,))

            return jax.jvp(slope, (x,), (step,))

        # Rows are the directions x and y; columns are u, v and p.
        (value, first), (_, second) = jax.vmap(along)(jnp.eye(2))
        viscous = common.VISCOSITY * second[:, :2].sum(axis=0)
        momentum = value[0, :2] @ first[:, :2] + first[:, 2] - viscous
        continuity = first[0, 0] + first[1, 1]
        return jnp.append(momentum, continuity) * common.corner_fade(*x, self.corner)


class Points(AbstractDataGenerator):
    """The same collocation points at every step, with no sampler to compile."""

    points: jax.Array
    rar_parameters: None = None

    def get_batch(self):
        return self, jinns.data.PDEStatioBatch(domain_batch=self.points, border_batch=None)


class Checkpoints(AbstractValidationModule):
    """Reports the weights from inside the compiled training loop."""

    call_every: int = eqx.field(kw_only=True, static=True, default=1)

    def __call__(self, params):
        io_callback(common.checkpoint, None, jax.tree.leaves(params.nn_params))
        return self, False, jnp.zeros(()), False


def train(settings: Settings, readings: np.ndarray, seed: int) -> None:
    os.environ["XLA_FLAGS"] = settings.xla_flags
    jax.config.update("jax_enable_x64", settings.double)
    key = jax.random.PRNGKey(seed)
    shapes = eqx.filter_eval_shape(
        eqx.nn.MLP, 2, 3, settings.hidden[0], len(settings.hidden), jnp.tanh, key=key
    )
    network = eqx.tree_at(
        lambda mlp: [part for layer in mlp.layers for part in (layer.weight, layer.bias)],
        shapes,
        jax.device_put(common.first_layers(settings.hidden, settings.gain, seed)),
    )
    pinn, weights = jinns.nn.PINN_MLP.create(
        eq_type="PDEStatio",
        eqx_network=network,
        input_transform=lambda x, _: 2 * x - 1,
        slice_solution=np.s_[:2],
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={})
    # Boundary values go in as observations: one term to compile instead of one for each side.
    tables, trust = zip(*settings.tables(readings), strict=True)
    jinns.solve(
        n_iter=settings.steps,
        init_params=params,
        data=Points(jax.device_put(common.interior(settings.grid, settings.crowding))),
        obs_data=jinns.data.DataGeneratorObservations(
            key=key,
            observed_pinn_in=tuple(jax.device_put(table[:, :2]) for table in tables),
            observed_values=tuple(jax.device_put(table[:, 2:]) for table in tables),
        ),
        loss=jinns.loss.LossPDEStatio(
            u=pinn,
            dynamic_loss=NavierStokes(corner=settings.corner),
            loss_weights=jinns.loss.LossWeightsPDEStatio(
                dyn_loss=settings.physics, observations=trust
            ),
            obs_slice=(...,) * len(tables),
            params=params,
        ),
        optimizer=jinns.optimizers.vanilla_ngd(
            gram_reg=settings.gram_reg,
            linesearch=optax.scale_by_backtracking_linesearch(max_backtracking_steps=15),
        ),
        validation=Checkpoints() if settings.checkpoints else None,
        verbose=False,
    )


if __name__ == "__main__":
    args = common.arguments(__doc__, MODES)
    train(MODES[args.mode], args.readings, args.seed)
