"""Arrays saved by MATLAB or NumPy, whose shapes alone say how they line up."""

import math
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path
from typing import IO, Any

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import READINGS, find_columns, split_label
from flowmend.readings.continuity import stretches
from flowmend.readings.formats import matlab73, pivlab
from flowmend.readings.formats.binary import check_packed_size, check_size, opened_as
from flowmend.readings.sheet import COORDINATES, Sheet

Arrays = dict[str, np.ndarray]


def read(path: Path) -> list[Sheet]:
    kind = "MATLAB" if path.suffix.lower() == ".mat" else "NumPy"
    with opened_as(path, f"a {kind} file") as file:
        saved = _matlab(path, file) if kind == "MATLAB" else _numpy(path, file)
        if "u_original" in saved and (sheets := pivlab.read_variables(str(path), saved)):
            return sheets
        frames = _frames(str(path), _unstacked(saved))
    names = [f"{path}, frame {i + 1}" for i in range(len(frames))] if frames[1:] else [str(path)]
    return [
        replace(read_arrays(frame, READINGS, name=name), format=kind)
        for frame, name in zip(frames, names, strict=True)
    ]


def _numpy(path: Path, file: IO[bytes]) -> dict[str, Any]:
    check_packed_size(path, file)
    with np.load(file, allow_pickle=False) as saved:
        return {k: saved[k] if split_label(k)[0] or "_star" in k else None for k in saved.files}


def _matlab(path: Path, file: IO[bytes]) -> dict[str, Any]:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(file)[0] == 2:
        saved = matlab73.variables(path, file)
    else:
        check_size(path, sum(8 * math.prod(shape) for _, shape, _ in whosmat(file)))
        saved = {key: value for key, value in loadmat(file).items() if not key.startswith("__")}
    structs = [value for value in saved.values() if value.dtype.names and value.size == 1]
    if len(structs) == 1 and not any(split_label(key)[0] == "x" for key in saved):
        return {key: structs[0][key].item() for key in structs[0].dtype.names}
    return saved


def _unstacked(saved: dict[str, Any]) -> dict[str, Any]:
    """Raissi's layout, common in the literature, stacks the components along the second axis."""
    if not {"X_star", "U_star"} <= saved.keys():
        return saved
    arrays = {key.removesuffix("_star"): saved[key] for key in saved if key[0] not in "XU"}
    for key, names in (("X_star", "xyz"), ("U_star", "uvw")):
        arrays |= dict(zip(names, np.moveaxis(saved[key], 1, 0), strict=False))
    return arrays


def _frames(name: str, saved: dict[str, Any]) -> list[Arrays]:
    """Arrays of one shape. An axis that no coordinate runs along counts the frames."""
    columns = find_columns(list(saved), READINGS, name)
    labels = {key: list(saved)[column.index] for key, column in columns.items()}
    arrays = {key: np.squeeze(saved[label]) for key, label in labels.items()}
    shape = max((array.shape for array in arrays.values()), key=math.prod)
    sizes = ", ".join(f"{labels[key]} {array.shape}" for key, array in arrays.items())
    ways = _alignments(arrays, shape) if len(shape) <= 4 else []
    if not ways:
        raise InputError(f"{name}: the shapes do not fit: {sizes}. Give each point all its values.")
    options = [_spread(arrays, way, shape) for way in ways]
    best = _most_solenoidal(options) if len(options) > 1 else 0
    if best is None:
        raise InputError(
            f"{name}: the shapes do not show which index runs along x: {sizes}. "
            "Save the coordinates as full grids, as meshgrid makes them."
        )
    table = {labels[key]: array for key, array in options[best].items()}
    if not (loose := _loose(ways[best], shape)):
        return [table]
    return [
        {label: np.moveaxis(array, loose[0], 0)[index] for label, array in table.items()}
        for index in range(shape[loose[0]])
    ]


def _alignments(arrays: Arrays, shape: tuple[int, ...]) -> list[dict[str, tuple[int, ...]]]:
    """The ways to lay each array along axes of `shape` that leave the fewest axes loose."""
    choices = [
        [
            axes
            for axes in combinations(range(len(shape)), array.ndim)
            if tuple(shape[axis] for axis in axes) == array.shape
        ]
        for array in arrays.values()
    ]
    ways = [dict(zip(arrays, axes, strict=True)) for axes in product(*choices)]
    whole = [way for way in ways if not _loose(way, shape)]
    return whole or [way for way in ways if len(_loose(way, shape)) == 1 and "t" not in way]


def _loose(way: dict[str, tuple[int, ...]], shape: tuple[int, ...]) -> list[int]:
    used = {axis for key in COORDINATES for axis in way.get(key, ())}
    return [axis for axis in range(len(shape)) if axis not in used]


def _spread(arrays: Arrays, way: dict[str, tuple[int, ...]], shape: tuple[int, ...]) -> Arrays:
    return {
        key: np.broadcast_to(
            array.reshape([size if axis in way[key] else 1 for axis, size in enumerate(shape)]),
            shape,
        )
        for key, array in arrays.items()
    }


def _most_solenoidal(options: list[Arrays]) -> int | None:
    """On a square grid, the order of the indices that conserves mass, if only one clearly does."""
    if not {"u", "v"} <= options[0].keys():
        return None
    errors, sizes = [], []
    for option in options:
        along, across = stretches(*(option[key].ravel() for key in "xyuv"))
        if not len(along):
            return None
        errors.append(np.percentile(abs(along + across), 80))
        sizes.append(np.percentile(abs(along) + abs(across), 80))
    best, second = np.argsort(errors)[:2]
    return int(best) if errors[second] > max(4 * errors[best], 0.2 * max(sizes)) else None
