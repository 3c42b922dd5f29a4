"""Run a study's fits on Dask, and write the table and the report of all that its folder holds."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from flowmend.errors import InputError, RunError, needs_extra
from flowmend.files import PathLike, make_folder
from flowmend.jobs.fit import fit
from flowmend.jobs.folder import Folder
from flowmend.jobs.progress import showing_progress
from flowmend.jobs.workers import check_workers
from flowmend.studies import named
from flowmend.studies.model import Subject, Truth
from flowmend.studies.plan import plan
from flowmend.studies.report import study_report
from flowmend.studies.results import tabulate
from flowmend.studies.store import SIMULATED, Store

with needs_extra("studies"):
    from flowmend.cluster import local_cluster, remote_cluster
    from flowmend.studies.tasks import carry_out

_SHOWN = 5  # failures in the last message


def study(
    name: str,
    out: PathLike,
    *,
    replicates: int | None = None,
    steps: int | None = None,
    blind: bool = False,
    methods: Sequence[str] | None = None,
    settings: Sequence[int] | None = None,
    data: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Make those runs of a study that `out` lacks, and return the table of all that it holds.

    Args:
        name: "noise", "sparsity", "wake", "attack", "horizon", "network" or "tradeoff".
        out: a folder for results.csv, report.html, the truth and the runs.
        replicates: how often to repeat each setting, with new noise, places and weights;
            10 by default, 1 for "attack", 5 for "horizon" and "tradeoff", and 4 for "network".
        steps: of Adam, for the papers' recipes; their full length by default.
        blind: whether to add the runs that are given no boundary.
        methods: some of "dnn", "pinn" and "flowmend", or for "attack" of "unguarded", "hold" and
            "flowmend", or for "network" of "unguarded" and "flowmend"; all by default.
        settings: noise levels in percent, or numbers of readings or of sensors.
        data: a MATLAB file in the layout of Raissi's wake, in place of the simulated one;
            for "network", an EPANET model in place of the bundled town.
        workers: processes on this machine; one a core by default.
        scheduler: the address of a Dask scheduler, in place of those processes.
        progress: whether to show progress on standard error.
    """
    runs = plan(name, replicates, steps, blind, methods, settings)
    subject = named(name).subject
    check_workers(workers, scheduler)
    truth = None
    if data is not None:
        if subject.read is None:
            raise InputError(f"The {name} study makes its own truth. Leave out --data.")
        truth = subject.read(Path(data))
    store = Store(make_folder(out))

    with ExitStack() as stack:
        # A wrong address should be heard of before the truth is made, which can take minutes.
        client = None if scheduler is None else stack.enter_context(remote_cluster(scheduler))
        if truth:
            store.keep_truth(subject, truth)
        advance = stack.enter_context(showing_progress(progress))
        if not (truth := truth or store.simulated(subject)):
            advance(0, "Simulating the true flow, which takes a few minutes at most")
            truth = subject.make(fit) if subject.make else _simulate(subject)
            store.keep_truth(subject, truth)
        wanted = [run for run in runs if not store.has(run, truth)]
        advance(0, f"{len(runs) - len(wanted):,} of {len(runs):,} runs are stored already")
        failures = []
        if wanted:
            client = client or stack.enter_context(local_cluster(workers, len(wanted)))
            ended = carry_out(client, wanted, truth, fit, lambda news: advance(0, news))
            for count, (run, outcome) in enumerate(ended, 1):
                if isinstance(outcome, str):
                    failures.append(f"{run}: {outcome}")
                    advance(count / len(wanted), f"Failed: {failures[-1]}")
                else:
                    store.keep(run, truth, outcome)
                    advance(count / len(wanted), f"Finished {run}")

    stored = list(store.runs())
    table = tabulate(stored)
    if stored:
        folder = Folder(store.folder, "study")
        folder.write("results.csv", table.to_csv(index=False, lineterminator="\n"))
        folder.write("report.html", study_report(stored))
    if failures:
        headline = (
            f"{len(failures):,} of {len(runs):,} runs failed. The others are kept in {out}, and "
            "the same command tries the failed ones again."
        )
        raise RunError("\n  ".join([headline, *failures[:_SHOWN]]))
    return table


def _simulate(subject: Subject) -> Truth:
    from flowmend.jobs.simulate import simulate

    simulation = simulate(**subject.simulation)
    times = np.zeros(1) if simulation.times is None else simulation.times
    return Truth(SIMULATED, simulation.places.xy, times, simulation.values)
