"""The table of recipes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from flowmend.errors import InputError
from flowmend.flow import equations

_MOST_STEPS = 100_000_000


@dataclass(frozen=True)
class Recipe:
    name: str
    activation: str
    trunk: tuple[int, ...]  # the units in each shared layer
    branch: tuple[int, ...]  # and in each layer that an output has to itself
    outputs: tuple[str, ...]
    variance: Callable[[int, int], float]  # of a layer's first weights, from its inputs and units
    unit_inputs: bool  # whether each input is mapped to [-1, 1]
    residuals: Callable[[equations.Fields, Any], list[Any]] | None
    grid: int | None  # points along a side for the equations; None imposes them at the readings
    subsample: int | None  # the most readings that train
    steps: int  # of Adam
    rate: float
    least_rate: float  # to which the rate falls on plateaus
    lbfgs_share: float  # the most L-BFGS iterations for each step of Adam


def _he(inputs: int, units: int) -> float:
    return 2 / inputs


def _xavier(inputs: int, units: int) -> float:
    return 2 / (inputs + units)


_A = Recipe(
    name="a-pinn",
    activation="sin",
    trunk=(32, 20, 20, 20),
    branch=(20, 20, 20),
    outputs=("u", "v", "p"),
    variance=_he,
    unit_inputs=False,
    residuals=equations.conservation,
    grid=50,
    subsample=None,
    steps=100_000,
    rate=1e-3,
    least_rate=5e-6,
    lbfgs_share=0.0,
)
_B = Recipe(
    name="b-pinn",
    activation="tanh",
    trunk=(20,) * 7,
    branch=(),
    outputs=("psi", "p"),
    variance=_xavier,
    unit_inputs=True,
    residuals=equations.momentum,
    grid=None,
    subsample=5000,
    steps=200_000,
    rate=1e-3,
    least_rate=1e-3,
    lbfgs_share=0.25,
)
RECIPES = {
    recipe.name: recipe
    for recipe in (
        _A,
        replace(_A, name="a-dnn", residuals=None),
        _B,
        replace(_B, name="b-dnn", residuals=None),
    )
}


def choose(name: str | None, steps: int | None) -> Recipe:
    """The named recipe, with its number of Adam steps replaced if one is given."""
    if name not in RECIPES:
        fault = "steps needs a recipe" if name is None else f"There is no recipe {name!r}"
        raise InputError(f"{fault}. Choose one of {', '.join(RECIPES)}.")
    if steps is None:
        return RECIPES[name]
    if not isinstance(steps, Integral) or not 1 <= steps <= _MOST_STEPS:
        raise InputError(f"steps is {steps!r}. Give a whole number from 1 to {_MOST_STEPS:,}.")
    return replace(RECIPES[name], steps=int(steps))
