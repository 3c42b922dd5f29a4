"""Calibrate the flow plant on a history: its table, the sensors' noise, and how it wanders.

Two steps take turns. A smoother finds the state at every row. Then each sensor's row of the table
is fitted to its readings, held to the fit's values as far as the evidence bears them out.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from flowmend.guarding.calibration import Record, follow, memory_of
from flowmend.guarding.plant import Belief
from flowmend.plants.flow import EXTRA, LEVEL, SURGE, UNREST, FlowPlant, Wander
from flowmend.plants.priors import TERMS, Prior
from flowmend.plants.rhythm import Cycle

_LOOSE = {"speed": 0.01, "rhythm": 20.0, "level": 0.1}  # for the first pass
_CHOICES = {  # the first that the history does not clearly speak against is taken
    "speed": (0.0, 1e-3, 3e-3, 1e-2, 4e-2),
    "rhythm": (1.0, 6.0, 30.0, 150.0),
    "level": (0.0, 3e-3, 2e-2, 0.1, 1.0),
    "slack": (0.1, 0.03, 0.3, 1.0),
}
_CLEARLY = 4.0  # in log-likelihood
_TRIAL_ROWS = 1000
_BEYOND = 1.6  # on the table's variance, for a flow that is not quite the same after the history
_EDDY = 30  # readings that one of a transient's errors is taken to last for
_CONVICTION = 3  # how many of its own entries the prior size of a block of the table is worth


def tuned(prior: Prior, history: Record) -> tuple[FlowPlant, np.ndarray, np.ndarray]:
    """The calibrated plant, the variance of each sensor's noise, and the readings that are bad."""
    sound = history
    plant, noise = replace(prior.plant, wander=prior.plant.wander._replace(**_LOOSE)), prior.noise
    for turn in range(5 if len(history.times) < _TRIAL_ROWS else 4):
        # The table's doubt is what is being fitted, so here it must not pass for noise.
        beliefs = follow(_sure(plant), prior.start, sound, noise, smooth=True).beliefs
        plant, noise, bad = _refitted(prior, plant, history, beliefs)
        sound = history.without(bad)
        if turn in (0, 2):
            plant = _wandering(plant, prior.start, sound, beliefs, noise, not turn)
    wander = _with_ramps(plant, history.times / plant.passage, beliefs)
    return replace(plant, doubts=_BEYOND * plant.doubts, wander=wander), noise, bad


def _with_ramps(plant: FlowPlant, passages: np.ndarray, beliefs: list[Belief]) -> Wander:
    """Ramps for what noise, slack and drift leave of the extra's changes, over the span at which
    those are largest for their length. The likelihood, which looks one row ahead, misses them."""
    wander = plant.wander
    extra, speed = np.transpose([(b.mean[EXTRA], plant.speed(b.mean)[0]) for b in beliefs])
    lags = np.geomspace(1, len(extra) / 3, 20).astype(int)

    def squares(values: np.ndarray) -> np.ndarray:
        return np.array([np.mean((values[lag:] - values[:-lag]) ** 2) for lag in lags])

    spans = np.sqrt(squares(passages))
    rates = (squares(extra) - plant.hush**2 - wander.slack**2 * squares(speed - extra)) / spans
    left, spell = max(rates.max() - wander.speed**2, 0.0), float(spans[rates.argmax()])
    # Over one spell, ramps that start from rest add a variance of (ramp · spell)² / 3.
    return wander._replace(ramp=float(np.sqrt(3 * left / spell)), spell=spell)


def _sure(plant: FlowPlant) -> FlowPlant:
    return replace(plant, doubts=np.zeros((1, *plant.doubts.shape[1:])))


