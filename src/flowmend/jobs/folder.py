"""A folder of results, in which a command replaces or removes only what it wrote itself."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from flowmend.files import PathLike, make_folder, move, refuse_to_replace, write_text

# The files of each command, and what shows that it wrote one.
_SIGNS = {
    "fit": {
        "summary.json": rb'"held_out_error"',
        "report.html": rb"<title>Flows? fitted to ",
        "rejected.csv": rb"\A(run,)?row,.*,reason\n",
    },
    "plan": {
        "summary.json": rb'"expected_rmse"',
        "report.html": rb"<title>flowmend plan<",
        "plan.csv": rb"\Asensor,.*x,y.*\n",
    },
    "guard": {
        "audit.json": rb'"unseen"',
        "report.html": rb"<title>flowmend guard: ",
        "trusted.csv": rb"\Atime,tag,reading,value,std,quality\n",
        "events.csv": rb"\Araised,start,end,tags,kind,verdict,evidence\n",
    },
    "study": {"report.html": rb"<title>flowmend study<", "results.csv": rb"\Astudy,truth,method,"},
}
_HEAD = 1_000_000  # bytes in which the sign is sought
log = logging.getLogger("flowmend")


@dataclass(frozen=True)
class Folder:
    path: Path
    command: str

    @classmethod
    def made(cls, out: PathLike | None, command: str, inputs: Iterable[Any]) -> "Folder | None":
        if out is None:
            return None
        refuse_to_replace([Path(out, name) for name in _SIGNS[command]], inputs)
        return cls(make_folder(out), command)

    def place(self, name: str) -> Path:
        """Where to write a result. Someone else's file there gets another name first."""
        path = self.path / name
        if path.is_file() and (author := _author(path)) != self.command:
            first = path.with_name(f"{author or 'earlier'}-{name}")
            names = (first.with_stem(f"{first.stem}-{n}") if n > 1 else first for n in count(1))
            move(path, kept := next(free for free in names if not free.exists()))
            log.warning("Kept the %s that was there as %s.", name, kept)
        return path

    def write(self, name: str, text: str | None) -> None:
        """With no text, this run has no such result."""
        if text is None:
            self.withdraw(name)
        else:
            write_text(self.place(name), text)

    def withdraw(self, name: str) -> None:
        """Remove an earlier run's result, which would pass for this one's."""
        if _author(self.path / name) == self.command:
            (self.path / name).unlink()


def _author(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return None
    signs = ((command, files.get(path.name)) for command, files in _SIGNS.items())
    return next((command for command, sign in signs if sign and re.search(sign, head)), None)
