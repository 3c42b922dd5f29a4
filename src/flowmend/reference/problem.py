"""A case made ready for the solver: checked, meshed, and solved in the way that it needs."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from flowmend.case import load_case, validated
from flowmend.case.validation import Context, suggest
from flowmend.errors import FlowmendError, InputError, RunError
from flowmend.files import PathLike
from flowmend.reference.equations import Equations
from flowmend.reference.meshing import cavity_mesh, gmsh_mesh
from flowmend.reference.settings import PRESETS, Settings, preset
from flowmend.reference.settling import kicked, settle
from flowmend.reference.sizing import Scales, triangle_size
from flowmend.reference.steady import is_stable, solve_steady
from flowmend.reference.stepper import Stepper

Tell = Callable[[str], None]
_MAX_STORED = 500_000_000  # numbers in all the snapshots: 4 GB
_MAX_SPAN = 100_000  # of the flow's units of time


def quiet(_: str) -> None:
    """Tells nobody."""


class Problem:
    """A preset's name, a case file or a mapping, with `settings` in place of [simulate]'s.

    `reynolds` (100 by default) belongs to the presets, and `walls` to the cylinder.
    """

    def __init__(
        self,
        source: PathLike | Mapping[str, Any],
        *,
        reynolds: float | None = None,
        walls: bool = False,
        **settings: Any,
    ) -> None:
        self.preset = source if isinstance(source, str) and source in PRESETS else None
        if walls and self.preset != "cylinder":
            raise InputError("`walls` is for the cylinder preset. Leave it out.")
        if self.preset:
            keys = preset(self.preset, 100 if reynolds is None else reynolds, walls)
            self.case = case = replace(load_case(keys), name=self.preset)
        elif isinstance(source, str) and source.isalpha() and not Path(source).exists():
            raise InputError(f"{source} is neither a file nor a preset. {suggest(source, PRESETS)}")
        elif reynolds is not None:
            raise InputError("`reynolds` is for the presets. Set the viscosity in the case file.")
        else:
            self.case = case = load_case(source)
        given = {key: value for key, value in settings.items() if value is not None}
        context = Context()
        self.settings = validated(Settings, case.simulate | given, case.name, "simulate", context)
        self.dimensional = case.dimensional or context.dimensional
        if case.from_masks:
            raise InputError(f"{case.name}: a simulation reads no mask. Give each hole's shape.")
        if case.domain is None:
            raise InputError(f"{case.name}: a simulation needs a [domain]. Add a box or a polygon.")
        if case.viscosity is None:
            raise InputError(f"{case.name}: a simulation needs fluid.viscosity. Give its value.")
        if case.domain.depth:
            raise InputError(f"{case.name}: the solver has no 3D flow. Remove the range of z.")
        if case.turbulence in ("measured", "eddy"):
            raise InputError(f"{case.name}: the solver is for laminar flow. Remove `turbulence`.")
        self.domain, placed = case.domain, case.boundaries(case.domain)
        self.density = case.density or 1.0
        with self._named():
            self.boundaries = tuple(b.developed() if b.kind == "flow_rate" else b for b in placed)
            pressed = any(b.kind == "pressure" and any(b.value) for b in self.boundaries)
            if pressed and case.dimensional and case.density is None:
                raise InputError("a given pressure needs fluid.density. Add it.")
            self.scales = Scales.of(self.domain, self.boundaries, case.viscosity, self.density)
            self.window = self._window()
            span = (self.settings.spin_up or 0) + self.settings.snapshots * self.interval
            if span > _MAX_SPAN * self.scales.time:
                raise InputError(
                    f"the run would span a time of {span:.3g}, and the limit for this flow is "
                    f"{_MAX_SPAN * self.scales.time:.3g}. Shorten spin_up or interval."
                )

    @property
    def interval(self) -> float:
        """The time between snapshots."""
        return self.settings.interval or float(f"{self.scales.time / 10:.1g}")

    @cached_property
    def equations(self) -> Equations:
        scales, refine = self.scales, self.settings.refine
        with self._named():
            if self.preset == "cavity":
                cells = refine * 64 * max(scales.reynolds / 1000, 1) ** 0.2
                mesh = cavity_mesh(2 * round(cells / 2))
            else:
                size = triangle_size(self.domain, self.boundaries, scales, refine)
                mesh = gmsh_mesh(self.domain, self.boundaries, size)
            return Equations(
                mesh, self.boundaries, scales.viscosity, self.density, self.case.axisymmetric
            )

    def steady(self, tell: Tell = quiet) -> np.ndarray:
        """The steady state, whether or not it is stable."""
        equations = self.equations
        with self._named():
            return solve_steady(equations, self.scales.reynolds, tell)

    def stepper(self, tell: Tell = quiet) -> Stepper:
        """The flow after its spin-up, with its clock at zero."""
        scales, spin_up = self.scales, self.settings.spin_up
        stepper = Stepper(self.equations, kicked(self.equations, scales), scales.time / 40)
        if spin_up is None:
            seen = np.flatnonzero(shapely.intersects_xy(self.window, self.equations.space.nodes))
            seen = seen if len(seen) > 50 else np.arange(self.equations.space.count)
            nodes = seen[:: math.ceil(len(seen) / 500)]
            stepper.period = settle(stepper, nodes, scales, self._memory * scales.time, tell)
        elif spin_up:
            parts = math.ceil(spin_up / scales.time)
            for _ in range(parts):
                tell(f"Spinning up, t = {stepper.time:.4g} of {spin_up:.4g}")
                stepper.advance(spin_up / parts)
        stepper.time = 0.0
        return stepper

    def series(self, tell: Tell = quiet) -> tuple[np.ndarray, float | None]:
        """The snapshots' states, a row each, and the period that the spin-up found."""
        count, size = self.settings.snapshots, self.equations.space.size
        if count * size > _MAX_STORED:
            raise InputError(
                f"{self.case.name}: {count:,} snapshots do not fit in 4 GB on this mesh. "
                f"Ask for {_MAX_STORED // size:,} at most."
            )
        stepper = self.stepper(tell)
        states = np.tile(stepper.state, (count, 1))
        for index in range(1, count):
            tell(f"Snapshot {index + 1} of {count}")
            stepper.advance(self.interval)
            states[index] = stepper.state
        return states, stepper.period

    def lasting(self, tell: Tell = quiet) -> np.ndarray | None:
        """The steady state, if it was asked for or the flow would settle on it."""
        if self.settings.timed:
            return None
        if self.settings.steady or self.preset == "cavity":
            return self.steady(tell)
        equations = self.equations
        try:
            state = solve_steady(equations, self.scales.reynolds, tell)
        except RunError:
            return None
        tell("Checking that the steady flow is stable")
        stable = is_stable(equations, state, self.scales.time, round(self._memory))
        return state if stable else None

    @property
    def _memory(self) -> float:
        """After how many units of the flow's time a disturbance has surely grown or gone."""
        return min(200 + 3 * np.ptp(self.domain.bounds, axis=1).max() / self.scales.length, 1000)

    def _window(self) -> shapely.Polygon:
        whole = self.domain.shape.envelope
        window = self.settings.window or whole
        if not whole.buffer(1e-6 * whole.length).contains(window):
            raise InputError(
                f"simulate.window reaches beyond the domain, {self.domain.bounds.tolist()}. "
                'Shrink it, or give each of its numbers a unit, as in "20 mm".'
            )
        return window

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Put the case's name before the message of an error."""
        try:
            yield
        except FlowmendError as error:
            raise type(error)(f"{self.case.name}: {error}") from error
