"""Draft guard.toml from an EPANET model and the tags of a history."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.files import PathLike, write_text
from flowmend.plants.build import LEAST_READINGS
from flowmend.plants.naming import FAINT, Match, Names
from flowmend.plants.network import open_network
from flowmend.readings.historian.settings import Historian
from flowmend.readings.wide import read_wide


@dataclass(frozen=True)
class Draft:
    path: Path
    sensors: dict[str, dict[str, str]]  # as in the file
    assumed: dict[str, str]  # for the tags among those whose name does not say everything
    unmatched: dict[str, str]  # the other tags, each with the reason
    notes: tuple[str, ...]  # on how the history was read

    def __str__(self) -> str:
        total = len(self.sensors) + len(self.unmatched)
        lines = [f"Wrote {self.path}, with {len(self.sensors)} of {total} tags.", *self.notes]
        if self.assumed:
            lines.append("Check these, whose names do not say everything:")
            lines += [f"  {tag}: {words}" for tag, words in self.assumed.items()]
        if self.unmatched:
            lines.append("Not matched, and left in the file as comments to complete:")
            lines += [f"  {tag}: {why}" for tag, why in self.unmatched.items()]
        return "\n".join(lines)


def draft(
    model: PathLike, history: Sequence[PathLike], path: Path, historian: Mapping[str, Any]
) -> Draft:
    """Write a guard.toml at `path`, where there must be none. `historian` goes into it."""
    _refuse_to_overwrite(path)
    names = Names(open_network(model))
    wide = read_wide(list(history), None, Historian.of(historian))
    sensors, assumed, unmatched, lines, comments = {}, {}, {}, [], []
    for tag, symbol, column in zip(wide.tags, wide.symbols, wide.values.T, strict=True):
        seen = column[np.isfinite(column)]
        matches, why = names.matches(tag, symbol, bool(np.isin(seen, (0, 1)).all()))
        if why := _objection(matches, seen, len(column)) if matches else why:
            unmatched[tag] = why
            entry = _entry(matches[0], symbol) if matches else {"measures": "", "at": ""}
            comments.append(_comment(f"{_line(tag, entry)}  # {why}"))
            continue
        sensors[tag] = _entry(matches[0], symbol)
        lines.append(_line(tag, sensors[tag]))
        if matches[0].assumed:
            assumed[tag] = f"assumed {' and '.join(matches[0].assumed)}"
            lines[-1] += f"  {_comment(assumed[tag])}"

    files = [_relative(file, path.parent) for file in history]
    settings = {"day_first": wide.manner.day_first} | dict(historian)
    settings_lines = [f"{key} = {_value(v)}" for key, v in settings.items() if v is not None]
    text = [
        "[plant]",
        f"network = {_value(_relative(model, path.parent))}",
        f"history = {_value(files if files[1:] else files[0])}  # of normal operation",
        *(["", "[historian]", *settings_lines] if settings_lines else []),
        "",
        "[sensors]",
        "# A level or a pressure is at a node's id, and a flow or a status at a link's.",
        "# Readings are in the model's units, unless their file or a key such as",
        '# unit = "bar" says otherwise.',
        *lines,
        *(
            ["", "# Not matched. Complete a line and remove its # to guard that tag."]
            if comments
            else []
        ),
        *comments,
    ]
    _refuse_to_overwrite(path)
    write_text(path, "\n".join(text) + "\n")
    return Draft(path, sensors, assumed, unmatched, wide.notes)


def _refuse_to_overwrite(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(
            f"{path}: exists already, so nothing was written. Move it away, or give another "
            "place with --out."
        )


def _objection(matches: list[Match], seen: np.ndarray, rows: int) -> str:
    """Why the best of the matches is not to be used, if it is not."""
    if len(matches) > 1 or matches[0].rank[0] == FAINT:
        return "it may be " + " or ".join(f"the {m.measures} at {m.at}" for m in matches[:3])
    if len(seen) < min(LEAST_READINGS, rows / 2):
        return f"it has {len(seen)} readings, and calibration needs {LEAST_READINGS}"
    if matches[0].measures == "status" and len(np.unique(seen)) > 4:
        return "its name is that of a status, but it reads more than 0 and 1"
    return ""


def _entry(match: Match, symbol: str) -> dict[str, str]:
    unit = {"unit": match.unit} if match.unit and not symbol else {}
    return {"measures": match.measures, "at": match.at} | unit


def _line(tag: str, entry: dict[str, str]) -> str:
    key = tag if re.fullmatch(r"[\w-]+", tag, re.A) else _value(tag)
    return f"{key} = {{ {', '.join(f'{name} = {_value(v)}' for name, v in entry.items())} }}"


def _value(value: Any) -> str:
    """JSON's text is TOML's too, except for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)


def _relative(file: PathLike, folder: Path) -> str:
    path = Path(file).resolve()
    with suppress(ValueError):  # on another drive
        path = Path(os.path.relpath(path, folder.resolve()))
    return (Path(file).resolve() if path.parts[:3] == ("..",) * 3 else path).as_posix()
