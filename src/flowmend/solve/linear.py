"""Values that carry their slopes, so that an equation written once also gives its Jacobian."""

from collections.abc import Hashable
from typing import Any


class Linear:
    """A value, and its derivative with respect to each named input, point by point."""

    __slots__ = ("slopes", "value")
    __array_ufunc__ = None  # so that `array * linear` comes here

    def __init__(self, value: Any, slopes: dict[Hashable, Any]) -> None:
        self.value, self.slopes = value, slopes

    def __add__(self, other: Any) -> "Linear":
        if not isinstance(other, Linear):
            return Linear(self.value + other, self.slopes)
        slopes = dict(self.slopes)
        for name, slope in other.slopes.items():
            slopes[name] = slopes[name] + slope if name in slopes else slope
        return Linear(self.value + other.value, slopes)

    def __mul__(self, other: Any) -> "Linear":
        if not isinstance(other, Linear):
            return Linear(self.value * other, {n: s * other for n, s in self.slopes.items()})
        return self * other.value + Linear(0.0, other.slopes) * self.value

    def __sub__(self, other: Any) -> "Linear":
        return self + other * -1.0

    __radd__ = __add__
    __rmul__ = __mul__
