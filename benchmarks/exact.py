"""Exact solutions of the Navier–Stokes equations in 3D and about an axis, at unit density."""

import numpy as np


def ethier_steinman(x, y, z, t, viscosity=1.0, a=1.0, d=1.0):
    """C. R. Ethier and D. A. Steinman, Int. J. Numer. Methods Fluids 19 (1994) 369."""

    def along(x, y, z):
        return -a * (np.exp(a * x) * np.sin(a * y + d * z) + np.exp(a * z) * np.cos(a * x + d * y))

    decay = np.exp(-viscosity * d**2 * t)
    return _beltrami(decay * along(x, y, z), decay * along(y, z, x), decay * along(z, x, y))


def abc(x, y, z, t, viscosity=0.1):
    """The decaying Arnold–Beltrami–Childress flow."""
    decay = np.exp(-viscosity * t)
    a, b, c = decay, 0.8 * decay, 0.6 * decay
    return _beltrami(
        a * np.sin(z) + c * np.cos(y), b * np.sin(x) + a * np.cos(z), c * np.sin(y) + b * np.cos(x)
    )


def landau_jet(x, y, viscosity=0.05, a=1.3):
    """The jet from a point force at the origin, along x. y is the radius."""
    r = np.hypot(x, y)
    cos, sin = x / r, y / r
    outwards = 2 * viscosity / r * ((a**2 - 1) / (a - cos) ** 2 - 1)
    across = -2 * viscosity / r * sin / (a - cos)
    pressure = 4 * viscosity**2 * (a * cos - 1) / (r * (a - cos)) ** 2
    return outwards * cos - across * sin, outwards * sin + across * cos, pressure


def _beltrami(u, v, w):
    return u, v, w, -(u**2 + v**2 + w**2) / 2
