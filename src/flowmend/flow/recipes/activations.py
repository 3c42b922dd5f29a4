"""The activations in JAX, for training in single precision."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from flowmend.flow.recipes.jets import Slopes, sine_slopes, tanh_slopes

_PI_HEAD = 3.140625  # so few bits that its multiples are exact


def _series(function: Any, degree: int) -> list[float]:
    """A polynomial in r² for an even function of r within ±π/2, highest power first."""
    fitted = Chebyshev.interpolate(lambda s: function(np.sqrt(s)), degree, [0, np.pi**2 / 4])
    return fitted.convert(kind=Polynomial).coef[::-1].tolist()


_SINE, _COSINE = _series(lambda r: np.sin(r) / r, 4), _series(np.cos, 4)


@jax.custom_jvp
def sincos(z: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Sine and cosine to 3e-7, by polynomials, which XLA vectorises on a CPU."""
    turns = jnp.rint(z * (1 / np.pi))
    rest = z - turns * _PI_HEAD - turns * (np.pi - _PI_HEAD)
    sign = 1 - 4 * (turns / 2 - jnp.floor(turns / 2))
    sine, cosine = jnp.full_like(z, _SINE[0]), jnp.full_like(z, _COSINE[0])
    for a, b in zip(_SINE[1:], _COSINE[1:], strict=True):
        sine, cosine = sine * (rest * rest) + a, cosine * (rest * rest) + b
    return sign * rest * sine, sign * cosine


@sincos.defjvp
def _sincos_jvp(primals: Any, tangents: Any) -> Any:
    sin, cos = sincos(*primals)
    return (sin, cos), (cos * tangents[0], -sin * tangents[0])


SLOPES: dict[str, Slopes] = {
    "sin": lambda z: sine_slopes(*sincos(z)),
    "tanh": lambda z: tanh_slopes(jnp.tanh(z)),
}
