"""The ways in which a network may really change with no command behind it, and their odds."""

import numpy as np

from flowmend.guarding.plant import Upset
from flowmend.plants.network.model import Model

_UNDOING, _SURGING = -4.0, -5.0  # costs: these are likelier than one thing going wrong
FASTEST = 0.15  # by which a pump may be faster than its curve
_COINCIDENCE = 30.0  # a leak can explain almost anything, and seldom starts just while sensors lie


def upsets_of(model: Model) -> tuple[Upset, ...]:
    """Each pump's speed by a tenth, which those beside it may share; at each site a leak of a
    tenth of what is used or metered there; and a surge of each zone's demand, which is normal."""
    hydraulics, tags, (_, quick, speeds, leaks, slow) = model.hydraulics, model.tags, model.parts
    network, eye, districts = hydraulics.network, np.eye(slow.stop), hydraulics.zones.districts
    upsets, sides = [], districts[network.ends[hydraulics.pumps.links]]
    for pump, link in enumerate(hydraulics.pumps.links):
        beside = (sides == sides[pump]).all(axis=1) & (np.arange(len(sides)) != pump)
        jumps = np.c_[eye[:, speeds][:, pump], eye[:, speeds][:, beside]]
        upsets.append(Upset(f"speed of {network.links[link]}", 0.1 * jumps))
    uses, meters = (
        np.bincount(districts, np.abs(hydraulics.loads).sum(axis=1)),
        tags.measures == "flow",
    )
    flows, ends = np.abs(model.tuning.centres / tags.factors)[meters], network.ends[tags.at[meters]]
    for site, node in enumerate(hydraulics.leaks):
        others = np.flatnonzero(districts[hydraulics.leaks] == districts[node])
        jumps = np.c_[eye[:, leaks][:, site], 0.3 * eye[:, leaks][:, others]]
        size = 0.1 * max(
            uses[districts[node]], 0.02 * uses.sum(), *flows[(ends == node).any(axis=1)]
        )
        upsets.append(Upset(f"leakage near {network.nodes[node]}", size * jumps))
    zones = range(quick.start, quick.start + hydraulics.loads.shape[1])
    return (*upsets, *(Upset("demand", 0.2 * eye[:, [zone]]) for zone in zones))


def odds_of(model: Model, upset: Upset, size: float, mean: np.ndarray, lying: np.ndarray) -> float:
    """The cost of an upset of so many jumps. Pumps slow down more often than they speed up, and
    water leaks out, not in. Sensors are `lying` in those districts."""
    state, (*_, speeds, leaks, _) = upset.jumps[:, 0].argmax(), model.parts
    if state < speeds.start:
        return _SURGING + size**2 / 30
    is_leak, before = state >= leaks.start, mean[state] - 1
    if is_leak:
        districts = model.hydraulics.zones.districts[model.hydraulics.leaks]
        before = mean[leaks] @ (districts == districts[state - leaks.start])
    before /= upset.jumps[state, 0]
    after = before + size
    if abs(after) < abs(before) / 2:
        return _UNDOING
    if not is_leak and after > 10 * FASTEST:
        return np.inf
    is_odd = after < min(before, 0) if is_leak else after > max(before, 0)
    cost = min(size**4, after**4) / 4 + 2 if is_odd else 2 * np.log1p((size / 3) ** 2)
    return cost + (_COINCIDENCE * (districts[state - leaks.start] in lying) if is_leak else 0)
