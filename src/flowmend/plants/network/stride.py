"""Fill and drain the tanks through one step, leg by leg between the moments that links switch."""

from typing import NamedTuple

import numpy as np

from flowmend.plants.network.hydraulics import Hydraulics, Snapshot
from flowmend.plants.network.rules import SURE, Urge

# When a controller acts: as its level is crossed, or at the next sample, or just after that.
AT_ONCE, AT_SAMPLE, AFTER_SAMPLE = range(3)
_ANYWHEN = 12**-0.5  # the deviation of a moment that may be anywhere in a span of one
_NEAR = 4.5  # deviations within which a rule is taken to be the cause of a switch
_SAME = 0.02  # of a step, within which two switches are at one moment
_STEEPEST = 20.0  # a tank that creeps up to its mark has no moment to linearise about
_FULL = 1e-4


class Start(NamedTuple):
    point: np.ndarray  # with the levels at the start, and the rest as over the step
    anchor: np.ndarray  # the point of the last snapshot
    commands: np.ndarray
    ruled: np.ndarray  # the commands as the rules would have them
    brims: np.ndarray
    stds: list[float]  # of the places that rules test
    obeys: np.ndarray
    clock: float
    span: float
    timing: int
    lag: float  # by which a controller that acts at once is late


class Part(NamedTuple):
    """One leg, as calibration needs it."""

    snapshot: Snapshot
    gain: np.ndarray  # (tanks, tanks) the rise for a unit of inflow
    rise: np.ndarray
    carry: np.ndarray  # (tanks, tanks) the slopes of the levels at its end by those at its start
    jump: np.ndarray | None = None  # and the same across the switch that ends it
    late: np.ndarray | float = 0.0  # what a second's delay of that switch adds to the levels


class Stride(NamedTuple):
    levels: np.ndarray  # at the end
    reach: np.ndarray  # (tanks, point) their slopes by the start's point
    commands: np.ndarray
    brims: np.ndarray
    excess: np.ndarray  # (tanks,) by which each would have passed its nearer brim
    urges: dict[int, Urge]  # the strongest that each link had, up to its switch
    jolts: list[np.ndarray]  # what the doubt about the moment of each switch does to the levels
    kicks: np.ndarray  # (2, tanks) what the levels did to the rates, and what the switches did
    legs: list[Part]
    anchor: np.ndarray  # the point of the last snapshot
    calm: float  # the time since the last switch, if that was in this step


