"""Choose sensors and their places for a flow or a network, and write the plan and its report."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from flowmend.case import Case, load_case
from flowmend.errors import InputError, about
from flowmend.files import PathLike
from flowmend.flow.family import Family
from flowmend.flow.long.results import middle_window
from flowmend.flow.model import Flow
from flowmend.flow.modelfile import load
from flowmend.flow.pooling import spelled
from flowmend.flow.problem import Problem
from flowmend.jobs.folder import Folder
from flowmend.jobs.progress import showing_progress
from flowmend.planning.aim import inside
from flowmend.planning.catalogue import Catalogue, load_catalogue
from flowmend.planning.flows import FlowGround, noise_on
from flowmend.planning.ground import Ground, Tell
from flowmend.planning.planner import check_budget, propose
from flowmend.planning.result import Plan, plan_of
from flowmend.planning.trial import Trials, spread, surveyed
from flowmend.readings import read_points, read_readings, write_table

CANDIDATES, MOST_CANDIDATES = 4000, 50_000
MOST_LOSSES = 20
_PRESETS = ("cavity", "cylinder")


def plan(
    source: Any,
    catalogue: PathLike | Mapping[str, Any],
    budget: float,
    out: PathLike | None = None,
    *,
    survive: int = 0,
    spacing: Any = None,
    candidates: Any = None,
    add: bool = False,
    viscosity: Any = None,
    report: bool = True,
    progress: bool = False,
) -> Plan:
    """Choose the sensors and the places that leave the least error for the money.

    Args:
        source: a fitted model or its file, an EPANET .inp file, or a simulated flow: what
            `simulate` returned, the table that it wrote, its case file or its preset's name.
        catalogue: sensors.toml, or the same keys in a mapping.
        budget: the most to spend, in the catalogue's money.
        out: a folder for plan.csv, summary.json and report.html.
        survive: how many sensors may be lost, with the rest still able to find a liar.
        spacing: the least distance between sensors, in place of the catalogue's.
        candidates: in a flow, the places to choose from, or how many to spread evenly.
        add: whether the new readings join those that the model was fitted to.
        viscosity: what the new fit will be told, if not what the model's own was; or "auto".
        report: whether to write report.html.
        progress: whether to show progress on standard error.
    """
    if isinstance(budget, bool) or not isinstance(budget, Real) or not math.isfinite(budget):
        raise InputError(f"--budget: {budget!r} is not a finite number. Give one, as in 500.")
    if not (isinstance(survive, Integral) and 0 <= survive <= MOST_LOSSES):
        raise InputError(f"--survive: {survive!r} is not a whole number from 0 to {MOST_LOSSES}.")
    folder, budget = Folder.made(out, "plan", [source, candidates]), float(budget)
    notes: list[str] = []
    # The matrices are small, and the trial fits run side by side.
    with showing_progress(progress) as tell, threadpool_limits(1):
        if _suffix(source) == ".inp":
            from flowmend.planning.networks import FIELDS, NetworkGround, noise_in
            from flowmend.plants.network import open_network

            if add or viscosity is not None or not isinstance(candidates, Integral | None):
                raise InputError(
                    "--add, --viscosity and a file of candidates are for flows. In a network, list "
                    "the installed sensors and the forbidden places in the catalogue."
                )
            network = open_network(source)
            offer = load_catalogue(catalogue, FIELDS, noise_in(network), spacing)
            check_budget(offer, budget)
            ground: Ground = NetworkGround(network, offer, budget, _count(candidates or CANDIDATES))
        else:
            flow = _flow(source, viscosity, add, tell, notes)
            if "windows" in flow.summary:
                flow = middle_window(flow)
                notes.append("The plan is for the middle window in time of a long recording.")
            offer = load_catalogue(catalogue, flow.form.fields, noise_on(flow), spacing)
            check_budget(offer, budget)
            places = _candidates(flow, candidates, offer, budget)
            tell(0.1, "Linearising the equations about the flow")
            trials = Trials(flow, _viscosity(flow, viscosity))
            ground = FlowGround(trials, offer, budget, places, add)
        proposal = propose(ground, offer, budget, survive, tell, bool(folder and report))
        result, page = plan_of(proposal, notes), None
        if folder and report:
            tell(0.95, "Drawing the report")
            from flowmend.planning.report import plan_report

            page = plan_report(proposal, result)
    if folder:
        write_table(result.table, folder.place("plan.csv"))
        folder.write("summary.json", json.dumps(result.summary, indent=2) + "\n")
        folder.write("report.html", page)
    return result


def _suffix(source: Any) -> str | None:
    return Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None


def _flow(source: Any, viscosity: Any, add: bool, tell: Tell, notes: list[str]) -> Flow:
    model = load(source) if _suffix(source) == ".flowmend" else source
    if isinstance(model, Family):
        run = int(np.argsort([flow.scales.speed for flow in model.flows])[len(model.flows) // 2])
        notes.append(f"The plan is for the run of middle speed, {spelled(model.inputs[run])}.")
        return model.flows[run]
    if isinstance(model, Flow):
        return model
    if add:
        raise InputError(
            "--add adds to a fitted model's readings. Give model.flowmend, or omit it."
        )
    case = load_case({}, viscosity=viscosity)
    if _suffix(source) == ".toml" or (isinstance(source, str) and source in _PRESETS):
        from flowmend.jobs.simulate import simulate

        source = simulate(source)
    if hasattr(source, "problem"):  # a simulation, whose module is slow to import
        case, source = _as_seen(source.problem.case, source.problem.window), source.table
    tell(0.05, "Fitting the simulated flow")
    return surveyed(Problem.pose(case, read_readings(source, **case.recording)))


def _as_seen(case: Case, window: Any) -> Case:
    """A simulation's case for a fit to its window, whose sides are unknown if it cuts the fluid."""
    assert case.domain
    if window.contains(case.domain.shape):
        return case
    return replace(case, domain=replace(case.domain, shape=case.domain.shape & window), sides={})


def _viscosity(flow: Flow, given: Any) -> float | None:
    if given is not None:
        return load_case({}, viscosity=given, density=flow.summary["pressure"]["density"]).viscosity
    return flow.viscosity if flow.summary["viscosity"]["given"] else None


def _count(given: Any) -> int:
    if not 0 < given <= MOST_CANDIDATES:
        raise InputError(f"--candidates: {given} is not from 1 to {MOST_CANDIDATES:,}.")
    return int(given)


def _candidates(flow: Flow, given: Any, catalogue: Catalogue, budget: float) -> np.ndarray:
    if given is None:
        most = budget / min(catalogue.for_sale.values(), default=1)
        given = int(np.clip(2 * most, CANDIDATES, MOST_CANDIDATES))
    if isinstance(given, Integral):
        return spread(flow.domain, _count(given))
    points = read_points(given, depth=bool(flow.domain.depth))
    places = np.column_stack([points.columns[axis] for axis in flow.form.coordinates])
    places = np.unique(places, axis=0)
    with about(points.name):
        if len(places) > MOST_CANDIDATES:
            raise InputError(f"has {len(places):,} places. Give {MOST_CANDIDATES:,} at most.")
        return inside(places[np.isfinite(places).all(axis=1)], flow.domain)
