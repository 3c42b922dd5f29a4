"""Turn the user's choices into runs."""

from collections.abc import Sequence
from itertools import product
from numbers import Integral
from typing import Any

from flowmend.errors import InputError
from flowmend.studies import named
from flowmend.studies.model import Run

_MAX_REPLICATES = 1000
_MAX_STEPS = 100_000_000


def plan(
    name: str,
    replicates: int | None,
    steps: int | None,
    blind: bool,
    methods: Sequence[str] | None,
    settings: Sequence[int] | None,
) -> list[Run]:
    """Replicate by replicate, so that a study stopped early has something of every setting."""
    study = named(name)
    subject = study.subject
    replicates = study.replicates if replicates is None else replicates
    replicates = whole("--replicates", replicates, 1, _MAX_REPLICATES)
    steps = subject.steps if steps is None else whole("--steps", steps, 1, _MAX_STEPS)
    methods = [methods] if isinstance(methods, str) else methods
    for method in methods or ():
        if method not in subject.methods:
            known = ", ".join(subject.methods)
            raise InputError(f"--methods: {method!r} is not a method. Choose from {known}.")
    if blind and not (study.blinds or "boundary" in study.crossed):
        raise InputError(f"The {name} study gives no boundary to any fit. Leave out --blind.")
    if settings and not study.varied:
        raise InputError(f"The {name} study has one setting only. Leave out --settings.")

    variants: list[dict[str, Any]] = [{}]
    if study.varied:
        values = [whole("--settings", v, *study.limits) for v in settings or study.values]
        variants = [{study.varied: value} for value in dict.fromkeys(values)]
    for setting, choices in study.crossed.items():
        variants = [variant | {setting: choice} for variant in variants for choice in choices]
    if study.blinds:
        boundaries = ("known", "blind") if blind else ("known",)
        variants = [variant | {"boundary": side} for side in boundaries for variant in variants]
    chosen = dict.fromkeys(methods or subject.methods)
    return [
        Run(
            name, method, replicate, steps * (method in subject.recipes), {**study.fixed, **variant}
        )
        for replicate, variant, method in product(range(replicates), variants, chosen)
    ]


def whole(option: str, value: Any, least: int, most: int) -> int:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{option}: {value!r} is not a whole number from {least} to {most:,}.")
    return int(value)
