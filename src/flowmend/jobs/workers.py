"""The options that say where a job's tasks run."""

from numbers import Integral

from flowmend.errors import InputError

_MOST = 1024


def check_workers(workers: int | None, scheduler: str | None) -> None:
    if workers is None:
        return
    if scheduler is not None:
        raise InputError("--workers is for a cluster on this machine. Leave it or --scheduler out.")
    if not (isinstance(workers, Integral) and 1 <= workers <= _MOST):
        raise InputError(f"--workers: {workers!r} is not a whole number from 1 to {_MOST:,}.")
