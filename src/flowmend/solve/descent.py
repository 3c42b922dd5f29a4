"""Adam and L-BFGS for a loss in JAX. A loss that is not finite raises FloatingPointError."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

Objective = Callable[[Any], tuple[jax.Array, Any]]  # from unknowns to the loss and its gradient
Watcher = Callable[[int, float], None]  # told the steps taken and the loss
BLOCK = 100  # steps in one compiled loop, over which the loss is averaged
_PATIENCE = 10  # blocks without a new best loss, after which the rate halves
# Wide vectors, and an order of work that reuses what is still in the cache.
_COMPILER: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
}


def adam(
    objective: Objective, start: Any, steps: int, rate: float, least_rate: float, watch: Watcher
) -> Any:
    """Take Adam steps, at a rate that falls on plateaus to `least_rate`."""
    flat, unravel, flat_objective = _flattened(objective, start)
    plateau = optax.contrib.reduce_on_plateau(
        factor=0.5, patience=_PATIENCE, accumulation_size=BLOCK, min_scale=least_rate / rate
    )
    optimiser = optax.chain(optax.adam(rate), plateau)

    def step(_: Any, carried: Any) -> Any:
        unknowns, state, _ = carried
        value, gradient = flat_objective(unknowns)
        change, state = optimiser.update(gradient, state, value=value)
        return optax.apply_updates(unknowns, change), state, value

    run = jax.jit(lambda n, c: jax.lax.fori_loop(0, n, step, c), compiler_options=_COMPILER)
    carried = flat, optimiser.init(flat), np.float32(0)
    for done in range(0, steps, BLOCK):
        count = min(BLOCK, steps - done)
        carried = jax.device_get(run(count, carried))
        _check(carried[2], carried[0])
        watch(done + count, float(carried[2]))
    return unravel(carried[0])


def lbfgs(objective: Objective, start: Any, iterations: int, watch: Watcher) -> tuple[Any, int]:
    """Run SciPy's L-BFGS until it gains nothing more. Also returns the iterations taken."""
    from scipy.optimize import minimize

    flat, unravel, flat_objective = _flattened(objective, start)
    compiled = jax.jit(flat_objective, compiler_options=_COMPILER)
    done = 0

    def evaluate(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = compiled(unknowns.astype("f4"))
        return float(value), np.asarray(gradient, dtype=float)

    def count(intermediate_result: Any) -> None:
        nonlocal done
        done += 1
        watch(done, intermediate_result.fun)

    limits = {"maxiter": iterations, "maxfun": iterations, "maxcor": 50, "maxls": 50}
    options = limits | {"ftol": np.finfo(float).eps, "gtol": 0}
    first = np.asarray(flat, dtype=float)
    found = minimize(evaluate, first, jac=True, method="L-BFGS-B", callback=count, options=options)
    _check(found.fun, found.x)
    return unravel(found.x.astype("f4")), done


def _flattened(objective: Objective, start: Any) -> tuple[jax.Array, Any, Objective]:
    """The same problem over one vector, which an optimiser updates in a single pass."""
    flat, unravel = ravel_pytree(start)

    def flat_objective(unknowns: jax.Array) -> tuple[jax.Array, jax.Array]:
        value, gradient = objective(unravel(unknowns))
        return value, ravel_pytree(gradient)[0]

    return flat, unravel, flat_objective


def _check(value: float, unknowns: np.ndarray) -> None:
    if not (np.isfinite(value) and np.isfinite(unknowns).all()):
        raise FloatingPointError("the loss is no longer finite")
