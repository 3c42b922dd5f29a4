"""A calibration on disk, which is used again while the model, the history and the tags stand."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialised

from flowmend.errors import InputError
from flowmend.files import replacing
from flowmend.guarding.calibration import Record
from flowmend.guarding.plant import Belief
from flowmend.plants.config import Config
from flowmend.plants.network.model import Tags, Tuning

FORMAT_VERSION = "1"


class Calibration(NamedTuple):
    tuning: Tuning
    spreads: np.ndarray  # of the tests' scores
    belief: Belief  # at the history's end


def path_of(config: Config) -> Path | None:
    """Beside guard.toml, unless that says otherwise. A mapping has no place of its own."""
    if (given := config.table.plant.calibration) is not None:
        return config.located(given) if given else None
    return config.path and config.path.with_suffix(".calibration")


def fingerprint(text: str, tags: Tags, driven: list[int], history: Record, clock: Any) -> str:
    said = text, tags.names, tags.measures.tolist(), tags.at.tolist(), driven, clock
    digest = hashlib.sha256(repr(said).encode())
    for array in (tags.factors, *history):
        digest.update(np.nan_to_num(array, nan=1e300).astype("<f8").tobytes())
    return digest.hexdigest()


def save(path: Path | None, mark: str, calibration: Calibration) -> None:
    """A place that cannot be written costs only time, at the next start."""
    if path is None:
        return
    tuning, spreads, belief = calibration
    arrays = {f"tuning.{name}": value for name, value in vars(tuning).items()}
    arrays |= {f"memo.{name}": value for name, value in belief.memo.items()}
    arrays |= {"spreads": spreads, "mean": belief.mean, "covariance": belief.covariance}
    facts = {"format_version": FORMAT_VERSION, "fingerprint": mark}
    with suppress(InputError), replacing(path) as draft:
        draft.write_bytes(serialised({k: np.array(v, order="C") for k, v in arrays.items()}, facts))


def load(path: Path | None, mark: str) -> Calibration | None:
    """None, unless the file is whole and was made from the same things in the same way."""
    if path is None or not path.is_file():
        return None
    with suppress(OSError, SafetensorError, KeyError, TypeError), safe_open(path, "np") as file:
        facts = file.metadata()
        if (facts["format_version"], facts["fingerprint"]) != (FORMAT_VERSION, mark):
            return None
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118, not a dict

        def under(prefix: str) -> dict[str, Any]:
            own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            return {name: array if array.ndim else array.item() for name, array in own.items()}

        belief = Belief(arrays["mean"], arrays["covariance"], under("memo."))
        return Calibration(Tuning(**under("tuning.")), arrays["spreads"], belief)
    return None
