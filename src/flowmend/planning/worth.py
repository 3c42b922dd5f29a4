"""What a sensor is worth: how far it lowers the target's variance, in a linear Gaussian model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from flowmend.planning.catalogue import Catalogue, Kind

_FAINT = 1e-3  # a direction's variance, over the least that all the sensors together can tell
_MOST_DIRECTIONS = 700
_BATCH = 2000  # places at a time
_KEEN = 1e-7  # of the prior's spread: the least noise that double precision can bear
Respond = Callable[[np.ndarray], Mapping[str, np.ndarray]]  # places → each field's (unknowns, n)


class Sensor(NamedTuple):
    kind: Kind
    place: int


@dataclass(frozen=True, eq=False)
class Part:
    """Unknowns that are independent of all others, each with a prior variance of one."""

    rows: dict[str, np.ndarray]  # each field's slopes by them, as (places, unknowns)
    weights: np.ndarray  # the target's mean square is Σ weight · unknown²
    rest: float  # of the target's mean square, in directions too faint to keep
    known: np.ndarray  # their precision before any planned sensor

    @classmethod
    def of(
        cls,
        root: np.ndarray,
        respond: Respond,
        count: int,
        target: np.ndarray,
        resolutions: Mapping[str, float],
    ) -> "Part":
        """For unknowns with the covariance root.T @ root, which `count` places respond to.

        The target's mean square is that of target.T @ unknowns, summed. Directions too faint
        for the fields' `resolutions` are dropped.
        """
        seen, aims = np.zeros((len(root),) * 2), root @ target
        some = np.arange(count)[:: count // _BATCH + 1]
        for field, response in respond(some).items():
            felt = root @ response
            seen += felt @ felt.T / max(len(some) * resolutions[field] ** 2, _least(felt))
        aimed = aims @ aims.T
        sizes, directions = np.linalg.eigh(seen + aimed * (np.trace(seen) / (np.trace(aimed) or 1)))
        kept = int(np.clip(np.count_nonzero(sizes > _FAINT), 1, _MOST_DIRECTIONS))
        directions = directions[:, -kept:]
        weights, turn = np.linalg.eigh(directions.T @ aimed @ directions)
        reduced = root.T @ (directions @ turn)
        rows: dict[str, list[np.ndarray]] = {field: [] for field in resolutions}
        for start in range(0, count, _BATCH):
            for field, response in respond(np.arange(start, min(start + _BATCH, count))).items():
                rows[field].append(response.T @ reduced)
        weights = np.maximum(weights, 0)
        joined = {field: np.vstack(parts) for field, parts in rows.items()}
        return cls(joined, weights, max(np.trace(aimed) - weights.sum(), 0), np.eye(kept))

    def read(self, kind: Kind, places: Sequence[int] | np.ndarray) -> np.ndarray:
        """The slopes of such sensors' readings over their noise: (places, fields, unknowns)."""
        return np.stack([self.rows[f][places] / std for f, std in kind.noise.items()], axis=1)


def resolutions_of(
    catalogue: Catalogue, installed: Sequence[Sensor], budget: float, places: int
) -> dict[str, float]:
    """For each field, the noise of the mean of all the sensors that might read it."""
    finest = dict.fromkeys(catalogue.fields, np.inf)
    for kind in catalogue.kinds:
        count = min(budget // kind.cost, places) if kind.cost else 0
        count += sum(sensor.kind is kind for sensor in installed)
        for field, std in kind.noise.items():
            finest[field] = min(finest[field], std / np.sqrt(max(count, 1)))
    return finest


def _least(felt: np.ndarray) -> float:
    return _KEEN**2 * np.vdot(felt, felt) + 1e-300


def informed(
    parts: Sequence[Part], copies: Sequence[int], variances: Mapping[str, np.ndarray]
) -> list[Part]:
    """The parts, knowing as much as leaves each field with these variances at the first places.

    Readings that are no longer at hand are thus stood in for by readings at those places.
    Each part counts as often as it has `copies`.
    """
    wanted = np.concatenate(list(variances.values()))
    rows = [np.vstack([part.rows[f][: len(v)] for f, v in variances.items()]) for part in parts]
    precisions = 20 / len(wanted) / wanted
    for _ in range(15):
        known = [
            part.known + own.T * precisions @ own for part, own in zip(parts, rows, strict=True)
        ]
        left = sum(
            count * np.einsum("ni,ni->n", own @ np.linalg.inv(matrix), own)
            for own, matrix, count in zip(rows, known, copies, strict=True)
        )
        precisions = np.minimum(precisions * np.clip(left / wanted, 0.1, 10), 1 / wanted)
    return [replace(part, known=matrix) for part, matrix in zip(parts, known, strict=True)]


class Layout:
    """Some sensors, and the covariance that they leave. The first `fixed` are there to stay."""

    def __init__(self, parts: Sequence[Part], sensors: Iterable[Sensor], fixed: int) -> None:
        self.parts, self.sensors, self.fixed = parts, list(sensors), fixed
        self._covariances = []
        for part in parts:
            rows = np.vstack([part.known[:0], *(part.read(k, [at])[0] for k, at in self.sensors)])
            self._covariances.append(np.linalg.inv(part.known + rows.T @ rows))

    def copy(self) -> "Layout":
        """Which is also rid of the rounding that many changes leave."""
        return Layout(self.parts, self.sensors, self.fixed)

    @property
    def movable(self) -> list[Sensor]:
        return self.sensors[self.fixed :]

    @property
    def variance(self) -> float:
        """The target's expected mean square error."""
        return sum(
            float(part.weights @ covariance.diagonal()) + part.rest
            for part, covariance in zip(self.parts, self._covariances, strict=True)
        )

    def gains(self, kind: Kind, places: np.ndarray) -> np.ndarray:
        """How far one more sensor would lower the variance, at each of these places."""
        return self._changes(kind, places, 1)

    def losses(self) -> np.ndarray:
        """How far the variance would rise without each of the movable sensors."""
        kinds, places = (np.array(column) for column in zip(*self.movable, strict=True))
        losses = np.zeros(len(places))
        for kind in set(kinds):
            losses[kinds == kind] = np.abs(self._changes(kind, places[kinds == kind], -1))
        return losses

    def add(self, sensor: Sensor) -> None:
        self.sensors.append(sensor)
        self._update(sensor, 1)

    def remove(self, sensor: Sensor) -> None:
        del self.sensors[self.sensors.index(sensor, self.fixed)]
        self._update(sensor, -1)

    def _changes(self, kind: Kind, places: np.ndarray, sign: int) -> np.ndarray:
        total = np.zeros(len(places))
        for part, covariance in zip(self.parts, self._covariances, strict=True):
            rows = part.read(kind, places)
            pulls = (rows.reshape(-1, len(covariance)) @ covariance).reshape(rows.shape)
            spread = pulls @ rows.mT + sign * np.eye(rows.shape[1])
            total += np.einsum("nff->n", np.linalg.solve(spread, pulls * part.weights @ pulls.mT))
        return total

    def _update(self, sensor: Sensor, sign: int) -> None:
        for part, covariance in zip(self.parts, self._covariances, strict=True):
            rows = part.read(sensor.kind, [sensor.place])[0]
            pulls = rows @ covariance
            covariance -= pulls.T @ np.linalg.solve(
                pulls @ rows.T + sign * np.eye(len(rows)), pulls
            )
