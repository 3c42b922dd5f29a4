"""The course of a fit: readings alone, then the equations, growing the network while it helps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flowmend.flow import growth
from flowmend.flow.edges import Edges
from flowmend.flow.observations import Observations
from flowmend.flow.shortfall import left_out, take_in_held_out, unbalanced
from flowmend.flow.smoothing import smoothed
from flowmend.flow.state import Setting, State, layer_on
from flowmend.flow.timeline import Modes, Timeline
from flowmend.flow.unknowns import LARGEST_WHOLE
from flowmend.flow.worth import Worth
from flowmend.solve.device import Device

Progress = Callable[[float, str], None]  # the share done, and what is under way
_MOST_HELD_OUT = 1000  # places
_INTRICATE = 0.015  # an imbalance that earns a flow a larger network
_UNRESOLVED = 0.06  # one for which an unsteady fit gives up being solved directly
_HOPELESS = 0.35  # one at which the equations cannot correct the modes in time
_MOST_REVISED = 1100  # unknowns up to which the prior is revised twice a step
_MOST_COUPLED = 1500  # unknowns up to which an unsteady fit grows for the equations' sake


@dataclass(frozen=True)
class Effort:
    units: int  # the most in space
    modes: int  # the most in time
    rounds: int  # the most of growth for the equations' sake
    steps: int  # the most Gauss–Newton steps before that growth; half as many after each round
    tolerance: float  # the error, as a share of the speed, that is not worth removing
    across: int = 8  # cells, in the first lattice


EFFORTS = {
    "quick": Effort(units=450, modes=16, rounds=0, steps=6, tolerance=1e-2, across=7),
    "normal": Effort(units=1000, modes=24, rounds=7, steps=10, tolerance=7e-4),
    "thorough": Effort(units=2200, modes=40, rounds=8, steps=20, tolerance=1e-4),
}


@dataclass(frozen=True)
class Trained:
    state: State
    held_out: dict[str, tuple[float, float]]  # each column's sum of squared errors, and count
    shortfall: float  # the factor by which the solver's variance of the velocity is too small
    overruled: bool  # whether the equations were met at a heavy cost to the readings
    learned_modes: bool


def train(
    worth: Worth,
    edges: Edges,
    viscosity: float | None,
    effort: Effort,
    random: np.random.Generator,
    device: Device,
    progress: Progress,
) -> Trained:
    """Fit all but some places, score the fit on those, and then take them in."""
    observations = worth.observations()
    used = _all_but_some(observations, random)

    def setting_of(observations: Observations, modes: Modes) -> Setting:
        shared = viscosity, used, device, worth.review, effort.across, modes.learned > 0
        return Setting(observations, edges, modes.timeline, modes.amplitudes, *shared)

    modes = Modes(Timeline.steady(), np.ones(1))
    if not observations.steady:
        progress(0.02, "Finding how the flow changes in time")
        observations, modes = _modes_of_the_sound(worth, edges, effort, setting_of)
    setting = setting_of(observations, modes)

    progress(0.05, "Fitting the readings")
    for _ in range(3):  # a prior that was tuned to spurious readings is slow to recover
        upheavals = worth.upheavals
        state = smoothed(setting, effort.units, effort.tolerance)
        if worth.upheavals == upheavals:
            break
    progress(0.3, "Imposing the equations")
    state.couple()
    _converge(state, effort.steps + 1, effort.tolerance)
    _review(state, worth, effort, grown=not effort.rounds)
    if effort.rounds:
        _refine(state, effort, progress)
        _review(state, worth, effort, grown=True)

    progress(0.9, "Checking against held-out readings")
    held_out: dict[str, tuple[float, float]] = {}
    for name, misfit in state.misfits.items():
        mean = misfit.errors(state.weights) @ ~used / (misfit.moments.samples @ ~used or 1)
        mean, count = worth.unweighted(name, mean, ~used)
        held_out[name] = mean * count, count
    found, expected = state.sacrifice
    spare = sum(m.moments.samples @ used for m in state.misfits.values()) - expected / 2
    overruled = spare > 100 and found > 2 * expected + 0.3 * spare and state.variances.max() > 1e-4
    shortfall = max(take_in_held_out(state), left_out(state, modes, worth.most_noise))
    if state.unknowns.modes == 1 and state.setting.edges.boundaries:
        shortfall = max(shortfall, unbalanced(state))
    for _ in range(effort.steps):
        if state.improve(0) < 0.03:  # a step's own error is about its square
            break
    return Trained(state, held_out, shortfall, bool(overruled), modes.learned > 0)


def _modes_of_the_sound(
    worth: Worth, edges: Edges, effort: Effort, setting_of: Callable[[Observations, Modes], Setting]
) -> tuple[Observations, Modes]:
    """Spurious readings drown the weaker modes, so a coarse fit weeds them out in between."""
    from flowmend.flow.modes import learn_modes  # which imports SciPy

    aspect = edges.usual_aspect
    layer = layer_on(edges.first_lattice(aspect).finer(effort.units // 2), edges)
    for last in (False, False, True):
        worth.judge_frames()
        observations, upheavals = worth.observations(), worth.upheavals
        modes = learn_modes(observations, layer, effort.modes, effort.tolerance)
        if last:
            break
        State(setting_of(observations, modes), aspect).smooth(1)
        if worth.upheavals == upheavals:
            break
    return worth.observations(), modes


def _review(state: State, worth: Worth, effort: Effort, grown: bool) -> None:
    """Judge the readings again, now that the equations have a say."""
    for _ in range(3):
        upheavals = worth.upheavals
        if not worth.review(state, grown):
            return
        slight = worth.upheavals == upheavals
        _converge(state, 1 if slight else effort.steps // 2, effort.tolerance)
        if slight:
            return


def _all_but_some(observations: Observations, random: np.random.Generator) -> np.ndarray:
    """Hold out a tenth of the places that have velocity. Pressure taps are too few to spare."""
    spare = observations.velocity_counts(axis=1) > 0
    if taps := observations.columns.get("p"):
        tapped = taps.counts.sum(axis=1) > 0
        spare &= ~tapped | (tapped.sum() > 20)
    count = min(round(spare.sum() / 10) or int(spare.sum() > 1), _MOST_HELD_OUT)
    return ~np.isin(
        np.arange(len(spare)), random.choice(np.flatnonzero(spare), count, replace=False)
    )


def _converge(state: State, steps: int, tolerance: float) -> None:
    """Step until the flow, the viscosity and the weight of the equations have all settled."""
    for step in range(steps):
        before = state.viscosity, np.median(state.trust.firmness)
        if step > 1 or (step and state.retimings):
            _retime(state)
        # Each revision costs about as much as a step when there are many units, or modes in time.
        cheap = state.unknowns.modes == 1 and len(state.unknowns) < _MOST_REVISED
        size = state.improve(2 if cheap else int(state.unknowns.whole))
        state.revise_trust()
        moved = abs(np.log(state.viscosity / before[0]))
        settled = step and (moved < 0.02 or moved < state.viscosity_doubt / 2)
        if (
            settled
            and np.median(state.trust.firmness) < 3 * before[1]
            and _slight(size, state, tolerance)
        ):
            return


def _retime(state: State) -> None:
    setting = state.setting
    # A direct solution must sum scattered readings anew for each pair of modes.
    dear = state.unknowns.whole and setting.observations.scattered
    if setting.learned and state.retimings < (2 if dear else 4) and state.imbalance < _HOPELESS:
        from flowmend.flow.retiming import retime  # which imports SciPy

        retime(state)


def _slight(change: float, state: State, tolerance: float) -> bool:
    """Whether a change in velocity is lost in the error bars."""
    return change < max(2 * tolerance, 0.4 * state.error)


def _noise(state: State, effort: Effort) -> float:
    """The error that no growth is to remove."""
    return max(state.error, effort.tolerance)


def _most_units(state: State, effort: Effort) -> int:
    unknowns, imbalance = state.unknowns, state.imbalance
    intricate = imbalance > _INTRICATE
    if unknowns.modes == 1:
        # Known boundaries leave noise so little say that a smaller imbalance is the larger error.
        decided = state.setting.edges.boundaries and imbalance > _noise(state, effort)
        larger = (intricate or decided) and len(state.layer.heads) == 2
        return int(effort.units * (1.8 if larger else 1))
    # A direct solution tunes the prior and has exact error bars. In a plane that is worth more than
    # units, but in 3D it holds too few.
    if unknowns.whole and imbalance < (_UNRESOLVED if state.layer.curl else _INTRICATE):
        most = LARGEST_WHOLE - 100 if intricate else _MOST_COUPLED
        return min(effort.units, most // (unknowns.modes * len(unknowns.heads)))
    return effort.units


def _refine(state: State, effort: Effort, progress: Progress) -> None:
    steady = state.unknowns.modes == 1
    for done in range(effort.rounds):
        # A small network can meet the equations and yet be too stiff to show what edges might do.
        enough = 0.1 * _noise(state, effort) * max(1 - state.creep, 0.1)
        if (done > 1 or not steady) and state.imbalance < enough:
            return
        before, viscosity = state.weights, state.viscosity
        misses = [growth.unexplained(state), growth.unbalanced(state)]
        lattice = growth.finer(state, misses, _most_units(state, effort))
        if lattice is state.lattice:
            return
        progress(0.45 + 0.45 * done / effort.rounds, f"Refining to {len(lattice)} cells")
        state.grow(lattice)
        _converge(state, effort.steps // 2, effort.tolerance)
        change = state.weights.copy()
        change[..., : before.shape[-1]] -= before
        creeping = abs(state.viscosity / viscosity - 1) * state.creep > 0.1
        slight = _slight(state.terms.speed(change), state, effort.tolerance)
        if (done or not steady) and slight and not creeping:
            return
