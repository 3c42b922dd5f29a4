"""Experiments made of many runs. Each module of `experiments` is a study, named after it."""

import pkgutil
from importlib import import_module

from flowmend.errors import InputError
from flowmend.studies import experiments
from flowmend.studies.model import Study

NAMES = tuple(module.name for module in pkgutil.iter_modules(experiments.__path__))


def named(name: str) -> Study:
    if name not in NAMES:
        raise InputError(f"There is no study named {name!r}. Choose from {', '.join(NAMES)}.")
    return import_module(f"{experiments.__name__}.{name}").STUDY
