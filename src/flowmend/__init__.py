"""Physics-informed virtual sensors for flows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowmend.errors import FlowmendError, InputError, RunError

if TYPE_CHECKING:
    pass

# Each name is imported on first use: start-up is a large share of a one-second fit.
_HOMES: dict[str, str] = {}

__all__ = ["FlowmendError", "InputError", "RunError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowmend' has no attribute {name!r}")
    return getattr(import_module(f"flowmend.{_HOMES[name]}"), name)
