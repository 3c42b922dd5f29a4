"""What the binary formats share: their size limit, and one message for a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from flowmend.errors import FlowmendError, InputError

MOST_BYTES = 4 * 10**9


@contextmanager
def opened_as(path: Path, kind: str) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield file
    except FlowmendError:
        raise
    except Exception as error:  # the libraries raise errors of many kinds on a damaged file
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as {kind} ({reason}). Check the file.") from None


def check_size(name: object, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{name}: unpacks to {size / 1e9:,.1f} GB, and the limit is {MOST_BYTES / 1e9:g} GB. "
            "Give fewer frames, or a part of the field."
        )


def check_packed_size(path: Path, file: IO[bytes]) -> None:
    """zipfile never yields more than the sizes that an archive declares."""
    import zipfile

    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
    file.seek(0)
