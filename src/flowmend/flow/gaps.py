"""Gaps in the readings, and which of them hide a body that the case does not mention.

No flow can pass through a body and meet the equations, and trying spoils the pressure everywhere.
Round a gap that holds fluid the momentum balances. Round a body it leaves a force, and close to
one the fluid comes to rest.
"""

from dataclasses import replace

import numpy as np
import shapely

from flowmend.errors import RunError
from flowmend.flow.fitting import fit_flow
from flowmend.flow.long.cutting import part_of
from flowmend.flow.model import Flow
from flowmend.flow.observations import distinct
from flowmend.flow.problem import Problem
from flowmend.solve.device import Device

_MOST_GAPS = 8
_MOST_PLACES, _MOST_SAMPLED = 20_000, 300_000
_MOST_ROWS = 100_000  # in the trial fit
_RADIUS = 2.0  # spacings: chance leaves no empty circle so large
_DOUBT = 2.5  # spacings, by which a body may be smaller than its gap
_LEAST_MISSING = 16  # readings
_STILL = 0.3  # the speed on a body's outline, over that a little way out
_TIGHT = 0.25  # the flow across a body's outline, over its speed there
_LEAST_FORCE = 0.15  # of the dynamic pressure on the gap's width
_SURE = 4.0  # standard deviations


def with_bodies(problem: Problem, device: Device) -> Problem:
    """The problem with the solid gaps cut out of the fluid, as `body1` and so on."""
    if problem.form.space != "plane" or problem.case.lists_holes:
        return problem
    places = _places(problem)
    spacing = float(np.sqrt(problem.scales.region(problem.domain).area / len(places)))
    if not (gaps := _gaps(problem, places, spacing)):
        return problem
    trial = _without(problem, gaps, spacing)
    trial = replace(trial, case=replace(problem.case, effort="quick"))
    if len(times := problem.columns.get("t", np.zeros(0))) > _MOST_ROWS:
        last = max(np.partition(times, _MOST_ROWS)[_MOST_ROWS], times[times > times.min()].min())
        trial = part_of(trial, np.flatnonzero(times <= last))
    try:
        flow = fit_flow(trial, device, lambda *_: None)
    except RunError:
        return problem
    bodies = [gap for name, gap in trial.domain.holes.items() if _is_solid(flow, name)]
    return _without(problem, bodies, spacing) if bodies else problem


def _places(problem: Problem) -> np.ndarray:
    """Where velocity was read, dimensionless."""
    columns = problem.columns
    rows = np.flatnonzero(sum(np.isfinite(columns[name]) for name in "uv" if name in columns))
    if len(rows) > _MOST_SAMPLED:
        rows = np.random.default_rng(0).choice(rows, _MOST_SAMPLED)
    xy = np.column_stack([columns[axis][rows] for axis in "xy"])
    return distinct(problem.scales.place(xy), _MOST_PLACES)[0]


def _gaps(problem: Problem, places: np.ndarray, spacing: float) -> list[shapely.Polygon]:
    """The largest empty regions that have readings all round them, in SI."""
    scales, region = problem.scales, problem.scales.region(problem.domain)
    if len(places) < 4 * _LEAST_MISSING or not _has_empty_square(places, spacing):
        return []
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(places)))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    sides = np.linalg.norm(np.diff(corners, axis=1), axis=2)
    wide = sides.prod(axis=1) > 4 * shapely.area(triangles) * _RADIUS * spacing
    rounded = shapely.union_all(triangles[wide]).buffer(-1.5 * spacing).buffer(1.4 * spacing)
    inner = region.buffer(-2 * spacing)

    def missing(gap: shapely.Polygon) -> float:
        """How many readings it would hold, were they as dense as they are round it."""
        ring = gap.buffer(np.sqrt(gap.area) / 2).intersection(region).difference(gap)
        return shapely.contains_xy(ring, places).sum() * gap.area / ring.area

    gaps = [shapely.Polygon(g.exterior).simplify(spacing / 20) for g in shapely.get_parts(rounded)]
    gaps = [gap for gap in gaps if inner.contains(gap) and missing(gap) > _LEAST_MISSING]
    gaps = sorted(gaps, key=lambda gap: -gap.area)[:_MOST_GAPS]
    return [shapely.transform(gap, lambda at: at * scales.length + scales.centre) for gap in gaps]


def _has_empty_square(places: np.ndarray, spacing: float) -> bool:
    """Of three spacings. Most readings leave none, which is quickly seen."""
    cells = np.ceil(np.ptp(places, axis=0) / spacing).astype(int).clip(3, 3000)
    read = np.histogramdd(places, cells)[0] > 0
    return not np.lib.stride_tricks.sliding_window_view(read, (3, 3)).any(axis=(2, 3)).all()


def _without(problem: Problem, gaps: list[shapely.Polygon], spacing: float) -> Problem:
    holes = {f"body{number}": gap for number, gap in enumerate(gaps, 1)}
    shape = problem.domain.shape.difference(shapely.union_all(gaps))
    doubt = _DOUBT * spacing * problem.scales.length
    return replace(problem, domain=replace(problem.domain, shape=shape, holes=holes, doubt=doubt))


def _is_solid(flow: Flow, name: str) -> bool:
    gap, (force, std) = flow.domain.holes[name], flow.summary["forces"][name].values()
    radius = np.sqrt(gap.area / np.pi)
    (speed, through), (further, _) = (_round(flow, gap.buffer(s * radius)) for s in (0, 0.7))
    least = _LEAST_FORCE * flow.scales.unit("p") * radius
    if speed < _STILL * further:
        return True
    # Stresses that were not measured can feign a force, but they do not turn the flow aside.
    credible = flow.summary["equations"]["hold"] or through < _TIGHT * speed
    return bool(credible and np.hypot(*force) > max(least, _SURE * np.hypot(*std)))


def _round(flow: Flow, shape: shapely.Polygon) -> tuple[float, float]:
    """The mean speed on an outline, and the mean size of its part across the outline."""
    along = shapely.line_interpolate_point(shape.exterior, np.arange(64) / 64, normalized=True)
    xy = shapely.get_coordinates(along)
    at = flow.at(xy, flow.scales.start, std=False)
    steps = (np.roll(xy, -1, axis=0) - np.roll(xy, 1, axis=0)) @ [1, 1j]
    velocity = (at["u"] + 1j * at["v"]) * np.exp(-1j * np.angle(steps))
    return float(np.nanmean(np.abs(velocity))), float(np.nanmean(np.abs(velocity.imag)))
