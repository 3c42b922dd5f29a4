"""How quickly knowledge of a flow fades outside the region and the times that were read."""

from dataclasses import dataclass

import numpy as np

from flowmend.flow.network import Network

_LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Reach:
    """A field strays by about its own spread over the distance in which the flow changes."""

    distance: float
    duration: float
    across_space: dict[str, float]  # each field's spread
    across_time: dict[str, float]
    spells: list[list[float]]  # the start and end of each stretch of time that is known

    @classmethod
    def of(cls, network: Network, places: np.ndarray, spells: np.ndarray) -> "Reach":
        span, form = float(spells[-1, 1]), network.form
        instants = [
            network.derivatives(places, t) for t in np.unique(span * np.r_[0.1, 0.37, 0.7, 0.9])
        ]
        modes = network.layer.fields(places, network.weights)
        in_space = {name: float(np.sqrt(modes[name].var(axis=1).sum())) for name in form.fields}
        in_time = {
            name: float(np.sqrt((modes[name][1:] ** 2).mean(axis=1).sum())) for name in form.fields
        }

        def pace(spread: dict[str, float], by: str) -> float:
            slopes = np.array(
                [[f(name, axis) for name in form.axes for axis in by] for f in instants]
            )
            total = np.sqrt((slopes**2).mean(axis=(0, 2)).sum())
            return float(total / (np.linalg.norm([spread[name] for name in form.axes]) + 1e-12))

        def floored(spread: dict[str, float]) -> dict[str, float]:
            speed = max(*(spread[name] for name in form.components), _LEAST_SPREAD)
            return dict.fromkeys(form.components, speed) | {"p": max(spread["p"], _LEAST_SPREAD)}

        return cls(
            1 / max(pace(in_space, form.coordinates), 2.0),
            1 / max(pace(in_time, "t"), 1 / (span or 1.0)),
            floored(in_space),
            floored(in_time),
            spells.tolist(),
        )

    def variance(self, name: str, distances: np.ndarray, times: np.ndarray) -> np.ndarray:
        """To add to a field's variance, at these distances from the fluid and these times."""
        starts, ends = np.transpose(self.spells)
        following = np.searchsorted(starts, times)
        waits = np.minimum(
            np.r_[starts, np.inf][following] - times, times - np.r_[-np.inf, ends][following]
        )
        # A trend can carry on until it has changed the whole flow.
        drift = 1.5 * self.across_time[name] * np.maximum(waits, 0) / self.duration
        whole = max(self.across_time[name], self.across_space[name], _LEAST_SPREAD)
        in_time = whole * np.log1p(drift / whole)
        return (self.across_space[name] * np.log1p(distances / self.distance)) ** 2 + in_time**2


def spells_of(times: np.ndarray) -> np.ndarray:
    """The stretches of time in which readings follow each other without a long break."""
    steps = np.diff(times)
    breaks = np.flatnonzero(steps > max(3 * np.median(steps), times[-1] / 50))
    return np.column_stack([times[np.r_[0, breaks + 1]], times[np.r_[breaks, -1]]])
