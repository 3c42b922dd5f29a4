"""Atomic writes: a file holds its earlier content or its new content, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flowmend.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path beside `path`, which takes its place if the block succeeds."""
    target = Path(path)
    draft = target.with_name(f".{target.stem}.{os.urandom(4).hex()}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(target, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def make_folder(path: PathLike) -> Path:
    """Make an output folder, so that a wrong path is refused before the work and not after."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error
    return Path(path)


def _unwritable(path: PathLike, error: OSError) -> InputError:
    return InputError(
        f"{path}: cannot be written ({error.strerror or error}). "
        "Choose another place, or make room there."
    )
