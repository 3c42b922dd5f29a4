"""One flow from the fits of all windows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise

import numpy as np

from flowmend.flow.form import Form
from flowmend.flow.loads import with_loads
from flowmend.flow.long.chain import Chain
from flowmend.flow.long.cutting import Window
from flowmend.flow.long.findings import pooled_findings, pooled_viscosity
from flowmend.flow.long.piece import Piece
from flowmend.flow.model import Flow
from flowmend.flow.network import Network
from flowmend.flow.problem import Problem
from flowmend.flow.reach import Reach
from flowmend.flow.rejects import REASONS, Rejects
from flowmend.flow.summary import summarise

_FARTHEST = 4  # standard deviations of its viscosity, over which a fit changes linearly


def joined(problem: Problem, windows: Sequence[Window], pieces: Sequence[Piece]) -> Flow:
    scales, summaries = problem.scales, [piece.facts["summary"] for piece in pieces]
    starts = scales.time(np.array([window.start for window in windows]))
    reaches = [Reach(**piece.facts["reach"]) for piece in pieces]
    spells = [start + np.array(r.spells) for start, r in zip(starts, reaches, strict=True)]
    reach = _reach(reaches, np.vstack(spells))
    viscosity, viscosity_std = pooled_viscosity(problem, pieces)
    silent = np.array([s["pressure"]["gauge"] != problem.gauge for s in summaries])
    chain = Chain(
        tuple(_network(piece, viscosity) for piece in pieces),
        starts,
        np.array([_join(*pair) for pair in pairwise(spells)]),
        silent * _spread_of_taps(problem) if silent.any() else np.zeros(len(pieces)),
    )
    rejects = _rejects(problem, windows, pieces)
    found = pooled_findings(problem, summaries, rejects, viscosity, viscosity_std)
    summary = summarise(problem, found)
    summary["windows"] = [
        {"start": window.start, "end": window.end}
        | {
            key: own[key]
            for key in ("viscosity", "noise", "held_out_error", "equations", "network")
        }
        for window, own in zip(windows, summaries, strict=True)
    ]
    summary["verdict"] += _lines(windows, [s["equations"]["hold"] for s in summaries], silent)
    flow = Flow(chain, scales, reach, problem.domain, problem.units, viscosity, summary, rejects)
    return with_loads(flow, problem.readings)


def _network(piece: Piece, viscosity: float) -> Network:
    """A window's network, moved to the viscosity that all share."""
    network = Network.from_tensors(piece.arrays, Form(**piece.facts["form"]))
    if "viscosity" not in piece.facts:
        return network
    own, std = piece.facts["viscosity"]
    change = np.clip(viscosity - own, -_FARTHEST * std, _FARTHEST * std)
    return replace(network, weights=network.weights + change * piece.arrays["by viscosity"])


def _join(earlier: np.ndarray, later: np.ndarray) -> list[float]:
    """Where both were read; or, if bad frames took all of that, the gap that they left."""
    return sorted([later[0, 0], earlier[-1, 1]])


def _spread_of_taps(problem: Problem) -> float:
    return float(np.nanstd(problem.columns["p"]) / problem.scales.unit("p"))


def _reach(reaches: Sequence[Reach], spells: np.ndarray) -> Reach:
    """The most cautious of all, over the times that any of them knows."""
    starts, ends = np.sort(spells, axis=0).T
    breaks = np.flatnonzero(starts[1:] > ends[:-1])
    names = reaches[0].across_space
    return Reach(
        min(reach.distance for reach in reaches),
        min(reach.duration for reach in reaches),
        {name: max(reach.across_space[name] for reach in reaches) for name in names},
        {name: max(reach.across_time[name] for reach in reaches) for name in names},
        np.column_stack([starts[np.r_[0, breaks + 1]], ends[np.r_[breaks, -1]]]).tolist(),
    )


def _rejects(problem: Problem, windows: Sequence[Window], pieces: Sequence[Piece]) -> Rejects:
    """A row in two windows has the verdict of the one in which it lies deeper."""
    cuts = [-np.inf, *((a.end + b.start) / 2 for a, b in pairwise(windows)), np.inf]
    rows, reasons = [], []
    for window, piece, (start, end) in zip(windows, pieces, pairwise(cuts), strict=True):
        aside = window.rows(problem)[piece.arrays["rows"]]
        own = (start <= problem.columns["t"][aside]) & (problem.columns["t"][aside] < end)
        rows.append(aside[own])
        reasons.append(piece.arrays["reasons"][own])
    every, why = np.concatenate(rows), np.array(REASONS)[np.concatenate(reasons)]
    kinds = "spurious vector", "spurious pressure", "bad frame"
    return Rejects.of(problem, *(every[why == kind] for kind in kinds))


def _lines(windows: Sequence[Window], hold: Sequence[bool], silent: np.ndarray) -> list[str]:
    def spans(chosen: np.ndarray) -> str:
        some = [f"{window.start:.6g} to {window.end:.6g}" for window in compress(windows, chosen)]
        return f"{len(some)} of them (t = {', '.join(some[:3])}{', …' if some[3:] else ''})"

    lines = [f"The recording is long, so it was fitted in {len(windows)} windows in time."]
    if any(hold) and not all(hold):
        lines.append(f"The equations fit badly in only {spans(np.logical_not(hold))}.")
    if silent.any():
        lines.append(f"No pressure was read in {spans(silent)}, where its level is a guess.")
    return lines
