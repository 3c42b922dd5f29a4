"""Calibrate the flow plant on a history: its table, the sensors' noise, and how it wanders.

Two steps take turns. A smoother finds the state at every row. Then each sensor's row of the table
is fitted to its readings, held to the fit's values as far as the evidence bears them out.
"""

from dataclasses import replace

import numpy as np

from flowmend.guarding.calibration import Record, follow, memory_of
from flowmend.guarding.plant import Belief
from flowmend.plants.flow import EXTRA, LEVEL, FlowPlant, Wander
from flowmend.plants.priors import TERMS, Prior
from flowmend.plants.rhythm import Cycle

_LOOSE = Wander(speed=0.02, rhythm=50, level=0.1, slack=1.0)
_CHOICES = {  # the first that the history does not clearly speak against is taken
    "speed": (0.0, 1e-3, 3e-3, 1e-2, 4e-2),
    "rhythm": (1.0, 6.0, 30.0, 150.0),
    "level": (0.0, 3e-3, 2e-2, 0.1, 1.0),
    "slack": (0.3, 0.1, 0.03, 1.0),
}
_CLEARLY = 2.5  # in log-likelihood
_TRIAL_ROWS = 1000
_CONVICTION = 3  # how many of its own entries the prior size of a block of the table is worth


def tuned(prior: Prior, history: Record) -> tuple[FlowPlant, np.ndarray]:
    """The calibrated plant, and the variance of each sensor's noise."""
    plant, noise = replace(prior.plant, wander=_LOOSE), prior.noise
    for turn in range(5 if len(history.times) < _TRIAL_ROWS else 4):
        # The table's doubt is what is being fitted, so here it must not pass for noise.
        beliefs = follow(_sure(plant), prior.start, history, noise, smooth=True).beliefs
        plant, noise = _refitted(prior, plant, history, beliefs)
        if turn in (1, 2):
            plant = _wandering(plant, prior.start, history, beliefs, noise, turn == 1)
    return plant, noise


def _sure(plant: FlowPlant) -> FlowPlant:
    return replace(plant, doubts=np.zeros((1, *plant.doubts.shape[1:])))


def _refitted(
    prior: Prior, plant: FlowPlant, history: Record, beliefs: list[Belief]
) -> tuple[FlowPlant, np.ndarray]:
    rows = list(zip(beliefs, history.inputs, strict=True))
    features, factors = map(np.array, zip(*(plant.features(*row) for row in rows), strict=True))
    levels = np.array([belief.mean[LEVEL] for belief in beliefs])[:, None] * plant.taps
    errors = history.readings - levels - factors * (features @ prior.plant.table.T)

    # What the smoother has taken out of the errors.
    some = rows[:: len(rows) // 50 + 1]
    slopes = np.array([plant.observe(belief, 0.0, inputs).slopes for belief, inputs in some])
    covariances = np.array([belief.covariance for belief, _ in some])
    absorbed = np.mean(((slopes @ covariances) * slopes).sum(axis=2), axis=0)

    fits = [
        _regression(features * factors[:, [sensor]], errors[:, sensor], prior.variances[sensor])
        for sensor in range(len(plant.taps))
    ]
    corrections, doubts, noise = map(np.array, zip(*fits, strict=True))
    noise += np.minimum(absorbed, noise) + 1e-3 * prior.variances[:, 0]
    hush = 0.4 / np.sqrt((slopes[:, :, EXTRA] ** 2).mean(axis=0) @ (1 / noise) + 1)
    table = prior.plant.table + corrections
    return replace(plant, table=table, doubts=doubts, hush=float(hush)), noise


def _regression(
    design: np.ndarray, errors: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The weights, their covariance and the noise's variance, with bad rows left out.

    The prior's `variances` are rescaled to suit the evidence: one factor for each term's mean, and
    one for its swing. So a sensor that is misplaced or has an offset is learned as it is.
    """
    design, errors = design[np.isfinite(errors)], errors[np.isfinite(errors)]
    shapes = len(variances) // TERMS
    blocks = 2 * (np.arange(len(variances)) // shapes) + (np.arange(len(variances)) % shapes > 0)
    sizes = np.bincount(blocks, minlength=2 * TERMS)
    scales, left = np.ones(2 * TERMS), errors - np.median(errors)
    for turn in range(24):
        if turn % 8 == 0:
            good = np.abs(left) <= 7 * np.median(np.abs(left))
            noise, memory = np.mean(left[good] ** 2) + 1e-6 * variances[0], memory_of(left[good])
            lasting = (1 + memory) / (1 - memory) if turn else 1.0
            gram, pull = design[good].T @ design[good], design[good].T @ errors[good]
        stds, weight = np.sqrt(variances * scales[blocks]), 1 / (noise * lasting)
        inverse = np.linalg.inv(weight * gram * stds * stds[:, None] + np.eye(len(stds)))
        weights = inverse @ (weight * stds * pull)
        learned = np.bincount(blocks, 1 - inverse.diagonal(), len(sizes))
        squares = scales * np.bincount(blocks, weights**2, len(sizes))
        scales = (squares + _CONVICTION) / (learned + _CONVICTION)
        left = errors - design @ (weights * stds)
        freedom = max(good.sum() - learned.sum(), good.sum() / 4)
        noise = left[good] @ left[good] / freedom + 1e-6 * variances[0]
    return weights * stds, inverse * stds * stds[:, None], noise


def _wandering(
    plant: FlowPlant,
    start: Belief,
    history: Record,
    beliefs: list[Belief],
    noise: np.ndarray,
    first: bool,
) -> FlowPlant:
    """The plant with the wander that makes the liveliest stretch of the history likeliest."""
    moves = np.cumsum(np.abs(np.diff([plant.speed(belief.mean)[0] for belief in beliefs])))
    row = 0
    if len(moves) > _TRIAL_ROWS:
        row = int((moves[_TRIAL_ROWS:] - moves[:-_TRIAL_ROWS]).argmax())
        start = Belief(beliefs[row].mean, start.covariance)
    stretch, sure = history.rows(slice(row, row + _TRIAL_ROWS)), _sure(plant)
    surprises: dict[Wander, float] = {}

    def surprise(wander: Wander) -> float:
        if wander not in surprises:
            surprises[wander] = follow(replace(sure, wander=wander), start, stretch, noise).surprise
        return surprises[wander]

    wander, commanded = plant.wander, bool(np.ptp(stretch.inputs, axis=0).any())
    if commanded:
        for factor in (4.0, 2.0) if first else (1.4, 1.15):
            while True:
                lags = np.clip(wander.lag * np.array([1, factor, 1 / factor]), 1e-3, 30)
                best = min((wander._replace(lag=float(lag)) for lag in lags), key=surprise)
                if surprise(best) > surprise(wander) - 0.5:
                    break
                wander = best
    matters = {"rhythm": isinstance(plant.rhythm, Cycle), "level": plant.taps.any()}
    for name, choices in _CHOICES.items():
        options = [wander._replace(**{name: choice}) for choice in choices]
        if not matters.get(name, commanded or name == "speed"):
            options = options[:1]
        least = min(map(surprise, options))
        wander = next(option for option in options if surprise(option) < least + _CLEARLY)
    return replace(plant, wander=wander)
