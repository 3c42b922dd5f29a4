"""Fit the bundled example, or guard a simulated plant."""

import threading
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np

from flowmend.errors import InputError, needs_extra
from flowmend.files import PathLike, make_folder, replacing
from flowmend.flow.model import Flow
from flowmend.jobs.fit import fit

_CASE, _READINGS = "cavity.toml", "cavity.csv"


def demo(
    out: PathLike | None = None,
    *,
    live: bool = False,
    port: int = 8750,
    stop: threading.Event | None = None,
    progress: bool = False,
) -> Flow:
    """Recover the flow in a lid-driven cavity, and its viscosity, from noisy readings.

    Args:
        out: a folder for the results of `fit`, and for its inputs cavity.toml and cavity.csv.
        live: whether instead to fit a simulated plant and guard it, with a dashboard on `port`,
            until Ctrl-C or `stop`. `out` is then optional, and keeps the store, demo.db.
        progress: whether to show progress on standard error.
    """
    if live:
        with TemporaryDirectory() as scratch:
            return _live(make_folder(out or scratch), port, stop or threading.Event(), progress)
    if out is None:
        raise InputError("The demo needs a folder for its results. Give one as out.")
    folder, examples = make_folder(out), files("flowmend") / "examples"
    inputs = {folder / name: (examples / name).read_bytes() for name in (_CASE, _READINGS)}
    for path, content in inputs.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path}: differs from the demo's own, so nothing was written. Choose another "
                "folder for the demo. To fit files that you have edited, use flowmend fit."
            )
    for path, content in inputs.items():
        with replacing(path) as draft:
            draft.write_bytes(content)
    return cast(Flow, fit(folder / _CASE, folder, progress=progress))  # the case has no runs


def _live(folder: Path, port: int, stop: threading.Event, progress: bool) -> Flow:
    from flowmend.jobs.serve import showing_log
    from flowmend.plants.config import Config, load_config
    from flowmend.service.settings import Settings

    with needs_extra("serve"):
        from flowmend.service import running, simulated

    flow, random = fit(**simulated.survey(), progress=progress), np.random.default_rng(0)
    times = np.arange(250) * simulated.INTERVAL
    keys = {
        "plant": {"model": flow, "history": {"time": times} | simulated.readings(times, random)},
        "sensors": {
            tag: {"measures": field, "at": place, "unit": "mm/s"}
            for tag, (field, *place) in simulated.SENSORS.items()
        },
        "store": {"path": "demo.db", "max_megabytes": 50},
        "web": {"port": port},
    }
    settings = Settings.of(Config("Simulated water channel", folder, load_config(keys).table))
    with showing_log(progress):
        running.run(settings, stop, simulated.Plant().run)
    return cast(Flow, flow)
