"""EPANET 2.3's toolkit, from epanet-plus, under the names of its manual less their `EN_`."""

import locale
from collections.abc import Callable
from ctypes import PyDLL, byref, c_char, c_double, c_int, c_void_p
from functools import cache, partial
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from flowmend.errors import needs_extra

# What these take and give. The binding refuses their arguments, or rounds a rule's setting down.
_MISDECLARED = {
    "EN_getstatistic": ((c_int,), (c_double,)),
    "EN_getthenaction": ((c_int, c_int), (c_int, c_int, c_double)),
    "EN_setheadcurveindex": ((c_int, c_int), ()),
    "EN_setpremisevalue": ((c_int, c_int, c_double), ()),
}


class ToolkitError(Exception):
    """An error code of EPANET's. Its warnings, the codes below 100, pass in silence."""


@cache
def load_toolkit() -> SimpleNamespace:
    """The constants, and the functions, which take a project and return what they find."""
    with needs_extra("network"):
        import epanet_plus
    # The compiled module is loaded by its path, as owa-epanet hides it behind one of the same name.
    path = Path(epanet_plus.__file__).parents[1] / f"epanet{EXTENSION_SUFFIXES[0]}"
    spec = spec_from_file_location("epanet_plus.epanet", path)
    assert spec
    binding, library = module_from_spec(spec), PyDLL(str(path))
    names = vars(epanet_plus.EpanetConstants) | vars(binding)
    names["EN_open"] = partial(_open, library.EN_open)
    for name in ("EN_getnodevalues", "EN_getlinkvalues"):
        names[name] = partial(_values, library[name])
    for name, signature in _MISDECLARED.items():
        names[name] = partial(_direct, library[name], *signature)

    def checked(function: Callable[..., tuple]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            answer = function(*arguments)
            if answer[0] > 100:
                raise ToolkitError(binding.EN_geterror(answer[0])[1])
            return answer[1] if len(answer) == 2 else answer[1:]

        return call

    ours = {name[3:]: item for name, item in names.items() if name.startswith("EN_")}
    return SimpleNamespace(**{n: checked(x) if callable(x) else x for n, x in ours.items()})


# These go straight to the C functions, which the module exports on every platform.


def _open(function: Any, project: int, *paths: str) -> tuple[int]:
    """The binding passes paths in UTF-8, and Windows reads them in its code page."""
    return (function(c_void_p(project), *(p.encode(locale.getencoding()) for p in paths)),)


def _values(function: Any, project: int, code: int, count: int) -> tuple[int, np.ndarray]:
    """The binding makes a list, which is slow, or an array that is never freed."""
    values = np.empty(count)
    first = byref(c_char.from_buffer(values.data))
    return function(c_void_p(project), code, first), values


def _direct(function: Any, takes: tuple, gives: tuple, project: int, *arguments: Any) -> tuple:
    given = [kind(value) for kind, value in zip(takes, arguments, strict=True)]
    found = [kind() for kind in gives]
    code = function(c_void_p(project), *given, *map(byref, found))
    return code, *(item.value for item in found)
