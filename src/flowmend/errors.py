"""The two ways in which flowmend fails, each with its exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


class FlowmendError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 1


class InputError(FlowmendError, ValueError):
    """Bad input. The message names the file, the place and the remedy."""

    exit_status = 2


class RunError(FlowmendError, RuntimeError):
    """Sound input on which a computation failed."""


@contextmanager
def about(where: str) -> Iterator[None]:
    """Put a place in a file before the message of any bad input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into the command that installs the extra.

    flowmend is installed in this very Python, so pip fetches only what the extra adds.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise RunError(
            f"This needs {error.name}, which is not installed. "
            f'To add it, run: {python} -m pip install "flowmend[{extra}]"'
        ) from error
