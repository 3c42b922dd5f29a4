"""The scales that make a fit dimensionless and of order one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from flowmend.case import Boundary, Domain
from flowmend.flow.form import PLANE, Form
from flowmend.readings.extras import STRESSES


@dataclass(frozen=True)
class Scales:
    centre: tuple[float, ...]
    length: float
    speed: float
    start: float = 0.0
    density: float = 1.0
    pressure_offset: float = 0.0

    @classmethod
    def of(
        cls,
        columns: Mapping[str, np.ndarray],
        domain: Domain,
        boundaries: Sequence[Boundary],
        density: float,
        form: Form = PLANE,
    ) -> "Scales":
        def present(name: str) -> np.ndarray:
            values = columns.get(name, np.zeros(0))
            return values[np.isfinite(values)]

        velocity = [values for name in form.axes if len(values := present(name))]
        moving = [np.nanmax(np.abs(b.value)) for b in boundaries if b.kind == "velocity"]
        speed = max([np.sqrt(sum(np.mean(v**2) for v in velocity)), *(m / 5 for m in moving)])
        given = [b.value[0] if b.value else 0.0 for b in boundaries if b.kind in GAUGES]
        pressures = present("p") if len(present("p")) else given or [0.0]
        x, y = domain.bounds.mean(axis=1)
        centre = [float(x), 0.0 if form.space == "axisymmetric" else float(y)]
        length = np.sqrt(domain.shape.area)
        if domain.depth:
            centre.append(float(np.mean(domain.depth)))
            length = np.cbrt(domain.shape.area * np.ptp(domain.depth))
        return cls(
            tuple(centre),
            float(length),
            float(speed) if speed > 1e-30 else 1.0,
            float(columns["t"].min()) if "t" in columns else 0.0,
            density,
            float(np.mean(pressures)),
        )

    @property
    def viscosity(self) -> float:
        return self.speed * self.length

    def unit(self, field: str) -> float:
        if field in STRESSES:
            return self.speed**2
        return self.density * self.speed**2 if field == "p" else self.speed

    def offset(self, field: str) -> float:
        return self.pressure_offset if field == "p" else 0.0

    def value(self, field: str, values: np.ndarray) -> np.ndarray:
        return (values - self.offset(field)) / self.unit(field)

    def place(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self.centre[: xy.shape[-1]]) / self.length

    def time(self, t: np.ndarray) -> np.ndarray:
        return (t - self.start) * (self.speed / self.length)

    def region(self, domain: Domain) -> shapely.Polygon:
        return shapely.transform(domain.shape, self.place)


GAUGES = ("pressure", "outflow")  # the conditions that fix the level of the pressure
