"""What is really amiss in a network, in words: pumps, leaks, and a model that no longer fits."""

from dataclasses import replace

import numpy as np

from flowmend.guarding.plant import Belief
from flowmend.guarding.switching import Condition, Scene
from flowmend.plants.network.model import HOUR, Model
from flowmend.plants.network.rules import CLOSED
from flowmend.plants.network.witnesses import Witnesses
from flowmend.plants.network.zones import DAY

OFF_SPEED = 0.03  # the least departure of a pump's speed that is reported
_NOTICE = HOUR  # for which a leak's event stays open. The estimate keeps the leak.
_STALE, _REMINDER = 3 * DAY, 7 * DAY


def troubles(
    model: Model,
    witnesses: Witnesses,
    belief: Belief,
    scene: Scene,
    upsets: list[int],
    wrong: np.ndarray,
) -> tuple[Belief, tuple[Condition, ...]]:
    """The conditions that hold now, and the belief with what it takes to follow them."""
    hydraulics, memo, (*_, speeds, leaks, _) = model.hydraulics, belief.memo, model.parts
    network, found = hydraulics.network, []
    stds = np.sqrt(np.abs(belief.covariance.diagonal()))

    def note(key: str, sensors: np.ndarray, kind: str, evidence: str) -> None:
        sound = tuple(np.flatnonzero(sensors & ~wrong).tolist())
        found.append(Condition(key, scene.time, sound, kind, "process", evidence))

    for switch in np.flatnonzero(memo["ruled"] != memo["commands"]).tolist():
        link = hydraulics.rules.switches[switch]
        note(
            f"rule {link}",
            witnesses.links[switch] | witnesses.tanks[witnesses.watched[switch]].any(axis=0),
            "control",
            _disobedience(model, witnesses, belief, switch),
        )
    departures = belief.mean[speeds] - 1
    usual = np.maximum(4 * np.hypot(model.tuning.speeds, stds[speeds]), OFF_SPEED)
    for pump in np.flatnonzero(np.abs(departures) > usual):
        note(
            f"speed {pump}",
            witnesses.links[pump],
            "speed",
            f"Pump {network.links[hydraulics.pumps.links[pump]]} works as if at "
            f"{1 + departures[pump]:.0%} ± {stds[speeds][pump]:.1%} of its speed. The sound "
            "sensors agree on that, as its curve requires.",
        )

    districts, flows = hydraulics.zones.districts[hydraulics.leaks], belief.mean[leaks]
    leaked = memo["leaked"].copy()
    for site in (
        upset - len(departures) for upset in upsets if 0 <= upset - len(departures) < len(flows)
    ):
        leaked[districts == districts[site]] = -1e300
        leaked[site] = scene.time
    for site in np.flatnonzero(scene.time - leaked < _NOTICE).tolist():
        inside, unit = districts == districts[site], network.units["flow"]
        total, node = flows[inside].sum(), network.nodes[hydraulics.leaks[site]]
        std = np.sqrt(abs(inside @ belief.covariance[leaks, leaks] @ inside))
        size = f"{abs(total) / 1e3 / unit.factor:.3g} ± {std / 1e3 / unit.factor:.2g} {unit.symbol}"
        snapshot = hydraulics.snapshot(memo["anchor"], memo["commands"], memo["brims"])
        slopes = snapshot.slopes[:, leaks.start + site]
        rises = slopes[hydraulics.inflows] * HOUR / hydraulics.areas(belief.mean[model.parts[0]])
        felt = np.abs(slopes[: len(wrong)] + rises @ witnesses.tanks) * model.tags.factors
        felt /= np.sqrt(model.noise + (0.01 * model.tuning.centres) ** 2)
        if abs(total) > 2 * std:
            note(
                f"leak {districts[site]}",
                felt >= max(0.2 * felt.max(), 1e-9),
                "leak" if total > 0 else "demand",
                f"{size} {'more' if total > 0 else 'less'} than usual leaves the network near "
                f"{node}{', as by a leak or a hydrant' * int(total > 0)}. "
                "The sound sensors agree, but if only one shows it, that one may be off.",
            )

    # A lie ends, or is mended. A misfit of pressures and flows for days on end is the model's.
    misfit = wrong & np.isin(model.tags.measures, ["pressure", "flow"])
    strain, remind = memo["strain"]
    misfit |= wrong & (strain > 0)  # which may go on to draw a level astray
    is_ill = bool(misfit.any() or found)
    strain = min(max(strain + scene.span * (1 if is_ill else -1), 0), 2 * _STALE)
    if is_ill and strain > _STALE and (not remind or scene.time >= remind):
        sensors = {*np.flatnonzero(misfit).tolist(), *(s for c in found for s in c.sensors)}
        evidence = (
            f"The calibration has gone stale: for {strain / DAY:.0f} days the network has not "
            "behaved as in its history, as after a valve was closed for good. Check these sensors, "
            "bring the model up to date, and calibrate on a history from after the change."
        )
        stale = "stale", scene.time - strain, tuple(sorted(sensors)), "stale"
        found.append(Condition(*stale, "undetermined", evidence))
        remind = scene.time + _REMINDER
    if strain >= 2 * _STALE:  # how the links stand is then the new normal
        homes = np.where(np.isnan(memo["homes"]), np.nan, memo["commands"])
        memo = memo | {"ruled": memo["commands"], "homes": homes}
    memo = memo | {"leaked": leaked, "strain": np.array([strain, remind])}
    return replace(belief, memo=memo), tuple(found)


def _disobedience(model: Model, witnesses: Witnesses, belief: Belief, switch: int) -> str:
    hydraulics, network = model.hydraulics, model.hydraulics.network
    link, command = hydraulics.rules.switches[switch], belief.memo["commands"][switch]
    states = ("stopped", "running") if network.link_kinds[link] == "pump" else ("closed", "open")
    what = f"{network.link_kinds[link].capitalize()} {network.links[link]}"
    what += f" is {states[int(command != CLOSED)]}"
    if not any(trigger.switch == switch for trigger in hydraulics.rules.triggers):
        return f"{what}, though it has no rule and never switched in the history."
    unit, names = network.units["level"], [network.nodes[tank] for tank in hydraulics.tanks]
    levels = " and ".join(
        f"{names[tank]} at {belief.mean[tank] / unit.factor:.3g} {unit.symbol}"
        for tank in witnesses.watched[switch]
    )
    return (
        f"{what} against its rules{f', with {levels}' * bool(levels)}. It really is: look at its "
        "controller, and at the level which that is given."
    )
