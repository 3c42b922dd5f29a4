"""Files at the edge: the encoding of what users saved, and writes that are whole or absent."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from flowmend.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path beside `path`, which takes its place if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
        raise InputError(f"{path}: is a folder or a device. Give the name of a file to write.")
    target = Path(os.path.realpath(path))  # so that a link stays one
    draft = target.with_name(f".{target.stem}.{os.urandom(4).hex()}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def matching(pattern: PathLike, folder: Path = Path()) -> list[Path]:
    """What has this very name, or else all that it matches as a glob, in order."""
    if os.path.exists(folder / pattern):  # noqa: PTH110
        return [folder / pattern]
    found = glob.glob(os.fspath(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / match for match in sorted(found)]


def move(path: Path, to: Path) -> None:
    try:
        path.rename(to)
    except OSError as error:
        raise _unwritable(path, error) from error


def refuse_to_replace(outputs: Iterable[PathLike], inputs: Iterable[Any]) -> None:
    """Stop before the work if a result would take an input's place. Inputs may be nested lists."""
    present = [Path(path) for path in outputs if os.path.isfile(path)]  # noqa: PTH113
    for given in inputs if present else ():
        if isinstance(given, list | tuple):
            refuse_to_replace(present, given)
        elif isinstance(given, str | os.PathLike) and os.path.isfile(given):  # noqa: PTH113
            for path in filter(Path(given).samefile, present):
                raise InputError(
                    f"{path}: is an input, which a result would replace. Give another --out."
                )


def make_folder(path: PathLike) -> Path:
    """Make an output folder, so that a wrong path is refused before the work and not after."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error
    return Path(path)


def _unwritable(path: PathLike, error: OSError) -> InputError:
    remedy = "Choose another place, or make room there."
    if isinstance(error, PermissionError):  # as Windows answers for a file that is open in Excel
        remedy = "Close it if another program has it open, or choose another place."
    return InputError(f"{path}: cannot be written ({error.strerror or error}). {remedy}")


def encoding_of(data: bytes) -> str | None:
    """How users' text is saved, or None if it is no text. What reads as UTF-8 is UTF-8."""
    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    names = [match.encoding for match in matches if "\0" not in str(match)]
    return "utf_8_sig" if "utf_8" in names else next(iter(names), None)
