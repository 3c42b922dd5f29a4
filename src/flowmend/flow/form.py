"""Which equations a flow obeys, and so which fields it has."""

from dataclasses import dataclass
from typing import Literal

from flowmend.readings.extras import STRESSES

EDDY = "eddy"  # the field from which the eddy viscosity follows


@dataclass(frozen=True)
class Form:
    """In axisymmetric flow x runs along the axis, y is the radius and w the swirl."""

    space: Literal["plane", "axisymmetric", "3D"] = "plane"
    has_w: bool = False
    turbulence: Literal["none", "measured", "eddy"] = "none"
    leaky: bool = False  # whether fluid enters and leaves the plane

    @property
    def axes(self) -> dict[str, str]:
        """Each axis along which the flow changes, by the velocity along it."""
        return dict(zip("uvw", "xyz" if self.space == "3D" else "xy", strict=False))

    @property
    def coordinates(self) -> str:
        return "".join(self.axes.values())

    @property
    def components(self) -> str:
        return "uvw" if self.has_w else "uv"

    @property
    def fields(self) -> tuple[str, ...]:
        """Those that a fitted flow gives."""
        return (*self.components, "p")

    @property
    def curl(self) -> bool:
        """Whether u and v come from a stream function, which conserves mass exactly."""
        return self.space != "3D" and not self.leaky

    @property
    def heads(self) -> tuple[str, ...]:
        """The network's outputs."""
        velocity = ("psi", *self.components[2:]) if self.curl else self.components
        turbulent = {"none": (), "measured": STRESSES, "eddy": (EDDY,)}[self.turbulence]
        return ("p", *velocity, *turbulent)


PLANE = Form()
