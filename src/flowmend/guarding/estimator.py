"""The extended Kalman filter, with each sensor checked against all the others."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv

from flowmend.guarding.plant import Belief, Motion, Outlook, Upset


class Correction(NamedTuple):
    belief: Belief
    used: np.ndarray  # (sensors,) which readings went into it
    errors: np.ndarray  # (sensors,) each reading less what the others predict; zero where lost
    spreads: np.ndarray  # (sensors,) the standard deviation of that
    values: np.ndarray  # (sensors,) the estimate
    variances: np.ndarray  # (sensors,) its variance, with the model's own error
    precision: np.ndarray  # (sensors, sensors) of the innovations; zero for readings not used
    innovations: np.ndarray  # (sensors,)


def predict(belief: Belief, motion: Motion, watched: bool = True) -> Belief:
    covariance = motion.slopes @ belief.covariance @ motion.slopes.T + motion.noise
    if not watched:
        covariance += motion.unwatched
    return Belief(motion.mean, (covariance + covariance.T) / 2)


def widened(belief: Belief, upset: Upset) -> Belief:
    return Belief(belief.mean, belief.covariance + upset.jumps @ upset.jumps.T, belief.memo)


def correct(
    belief: Belief,
    outlook: Outlook,
    readings: np.ndarray,
    noise: np.ndarray,
    allowed: np.ndarray,
    gates: np.ndarray,
) -> Correction:
    """Take in the `allowed` readings, less those more than `gates` deviations from the rest.

    The worst is left out first and the others are judged anew, so one cannot discredit another.
    `noise` is the variance of each sensor's noise.
    """
    present = np.isfinite(readings)
    innovations = np.where(present, readings - outlook.values, 0.0)
    shared = outlook.slopes @ belief.covariance
    joint = shared @ outlook.slopes.T + outlook.common
    own = noise + outlook.variance
    spreads = np.sqrt(np.abs(joint.diagonal()) + own)
    used = allowed & present & (np.abs(innovations) < 1e3 * spreads)

    # Scaled to a unit diagonal, so that sensors in any units invert alike.
    weights, identity = used / spreads, np.eye(len(own))
    weights = weights[:, None] * weights
    scaled = joint * weights
    scaled.flat[:: len(own) + 1] = 1.0
    precision = dgesv(scaled, identity)[2] * weights
    while True:
        pulls, diagonal = precision @ innovations, np.where(used, precision.diagonal(), 1.0)
        diagonal = np.abs(diagonal)  # rounding may turn it, where the belief is very wide
        excess = np.abs(pulls) / (np.sqrt(diagonal) * gates)
        if not excess[worst := excess.argmax()] > 1:
            break
        precision -= precision[worst, :, None] * (precision[worst] / diagonal[worst])
        precision[worst] = precision[:, worst] = used[worst] = 0

    step = shared.T @ pulls
    covariance = belief.covariance - shared.T @ precision @ shared
    moved = joint @ pulls
    variances = np.maximum(joint.diagonal() - ((joint @ precision) * joint).sum(axis=1), 0)
    return Correction(
        Belief(belief.mean + step, covariance, belief.memo),
        used,
        np.where(used, pulls / diagonal, (innovations - moved) * present),
        np.sqrt(np.where(used, 1 / diagonal, variances + own)),
        outlook.values + moved,
        variances + outlook.variance,
        precision,
        innovations,
    )
