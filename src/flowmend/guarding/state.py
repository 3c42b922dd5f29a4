"""All that the guard remembers from one step to the next. Its size is bounded."""

import json
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.guarding.accounts import Account, Change
from flowmend.guarding.diagnosis import Case, Event
from flowmend.guarding.plant import Belief
from flowmend.guarding.switching import Condition
from flowmend.guarding.tracing import Trace

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class State:
    time: float  # of the last step, or of the history's end
    steps: int
    inputs: np.ndarray  # the last command known for each input
    accounts: tuple[Account, ...]  # rival explanations of the readings, the leading one first
    past: np.ndarray  # (sensors, length) readings, newest first
    recent: np.ndarray  # (4, sensors, length) times, errors, deviations and estimates, likewise
    silent: np.ndarray  # (sensors,) rows since each last read
    silent_since: np.ndarray  # (sensors,) the time of the first of those rows
    cases: tuple[Case, ...]  # the events that are open
    events: int  # how many have been raised

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, "state": self}, default=_plain)

    @classmethod
    def from_json(cls, text: str) -> "State":
        """The state exactly as it was saved. It suits only a guard built from the same files."""
        try:
            saved = json.loads(text, object_hook=_restored)
            if saved["format_version"] != FORMAT_VERSION:
                raise ValueError(f"it has format version {saved['format_version']}")
            return saved["state"]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The guard's state cannot be read ({error}). Start anew.") from error


_CLASSES: dict[str, Any] = {
    c.__name__: c for c in (Account, Belief, Case, Change, Condition, Event, State, Trace)
}


def _plain(item: Any) -> Any:
    if is_dataclass(item):
        return {"class": type(item).__name__, **vars(item)}
    if isinstance(item, np.ndarray):
        return {"dtype": item.dtype.name, "shape": item.shape, "items": item.ravel().tolist()}
    return item.item()  # one of NumPy's scalars


def _restored(fields: dict[str, Any]) -> Any:
    if "dtype" in fields:
        return np.array(fields["items"], fields["dtype"]).reshape(fields["shape"])
    if "class" in fields:
        kind = _CLASSES[fields.pop("class")]
        return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})
    return fields
