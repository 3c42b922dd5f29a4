"""Show on standard error how far a job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def showing_progress(shown: bool) -> Iterator[Callable[[float, str], None]]:
    """Yield a function of the share done and the stage: a bar on a terminal, else lines."""
    if shown and sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("Reading", total=1)
            yield lambda done, stage: bar.update(task, completed=done, description=escape(stage))
        return

    def write(done: float, stage: str) -> None:
        if shown:
            print(f"{done:4.0%} {stage}", file=sys.stderr)

    yield write
