"""A network's history, linearised row by row, and the filter and the smoother that run on it.

EPANET is needed once for each row. After that, any variances and any profile can be tried cheaply.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from flowmend.guarding.calibration import Record
from flowmend.guarding.plant import Belief
from flowmend.guarding.stories import Hearing, Story, likeliest
from flowmend.guarding.switching import Scene
from flowmend.plants.network.model import Leg, Model, Sight
from flowmend.plants.network.plant import NetworkPlant

_PRICE = 12.0


class Row(NamedTuple):
    clock: float
    leg: Leg
    sight: Sight
    readings: np.ndarray
    used: np.ndarray  # the sensors whose readings count
    anew: Belief | None  # the forecast, where it does not follow from the row before
    extra: Any


class Filtered(NamedTuple):
    """One row of the filter. `whitener` takes the used innovations to a unit covariance."""

    mean: np.ndarray  # of the forecast
    covariance: np.ndarray
    motion: np.ndarray
    sources: np.ndarray
    which: np.ndarray
    whitener: np.ndarray
    slopes: np.ndarray  # whitened, like the two that follow
    innovations: np.ndarray
    gain: np.ndarray


def stories(
    plant: NetworkPlant, record: Record, gate: float, rounds: int = 1
) -> Iterator[tuple[Story, Belief]]:
    """The likeliest story of each row, and the belief after it. No sensor is held to be a liar,
    and other courses are sought for so many `rounds`."""
    belief, before = plant.afresh(record.times[0]), np.inf
    nobody, gates = np.zeros(len(plant.noise), bool), np.full(len(plant.noise), gate)
    for time, readings, inputs in zip(*record, strict=True):
        scene = Scene(time, time - before, readings, nobody, inputs, _PRICE)
        story = likeliest(
            Hearing(plant, scene, readings, gates, nobody), plant.course(belief, scene), rounds
        )[0]
        belief = plant.settled(story.course, story.result.belief, story.about, [], nobody)[0]
        belief.memo["habits"][:], belief.memo["unrest"][:], before = 0, 1, time
        yield story, belief


def linearised(
    plant: NetworkPlant, record: Record, gate: float, extra: Callable[[Story], Any]
) -> list[Row]:
    rows, spans = [], np.diff(record.times, prepend=np.inf)
    for (story, _), span in zip(stories(plant, record, gate), spans, strict=True):
        way, scene = story.course.detail, story.hearing.scene
        sight = plant.sight(way, story.about)
        rows.append(
            Row(
                plant.local(scene.time),
                way.leg,
                sight._replace(shared=sight.shared.astype(np.float32)),
                scene.readings,
                np.flatnonzero(story.result.used & ~plant.binary),
                None if way.leg.span == span else story.forecast,
                extra(story),
            )
        )
    return rows


def filtered(model: Model, rows: list[Row]) -> Iterator[Filtered]:
    variances, noise = model.tuning.variances, model.noise
    mean, covariance = np.zeros(model.parts[-1].stop), np.eye(model.parts[-1].stop)
    after = model.tide(rows[0].clock)
    for row in rows:
        before, after, used = after, model.tide(row.clock), row.used
        mean, motion, sources, which = model.motion(row.leg, mean, before, after)
        if row.anew:
            mean, covariance, motion, sources = (
                row.anew.mean,
                row.anew.covariance,
                0 * motion,
                0 * sources,
            )
        else:
            covariance = motion @ covariance @ motion.T + sources * variances[which] @ sources.T
            covariance[model.parts[0], model.parts[0]] += row.leg.jolts @ row.leg.jolts.T
        values, slopes, variance, common = model.outlook(row.sight, mean, after)
        slopes = slopes[used]
        shared = slopes @ covariance
        joint = shared @ slopes.T + common[used][:, used]
        joint.flat[:: len(used) + 1] += (noise + variance)[used] + 1e-6 * joint.diagonal()
        whitener = dtrtri(dpotrf(joint, lower=True)[0], lower=True)[0] if len(used) else joint
        innovations, gain = whitener @ (row.readings - values)[used], (whitener @ shared).T
        yield Filtered(
            mean, covariance, motion, sources, which, whitener, whitener @ slopes, innovations, gain
        )
        mean, covariance = mean + gain @ innovations, covariance - gain @ gain.T
        covariance = (covariance + covariance.T) / 2


def surprise(model: Model, rows: list[Row]) -> float:
    """Minus the log-likelihood, with wild innovations capped."""
    return sum(
        np.minimum(step.innovations**2, 36).sum() / 2 - np.log(step.whitener.diagonal()).sum()
        for step in filtered(model, rows)
    )


def smoothed(model: Model, rows: list[Row]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The state at each row given all the rows; and for each variance, the squares of the
    disturbances that it stands for, and what they should come to (Koopman's smoother)."""
    steps, kinds, variances = list(filtered(model, rows)), model.kinds, model.tuning.variances
    size = len(steps[0].mean)
    pull, weight, means = np.zeros(size), np.zeros((size, size)), np.empty((len(rows), size))
    squares, expected = np.zeros((2, len(variances)))
    for index in reversed(range(len(rows))):
        row, step = rows[index], steps.pop()
        used, spread = row.used, weight @ step.gain
        errors = step.innovations - pull @ step.gain
        doubts = step.gain.T @ spread
        doubts.flat[:: len(used) + 1] += 1
        pull = pull + errors @ step.slopes
        cross = spread @ step.slopes
        weight = weight - cross - cross.T + step.slopes.T @ doubts @ step.slopes
        means[index] = step.mean + step.covariance @ pull

        errors, doubts = errors @ step.whitener, step.whitener.T @ doubts @ step.whitener
        shared = row.sight.shared[:, used][:, :, used].reshape(4, -1)
        for total, matrix in ((squares, errors * errors[:, None]), (expected, doubts)):
            total[kinds["noise"]][used] += matrix.diagonal()
            total[kinds["gain"]][used] += matrix.diagonal() * row.sight.values[used] ** 2
            total[kinds["shared"]] += shared @ matrix.ravel()
        squares += np.bincount(step.which, (pull @ step.sources) ** 2, len(variances))
        own = np.einsum("ij,ij->j", weight @ step.sources, step.sources)
        expected += np.bincount(step.which, own, len(variances))
        pull, weight = pull @ step.motion, step.motion.T @ weight @ step.motion
        weight = (weight + weight.T) / 2
    return means, np.maximum(squares, 0) * variances, np.maximum(expected, 0) * variances
