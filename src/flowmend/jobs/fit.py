"""Fit a flow to readings, and write the model, the summary and the report."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from flowmend.case import Case, load_case
from flowmend.errors import InputError
from flowmend.files import PathLike
from flowmend.flow.family import Family
from flowmend.flow.fitting import fit_flow
from flowmend.flow.gaps import with_bodies
from flowmend.flow.long.need import windows_of
from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem
from flowmend.flow.training import Progress
from flowmend.jobs.folder import Folder
from flowmend.jobs.progress import showing_progress
from flowmend.jobs.workers import check_workers
from flowmend.readings import read_readings
from flowmend.solve.device import Device


def fit(
    source: Any,
    out: PathLike | None = None,
    *,
    viscosity: Any = None,
    density: Any = None,
    domain: Mapping[str, Any] | None = None,
    boundary: Mapping[str, Any] | None = None,
    axisymmetric: bool | None = None,
    turbulence: str | None = None,
    window: Any = None,
    scale: Any = None,
    pulse_interval: Any = None,
    frame_rate: Any = None,
    average: bool | None = None,
    flip_v: bool | None = None,
    units: str | None = None,
    effort: str | None = None,
    seed: int | None = None,
    recipe: str | None = None,
    steps: int | None = None,
    report: bool = True,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> Flow | Family:
    """Recover velocity, pressure and viscosity from readings.

    Args:
        source: a case file (.toml), or readings: a file, a glob, a list of files, a DataFrame,
            a Dataset, or named arrays such as {"x": ..., "y": ..., "u": ..., "v": ...}.
        out: a folder for model.flowmend, summary.json, report.html and rejected.csv.
        viscosity: kinematic; a number, a quantity such as "1.0 cSt", or "auto" (the default).
        density: a number or a quantity. Without it, pressure is divided by density.
        domain, boundary: the case file's tables of these names, as dicts.
        axisymmetric: whether the flow is the same all round the x axis, with y as the radius.
        turbulence: "auto" (the default), "none", "measured" Reynolds stresses, or "eddy".
        window: the size of PIV's last interrogation window, such as "32 px" or "1.6 mm".
        scale: for readings in pixels, such as "0.05 mm/px" or "20 px/mm".
        pulse_interval: for displacements, the time between the two images, such as "2 ms".
        frame_rate: makes the frames a time series, such as "2 kHz".
        average: True fits the frames' mean; False joins them as parts of one field.
        flip_v: whether v points against y, and must be reversed.
        units: of the columns that state none, such as "mm, m/s".
        effort: "quick", "normal" (the default) or "thorough".
        seed: chooses the readings that are held out.
        recipe: a paper's method in place of flowmend's: "a-pinn", "a-dnn", "b-pinn" or "b-dnn".
        steps: the recipe's number of Adam steps, if not the paper's.
        report: whether to write report.html.
        device: "cpu" or "gpu".
        workers: processes on this machine that share a long recording's windows in time.
        scheduler: the address of a Dask scheduler, in place of those processes.
        progress: whether to show progress on standard error.

    What is given here overrides the case file. A case with [[run]] tables gives a `Family`.
    """
    check_workers(workers, scheduler)
    preset = None
    if recipe is not None or steps is not None:
        from flowmend.flow.recipes.presets import choose

        preset = choose(recipe, steps)
    is_case = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"
    case = load_case(
        source if is_case else {},
        viscosity=viscosity,
        density=density,
        domain=domain,
        boundary=boundary,
        axisymmetric=axisymmetric,
        turbulence=turbulence,
        window=window,
        scale=scale,
        pulse_interval=pulse_interval,
        frame_rate=frame_rate,
        average=average,
        flip_v=flip_v,
        units=units,
        effort=effort,
        seed=seed,
    )
    if is_case and not (case.readings or case.runs):
        raise InputError(f'{case.name}: names no readings. Add readings = "file.csv" at its top.')
    runs = case.runs or (case,)
    problems = [_posed(run, source) for run in runs]
    if preset:
        for problem in problems:
            _refuse_beyond_recipes(problem)
    processor = Device.named(device)
    folder = Folder.made(out, "fit", [source, *(run.readings for run in runs)])
    if not preset:
        problems = [with_bodies(problem, processor) for problem in problems]
    windowing = None

    def fitted(problem: Problem, advance: Progress) -> Flow:
        nonlocal windowing
        if not preset and (windows := windows_of(problem)):
            from flowmend.jobs.long import Windowing  # which a quick fit should not pay for

            windowing = Windowing(folder.path if folder else None, device, workers, scheduler)
            return windowing.fit(problem, windows, advance)
        return fit_flow(problem, processor, advance, preset)

    with showing_progress(progress) as advance:
        flows = tuple(
            fitted(problem, _share(advance, number, len(runs)))
            for number, problem in enumerate(problems)
        )
        flow = Family(flows, tuple(dict(run.inputs) for run in runs)) if case.runs else flows[0]
        page = None
        if folder and report:
            advance(0.97, "Drawing the report")
            page = _report(flow, problems)
    if folder:
        flow.save(folder.path / "model.flowmend")
        folder.write("summary.json", json.dumps(flow.summary, indent=2) + "\n")
        _list_rejects(flow, folder)
        folder.write("report.html", page)
    if windowing:
        windowing.tidy()
    return flow


def _posed(case: Case, source: Any) -> Problem:
    readings = read_readings(case.readings or source, **case.recording)
    if case.from_masks:
        case = replace(case, domain=case.from_masks(readings.masks()))
    return Problem.pose(case, readings)


def _refuse_beyond_recipes(problem: Problem) -> None:
    case = problem.case
    beyond = {
        "axisymmetric flow": case.axisymmetric,
        "3D flow": problem.domain.depth,
        "model of turbulence": case.turbulence in ("measured", "eddy"),
        "given flow rate": any(boundary.kind == "flow_rate" for boundary in problem.boundaries),
    }
    for what in filter(beyond.get, beyond):
        raise InputError(f"{case.name}: the papers' recipes have no {what}. Leave out the recipe.")


def _list_rejects(flow: Flow | Family, folder: Folder) -> None:
    flows = flow.flows if isinstance(flow, Family) else [flow]
    if any(run.summary["set_aside"] for run in flows):
        from flowmend.readings.write import write_table

        write_table(flow.rejected, folder.place("rejected.csv"))
    else:
        folder.withdraw("rejected.csv")


def _share(advance: Progress, number: int, count: int) -> Progress:
    """The progress of one among several fits, as a part of the whole."""
    return lambda done, doing: advance((number + done) / count, doing)


def _report(flow: Flow | Family, problems: list[Problem]) -> str:
    from flowmend.report.family import family_report
    from flowmend.report.fit import fit_report

    if isinstance(flow, Family):
        return family_report(flow, problems)
    return fit_report(flow, problems[0])
