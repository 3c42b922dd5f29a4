"""Several frames of one field: a time series, or an ensemble to average."""

import re
from itertools import pairwise

import numpy as np

from flowmend.errors import InputError
from flowmend.readings.columns import Column
from flowmend.readings.continuity import stretches
from flowmend.readings.recording import Recording, how
from flowmend.readings.sheet import Sheet
from flowmend.readings.sources import name_of
from flowmend.units import Unit

_NUMBER = re.compile(r"\d{1,30}(?:\.\d{1,30})?")


def arrange(sheets: list[Sheet], told: Recording) -> None:
    """Settle the direction of v, and give the frames of a time series their column t."""
    _orient(sheets, told.flip_v)
    name, timed = name_of(sheets), [sheet for sheet in sheets if "t" in sheet.numbers]
    if len({sheet.epoch for sheet in timed}) > 1:
        raise InputError(f"{name}: their times count from different dates. Give them one origin.")
    if told.frame_rate:
        if timed:
            raise InputError(f"{timed[0].name}: has times of its own. Remove frame_rate.")
        _stamp(sheets, _frame_numbers(sheets) / told.frame_rate, Unit("s", 1.0))
    elif told.average is None and not timed and len(sheets) > 1:
        times = np.array([sheet.time for sheet in sheets], dtype=float)
        steps = np.diff(np.unique(times))
        # Times that go up by one are as likely to be the frames' numbers.
        if np.isfinite(times).all() and (steps != 1).any():
            unit = told.units.get("time")
            _stamp(sheets, times * (unit.factor if unit else 1), unit)
        elif _are_frames(sheets):
            raise InputError(
                f"{name}: these are frames with no times. For a time series, give the rate, as in "
                f"{how('frame_rate', '2 kHz')}. For their mean flow, give --average, or "
                "average = true. To join them as parts of one field, give --no-average."
            )


def _are_frames(sheets: list[Sheet]) -> bool:
    """PIV fields are, and so are files that give one quantity at the same places, CSV aside."""
    if sum(sheet.is_frame for sheet in sheets) > 1:
        return True
    rivals = [sheet for sheet in sheets if not _is_plain_csv(sheet)]
    rivals.sort(key=lambda sheet: list(sheet.numbers))
    return any(first.repeats(second) for first, second in pairwise(rivals))


def _is_plain_csv(sheet: Sheet) -> bool:
    return sheet.format == "table" and sheet.name.lower().endswith(".csv") and not sheet.is_packed


def _stamp(sheets: list[Sheet], times: np.ndarray, unit: Unit | None) -> None:
    for sheet, time in zip(sheets, times, strict=True):
        sheet.columns["t"] = Column(len(sheet.labels), "t", unit)
        sheet.numbers["t"] = np.full(len(sheet.numbers["x"]), time)


def _frame_numbers(sheets: list[Sheet]) -> np.ndarray:
    """From zero, by the numbers in the names, so that 10 follows 9 and a lost frame is a gap."""
    found = [[float(number) for number in _NUMBER.findall(sheet.name)] for sheet in sheets]
    if len({len(numbers) for numbers in found}) > 1:
        raise InputError(
            f"{name_of(sheets)}: their names do not show their order. Number them alike."
        )
    table = np.array(found).reshape(len(sheets), -1)
    table = table[:, np.ptp(table, axis=0) > 0]
    if not table.size:
        return np.arange(len(sheets))
    if table.shape[1] > 1:
        return np.unique(table, axis=0, return_inverse=True)[1].ravel()
    distinct = np.unique(table)
    numbers = (table[:, 0] - distinct[0]) / np.diff(distinct).min()
    if np.abs(numbers - numbers.round()).max() > 1e-6 or numbers.max() >= 2 * len(distinct):
        raise InputError(
            f"{name_of(sheets)}: the numbers in their names go up unevenly, so a frame rate cannot "
            "place them. Give frames that follow each other, or add a column t."
        )
    return numbers.round()


def _orient(sheets: list[Sheet], flip_v: bool | None) -> None:
    """Some PIV scripts turn y upwards and leave v pointing down. Continuity then shows it."""
    for sheet in sheets:
        if flip_v and "v" in sheet.numbers:
            for key in sheet.numbers.keys() & {"v", "uv"}:
                sheet.numbers[key] *= -1
    first = sheets[0]
    if flip_v is None and first.is_frame and {"u", "v"} <= first.numbers.keys():
        along, across = stretches(*(first.numbers[name] for name in "xyuv"))
        if len(along) < 50:
            return
        margin = np.exp(max(0.2, 5 / np.sqrt(len(along))))  # noise alone gives about 1.7 / √n
        if margin * np.median(abs(along - across)) < np.median(abs(along + across)):
            raise InputError(
                f"{first.name}: v seems to point against y, since the flow conserves mass "
                "better with v reversed. Give --flip-v, or flip_v = true in the case file, to "
                "reverse it. Give --no-flip-v, or flip_v = false, if it is right as it stands."
            )
