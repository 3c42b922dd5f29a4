"""Fit the bundled example."""

from importlib.resources import files
from typing import cast

from flowmend.errors import InputError
from flowmend.files import PathLike, make_folder, replacing
from flowmend.flow.model import Flow
from flowmend.jobs.fit import fit

_CASE, _READINGS = "cavity.toml", "cavity.csv"


def demo(out: PathLike, *, progress: bool = False) -> Flow:
    """Recover the flow in a lid-driven cavity, and its viscosity, from noisy readings.

    Args:
        out: a folder for the results of `fit`, and for its inputs cavity.toml and cavity.csv.
        progress: whether to show progress on standard error.
    """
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
