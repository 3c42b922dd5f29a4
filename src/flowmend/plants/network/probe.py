"""A virtual sensor at any node or link of a guard's network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from flowmend.errors import InputError, RunError
from flowmend.guarding import State
from flowmend.plants.network.inp import Place
from flowmend.plants.network.plant import NetworkPlant


@dataclass(frozen=True, eq=False)
class NetworkProbe:
    plant: NetworkPlant

    def at(self, state: State, place: str) -> dict[str, dict[str, Any]]:
        """The pressure at a node, the level in a tank or the flow in a link, in the model's units.
        A node and a link may share an id, and then both are given."""
        model, belief = self.plant.model, state.accounts[0].belief
        (_, quick, *_, slow), memo, places = model.parts, belief.memo, self._places(place)
        hydraulics, tide = (
            model.hydraulics,
            model.tide(self.plant.local(state.time), memo["habits"]),
        )
        point = model.point(belief.mean, tide)
        snapshot = hydraulics.seen_at(places).snapshot(point, memo["commands"], memo["brims"])
        if snapshot.unsure[: len(places)].any():
            raise RunError(f"The model has no solution at {place!r} now. It may be cut off.")

        slopes = np.hstack([snapshot.slopes, snapshot.slopes[:, quick] * tide.sizes])
        slopes[:, quick] = slopes[:, slow]
        pumps, losses = hydraulics.pumps.links, np.abs(snapshot.losses) * hydraulics.pipes
        errors = (
            snapshot.demands**2 @ snapshot.by_node**2,
            losses**2 @ snapshot.by_link**2,
            snapshot.losses[pumps] ** 2 @ snapshot.by_link[pumps] ** 2,
        )
        variances = ((slopes @ belief.covariance) * slopes).sum(axis=1)
        variances += model.tuning.variances[model.kinds["shared"]][:3] @ errors

        found = {}
        for (measures, _), value, variance in zip(
            places, snapshot.at(point), variances, strict=False
        ):
            # The sensors of this kind needed corrections, and a new one would need as much.
            bends = model.tuning.bends[model.tags.measures == measures]
            size = {"flow": 0.03 * value, "pressure": 1.0}.get(measures, 0.0)
            std = np.sqrt(variance + size**2 * (bends**2).sum() / max(len(bends), 1))
            unit = hydraulics.network.units[measures]
            factor = (1e-3 if measures == "flow" else 1) / unit.factor
            found[measures] = {"value": value * factor, "std": std * factor, "unit": unit.symbol}
        return found

    def _places(self, name: str) -> list[Place]:
        network, name, places = self.plant.model.hydraulics.network, name.strip(), list[Place]()
        if name in network.nodes:
            node = network.nodes.index(name)
            places.append(("level" if network.node_kinds[node] == "tank" else "pressure", node))
        if name in network.links:
            places.append(("flow", network.links.index(name)))
        if not places:
            raise InputError(
                f"The network has no {name!r:.60}. Give the id of a node or a link, such as "
                f"{network.nodes[0]!r}."
            )
        return places
