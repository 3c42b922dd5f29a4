"""A calibrated guard or its state as bytes, exactly and quickly. Nothing in them is run as code."""

import json
import math
from dataclasses import fields, is_dataclass
from importlib import import_module
from io import BytesIO
from typing import Any

import numpy as np

_HOMES = ("flowmend.guarding.", "flowmend.plants.", "flowmend.service.")
_CONTAINERS: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}


def pack(item: Any) -> bytes:
    """Numbers, text, arrays, containers and flowmend's own records. Others raise `TypeError`."""
    arrays: list[bytes] = []
    tree = _plain(item, arrays)
    return b"".join([json.dumps(tree).encode(), b"\n", *arrays])


def unpack(data: bytes) -> Any:
    stream = BytesIO(data)
    return _whole(json.loads(stream.readline()), stream)


def _plain(item: Any, arrays: list[bytes]) -> Any:
    kind = type(item)
    if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biufcU":
        # The layout in memory is kept, since the order of a sum depends on it.
        axes = np.argsort(-np.abs(item.strides), kind="stable").tolist()
        laid = np.asarray(item).transpose(axes)
        arrays.append(laid.tobytes())
        return {"array": [item.dtype.str, laid.shape, axes, isinstance(item, np.generic)]}
    if item is None or kind in (bool, int, float, str):
        return item
    if kind in (list, tuple, dict):
        items = item.items() if kind is dict else item
        return {kind.__name__: [_plain(x, arrays) for x in items]}
    values = [_plain(getattr(item, name), arrays) for name in _fields(kind)]
    return {"record": [kind.__module__, kind.__name__, values]}


def _whole(node: Any, arrays: BytesIO) -> Any:
    match node:
        case {"array": [dtype, shape, axes, scalar]}:
            chunk = arrays.read(np.dtype(dtype).itemsize * math.prod(shape))
            array = np.frombuffer(chunk, dtype).reshape(shape).copy()
            return array[()] if scalar else array.transpose(np.argsort(axes))
        case {"record": [module, name, values]} if module.startswith(_HOMES):
            kind = getattr(import_module(module), name)
            names = _fields(kind)
            return kind(**{n: _whole(x, arrays) for n, x in zip(names, values, strict=True)})
        case {"list": items} | {"tuple": items} | {"dict": items}:
            return _CONTAINERS[next(iter(node))]([_whole(x, arrays) for x in items])
        case dict():
            raise TypeError(f"{node!r:.60} is not known here")
    return node


def _fields(kind: Any) -> list[str]:
    if kind.__module__.startswith(_HOMES):
        if is_dataclass(kind):
            return [field.name for field in fields(kind) if field.init]
        if issubclass(kind, tuple):
            return list(getattr(kind, "_fields"))  # noqa: B009
    raise TypeError(f"{kind.__name__} is not one of flowmend's records")
