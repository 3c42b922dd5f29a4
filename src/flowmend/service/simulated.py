"""The plant of the live demo: vortices that a stream carries along, an exact solution of the
Navier-Stokes equations, with sensors that can be tampered with."""

import asyncio
import time
from collections import deque
from datetime import datetime
from typing import Any, Literal, get_args

import numpy as np
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

from flowmend.service.engine import Engine

BOX = [[0.0, 0.6], [0.0, 0.3]]  # m
SPEED = 0.05  # m/s
INTERVAL, NOISE = 0.1, 0.5  # s, mm/s
SENSORS = {
    "U1": ("u", 0.06, 0.24),
    "V1": ("v", 0.12, 0.13),
    "U2": ("u", 0.20, 0.05),
    "V2": ("v", 0.27, 0.19),
    "U3": ("u", 0.35, 0.26),
    "V3": ("v", 0.41, 0.10),
    "U4": ("u", 0.49, 0.04),
    "V4": ("v", 0.54, 0.17),
}
_WAVE = np.pi / 0.3  # across the stream; along it there are twice as many
_REPLAYED = 100  # readings

Tampering = Literal["bias", "drift", "freeze", "spikes", "replay", "cut", "repair"]


class Order(BaseModel):
    tag: str
    tampering: Tampering


def velocity(x: np.ndarray, y: np.ndarray, t: np.ndarray) -> dict[str, np.ndarray]:
    """Taylor and Green's vortices in SI, without their slow decay."""
    along, across = 2 * _WAVE * (x - SPEED * t), _WAVE * y
    return {
        "u": SPEED * (1 + 0.3 * np.sin(along) * np.cos(across)),
        "v": -0.6 * SPEED * np.cos(along) * np.sin(across),
    }


def readings(t: np.ndarray, random: np.random.Generator) -> dict[str, np.ndarray]:
    """In mm/s."""
    return {
        tag: 1000 * velocity(np.array(x), np.array(y), t)[field] + random.normal(0, NOISE, t.shape)
        for tag, (field, x, y) in SENSORS.items()
    }


def survey() -> dict[str, Any]:
    """The arguments of a fit to a noisy survey of two periods, as by PIV."""
    random, places = np.random.default_rng(0), 150
    low, high = np.transpose(BOX)
    x, y = np.tile(random.uniform(low, high, (places, 2)).T, 40)
    t = np.arange(len(x)) // places * 0.33
    noisy = {
        f"{k} [mm/s]": 1000 * v + random.normal(0, 0.2, len(t))
        for k, v in velocity(x, y, t).items()
    }
    return {
        "source": {"x [m]": x, "y [m]": y, "t [s]": t} | noisy,
        "viscosity": "1 cSt",
        "density": "998 kg/m^3",
        "domain": {"box": BOX},
        "effort": "quick",
    }


class Plant:
    def __init__(self) -> None:
        self._random = np.random.default_rng()
        self._sent = {tag: deque[float](maxlen=_REPLAYED) for tag in SENSORS}
        self._orders: dict[str, tuple[Tampering, float]] = {}  # with when each was given

    async def run(self, engine: Engine, app: FastAPI) -> None:
        app.state.tamperings = list(get_args(Tampering))
        app.post("/api/tamper", status_code=204)(self.tamper)
        while True:
            now = round(time.time(), 3)
            sound = readings(np.array(now), self._random)
            values = {tag: self._sensed(tag, float(x), now) for tag, x in sound.items()}
            engine.offer_at(datetime.fromtimestamp(now).astimezone(), values)
            engine.commit()
            await asyncio.sleep(INTERVAL - time.time() % INTERVAL)

    async def tamper(self, order: Order) -> None:
        """Falsify a simulated sensor, or repair it."""
        if order.tag not in SENSORS:
            raise HTTPException(404, f"The tag {order.tag!r} is unknown.")
        self._orders[order.tag] = order.tampering, time.time()

    def _sensed(self, tag: str, reading: float, now: float) -> float | None:
        (kind, since), sent = self._orders.get(tag, ("repair", now)), self._sent[tag]
        match kind:
            case "cut":
                return None
            case "bias":
                reading += 20 * NOISE
            case "drift":
                reading += min(NOISE * (now - since), 40 * NOISE)
            case "spikes":
                reading += 30 * NOISE * (self._random.random() < 0.05)
            case "freeze" | "replay":
                reading = sent[-1 if kind == "freeze" else 0] if sent else reading
        sent.append(reading)
        return reading
