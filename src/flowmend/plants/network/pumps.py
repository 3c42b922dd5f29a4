"""Pump curves: their steepness where the pumps work, and stretching them to suit a history."""

import numpy as np

from flowmend.plants.network.inp import Network


class Pumps:
    """Gives each pump a curve of its own. Flows are in L/s and heads in metres."""

    def __init__(self, network: Network, powers: np.ndarray) -> None:
        self._network, toolkit = network, network.toolkit
        self.links = np.flatnonzero(network.link_kinds == "pump")
        self._curves: dict[int, np.ndarray] = {}  # (2, points); a pump of constant power has none
        self.powers = powers[self.links]  # in kW, of those that have no curve
        self._tabled = []
        # Elsewhere the head is the shutoff's less a power of the flow, which covers constant power.
        self._shutoff, self._exponent = np.zeros(len(self.links)), -np.ones(len(self.links))
        for pump, link in enumerate(self.links.tolist()):
            kind = network.call("getpumptype", link + 1)
            if kind == toolkit.CONST_HP:
                continue
            curve = network.call("getheadcurveindex", link + 1)
            points = range(1, network.call("getcurvelen", curve) + 1)
            flows, heads = self._curves[pump] = np.transpose(
                [network.call("getcurvevalue", curve, point) for point in points]
            )
            network.call("addcurve", f"flowmend.{pump}")
            if len(points) == 1:
                self._shutoff[pump], self._exponent[pump] = 1.33334 * heads[0], 2.0
            elif len(points) == 3 and not flows[0]:
                drops = heads[0] - heads
                self._shutoff[pump] = heads[0]
                self._exponent[pump] = np.log(drops[2] / drops[1]) / np.log(flows[2] / flows[1])
            else:
                self._tabled.append(pump)
        self._stretch = np.ones((2, len(self.links)))

    def stretch(self, flows: np.ndarray, heads: np.ndarray) -> None:
        """Make each curve the model's own, times these factors."""
        network, toolkit = self._network, self._network.toolkit
        self._stretch = np.array([flows, heads])
        for pump, link in enumerate(self.links.tolist()):
            if pump not in self._curves:
                power = self.powers[pump] * flows[pump] * heads[pump]
                network.call("setlinkvalue", link + 1, toolkit.PUMP_POWER, power)
                continue
            points = self._curves[pump] * self._stretch[:, pump, None]
            curve = network.call("getcurveindex", f"flowmend.{pump}")
            network.call("setcurve", curve, *points.tolist(), points.shape[1])
            network.call("setheadcurveindex", link + 1, curve)

    def steepness(self, flows: np.ndarray, gains: np.ndarray, speeds: np.ndarray) -> np.ndarray:
        """The head that each pump loses for one more unit of flow."""
        shutoff = speeds**2 * self._shutoff * self._stretch[1]
        steepness = self._exponent * (shutoff - gains) / np.maximum(flows, 1e-3)
        for pump in self._tabled:
            x, y = self._curves[pump] * self._stretch[:, pump, None]
            upper = min(max(int(np.searchsorted(x * speeds[pump], flows[pump])), 1), len(x) - 1)
            steepness[pump] = speeds[pump] * (y[upper - 1] - y[upper]) / (x[upper] - x[upper - 1])
        return np.maximum(steepness, 1e-4)
