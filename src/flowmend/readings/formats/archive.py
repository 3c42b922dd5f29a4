"""A zip archive of frames, read in place."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import cast

from flowmend.errors import InputError
from flowmend.readings.formats import read_file
from flowmend.readings.formats.binary import check_size, opened_as
from flowmend.readings.sheet import Sheet

MOST_FILES = 20_000
_ASIDE = re.compile(
    r"(^|/)(\.[^./]|__macosx/|readme|licen[cs]e|thumbs\.db|desktop\.ini)"
    r"|/$|\.(md|pdf|png|jpe?g|tiff?|bmp|toml|json|log|py|m)$",
    re.I,
)


def read(path: Path) -> list[Sheet]:
    if not isinstance(path, Path):
        raise InputError(f"{path}: is an archive within an archive. Unpack the outer one.")
    with opened_as(path, "a zip archive") as file, zipfile.ZipFile(file) as archive:
        archive.filename = str(path)
        members = [member for member in archive.infolist() if not _ASIDE.search(member.filename)]
        if not 0 < len(members) <= MOST_FILES:
            raise InputError(
                f"{path}: holds {len(members):,} files of readings. Give 1 to {MOST_FILES:,}."
            )
        check_size(path, sum(member.file_size for member in members))
        root = zipfile.Path(archive)  # opens and names its members as a Path does
        names = sorted({member.filename for member in members}, key=PurePosixPath)
        sheets = [sheet for name in names for sheet in read_file(cast(Path, root / name))]
    return [replace(sheet, is_packed=True) for sheet in sheets]
