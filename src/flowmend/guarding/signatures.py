"""The shape of one sensor's error, and that shape in words."""

from typing import NamedTuple

import numpy as np


class Signature(NamedTuple):
    kind: str
    words: str


def copy_signature(tag: str, lag: int, reading: float) -> Signature:
    if lag == 1:
        return Signature("stuck", f"{tag} repeats {reading:.6g} exactly, without its usual noise")
    return Signature("replay", f"{tag} repeats exactly what it read {lag} readings earlier")


def error_signature(tag: str, recent: np.ndarray, count: int, past: np.ndarray) -> Signature:
    """The simplest shape that explains the last `count` errors.

    `recent` holds times, errors, their deviations and the estimates; it and the `past` readings
    run from the newest back.
    """
    times, errors, spreads, estimates = recent[:, :count]
    scores = errors / spreads
    off = np.abs(scores) > 3.5
    peak = np.abs(scores).argmax()
    if count == 1 or (0 < off.sum() <= min(3, count / 3) and np.mean(scores[~off] ** 2) < 1.8):
        size = f"{errors[peak]:+.3g} ({abs(scores[peak]):.3g} deviations)"
        return Signature("spike", f"{tag} was off by {size} for a moment")

    def fitted(*shapes: np.ndarray) -> tuple[float, np.ndarray]:
        design = np.column_stack(shapes) / spreads[:, None]
        sizes = np.linalg.lstsq(design, scores)[0]
        return float(((scores - design @ sizes) ** 2).sum()), sizes

    ones, ages = np.ones(count), times - times[-1]
    (flat, bias), (gained, gain) = fitted(ones), fitted(estimates)
    (sloped, drift), (stretched, stretch) = fitted(ones, ages), fitted(ones, estimates)
    against = f"against the other sensors and the model, over {count} readings"
    rms = np.sqrt(np.mean(scores**2))
    # Each shape's misfit, with a charge for being the less likely.
    shapes = {
        Signature("bias", f"{tag} is off by {bias[0]:+.3g} ({rms:.3g} deviations) {against}"): flat,
        Signature("scaling", f"{tag} reads {gain[0]:+.1%} {against}"): gained + 3,
        Signature("scaling", f"{tag} swings {stretch[1]:+.1%} {against}"): stretched + 8,
        Signature("drift", f"{tag} drifts by {drift[1]:+.3g} a unit of time {against}"): sloped + 6,
    }
    best = min(shapes, key=shapes.__getitem__)
    if count < 8 or shapes[best] < 1.3 * count + 4 * np.sqrt(count):
        return best
    if np.ptp(past[:count]) < 6 * spreads.min() and np.ptp(estimates) > 12 * spreads.min():
        return Signature("stuck", f"{tag} stays near {past[0]:.4g} while the process moves")
    earlier = np.lib.stride_tricks.sliding_window_view(past[count:], count)
    misfits = np.nan_to_num(((earlier - past[:count]) ** 2 / spreads**2).sum(axis=1), nan=np.inf)
    if misfits.min() / 2 < min(shapes[best] / 1.5, 1.5 * count + 10):
        lag = count + misfits.argmin()
        return Signature("replay", f"{tag} follows its own course of {lag} readings earlier")
    if (
        np.mean(np.diff(scores) ** 2) > rms**2 > shapes[best] / count / 1.5
        and rms**2 < shapes[best] / count * 1.5
    ):
        return Signature("noise", f"{tag} scatters {rms:.3g} times as much as usual")
    return best
