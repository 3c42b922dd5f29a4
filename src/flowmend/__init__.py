"""Physics-informed virtual sensors for flows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowmend.errors import FlowmendError, InputError, RunError

if TYPE_CHECKING:
    from flowmend.flow.family import Family
    from flowmend.flow.model import Flow
    from flowmend.flow.modelfile import load
    from flowmend.jobs.demo import demo
    from flowmend.jobs.derive import derive
    from flowmend.jobs.export import export
    from flowmend.jobs.fit import fit
    from flowmend.jobs.guard import guard
    from flowmend.jobs.inspect import inspect
    from flowmend.jobs.plan import plan
    from flowmend.jobs.predict import predict
    from flowmend.jobs.serve import serve
    from flowmend.jobs.simulate import simulate
    from flowmend.jobs.study import study

# Each name is imported on first use: start-up is a large share of a one-second fit.
_HOMES = {
    "Family": "flow.family",
    "Flow": "flow.model",
    "demo": "jobs.demo",
    "derive": "jobs.derive",
    "export": "jobs.export",
    "fit": "jobs.fit",
    "guard": "jobs.guard",
    "inspect": "jobs.inspect",
    "load": "flow.modelfile",
    "plan": "jobs.plan",
    "predict": "jobs.predict",
    "serve": "jobs.serve",
    "simulate": "jobs.simulate",
    "study": "jobs.study",
}

__all__ = [
    "Family",
    "Flow",
    "FlowmendError",
    "InputError",
    "RunError",
    "demo",
    "derive",
    "export",
    "fit",
    "guard",
    "inspect",
    "load",
    "plan",
    "predict",
    "serve",
    "simulate",
    "study",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowmend' has no attribute {name!r}")
    return getattr(import_module(f"flowmend.{_HOMES[name]}"), name)
