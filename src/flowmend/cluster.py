"""Carry out work as Dask tasks. Nothing passes through a disk, so the workers need share none.

Import this inside `needs_extra`.
"""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from types import ModuleType
from typing import Any, TypeVar

import cryptography  # noqa: F401 (Dask makes the local cluster's keys with it)
import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, Nanny, Scheduler, Security, SpecCluster, Worker
from threadpoolctl import threadpool_limits

from flowmend import keeping
from flowmend.errors import FlowmendError, InputError, RunError

Label = TypeVar("Label")
Result = TypeVar("Result")
_CONNECT = 5  # seconds to wait for a scheduler
_POLL = 0.1
_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1 GB",  # the data is in the graph
    "distributed.scheduler.worker-ttl": None,  # a local worker that is silent is only busy
}
_ONE_THREAD = {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false", "NPROC": "1"}


class _NoWeb:
    """Dask serves HTTP even with its dashboard off."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class _Scheduler(_NoWeb, Scheduler):
    pass


class _Worker(_NoWeb, Worker):
    pass


@contextmanager
def local_cluster(workers: int | None, runs: int) -> Iterator[Client]:
    """Single-threaded processes on loopback. Whoever can reach a scheduler can run code through
    it, so it admits only the holders of keys made for the occasion."""
    security = Security.temporary()
    shared = {"host": "127.0.0.1", "protocol": "tls://", "security": security, "dashboard": False}
    own = {"worker_class": _Worker, "nthreads": 1, "memory_limit": 0, "env": _ONE_THREAD}
    worker = {"cls": Nanny, "options": shared | own | {"silence_logs": logging.CRITICAL}}
    with (
        dask.config.set(_CONFIG),
        _main_hidden(),
        SpecCluster(
            dict.fromkeys(range(min(workers or CPU_COUNT, runs)), worker),
            {"cls": _Scheduler, "options": shared | {"port": 0}},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _main_hidden() -> Iterator[None]:
    """A spawned worker would run the user's script again, unless that script guarded itself."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def remote_cluster(address: str) -> Iterator[Client]:
    with dask.config.set(_CONFIG), ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=_CONNECT, set_as_default=False))
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"--scheduler: {address!r} is not an address such as tcp://host:8786 ({error})."
            ) from error
        except Exception as error:
            raise RunError(
                f"No Dask scheduler can be reached at {address} ({error}). Check the address and "
                "that `dask scheduler` runs there, or leave out --scheduler to use this machine."
            ) from error
        yield client


@contextmanager
def losing_contact() -> Iterator[None]:
    try:
        yield
    except (CancelledError, OSError) as error:
        raise RunError(
            "The connection to the scheduler was lost. What is finished is kept in the output "
            "folder, and the same command goes on from there."
        ) from error


def as_they_end(
    client: Client,
    function: Callable[..., Result],
    tasks: Iterator[tuple[Label, tuple[Any, ...]]],
    tell: Callable[[str], None],
) -> Iterator[tuple[Label, Result | str]]:
    """From labels and arguments, each label with its result or the reason why it failed.

    Only a few more are sent than can be worked on, since their arguments may be large.
    """
    pending: dict[Any, Label] = {}
    order = count()
    with losing_contact():
        if not client.nthreads():
            tell("Waiting for a worker to join the scheduler")
        while True:
            room = 2 * sum(client.nthreads().values()) + 1 - len(pending)
            for label, arguments in islice(tasks, max(room, 0)):
                call = keeping.VERSION, function, *arguments
                pending[client.submit(_perform, *call, pure=False, priority=-next(order))] = label
            if not pending:
                return
            time.sleep(_POLL)
            for future in [future for future in pending if future.done()]:
                yield pending.pop(future), _outcome(future)


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except (CancelledError, OSError):
        raise
    except KilledWorker:
        return "every worker that tried it died, perhaps for lack of memory."
    except Exception as error:
        return f"the cluster could not start it ({error}). Is flowmend on all of its machines?"


def _perform(version: str, function: Callable[..., Result], *arguments: Any) -> Result | str:
    """This runs on a worker."""
    if version != keeping.VERSION:
        return f"its worker has flowmend {keeping.VERSION}. Install {version} there."
    try:
        with threadpool_limits(1):  # the number of threads changes the rounding
            return function(*arguments)
    except FlowmendError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
