"""The networks of overlapping windows as one, which passes smoothly from each to the next."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from flowmend.flow import equations
from flowmend.flow.form import Form
from flowmend.flow.network import Network

_PREFIX = "window "
Values = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Chain:
    """The shares sum to one, and have two continuous derivatives. Everything is dimensionless."""

    networks: tuple[Network, ...]
    starts: np.ndarray  # the time from which each network counts its own
    joins: np.ndarray  # (networks - 1, 2): between these times one gives way to the next
    adrift: np.ndarray  # the doubt in each one's level of pressure, where its taps were silent

    @cached_property
    def form(self) -> Form:
        return replace(self.networks[0].form, leaky=any(n.form.leaky for n in self.networks))

    def tensors(self) -> dict[str, np.ndarray]:
        leaky = np.array([network.form.leaky for network in self.networks])
        return {
            "starts": self.starts,
            "joins": self.joins,
            "adrift": self.adrift,
            "leaky": leaky,
        } | {
            f"{_PREFIX}{number}/{name}": tensor
            for number, network in enumerate(self.networks)
            for name, tensor in network.tensors().items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], form: Form) -> "Chain":
        networks = []
        for number, leaky in enumerate(tensors["leaky"]):
            prefix = f"{_PREFIX}{number}/"
            own = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}
            networks.append(Network.from_tensors(own, replace(form, leaky=bool(leaky))))
        return cls(tuple(networks), tensors["starts"], tensors["joins"], tensors["adrift"])

    def shares(self, times: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each network that has a say: its number, at which of the times, and its share."""
        earlier, along = self._position(times)
        later = along**3 * (10 - 15 * along + 6 * along**2)
        for number in np.union1d(earlier[later < 1], earlier[later > 0] + 1):
            share = np.where(earlier == number, 1 - later, later * (earlier == number - 1))
            rows = np.flatnonzero(share > 0)
            yield int(number), rows, share[rows]

    def fields(self, places: np.ndarray, times: np.ndarray) -> Values:
        return self._blended(places, times, lambda number, *at: self.networks[number].fields(*at))

    def variances(self, places: np.ndarray, times: np.ndarray) -> Values:
        """Neighbours were fitted to the same readings, so their errors do not average out."""

        def stds(number: int, *at: np.ndarray) -> Values:
            found = self.networks[number].variances(*at)
            found["p"] += self.adrift[number] ** 2
            return {name: np.sqrt(np.maximum(variance, 0)) for name, variance in found.items()}

        return {name: std**2 for name, std in self._blended(places, times, stds).items()}

    def derivatives(self, places: np.ndarray, time: float) -> equations.Fields:
        """As `Network.derivatives`. A rate includes what the change of the shares adds."""
        parts = [
            (share[0], self.networks[number].derivatives(places, time - self.starts[number]))
            for number, _, share in self.shares(np.array([time]))
        ]
        earlier, along = self._position(np.array(time))
        pace = 30 * (along * (1 - along)) ** 2 / np.ptp(self.joins[earlier])

        def field(name: str, by: str) -> Any:
            total = sum(share * f(name, by) for share, f in parts)
            return (
                total + pace * (parts[-1][1](name, "") - parts[0][1](name, ""))
                if by == "t"
                else total
            )

        return field

    def _position(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last join that has begun, or else the first, and how far through it each time is."""
        join = np.maximum(np.searchsorted(self.joins[:, 0], times) - 1, 0)
        start, end = self.joins[join].T
        return join, np.clip((times - start) / (end - start), 0, 1)

    def _blended(self, places: np.ndarray, times: np.ndarray, of: Callable[..., Values]) -> Values:
        result = {name: np.zeros(len(places)) for name in self.form.fields}
        for number, rows, share in self.shares(times):
            for name, values in of(number, places[rows], times[rows] - self.starts[number]).items():
                result[name][rows] += share * values
        return result
