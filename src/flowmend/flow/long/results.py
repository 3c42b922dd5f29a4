"""Derived results of a chain: each window's own, blended as the fields are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.flow.long.chain import Chain

if TYPE_CHECKING:
    from flowmend.flow.model import Flow


def by_window(
    flow: "Flow", times: np.ndarray, mean: bool, of: Callable[["Flow", np.ndarray], Any]
) -> Sequence[np.ndarray]:
    """`of` gives arrays whose second axis runs over its times, or with `mean` stands for all."""
    chain, totals = flow.network, list[np.ndarray]()
    assert isinstance(chain, Chain)
    for number, rows, share in chain.shares(times):
        if mean and not len(rows := rows[(share > 0.5) | ((share == 0.5) & (number % 2 == 0))]):
            continue  # a mean takes each time from the window that has the most say
        parts = of(
            replace(flow, network=chain.networks[number]), times[rows] - chain.starts[number]
        )
        count = 1 if mean else len(times)
        totals = totals or [np.zeros((len(part), count, *part.shape[2:])) for part in parts]
        for total, part in zip(totals, parts, strict=True):
            if mean:
                total += part * len(rows) / len(times)
            else:
                total[:, rows] += part * share.reshape(-1, *[1] * (part.ndim - 2))
    return totals


def middle_window(flow: "Flow") -> "Flow":
    """The stretch of a long flow that one fit can hold, for those who rehearse such a fit."""
    chain, scales = flow.network, flow.scales
    assert isinstance(chain, Chain)
    number = len(chain.networks) // 2
    span, whole = chain.networks[number].timeline.span, flow.reach.spells[-1][1]
    return replace(
        flow,
        network=chain.networks[number],
        scales=replace(scales, start=flow.summary["windows"][number]["start"]),
        reach=replace(flow.reach, spells=[[0.0, span]]),
        summary=flow.summary | {"times": round(flow.summary["times"] * span / whole)},
    )
