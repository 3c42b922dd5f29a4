"""DaVis's binary vector fields, through LaVision's own library."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.errors import InputError, needs_extra
from flowmend.readings.arrays import read_arrays
from flowmend.readings.columns import READINGS
from flowmend.readings.formats.binary import check_size, opened_as
from flowmend.readings.sheet import Sheet
from flowmend.units import common_unit, parse_quantity


def read(path: Path) -> list[Sheet]:
    with needs_extra("davis"):
        import lvpyio

    with opened_as(path, "DaVis vectors") as file, tempfile.TemporaryDirectory() as folder:
        # The library takes only a path, which a member of an archive lacks.
        copy = Path(folder, "vectors.vc7")
        check_size(path, copy.write_bytes(file.read()))
        buffer = lvpyio.read_buffer(str(copy))
        if any(frame.type_id != "VectorFrame" for frame in buffer.frames):
            raise InputError(f"{path}: holds images. Compute the vectors in DaVis first.")
        names = [f"{path}, frame {number + 1}" for number in range(len(buffer))]
        return [
            _sheet(frame, name if names[1:] else str(path))
            for frame, name in zip(buffer.frames, names, strict=True)
        ]


def _sheet(frame: Any, name: str) -> Sheet:
    scales, planes = frame.scales, range(len(frame))
    vectors = np.ma.stack([frame.as_masked_array(plane) for plane in planes])
    table = {f"{c} [{scales.i.unit}]": vectors[c] for c in vectors.dtype.names or ()}
    for axis, index in zip("zyx", np.indices(vectors.shape), strict=True):
        scale, spacing = getattr(scales, axis), getattr(frame.grid, axis)
        if axis != "z" or len(planes) > 1:
            table[f"{axis} [{scale.unit}]"] = (index + 0.5) * spacing * scale.slope + scale.offset
    for component, axis in zip("uvw", "xyz", strict=True):
        if (stated := frame.components.get(f"TS:Uncertainty V{axis}")) is not None:
            values = np.array(stated.planes) * abs(stated.scale.slope)
            table[f"{component}_std [{stated.scale.unit}]"] = values
    sheet = read_arrays(table, READINGS, name=name)
    unit = common_unit(scales.x.unit, "length")
    interval, window = (frame.attributes.get(k) for k in ("FrameDt", "InterrogationWindowSize"))
    return replace(
        sheet,
        format="DaVis",
        is_frame=True,
        si_if_bare=False,
        pulse_interval=parse_quantity(interval, "time")[0] if interval else None,
        pixel=abs(scales.x.slope) * unit.factor if unit else None,
        window=int(window) if str(window).isdecimal() else None,
    )
