"""A calibrated guard or its state as bytes, exactly and quickly. Nothing in them is run as code."""

import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

_HOMES = ("flowmend.guarding.", "flowmend.plants.", "flowmend.service.")


def pack(item: Any) -> bytes:
    """Numbers, text, arrays, containers and flowmend's own records. Others raise `TypeError`."""
    arrays: list[bytes] = []

    def plain(item: Any) -> Any:
        kind = type(item)
        if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biufcU":
            # The layout in memory is kept, since the order of a sum depends on it.
            axes = np.argsort(-np.abs(item.strides), kind="stable").tolist()
            laid = np.asarray(item).transpose(axes)
            arrays.append(laid.tobytes())
            return {"array": [item.dtype.str, laid.shape, axes, isinstance(item, np.generic)]}
        if item is None or kind in (bool, int, float, str):
            return item
        if kind in (list, tuple):
            return {kind.__name__: [plain(x) for x in item]}
        if kind is dict:
            return {"dict": [[plain(key), plain(value)] for key, value in item.items()]}
        return {
            "record": [
                kind.__module__,
                kind.__name__,
                [plain(getattr(item, name)) for name in _fields(kind)],
            ]
        }

    tree = plain(item)
    return b"".join([json.dumps([tree, [len(a) for a in arrays]]).encode(), b"\n", *arrays])


def unpack(data: bytes) -> Any:
    end = data.index(b"\n")
    tree, sizes = json.loads(data[:end])
    ends = iter(np.cumsum([end + 1, *sizes]).tolist()[1:])
    start = end + 1

    def whole(node: Any) -> Any:
        nonlocal start
        match node:
            case {"array": [dtype, shape, axes, scalar]}:
                chunk = data[start : (start := next(ends))]
                array = np.frombuffer(chunk, dtype).reshape(shape).copy()
                return array[()] if scalar else array.transpose(np.argsort(axes))
            case {"list": items}:
                return [whole(x) for x in items]
            case {"tuple": items}:
                return tuple(whole(x) for x in items)
            case {"dict": pairs}:
                return {whole(key): whole(value) for key, value in pairs}
            case {"record": [module, name, values]} if module.startswith(_HOMES):
                kind = getattr(import_module(module), name)
                return kind(**dict(zip(_fields(kind), map(whole, values), strict=True)))
            case dict():
                raise TypeError(f"{node!r:.60} is not known here")
        return node

    return whole(tree)


def _fields(kind: Any) -> list[str]:
    if kind.__module__.startswith(_HOMES):
        if is_dataclass(kind):
            return [field.name for field in fields(kind) if field.init]
        if issubclass(kind, tuple):
            return list(getattr(kind, "_fields"))  # noqa: B009
    raise TypeError(f"{kind.__name__} is not one of flowmend's records")
