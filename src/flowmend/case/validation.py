"""Tables of a TOML file, checked by pydantic, with errors that name the key and the remedy."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from flowmend.errors import InputError
from flowmend.units import Kind, parse_quantity

Model = TypeVar("Model", bound=BaseModel)


@dataclass
class Context:
    """What the values of one file tell each other while they are checked."""

    dimensional: bool = False  # some quantity had a unit
    length_unit: float = 1.0  # the SI value of a bare coordinate of 1


class Table(BaseModel):
    """A table whose keys may be in any letter case, and which refuses keys it does not know."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        table = folded(cls.expand(given))
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table:
            if key not in known:
                raise InputError(f"unknown key {key!r}. {suggest(key, known)}")
        return table

    @classmethod
    def expand(cls, given: Any) -> Any:
        """The table that a short form stands for."""
        return given


def fold(word: Any) -> str:
    return str(word).strip().lower()


def shown(given: Any) -> str:
    """A value for a message, without the tables and addresses in it, which may hold a password."""
    if isinstance(given, list | tuple):
        return f"[{', '.join(map(shown, given))}]"
    return (
        "{ ... }" if isinstance(given, Mapping) else re.sub(r"(?s)(?<=:).*@", "...@", repr(given))
    )


def folded(table: Any) -> dict[str, Any]:
    """The table with its keys in lower case."""
    if not isinstance(table, Mapping):
        raise InputError(f"{shown(table)} is not a table. Write it as {{ key = value, ... }}.")
    keys = [fold(key) for key in table]
    for key in keys:
        if keys.count(key) > 1:
            raise InputError(f"the key {key!r} is given twice. Keep one.")
    return dict(zip(keys, table.values(), strict=True))


def suggest(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


def one_of(*words: str, **others: str) -> PlainValidator:
    """Annotates a field that holds one of `words`, in any letter case, or one of the `others`,
    in any punctuation too, for the word that it stands for."""

    def check(given: Any) -> str:
        given = others.get(re.sub(r"[\W_]", "", fold(given)), given)
        if fold(given) not in words:
            raise InputError(f"{given!r} is not known here. {suggest(fold(given), words)}")
        return fold(given)

    return PlainValidator(check)


def measure(
    given: Any, context: Any, *kinds: Kind, positive: bool = False
) -> tuple[float, Kind | None]:
    """`parse_quantity` within a file, whose `Context` scales bare lengths and notes units."""
    value, kind = parse_quantity(given, *kinds)
    if positive and value <= 0:
        raise InputError(f"{given!r} is not positive. Give a value above zero.")
    if kind is not None:
        context.dimensional = True
    elif kinds == ("length",):
        value *= context.length_unit
    return value, kind


def quantity(kind: Kind, *, positive: bool = False) -> PlainValidator:
    """Annotates a field that holds a number or a quantity: `Annotated[float, quantity("time")]`."""

    def check(given: Any, info: ValidationInfo) -> float:
        return measure(given, info.context, kind, positive=positive)[0]

    return PlainValidator(check)


def validated(
    model: type[Model], table: Any, name: str, key: str = "", context: Context | None = None
) -> Model:
    """Check `table`, which stands under `key` in the file `name`, or raise `InputError`."""
    try:
        return model.model_validate(table, context=context or Context())
    except ValidationError as error:
        raise InputError(_describe(error.errors()[0], name, key)) from None


def _describe(error: ErrorDetails, name: str, key: str) -> str:
    steps, given = error["loc"], error["input"]
    match error["type"]:
        case "value_error":
            problem = str(error["ctx"]["error"])
        case "missing" if isinstance(steps[-1], int):
            steps, problem = steps[:-1], f"{shown(given)} has too few items. Add the missing ones."
        case "missing":
            problem = "this key is missing. Add it."
        case "too_long":
            problem = f"{shown(given)} has too many items. Give {error['ctx']['max_length']}."
        case "tuple_type" | "list_type":
            problem = f"{shown(given)} is not a list. Write it in square brackets, as in [1, 0]."
        case _:
            problem = f"{shown(given)} does not fit. {error['msg']}."
    for step in steps:
        key += f"[{step + 1}]" if isinstance(step, int) else f".{step}"
    return ": ".join(filter(None, [name, key.lstrip("."), problem]))
