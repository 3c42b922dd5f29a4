"""MATLAB's format 7.3, which is HDF5, as the arrays that SciPy gives for the older formats."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from flowmend.errors import needs_extra
from flowmend.readings.formats.binary import check_size


def variables(path: Path, file: IO[bytes]) -> dict[str, Any]:
    with needs_extra("matlab"):
        import h5py

    size = 0

    def converted(node: Any) -> np.ndarray:
        nonlocal size
        if isinstance(node, h5py.Group):
            fields = members(node)
            record = np.empty((1, 1), [(name, object) for name in fields])
            for name, value in fields.items():
                record[name][0, 0] = value
            return record
        check_size(path, size := size + 8 * node.size)
        if node.attrs.get("MATLAB_empty") or node.external or node.is_virtual:
            return np.empty((0, 0))
        array = np.asarray(node[()]).T
        if node.attrs.get("MATLAB_class") == b"char":
            return np.array(["".join(map(chr, row)) for row in array])
        if array.dtype == object:
            for index in np.ndindex(array.shape):
                array[index] = converted(saved[array[index]])
        return array

    def members(group: Any) -> dict[str, np.ndarray]:
        own = (key for key in group if isinstance(group.get(key, getlink=True), h5py.HardLink))
        return {key: converted(group[key]) for key in own if not key.startswith("#")}

    with h5py.File(file) as saved:
        return members(saved)
