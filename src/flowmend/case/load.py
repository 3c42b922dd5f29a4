"""From a case file, or the same keys in a mapping, to a checked `Case`."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from flowmend.case.boundary import Boundary
from flowmend.case.building import Mask, build
from flowmend.case.domain import Domain
from flowmend.case.placing import place
from flowmend.case.schema import CaseTable, DomainTable, Effort, FluidTable, SideTable, Turbulence
from flowmend.case.validation import Context, fold, validated
from flowmend.errors import InputError, about
from flowmend.files import PathLike, encoding_of, matching

_MAX_BYTES = 10_000_000
_RECORDING = (
    "scale",
    "pulse_interval",
    "frame_rate",
    "average",
    "flip_v",
    "units",
    "window",
    "axisymmetric",
)


@dataclass(frozen=True)
class Case:
    """What the user knows of a flow besides its readings. Numbers are SI, or bare as given."""

    name: str
    readings: tuple[Path, ...]
    viscosity: float | None  # kinematic; None is "auto"
    density: float | None
    dimensional: bool  # some quantity had a unit
    domain: Domain | None
    effort: Effort
    seed: int
    sides: Mapping[str, SideTable]
    simulate: dict[str, Any]  # as written: the reference solver checks it
    recording: Mapping[str, Any] = field(default_factory=dict)  # arguments of read_readings
    runs: tuple["Case", ...] = ()  # a case of its own for each operating point
    inputs: Mapping[str, float] = field(default_factory=dict)  # of such a run
    axisymmetric: bool = False  # x runs along the axis, and y is the radius
    turbulence: Turbulence = "auto"
    from_masks: Callable[[Sequence[Mask]], Domain] | None = None  # if the domain waits for them
    lists_holes: bool = False  # if only as an empty list or through a mesh, so that none is sought

    def boundaries(self, domain: Domain) -> tuple[Boundary, ...]:
        """The known conditions on `domain`: the case's own, or a box round the readings."""
        return place(self.sides, domain, self.name, self.axisymmetric)


def load_case(source: PathLike | Mapping[str, Any], **overrides: Any) -> Case:
    """Read and check a case.

    `viscosity`, `density` and the keys of the top level, spelled as in the file, take the place
    of the file's own unless they are None.
    """
    if isinstance(source, Mapping):
        name, folder, given = "case", Path(), source
    else:
        name, folder, given = str(source), Path(source).parent, read_toml(Path(source))
    overrides = {key: value for key, value in overrides.items() if value is not None}
    if "frame_rate" in overrides or overrides.get("average"):  # either replaces the other
        overrides = {"frame_rate": None, "average": None} | overrides
    of_fluid = {key: overrides.pop(key) for key in FluidTable.model_fields if key in overrides}
    kept = {key: value for key, value in given.items() if fold(key) not in overrides}

    context = Context()
    top = validated(CaseTable, kept | overrides, name)
    fluid = validated(FluidTable, top.fluid | of_fluid, name, "fluid", context)
    domain, from_masks, lists_holes = None, None, False
    if top.domain is not None:
        table = validated(DomainTable, top.domain, name, "domain", context)
        built = partial(_domain, table, name, folder, top.axisymmetric)
        domain, from_masks = (None, built) if table.masked else (built(), None)
        lists_holes = not table.model_fields_set.isdisjoint({"holes", "mesh"})

    def sides_of(boundary: Mapping[str, Any], home: str) -> dict[str, SideTable]:
        sides = {
            key: validated(SideTable, side, name, f"{home}.{key}", context)
            for key, side in boundary.items()
        }
        if domain is not None:  # refuse a boundary that touches nothing before any work
            place(sides, domain, name, top.axisymmetric)
        return sides

    def files(patterns: Sequence[str]) -> tuple[Path, ...]:
        return tuple(path for pattern in patterns for path in _matches(folder, pattern))

    sides = sides_of(top.boundary, "boundary")
    sides_of_runs = [
        sides_of(top.boundary | run.boundary, f"run[{number}].boundary")
        for number, run in enumerate(top.run, 1)
    ]
    case = Case(
        name=name,
        readings=files(top.readings),
        viscosity=fluid.viscosity,
        density=fluid.density,
        dimensional=context.dimensional,
        domain=domain,
        effort=top.effort,
        seed=top.seed,
        sides=sides,
        axisymmetric=top.axisymmetric,
        turbulence=top.turbulence,
        from_masks=from_masks,
        lists_holes=lists_holes,
        simulate=top.simulate,
        recording={key: getattr(top, key) for key in _RECORDING}
        | {"density": fluid.density, "dimensional": context.dimensional},
    )
    runs = (
        replace(case, readings=files(run.readings), sides=own, inputs=run.inputs)
        for run, own in zip(top.run, sides_of_runs, strict=True)
    )
    return replace(case, runs=tuple(runs))


def _domain(
    table: DomainTable, name: str, folder: Path, axisymmetric: bool, masks: Sequence[Mask] = ()
) -> Domain:
    with about(f"{name}: domain"):
        return build(table, folder, masks, axisymmetric)


def _matches(folder: Path, pattern: str) -> list[Path]:
    """What matches nothing is kept as it is: a simulation may be about to write that file."""
    path = Path(pattern.replace("\\", "/")).expanduser()
    return matching(path, folder) or [folder / path]


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    encoding = encoding_of(data)
    if encoding is None or len(data) > _MAX_BYTES:
        raise InputError(f"{path}: is not TOML. Give a text file in UTF-8, of under 10 MB.")
    try:
        return tomllib.loads(data.decode(encoding))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: {error}. Correct the TOML there: words and quantities stand in straight "
            'quotes, as in "1.0 cSt", numbers have a decimal point, and paths use /.'
        ) from None
