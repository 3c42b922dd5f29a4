"""Finished work, kept under a digest of all that it depends on, so that a stopped job can go on."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from flowmend.files import replacing

VERSION = version("flowmend")


def key(*parts: Any) -> str:
    text = json.dumps([VERSION, *parts], sort_keys=True, default=lambda function: function.__name__)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def write(path: Path, facts: dict[str, Any], arrays: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        np.savez(draft, facts=json.dumps(facts), **arrays)


def read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """None if the file is absent or damaged."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        return json.loads(str(arrays.pop("facts"))), arrays
    except (OSError, EOFError, BadZipFile, ValueError, KeyError):
        return None