def rates_of(
    hydraulics: Hydraulics, snapshot: Snapshot, point: np.ndarray, span: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean rise of each tank in a second, and (tanks, tanks) the same for a unit of inflow.

    It follows EPANET's own steps, but it is implicit enough to be stable.
    """
    tanks = len(hydraulics.tanks)
    areas, slopes = hydraulics.areas(point[:tanks]), snapshot.slopes[hydraulics.inflows]
    coupling = slopes[:, :tanks] * (span / areas)[:, None]
    lateness = max(1 - hydraulics.step / max(span, 1e-9), 0) / 2
    lateness = np.maximum(lateness, 1 - 1 / np.maximum(np.abs(coupling.diagonal()), 1))
    gain = np.linalg.inv(np.eye(tanks) - coupling * lateness) / areas
    return gain @ (snapshot.values[hydraulics.inflows] + slopes @ (point - snapshot.point)), gain


def urges_of(
    hydraulics: Hydraulics, start: Start, snapshot: Snapshot, point: np.ndarray, rise: np.ndarray
) -> dict[int, Urge]:
    """Those of the links that obey their rules, while the tanks `rise` from this point."""
    values, change = snapshot.at(point), snapshot.slopes[:, : len(rise)] @ rise
    if start.timing != AT_SAMPLE:
        late = 1 if start.timing == AFTER_SAMPLE else start.lag / max(start.span, 1.0)
        values = values - late * change
    urges = hydraulics.rules.urges(
        start.ruled.tolist(),
        values.tolist(),
        (values + change).tolist(),
        start.stds,
        start.clock,
        start.span,
    )
    return {switch: urge for switch, urge in urges.items() if start.obeys[switch]}


def stride(
    hydraulics: Hydraulics,
    start: Start,
    forced: dict[int, float],
    brimming: dict[int, float],
    detours: dict[int, float],
) -> Stride:
    """Links end as they are `forced`, and tanks as `brimming` has them, or else by themselves.
    Links with `detours` take those commands first, and then switch back."""
    detours, outward = dict(detours), dict[int, float]()
    tanks, (low, high) = len(hydraulics.tanks), hydraulics.limits
    point, commands, brims = start.point.copy(), start.commands.copy(), start.brims.copy()
    levels, reach = point[:tanks], np.eye(len(point))
    anchor, calm = start.anchor, np.inf
    snapshot = hydraulics.snapshot(anchor, commands, brims)
    rates, gain = rates_of(hydraulics, snapshot, point, start.span)
    left, done, urges, jolts, legs = start.span, set[int](), dict[int, Urge](), [], []
    kicks, excess = np.zeros((2, tanks)), np.full(tanks, -np.inf)
    while True:
        held = brims * rates > 0
        rates, gain = rates * ~held, gain * ~held[:, None]
        rest = start._replace(clock=start.clock + start.span - left, span=left)
        now = urges_of(hydraulics, rest, snapshot, point, rates * left)
        plans = _plans(start, commands, forced | detours, now, done)
        ends, sides = levels + rates * left, np.sign(rates)
        over = np.where(rates > 0, ends - high, low - ends)
        filled = {
            tank: max(1 - over[tank] / abs(rates[tank] * left), 0)
            for tank in np.flatnonzero((over > 0) & (rates * left != 0)).tolist()
            if brimming.get(tank, 1) and not brims[tank]
        }
        share = min([1.0, *(plan.share for plan in plans.values()), *filled.values()])
        last, due = share > 1 - _SAME, share + _SAME * start.span / max(left, 1e-9)
        share = 1.0 if last else share
        plans = {switch: plan for switch, plan in plans.items() if plan.share <= due}
        for switch, urge in now.items():
            # A link that stays is judged up to here only, since the rates are about to change.
            urge = urge if last or switch in plans or urge.share <= due else Urge()
            if switch not in done and urge.margin >= urges.get(switch, Urge()).margin:
                urges[switch] = urge
        taken = share * left
        moved = taken * gain @ snapshot.slopes[hydraulics.inflows]
        reach[:tanks] += moved @ reach
        levels += rates * taken
        kicks[0] += np.abs(moved[:, :tanks] @ rates * taken) + 0.1 * np.abs(rates * taken)
        legs.append(Part(snapshot, gain * taken, rates * taken, moved[:, :tanks] + np.eye(tanks)))
        for switch, plan in plans.items():
            commands[switch] = plan.command
        done, calm = done | (plans.keys() - detours), left - taken if plans else calm
        for switch in plans.keys() & detours:
            forced, ruled = forced | {switch: start.commands[switch]}, start.ruled.copy()
            ruled[switch], outward[switch] = detours.pop(switch), urges.pop(switch, Urge()).margin
            start = start._replace(ruled=ruled)
        brims *= np.maximum(levels - high, low - levels) > -_FULL
        causes = [tank for tank, moment in filled.items() if moment <= due]
        for tank in causes:
            brims[tank], excess[tank] = sides[tank], over[tank]
        if last and not any(plan.blur for plan in plans.values()):
            break
        before, whole, left = rates, left, left * (1 - share)
        anchor = point.copy()
        snapshot = hydraulics.snapshot(anchor, commands, brims)
        rates, gain = rates_of(hydraulics, snapshot, point, left)
        change = before - np.where(brims * rates > 0, 0, rates)
        blur = max((plan.blur for plan in plans.values()), default=0.0)
        places = [hydraulics.places[p.premise.subject] for p in plans.values() if p.premise]
        causes += [int(hydraulics.tanks.searchsorted(at)) for what, at in places if what == "level"]
        if causes and 0 < share < 1:
            # A tank that is higher than was thought gets to its mark sooner.
            sooner = np.eye(tanks)
            sooner[:, causes[0]] -= np.clip(change / before[causes[0]], -_STEEPEST, _STEEPEST)
            reach[:tanks] = sooner @ reach[:tanks]
            legs[-1] = legs[-1]._replace(jump=sooner)
            blur /= 2
        if plans:
            jolts.append(change * (blur * whole))
            legs[-1] = legs[-1]._replace(late=change * bool(places))
        kicks[1] += np.abs(change) * start.span
        if last:
            break
    levels[:] = np.where(brims, np.where(brims > 0, high, low), levels)
    excess = np.maximum(excess, np.maximum(levels - high, low - levels))
    for switch in outward.keys() & urges:
        urges[switch] = urges[switch]._replace(margin=min(urges[switch].margin, outward[switch]))
    for tank, side in brimming.items():
        brims[tank], levels[tank] = side, min(max(levels[tank], low[tank]), high[tank])
    return Stride(
        levels, reach[:tanks], commands, brims, excess, urges, jolts, kicks, legs, anchor, calm
    )


def _plans(
    start: Start,
    commands: np.ndarray,
    forced: dict[int, float],
    urges: dict[int, Urge],
    done: set[int],
) -> dict[int, Urge]:
    """The switches still to come. A plan keeps its premise only if that sets its moment."""
    # Links that go by one and the same mark switch together.
    fired = {
        u.premise: forced[s] == u.command
        for s, u in urges.items()
        if s in forced and u.margin > -_NEAR
    }
    wanted = {s: u.command for s, u in urges.items() if fired.get(u.premise, u.margin > 0)} | forced
    plans = {}
    for switch, command in wanted.items():
        if switch in done or command == commands[switch]:
            continue
        urge = urges.get(switch, Urge())
        is_ruled = urge.command == command and urge.margin > -_NEAR
        if is_ruled and urge.premise and urge.premise.subject < 0:
            plans[switch] = urge._replace(premise=None)
        elif start.timing != AT_ONCE and (is_ruled or switch in urges):
            plans[switch] = Urge(SURE, command, float(start.timing == AT_SAMPLE))
        elif is_ruled and urge.blur < 1.2 * _ANYWHEN:
            plans[switch] = urge
        else:  # a link that nobody sees may even have switched in another step
            blur = (
                _ANYWHEN
                if switch in forced or urge.premise in fired
                else min(max(urge.blur, _ANYWHEN), 1)
            )
            plans[switch] = Urge(SURE, command, 0.5, blur)
    return plans
