"""From the table [domain] to the region that it describes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import shapely

from flowmend.case.domain import BOX_SIDES, CAPS, REST, Domain, cut, disc
from flowmend.case.schema import DomainTable, HoleTable
from flowmend.errors import InputError
from flowmend.units import parse_unit


class Mask(Protocol):
    """A region of the readings' grid, whose x and y are `axes`."""

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]: ...

    def outline(self) -> shapely.Polygon: ...


def build(table: DomainTable, folder: Path, masks: Sequence[Mask], axisymmetric: bool) -> Domain:
    solids = [_masked(hole.mask, masks) if hole.mask else _shape(hole) for hole in table.holes]
    if table.mesh:
        from flowmend.case.mesh import read_mesh

        unit = parse_unit(table.unit, "length")[0].factor if table.unit else 1.0
        whole = read_mesh(folder / table.mesh, unit)
    elif outline := _shape(table):
        whole = Domain(outline)
    else:
        x, y = masks[0].axes
        whole = Domain.box([x[[0, -1]], (y.clip(0) if axisymmetric else y)[[0, -1]]])
    holes: dict[str, shapely.Polygon] = {}
    taken = [*whole.holes, *whole.edges, *BOX_SIDES, *(CAPS if table.depth else ()), REST]
    for number, (hole, solid) in enumerate(zip(table.holes, solids, strict=True), 1):
        name = hole.name or f"hole{len(whole.holes) + number}"
        if name in (*holes, *taken):
            raise InputError(f"the name {name!r} is taken. Give this hole another.")
        holes[name] = solid
    round_ones = filter(None, [table.disc, *(hole.disc for hole in table.holes)])
    domain = replace(
        whole,
        shape=cut(whole.shape, holes),
        holes={**whole.holes, **holes},
        discs=(*whole.discs, *((*given.centre, given.radius) for given in round_ones)),
        depth=table.depth,
    )
    if axisymmetric:
        _check_half_plane(domain)
    return domain


def _shape(table: HoleTable | DomainTable) -> shapely.Polygon | None:
    return disc(*table.disc.centre, table.disc.radius) if table.disc else table.box or table.polygon


def _masked(number: int, masks: Sequence[Mask]) -> shapely.Polygon:
    if number > len(masks):
        raise InputError(
            f"there is no mask {number}, since the readings have {len(masks)} masked regions. "
            "`flowmend inspect` lists them; or give the hole as a disc, a box or a polygon."
        )
    return masks[number - 1].outline()


def _check_half_plane(domain: Domain) -> None:
    if domain.depth:
        raise InputError("an axisymmetric domain has no range of z. Remove one of the two.")
    low, high = domain.bounds[1]
    if low < -1e-9 * (high - low):
        raise InputError(
            f"reaches y = {low:g}, but in axisymmetric flow y is the radius. "
            "Give the half with y from 0 upwards; readings from both halves are used."
        )
