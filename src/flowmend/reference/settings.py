"""The [simulate] table of a case file, and the cases that have names."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from flowmend.case import Table, quantity
from flowmend.case.schema import Box
from flowmend.errors import InputError

PRESETS = ("cavity", "cylinder")


class Settings(Table):
    """What is left out is chosen from the flow."""

    steady: bool | None = None
    refine: Annotated[float, Field(ge=0.25, le=8)] = 1.0
    spin_up: Annotated[float, quantity("time")] | None = None
    snapshots: Annotated[int, Field(ge=1)] = 200
    interval: Annotated[float, quantity("time", positive=True)] | None = None
    window: Box | None = None
    grid: Annotated[int, Field(ge=1, le=4000)] | None = None

    @property
    def timed(self) -> bool:
        """Whether a series in time was asked for."""
        return self.steady is False or bool(
            self.model_fields_set & {"spin_up", "snapshots", "interval"}
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.steady and self.timed:
            raise InputError(
                "a steady flow has no spin_up, snapshots or interval. Remove them, or `steady`."
            )
        if self.spin_up is not None and self.spin_up < 0:
            raise InputError("spin_up is negative. Give zero or more.")
        return self


def preset(name: str, reynolds: float, walls: bool) -> dict[str, Any]:
    """The keys of a named case, as a case file would have them."""
    if not 0 < reynolds < math.inf:
        raise InputError(f"{name}: the Reynolds number is {reynolds}. Give one above zero.")
    fluid = {"viscosity": 1 / reynolds, "density": 1}
    if name == "cavity":
        return {
            "fluid": fluid,
            "domain": {"box": [[0, 1], [0, 1]]},
            "boundary": {"top": {"velocity": [1, 0]}, "rest": "wall"},
        }
    side = "wall" if walls else "slip"
    return {
        "fluid": fluid,
        "domain": {"box": [[-15, 25], [-8, 8]], "holes": {"cylinder": {"disc": [0, 0, 0.5]}}},
        "boundary": {
            "left": {"velocity": [1, 0]},
            "right": "outflow",
            "top": side,
            "bottom": side,
            "cylinder": "wall",
        },
        "simulate": {"steady": False, "window": [[1, 8], [-2, 2]], "grid": 112},
    }
