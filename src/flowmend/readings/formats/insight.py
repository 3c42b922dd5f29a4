"""TSI Insight: Tecplot text with a column CHC, and the pulse interval in its header."""

import re
from dataclasses import replace

import numpy as np

from flowmend.readings.sheet import Sheet

_NO_VECTOR = 9.9e9  # Insight writes 9.99e+009


def completed(sheet: Sheet, header: str) -> Sheet:
    sheet.reject(np.logical_or.reduce([abs(values) > _NO_VECTOR for values in sheet.velocities()]))
    stated = re.search(r'MicrosecondsPerDeltaT\W+(\d+\.?\d*)"', header, re.I)
    interval = float(stated[1]) * 1e-6 if stated else None
    scaled = re.search(r'MicrometersPerPixelX\W+(\d+\.?\d*)"', header, re.I)
    pixel = float(scaled[1]) * 1e-6 if scaled else None
    return replace(
        sheet, format="TSI Insight", is_frame=True, pulse_interval=interval, time=None, pixel=pixel
    )
