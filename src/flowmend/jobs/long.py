"""Fit a long recording window by window, here or as Dask tasks, and keep each as it ends."""

import multiprocessing
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from flowmend import keeping
from flowmend.errors import RunError, needs_extra
from flowmend.flow.long.cutting import Window, part_of
from flowmend.flow.long.joining import joined
from flowmend.flow.long.piece import Piece, fit_piece, name_of
from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem
from flowmend.flow.training import Progress

_FOLDER, _PREFIX = "unfinished", "window-"
_USUAL_WORKERS = 4  # at most, since each takes the memory of a fit
_LARGE = 3_000_000  # rows, from which there are half as many


@dataclass(frozen=True)
class Windowing:
    folder: Path | None
    device: str
    workers: int | None
    scheduler: str | None

    def fit(self, problem: Problem, windows: list[Window], progress: Progress) -> Flow:
        paths, pieces = {}, {}
        for window in windows if self.folder else ():
            name = name_of(part_of(problem, window.rows(problem)))
            paths[window] = Path(self.folder or "", _FOLDER, f"{_PREFIX}{name}.npz")
            if content := keeping.read(paths[window]):
                pieces[window] = Piece(*content)

        def tell(done: float, doing: str) -> None:
            progress(0.05 + 0.9 * (len(pieces) + done) / len(windows), doing)

        if pieces:
            tell(0, f"Going on from {len(pieces)} of {len(windows)} windows that were kept")
        failures = []
        wanted = [window for window in windows if window not in pieces]
        for window, piece in self._fitted(problem, wanted, tell):
            if isinstance(piece, str):
                failures.append(f"from t = {window.start:g} to {window.end:g}: {piece}")
                continue
            if self.folder:
                keeping.write(paths[window], *piece)
            pieces[window] = piece
            tell(0, f"Fitted {len(pieces)} of {len(windows)} windows in time")
        if failures:
            kept = " The others are kept for the next try." if pieces and self.folder else ""
            raise RunError(
                f"{len(failures)} of {len(windows)} windows in time failed, the first "
                f"{failures[0]}{kept}"
            )
        return joined(problem, windows, [pieces[window] for window in windows])

    def tidy(self) -> None:
        """Remove the kept windows, with any draft that a killed run left."""
        if self.folder:
            with suppress(OSError):
                for path in (self.folder / _FOLDER).glob(f"*{_PREFIX}*.npz"):
                    path.unlink()
                (self.folder / _FOLDER).rmdir()

    def _fitted(
        self, problem: Problem, windows: list[Window], tell: Progress
    ) -> Iterator[tuple[Window, Piece | str]]:
        parts = ((window, part_of(problem, window.rows(problem))) for window in windows)
        workers = min(self.workers or self._usual_workers(problem), len(windows))
        if workers < 2 and not (self.scheduler and windows):
            for window, part in parts:
                yield window, fit_piece(part, self.device, tell)
            return
        with needs_extra("cluster"):
            from flowmend.cluster import as_they_end, local_cluster, remote_cluster
        tell(0, f"Fitting {len(windows)} windows in time as Dask tasks")
        tasks = ((window, (part, self.device)) for window, part in parts)
        with (
            remote_cluster(self.scheduler) if self.scheduler else local_cluster(workers, workers)
        ) as client:
            yield from as_they_end(client, fit_piece, tasks, lambda news: tell(0, news))

    def _usual_workers(self, problem: Problem) -> int:
        """A GPU is not shared, and a process that is itself a worker cannot start others."""
        if self.device != "cpu" or multiprocessing.current_process().daemon:
            return 1
        if not (find_spec("distributed") and find_spec("cryptography")):
            return 1
        from dask.system import CPU_COUNT

        return min(CPU_COUNT, _USUAL_WORKERS // (1 + (len(problem.kept) > _LARGE)))
