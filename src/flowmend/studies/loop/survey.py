"""The noisy survey of the wake, as by PIV, to which a guard's model is fitted."""

from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.studies.loop.rig import INTERVAL
from flowmend.studies.model import Fit

if TYPE_CHECKING:
    from flowmend.reference import Stepper

SURVEY: dict[str, Any] = {
    "window": [[1, 8], [-2, 4.5]],
    "places": 1500,
    "frames": 80,
    "interval": 2 * INTERVAL,
    "noise": 0.1,  # of each component's standard deviation
}


def places() -> np.ndarray:
    low, high = np.transpose(SURVEY["window"])
    return np.random.default_rng(0).uniform(low, high, (SURVEY["places"], 2))


def surveyed(channel: "Stepper") -> np.ndarray:
    """The true (frames, places, 2) velocity from now on."""
    probe, frames = channel.probe(places()), []
    for _ in range(SURVEY["frames"]):
        frames.append(probe()[:, :2])
        for _ in range(round(SURVEY["interval"] / INTERVAL)):
            channel.advance(INTERVAL)
    return np.array(frames)


def fitted(frames: np.ndarray, fit: Fit, random: np.random.Generator) -> Any:
    """The flow fitted to noisy readings of the frames."""
    noise = SURVEY["noise"] * frames.std(axis=(0, 1)) * random.normal(size=frames.shape)
    u, v = (frames + noise).reshape(-1, 2).T
    x, y = np.tile(places().T, len(frames))
    t = np.repeat(np.arange(len(frames)) * SURVEY["interval"], SURVEY["places"])
    readings = {"x": x, "y": y, "t": t, "u": u, "v": v}
    return fit(readings, domain={"box": SURVEY["window"]}, viscosity=0.01, density=1.0)
