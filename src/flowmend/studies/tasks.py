"""Carry out a study's runs as Dask tasks."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from flowmend.cluster import Client, as_they_end, losing_contact
from flowmend.studies import named
from flowmend.studies.model import Fit, Outcome, Run, Truth


def carry_out(
    client: Client, runs: Sequence[Run], truth: Truth, fit: Fit, tell: Callable[[str], None]
) -> Iterator[tuple[Run, Outcome | str]]:
    """Each run as it ends, with its outcome or the reason why it failed."""
    with losing_contact():
        # Scattered data is lost with its worker. A task's result can be made again.
        shared = client.submit(replace, truth, pure=False)
    return as_they_end(client, _perform, ((run, (run, shared, fit)) for run in runs), tell)


def _perform(run: Run, truth: Truth, fit: Fit) -> Outcome:
    subject, start = named(run.study).subject, time.perf_counter()
    outcome = subject.perform(run, truth, partial(fit, **subject.method(run)))
    scores = outcome.scores | {"seconds": round(time.perf_counter() - start, 2)}
    return Outcome(scores, outcome.fields if subject.draws_all or not run.replicate else {})
