"""Forces, flow rates, pressure drops and wall shear from a fitted flow, as one table."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.errors import InputError, about
from flowmend.files import PathLike
from flowmend.flow.family import Family
from flowmend.flow.model import Flow
from flowmend.flow.modelfile import load
from flowmend.flow.naming import Names, unit_of
from flowmend.readings import write_table
from flowmend.readings.write import check_table_path

if TYPE_CHECKING:
    import pandas as pd


def derive(
    model: Flow | Family | PathLike,
    out: PathLike | None = None,
    *,
    force: str | Sequence[str] = (),
    flow_rate: str | Sequence[str] = (),
    pressure_drop: str | Sequence[str] = (),
    wall_shear: str | Sequence[str] = (),
    vorticity: str | Sequence[str] = (),
    time: Any = None,
    run: int | None = None,
) -> "pd.DataFrame":
    """A row for each result: `quantity`, `of`, perhaps its place and time, `value`, `std`, `unit`.

    Args:
        model: a fitted flow, or its file.
        out: a CSV file to write the table to.
        force, wall_shear: names of holes or sides.
        flow_rate: sides, or lines such as "1, 0 to 1, 2".
        pressure_drop: two places or sides, such as "150, 200 mm to 250, 200 mm" or "left to right".
        vorticity: places, such as "0.5, 0.2".
        time: a time or a list of them. Without it, an unsteady flow gives its mean.
        run: for a model of several runs, which one, from 1.

    If nothing is asked for, it gives the force on each hole and the flow through each open side.
    """
    import pandas as pd

    check_table_path(out, model)
    flow = one_flow(model, run)
    names = Names(flow)
    asked = {
        "force": force,
        "flow_rate": flow_rate,
        "pressure_drop": pressure_drop,
        "wall_shear": wall_shear,
        "vorticity": vorticity,
    }
    if not any(asked.values()):
        asked = {"force": names.bodies, "flow_rate": names.openings}
    times = None if time is None else names.seconds(time)
    tables = []
    for kind, texts in asked.items():
        for text in [texts] if isinstance(texts, str) else texts:
            with about(f"--{kind.replace('_', '-')} {text!r}"):
                tables += [
                    pd.DataFrame(
                        {"quantity": name, "of": text, **rows, "unit": unit_of(flow, kind)}
                    )
                    for name, rows in _results(flow, kind, text, times)
                ]
    if not tables:
        raise InputError(
            "The case names no hole and no open side. Ask for a result, as in "
            '--pressure-drop "left to right" or --force top.'
        )
    table = pd.concat(tables, ignore_index=True)
    table = table[[c for c in ("quantity", "of", *"xyzt", "value", "std", "unit") if c in table]]
    if out is not None:
        write_table(table, out)
    return table


def one_flow(model: Flow | Family | PathLike, run: int | None) -> Flow:
    opened = model if isinstance(model, Flow | Family) else load(model)
    flows = opened.flows if isinstance(opened, Family) else (opened,)
    if (run is None and len(flows) > 1) or (run is not None and not 1 <= run <= len(flows)):
        raise InputError(f"The model has runs 1 to {len(flows)}. Choose one with --run.")
    return flows[(run or 1) - 1]


def _results(
    flow: Flow, kind: str, text: str, times: np.ndarray | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    if kind == "wall_shear":
        table = flow.wall_shear(text, times).rename(columns={"shear": "value", "shear_std": "std"})
        yield kind, {str(key): column for key, column in table.items() if "shear" not in str(key)}
        return
    ends = re.split(r"\s+to\s+", text.strip(), maxsplit=1, flags=re.I)
    if kind == "pressure_drop" and len(ends) == 1:
        raise InputError('needs two ends. Write them as "left to right" or "0, 1 to 2, 1".')
    if kind == "vorticity":
        Names(flow).spread(text)  # which refuses a place off the fluid
    estimate = getattr(flow, kind)(
        *(ends if kind in ("pressure_drop", "flow_rate") else [text]), t=times
    )
    values, spreads = np.reshape(estimate, (2, 1 if times is None else len(times), -1))
    for k in range(values.shape[1]):
        rows = {"value": values[:, k], "std": spreads[:, k]} | (
            {} if times is None else {"t": times}
        )
        yield f"{kind}_{'xyz'[k]}" if values.shape[1] > 1 else kind, rows