def _refitted(
    prior: Prior, plant: FlowPlant, history: Record, beliefs: list[Belief]
) -> tuple[FlowPlant, np.ndarray, np.ndarray]:
    rows = list(zip(beliefs, history.inputs, strict=True))
    features, factors = map(np.array, zip(*(plant.features(*row) for row in rows), strict=True))
    levels = (
        np.array([belief.mean[[LEVEL, SURGE]].sum() for belief in beliefs])[:, None] * plant.taps
    )
    errors = history.readings - levels - factors * (features @ prior.plant.table.T)

    # What the smoother has taken out of the errors.
    some = rows[:: len(rows) // 50 + 1]
    slopes = np.array([plant.observe(belief, 0.0, inputs).slopes for belief, inputs in some])
    covariances = np.array([belief.covariance for belief, _ in some])
    slopes[:, :, plant.parts[-2]] = 0  # the eddies stay in the errors
    absorbed = np.mean(((slopes @ covariances) * slopes).sum(axis=2), axis=0)

    unrest = np.array([belief.mean[UNREST] for belief in beliefs])
    fits = [
        _regression(features * factor[:, None], error, variances, upheaval * (factor * unrest) ** 2)
        for factor, error, variances, upheaval in zip(
            factors.T, errors.T, prior.variances, prior.plant.upheaval, strict=True
        )
    ]
    corrections, doubts, noise, stirred = map(np.array, zip(*fits, strict=True))
    noise += absorbed + prior.least_noise
    hush = 0.4 / np.sqrt((slopes[:, :, EXTRA] ** 2).mean(axis=0) @ (1 / noise) + 1)
    table = prior.plant.table + corrections
    upheaval = prior.plant.upheaval * np.maximum(1.5 * stirred, 0.5)

    # A mistimed row suits some state, so the filter would believe it if it came first.
    left = errors - factors * (features @ corrections.T)
    squares = np.nan_to_num(left**2 / (noise + upheaval * (factors * unrest[:, None]) ** 2))
    counts = np.isfinite(left).sum(axis=1, keepdims=True)
    bad = squares.sum(axis=1, keepdims=True) > chdtri(np.maximum(counts, 1), 1e-4)
    bad = bad & (squares > np.where((squares > 4).sum(axis=1, keepdims=True) > 1, -1, 4))
    return (
        replace(plant, table=table, doubts=doubts, upheaval=upheaval, hush=float(hush)),
        noise,
        bad,
    )


def _regression(
    design: np.ndarray, errors: np.ndarray, variances: np.ndarray, transient: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The weights, their covariance, the noise's variance, and a factor on each row's `transient`
    variance. Bad rows are left out.

    The prior's `variances` are rescaled to suit the evidence: one factor for each term's mean, and
    one for its swing. So a sensor that is misplaced or has an offset is learned as it is.
    """
    design, errors, transient = (
        column[np.isfinite(errors)] for column in (design, errors, transient)
    )
    shapes = len(variances) // TERMS
    blocks = 2 * (np.arange(len(variances)) // shapes) + (np.arange(len(variances)) % shapes > 0)
    scales, left, floor = np.ones(2 * TERMS), errors - np.median(errors), 1e-6 * variances[0]
    scales[:2] = 1e4  # from above, or a large misfit would settle as noise
    noise, stirred, lasting = 2.2 * np.median(left**2) + floor, 1.0, 1.0
    for _ in range(5):
        good = left**2 <= 22 * (noise + stirred * transient)
        rows = good / (noise * lasting + _EDDY * stirred * transient)
        gram, pull = design.T * rows @ design, design.T @ (rows * errors)
        for _ in range(4):
            stds = np.sqrt(variances * scales[blocks])
            inverse = np.linalg.inv(gram * stds * stds[:, None] + np.eye(len(stds)))
            weights = inverse @ (stds * pull)
            learned = np.bincount(blocks, 1 - inverse.diagonal(), len(scales))
            squares = scales * np.bincount(blocks, weights**2, len(scales))
            scales = (squares + _CONVICTION) / (learned + _CONVICTION)
        left = errors - design @ (weights * stds)
        kept = max(1 - learned.sum() / good.sum(), 0.25)  # of the noise, by the fit
        for _ in range(4):
            total = noise + stirred * transient[good]
            shares, squares = 1 - noise / total, left[good] ** 2 / total / kept
            noise = noise * np.average(squares, weights=(1 - shares) ** 2) + floor
            own = (shares**2).sum() / _EDDY  # independent looks at the transient
            stirred = (stirred * (shares**2 @ squares) / _EDDY + 2) / (own + 2)
        memory = memory_of(left[good] / np.sqrt(total), shares)
        lasting = (1 + memory) / (1 - memory)
    return weights * stds, inverse * stds * stds[:, None], noise, stirred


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
        wander = wander._replace(speed=3e-3, slack=0.1)  # a looser model would suit any lag
        for factor in (2.0, 1.4) if first else (1.2,):
            while True:
                lags = np.clip(wander.lag * np.array([1, factor, 1 / factor]), 1e-3, 30)
                best = min((wander._replace(lag=float(lag)) for lag in lags), key=surprise)
                if surprise(best) > surprise(wander) - 0.5:
                    break
                wander = best
    if first and commanded:
        return replace(plant, wander=plant.wander._replace(lag=wander.lag))
    matters = {
        "rhythm": isinstance(plant.rhythm, Cycle),
        "level": plant.taps.any(),
        "slack": commanded,
    }
    for name, choices in _CHOICES.items():
        options = [wander._replace(**{name: choice}) for choice in choices]
        if not matters.get(name, True):
            wander = wander if name == "slack" else options[0]
            continue
        least = min(map(surprise, options))
        wander = next(option for option in options if surprise(option) < least + _CLEARLY)
    return replace(plant, wander=wander)
