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


def onset(recent: np.ndarray) -> int:
    """How many of the latest errors most likely belong to a lasting one."""
    scores = np.clip(recent[1] / recent[2], -5, 5)[np.isfinite(recent[0])]
    counts = np.arange(1, len(scores) + 1)
    offset, scatter = np.cumsum(scores) ** 2 / counts, np.cumsum(0.8 * scores**2 - 2)
    return int(np.maximum(offset, scatter).argmax()) + 1


def error_signature(tag: str, recent: np.ndarray, past: np.ndarray) -> Signature:
    """The simplest shape that explains a sensor's errors.

    `recent` holds their times, the errors, their deviations and the estimates. It and the `past`
    readings run from the newest back.
    """
    times, errors, spreads, estimates = recent
    scores, count = errors / spreads, len(times)
    off, peak, power = np.abs(scores) > 3.5, np.abs(scores).argmax(), np.mean(scores**2)
    if count == 1 or (0 < off.sum() <= min(3, count / 3) and np.mean(scores[~off] ** 2) < 1.8):
        size = f"{errors[peak]:+.3g} ({abs(scores[peak]):.3g} deviations)"
        return Signature("spike", f"{tag} was off by {size} for a moment")

    def fitted(*shapes: np.ndarray) -> tuple[float, float]:
        """The misfit, and the size of the last shape."""
        design = np.column_stack(shapes) / spreads[:, None]
        sizes = np.linalg.lstsq(design, scores)[0]
        return float(((scores - design @ sizes) ** 2).sum()), sizes[-1]

    # The error may have begun a little later than was thought when it was caught.
    starts = [np.arange(count) < count - late for late in range(min(count // 2, 6))]
    flat, bias = min(fitted(begun) for begun in starts)
    gained, gain = min(fitted(begun * estimates) for begun in starts)
    sloped, drift = fitted(np.ones(count), times - times[-1])
    stretched, stretch = fitted(np.ones(count), estimates)
    misfit, kind, words = min(  # with a charge on each shape for being the less likely
        (flat, "bias", f"is off by {bias:+.3g}"),
        (gained + 3, "scaling", f"reads {gain:+.1%}"),
        (stretched + 8, "scaling", f"swings {stretch:+.1%}"),
        (sloped + 6, "drift", f"drifts by {drift:+.3g} in a unit of time"),
    )
    if count >= 8 and misfit > 1.3 * count + 4 * np.sqrt(count):
        if np.ptp(past[:count]) < 6 * spreads.min() < np.ptp(estimates) / 2:
            return Signature("stuck", f"{tag} stays near {past[0]:.4g} while the process moves")
        earlier = np.lib.stride_tricks.sliding_window_view(past[count:], count)
        gaps = np.nan_to_num(((earlier - past[:count]) ** 2) @ spreads**-2, nan=np.inf) / 2
        if gaps.min() < min(misfit / 1.5, 1.5 * count + 10):
            lag = count + gaps.argmin()
            return Signature("replay", f"{tag} follows its own course of {lag} readings earlier")
        if np.mean(np.diff(scores) ** 2) > power and misfit > power * count / 1.5:
            return Signature("noise", f"{tag} scatters {power**0.5:.3g} times as much as usual")
    over = f"{power**0.5:.3g} deviations over {count} readings"
    return Signature(kind, f"{tag} {words} against the model and the other sensors ({over})")
