"""From a ground, a catalogue and a budget to the layout that is proposed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowmend.errors import InputError, RunError
from flowmend.planning.catalogue import Catalogue, Kind
from flowmend.planning.ground import Ground, Tell
from flowmend.planning.search import ROUNDING, Search, cost_of, fields_of, kinds_of
from flowmend.planning.survival import Blow, Survival
from flowmend.planning.worth import Layout, Sensor

_RIVALS, _RIVALRY = 3, 4.0  # at most so many are rehearsed, within this factor of the best variance
_MIXED = 1.2  # a fit weighs mixed types well only if it is told of them, so they must win by this
_CHANCE = 1.3  # by which a few trials may misjudge one layout against another
_SHARES = np.array([0.85, 0.7, 0.5, 0.35, 0.25, 0.15, 0.1])  # of the cost, on the way down


class Option(NamedTuple):
    """A layout, and its mean square error."""

    sensors: list[Sensor]  # those to buy
    linear: float
    expected: float
    trials: list[float]  # of each trial fit


@dataclass(frozen=True)
class Proposal:
    ground: Ground
    catalogue: Catalogue
    budget: float
    chosen: Option
    alone: dict[Kind, Option]  # the whole budget on one type
    curves: dict[Kind | None, np.ndarray]  # (points, 2): cost and RMSE. None is the chosen layout.
    losses: int
    blows: tuple[Blow, Blow] | None  # the worst loss of that many, and of one more


def check_budget(catalogue: Catalogue, budget: float) -> None:
    """No money at all asks what the installed sensors are worth."""
    prices = catalogue.for_sale
    if budget == 0 and catalogue.installed:
        return
    if not prices:
        raise InputError(f"{catalogue.name}: no sensor has a cost. Give one, or a budget of 0.")
    cheapest = min(prices, key=prices.__getitem__)
    if not prices[cheapest] <= budget * ROUNDING:
        raise InputError(
            f"A budget of {budget:g} buys no sensor: the cheapest in {catalogue.name} is "
            f"{cheapest.name!r}, at {prices[cheapest]:.12g}. Give a --budget of that or more."
        )


def propose(
    ground: Ground, catalogue: Catalogue, budget: float, losses: int, tell: Tell, curves: bool
) -> Proposal:
    search, prices = Search(ground.room, ground.essential), catalogue.for_sale
    base = Layout(ground.parts, ground.installed, len(ground.installed))
    ground.room.hold(ground.installed)
    if budget and not any(len(ground.room.free(kind)) for kind in prices):
        raise InputError(
            f"{catalogue.name}: no place is left for a sensor. Forbid less, lower the spacing, "
            "or give other candidates."
        )
    tell(0.3, "Placing the sensors")
    free = search.contenders(base, prices, budget)
    layouts, blows = free or [base], None
    if losses:
        tell(0.5, f"Making sure that it survives the loss of {losses}")
        layouts = _surviving(ground, search, layouts, prices, budget, losses)

    tell(0.6, "Trying the layout")
    layouts = sorted(layouts, key=search.rank)
    unusable, least = search.rank(layouts[0])
    rivals = [each for each in layouts if search.rank(each) <= (unusable, _RIVALRY * least)]
    options = {layout: _rehearsed(ground, layout, bool(rivals[1:])) for layout in rivals[:_RIVALS]}
    best = min(options, key=lambda each: options[each].expected * _handicap(each.sensors))
    options[best] = _rehearsed(ground, best, False)
    if not np.isfinite(options[best].expected):
        raise RunError(
            "Trial fits from the planned sensors diverge, so no error can be promised. Raise the "
            "budget, or add a quieter sensor of velocity."
        )
    if best.movable and not losses and (taught := ground.taught(best.sensors)):
        tell(0.75, "Moving the sensors to suit the trial fits")
        moved = search.settled(Layout(taught, best.sensors, best.fixed))
        moved = Layout(ground.parts, moved.sensors, moved.fixed)
        options[moved] = _rehearsed(ground, moved, False)
        if options[moved].expected < _CHANCE * options[best].expected:
            free, best = [moved if each is best else each for each in free], moved
    ratio = options[best].expected / options[best].linear

    def option(layout: Layout) -> Option:
        unrehearsed = Option(layout.movable, layout.variance, ratio * layout.variance, [])
        return options.get(layout, unrehearsed)

    free = [e for e in free if search.rank(e)[0] <= unusable and np.isfinite(option(e).expected)]
    pure = {each.movable[0].kind: each for each in free if len(kinds_of(each.movable)) == 1}
    if losses:
        survival = _survival(ground, [best], losses, fields_of(best.sensors))
        blows = survival.worst(best.sensors, losses), survival.worst(best.sensors, losses + 1)
    drawn: dict[Kind | None, np.ndarray] = {}
    if curves and budget:
        tell(0.9, "Working out the error at other budgets")
        hasty = Search(ground.room, ground.essential, work=0)
        shown: dict[Kind | None, Layout] = {None: best}
        shown |= {kind: each for kind, each in pure.items() if each is not best}
        for kind, layout in shown.items():
            movable = Layout(ground.parts, layout.sensors, len(ground.installed))
            curve = _curve(hasty, movable, kinds_of(movable.movable), budget)
            drawn[kind] = curve * [1, np.sqrt(option(layout).expected / layout.variance)]
    alone = {kind: option(layout) for kind, layout in pure.items()}
    return Proposal(ground, catalogue, budget, option(best), alone, drawn, losses, blows)


def _handicap(sensors: Sequence[Sensor]) -> float:
    noises = {item for kind in kinds_of(sensors) for item in kind.noise.items()}
    return _MIXED if len(noises) > len(fields_of(sensors)) else 1.0


def _rehearsed(ground: Ground, layout: Layout, briefly: bool) -> Option:
    bought = layout.sensors[len(ground.installed) :]
    expected, trials = ground.rehearse(layout.sensors, layout.variance, briefly)
    return Option(bought, layout.variance, expected, trials)


def _curve(search: Search, layout: Layout, kinds: set[Kind], budget: float) -> np.ndarray:
    """Down from the layout by leaving sensors out, and up by adding more of its types."""
    points, less, more = {cost_of(layout.movable): layout.variance}, layout, layout
    for share in _SHARES:
        if (less := search.trimmed(less, share * budget)).movable:
            points[cost_of(less.movable)] = less.variance
    prices = {kind: kind.cost for kind in sorted(kinds, key=lambda k: k.name) if kind.cost}
    for share in (1.25, 1.5, 2.0) if prices else ():
        more = search.filled(more, prices, share * budget)
        points[cost_of(more.movable)] = more.variance
    return np.array([(cost, np.sqrt(variance)) for cost, variance in sorted(points.items())])


def _survival(ground: Ground, layouts: Sequence[Layout], losses: int, fields: set[str]) -> Survival:
    places = [sensor.place for layout in layouts for sensor in layout.sensors]
    return Survival(ground.watch(places), losses, fields)


def _surviving(
    ground: Ground,
    search: Search,
    layouts: list[Layout],
    prices: dict[Kind, float],
    budget: float,
    losses: int,
) -> list[Layout]:
    """Those that survive. If the best does not, also some that are built round a core that does."""
    watch = _survival(ground, layouts, losses, set()).watch
    sound = [e for e in layouts if Survival(watch, losses, fields_of(e.sensors)).holds(e.sensors)]
    best, given = min(layouts, key=search.rank), ground.installed
    if best in sound:
        return sound
    # Some fields bring a state of their own to watch, so a layout may do better without them.
    plain = {kind: price for kind, price in prices.items() if not watch.needs.keys() & kind.noise}
    choices = [prices, plain] if plain and plain != prices else [prices]
    wanted = bool(watch.needs.keys() & fields_of(best.sensors))
    watch, costs, unseen = ground.watch([sensor.place for sensor in given]), [], ""
    for choice in choices if wanted else choices[::-1]:
        fields = fields_of(given) | {field for kind in choice for field in kind.noise}
        core = Survival(watch, losses, fields).core(given, choice, ground.room)
        if isinstance(core, str):
            unseen = core
            continue
        costs.append(cost_of(core))
        if costs[-1] <= budget * ROUNDING:
            base = Layout(ground.parts, given + core, len(given + core))
            return sound + (search.contenders(base, choice, budget - costs[-1]) or [base])
    if sound:
        return sound
    demand = f"survives the loss of {losses} sensor{'s' * (losses > 1)}"
    if costs:
        raise InputError(
            f"A budget of {budget:g} buys no layout that {demand}. The least budget found that "
            f"does is {min(costs):.12g}. Give that as --budget, or lower --survive."
        )
    raise InputError(
        f"No budget was found that buys a layout which {demand}: too few of the allowed places "
        f"show {unseen}. Add a quieter or another type of sensor, allow more places, or lower "
        "--survive."
    )
