"""Fit roughness, demands, pump curves, heads, tanks' areas and the sensors' corrections.

Thousands of pipes and nodes could be adjusted, but the sensors feel only some combinations of
them. Those are found first. Then each Gauss–Newton step runs the parameters' slopes through the
same filter as the readings, which takes the unknown demands out of both.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from flowmend.guarding.stories import Story
from flowmend.plants.network.hydraulics import Hydraulics, Snapshot
from flowmend.plants.network.model import Model, Tuning
from flowmend.plants.network.passage import Row, filtered
from flowmend.plants.network.plant import NetworkPlant

# How far each thing may be from the model, before the history has its say.
_PIPE, _PIPES, _DEMAND, _CURVE, _POWER, _AREA = 0.2, 0.2, 0.25, 0.06, 0.2, 0.05
_TANK, _HEAD = 0.03, 0.15  # in tens of metres
_OFFSET, _BEND = 1.0, 0.05  # in metres, or in 3% of a flow
_LAG = 120.0  # seconds
_MOST_COMBINATIONS = 100
_WORTH = 0.5  # of a reading, since errors that the filter does not know of may last
_STRIDE = 0.7  # the most that one step changes any logarithm


def slopes_of(hydraulics: Hydraulics, snapshot: Snapshot, basis: np.ndarray | None) -> np.ndarray:
    """(places, directions): by each direction of the basis, or by each change if there is none."""
    is_junction = hydraulics.network.node_kinds == "junction"
    slopes = np.vstack(
        [
            snapshot.linked * snapshot.losses[:, None],
            snapshot.nodal * np.where(is_junction, snapshot.demands, 10)[:, None],
            snapshot.linked[hydraulics.pumps.links] * -snapshot.reaches[:, None],
        ],
        dtype=np.float32,
    )
    return snapshot.spread(slopes if basis is None else basis.T @ slopes).T


class Slopes(NamedTuple):
    """A row's slopes by the weights. A step goes by those at the forecast: the others depend on
    the row's own errors, and would favour any model in which smaller demands explain them."""

    levels: np.ndarray  # by the basis, the areas and the lag
    readings: np.ndarray  # by the basis
    foreseen: np.ndarray  # the same at the forecast
    features: np.ndarray  # of the correction, at the forecast


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The weights are those of the basis, the tanks' areas, the lag, and the corrections."""

    basis: np.ndarray  # (changes, directions), each as large as it is likely to be
    combinations: int  # the first so many directions are of pipes and demands
    weights: np.ndarray
    priors: np.ndarray  # the variance of each weight

    @classmethod
    def of(cls, model: Model, snapshots: list[Snapshot]) -> "Adjustment":
        hydraulics, tags, network = model.hydraulics, model.tags, model.hydraulics.network
        pumps, links = hydraulics.pumps, len(network.links)
        is_node = network.node_kinds == "junction"
        many = np.r_[hydraulics.pipes * _PIPE, is_node * _DEMAND, np.zeros(len(pumps.links))]
        districts = hydraulics.zones.districts[network.ends[:, 0]]
        sizes = np.digitize(network.link_values(network.toolkit.DIAMETER), [110, 210, 410])
        groups = [np.zeros(links, int), districts, sizes]
        prior = sparse.hstack(
            [sparse.diags_array(many)]
            + [
                sparse.csr_array(
                    (hydraulics.pipes * _PIPES / 1.5, (np.arange(links), group)),
                    shape=(len(many), group.max() + 1),
                )
                for group in groups
            ]
        ).tocsr()
        scales = np.zeros(len(hydraulics.places))
        scales[: len(tags.names)] = tags.factors / np.sqrt(model.noise)
        scales[hydraulics.inflows] = 3600 / 0.05 / hydraulics.areas(hydraulics.limits.mean(axis=0))
        rows = np.vstack([slopes_of(hydraulics, s, None) * scales[:, None] for s in snapshots])
        rows = rows[rows.any(axis=1)] @ prior
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True) / 10, 1)
        values, vectors = eigh(rows @ rows.T) if len(rows) else (np.zeros(0), np.zeros((0, 0)))
        kept = np.flatnonzero(values > 1e-3)[-_MOST_COMBINATIONS:]
        combined = prior @ (rows.T @ (vectors[:, kept] / np.sqrt(values[kept])))

        curves = np.where(pumps.powers > 0, _POWER, _CURVE)
        single = np.r_[
            (network.link_kinds == "valve") * _HEAD,
            (network.node_kinds == "tank") * _TANK + (network.node_kinds == "reservoir") * _HEAD,
            curves * (pumps.powers == 0),
        ]
        single[pumps.links] = curves
        basis = np.hstack([combined, sparse.diags_array(single).tocsc()[:, single > 0].toarray()])
        bends = np.full(model.tuning.bends.shape, _BEND**2)
        bends[:, 0] = _OFFSET**2
        areas = np.full(len(hydraulics.tanks), _AREA**2)
        priors = np.r_[np.ones(basis.shape[1]), areas, _LAG**2, bends[_bent(model)].ravel()]
        return cls(basis.astype(np.float32), len(kept), np.zeros(len(priors)), priors)

    def slopes(self, plant: NetworkPlant, story: Story) -> Slopes:
        hydraulics, way, tags = plant.model.hydraulics, story.course.detail, plant.model.tags
        slopes, foreseen = (
            slopes_of(hydraulics, plant.snapshot(way, about), self.basis)
            for about in (story.about, story.forecast.mean)
        )
        tanks, count = len(hydraulics.tanks), slopes.shape[1]
        levels = np.zeros((tanks, count + tanks + 1))
        for leg in way.stride.legs:
            is_last = leg is way.stride.legs[-1] and not np.any(leg.late)
            own = foreseen if is_last else slopes_of(hydraulics, leg.snapshot, self.basis)
            levels = leg.carry @ levels
            levels[:, :-1] += np.c_[leg.gain @ own[hydraulics.inflows], -np.diag(leg.rise)]
            levels = levels if leg.jump is None else leg.jump @ levels
            levels[:, -1] += leg.late
        count, factors = len(tags.names), tags.factors[:, None].astype(np.float32)
        features = plant.features(way, plant.snapshot(way, story.forecast.mean))
        return Slopes(levels, slopes[:count] * factors, foreseen[:count] * factors, features)

    def stepped(self, model: Model, rows: list[Row]) -> tuple["Adjustment", list[Row]]:
        """Better weights, and the rows as they would be with them."""
        count, levels, bent = self.basis.shape[1], model.parts[0], _bent(model)
        moving, width = count + levels.stop + 1, model.tuning.bends.shape[1]
        columns = moving + np.arange(len(bent) * width).reshape(-1, width)
        moves = np.zeros((model.parts[-1].stop, len(self.weights)))
        normal, blocks = np.zeros((len(self.weights) + 1, len(self.weights) + 1)), []
        for row, step in zip(rows, filtered(model, rows), strict=True):
            moves = step.motion @ moves
            moves[levels, :moving] += row.extra.levels
            direct = np.zeros((len(row.readings), len(self.weights)))
            direct[:, :count] = row.extra.foreseen
            direct[bent[:, None], columns] = row.extra.features[bent]
            slopes = step.whitener @ direct[row.used] + step.slopes @ moves
            moves -= step.gain @ slopes
            slopes *= row.anew is None
            blocks.append(
                np.c_[slopes, step.innovations] / np.sqrt(1 + step.innovations**2 / 16)[:, None]
            )
            if len(blocks) == 64 or row is rows[-1]:
                block, blocks = np.vstack(blocks), []
                normal += _WORTH * block.T @ block
        gram = normal[:-1, :-1]
        pull, priors = normal[:-1, -1] + gram @ self.weights, self.priors.copy()
        # The evidence says how large each family of parameters is, and each sensor's correction.
        families = np.zeros(len(priors), int)
        families[: self.combinations] = 1
        families[columns[:, 0]] = 2 + (model.tags.measures[bent] == "flow")
        families[columns[:, 1:]] = 4 + np.arange(len(bent))[:, None]
        for _ in range(5):
            stds = np.sqrt(priors)
            inverse = np.linalg.inv(gram * stds * stds[:, None] + np.eye(len(stds)))
            scaled = inverse @ (stds * pull)
            learned = np.bincount(families, 1 - inverse.diagonal())
            ratios = (np.bincount(families, scaled**2) + 1) / (learned + 1)
            ratios[0] = 1
            priors = np.clip(priors * ratios[families], self.priors * 1e-3, self.priors * 100)
        change = scaled * stds - self.weights
        change /= max(np.abs(self.basis @ change[:count]).max(initial=0) / _STRIDE, 1)

        def moved(row: Row) -> Row:
            return row._replace(
                leg=row.leg._replace(levels=row.leg.levels + row.extra.levels @ change[:moving]),
                sight=row.sight._replace(
                    values=row.sight.values + row.extra.readings @ change[:count]
                ),
            )

        return replace(self, weights=self.weights + change), [moved(row) for row in rows]

    def applied(self, model: Model) -> Tuning:
        weights, areas, rest = np.split(
            self.weights, self.basis.shape[1] + np.array([0, len(model.hydraulics.tanks) + 1])
        )
        bends = np.zeros(model.tuning.bends.shape)
        bends[_bent(model)] = rest.reshape(-1, len(bends.T))
        changes = np.clip(self.basis @ weights, -3, 3)
        return replace(model.tuning, changes=changes, areas=areas[:-1], lag=areas[-1], bends=bends)


def _bent(model: Model) -> np.ndarray:
    """The sensors that have a correction. A level has none, so no water is made or lost."""
    return np.flatnonzero(np.isin(model.tags.measures, ["pressure", "flow"]))
