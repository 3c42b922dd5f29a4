"""A water network as the plant of a closed loop: EPANET, made to differ from the guard's model."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from flowmend.errors import RunError
from flowmend.plants.network import Network
from flowmend.plants.network.toolkit import ToolkitError
from flowmend.studies.loop.closing import Step, Trusted
from flowmend.studies.loop.tampering import Tampering

DAY = 86_400
DESIGN: dict[str, Any] = {
    "interval": 900,  # seconds between samples
    "roughness": 0.1,  # each pipe's is off by up to this share
    "demand": 0.2,  # and each junction's; besides, all demand wanders within this share
    "wander": 6 * 3600,  # seconds for which that lasts
    "noise": {"level": 0.01, "pressure": 0.1, "flow": 0.005, "status": 0},  # m, m, and a share
}
_SURELY = 1e9  # a threshold that makes a condition hold, or fail, whatever the level


class Condition(NamedTuple):
    """That a tank is above a level (`sign` is 1) or below it, in a control or in a rule."""

    tank: int
    sign: int
    level: float
    links: tuple[int, ...]  # on which it acts
    impose: Callable[[bool], None]  # has EPANET find that it holds, or that it does not


def _conditions(network: Network) -> list[Condition]:
    toolkit, call, found = network.toolkit, network.call, []
    is_tank, floors = network.node_kinds == "tank", network.node_values(toolkit.ELEVATION)
    for index in range(1, call("getcount", toolkit.CONTROLCOUNT) + 1):
        kind, link, setting, node, level = call("getcontrol", index)
        enabled = call("getcontrolenabled", index)
        if kind in (toolkit.LOWLEVEL, toolkit.HILEVEL) and is_tank[node - 1] and enabled:
            sign = 1 if kind == toolkit.HILEVEL else -1
            call("setcontrol", index, kind, link, setting, node, -sign * _SURELY)

            def enable(holds: bool, index: int = index) -> None:
                call("setcontrolenabled", index, int(holds))

            found.append(Condition(node - 1, sign, level, (link - 1,), enable))

    signs = dict.fromkeys([toolkit.R_GE, toolkit.R_GT, toolkit.R_ABOVE], 1)
    signs |= dict.fromkeys([toolkit.R_LE, toolkit.R_LT, toolkit.R_BELOW], -1)
    heads = toolkit.R_HEAD, toolkit.R_GRADE
    for rule in range(1, call("getcount", toolkit.RULECOUNT) + 1):
        premises, actions, _, _ = call("getrule", rule)
        links = tuple(call("getthenaction", rule, n + 1)[0] - 1 for n in range(actions))
        for index in range(1, premises + 1):
            _, _, node, variable, relation, _, level = call("getpremise", rule, index)
            is_level = variable in (toolkit.R_LEVEL, toolkit.R_PRESSURE, *heads)
            if not (is_level and is_tank[node - 1] and (sign := signs.get(relation, 0))):
                continue
            if variable == toolkit.R_PRESSURE:
                level *= network.units["pressure"].factor / network.units["level"].factor

            def move(holds: bool, at: tuple[int, int] = (rule, index), sign: int = sign) -> None:
                call("setpremisevalue", *at, sign * (-_SURELY if holds else _SURELY))

            level -= floors[node - 1] * (variable in heads)
            found.append(Condition(node - 1, sign, level, links, move))
    return found


class Town:
    """The model's own controls and rules run it, but they know tanks' levels only as `advance` is
    told them. Its sensors are on every tank, and in and around every pump and controlled link."""

    def __init__(self, name: str, text: str) -> None:
        self.network = network = Network(name, text)
        toolkit, call = network.toolkit, network.call
        self.conditions, self.time = _conditions(network), 0.0
        self.random, self._surge = np.random.default_rng(0), 0.0
        self._spoil()
        self._usual = call("getoption", toolkit.DEMANDMULT)
        self.tanks = np.flatnonzero(network.node_kinds == "tank")
        codes = toolkit.MINLEVEL, toolkit.MAXLEVEL
        self.limits = np.array([network.node_values(code)[self.tanks] for code in codes])

        controlled = {link for condition in self.conditions for link in condition.links}
        self._links = sorted(controlled | {*np.flatnonzero(network.link_kinds == "pump").tolist()})
        ends = np.unique(network.ends[self._links])
        self._taps = ends[network.node_kinds[ends] == "junction"]
        self.sensors = {
            f"{letter}_{ids[index]}": {"measures": measures, "at": ids[index]}
            for letter, measures, ids, indices in (
                ("L", "level", network.nodes, self.tanks),
                ("P", "pressure", network.nodes, self._taps),
                ("F", "flow", network.links, self._links),
                ("S", "status", network.links, self._links),
            )
            for index in indices
        }
        self._measures = np.array([sensor["measures"] for sensor in self.sensors.values()])

        for code in (toolkit.REPORTSTEP, toolkit.HYDSTEP):
            call("settimeparam", code, DESIGN["interval"])
        call("settimeparam", toolkit.REPORTSTART, 0)
        call("settimeparam", toolkit.DURATION, 1000 * DAY)
        call("setoption", toolkit.UNBALANCED, 10)
        call("openH")
        call("initH", toolkit.NOSAVE)
        self._impose(network.node_values(toolkit.TANKLEVEL)[self.tanks])
        self._solve()

    def station(self, tank: int) -> list[int]:
        """The sensors of one of the tanks, and then those of the links that its level controls."""
        links = {k for c in self.conditions if c.tank == self.tanks[tank] for k in c.links}
        tags = [f"{letter}_{self.network.links[link]}" for letter in "FS" for link in sorted(links)]
        return [tank, *map(list(self.sensors).index, tags)]

    def true(self) -> np.ndarray:
        """What sound sensors would read without noise."""
        network, toolkit = self.network, self.network.toolkit
        levels = network.node_values(toolkit.HEAD) - network.node_values(toolkit.ELEVATION)
        # EPANET has a zone that has run dry draw its demand through any vacuum.
        vacuum = -10 / network.units["pressure"].factor
        pressures = np.maximum(network.node_values(toolkit.PRESSURE)[self._taps], vacuum)
        flows, states = (
            network.link_values(c)[self._links] for c in (toolkit.FLOW, toolkit.STATUS)
        )
        return np.concatenate([levels[self.tanks], pressures, flows, states > 0])

    def read(self) -> np.ndarray:
        true, units = self.true(), self.network.units
        sizes = np.array([DESIGN["noise"][name] for name in self._measures])
        scales = [1 / units[name].factor for name in self._measures]
        sizes *= np.where(self._measures == "flow", np.abs(true), scales)
        return true + sizes * self.random.standard_normal(len(true))

    def advance(self, values: np.ndarray) -> None:
        """Act on what the sensors are taken to read, and go on to the next sample."""
        self._impose(values[: len(self.tanks)])
        self._solve()
        target = self.time + DESIGN["interval"]
        while self.time < target:
            self.time += self.network.call("nextH")
            if self.time >= target:
                self._wander()
            self._solve()

    def _impose(self, levels: np.ndarray) -> None:
        seen = dict(zip(self.tanks.tolist(), levels.tolist(), strict=True))
        for condition in self.conditions:  # none holds of a level that is missing
            condition.impose(condition.sign * (seen[condition.tank] - condition.level) >= 0)

    def _solve(self) -> None:
        try:
            self.network.call("runH")
        except ToolkitError as error:
            raise RunError(
                f"{self.network.name}: EPANET fails after {self.time / 3600:g} hours ({error})."
            ) from None

    def _spoil(self) -> None:
        network, toolkit, call = self.network, self.network.toolkit, self.network.call
        roughness = network.link_values(toolkit.ROUGHNESS)
        for link in np.flatnonzero(network.link_kinds == "pipe").tolist():
            factor = 1 + DESIGN["roughness"] * self.random.uniform(-1, 1)
            call("setlinkvalue", link + 1, toolkit.ROUGHNESS, roughness[link] * factor)
        for node in (np.flatnonzero(network.node_kinds == "junction") + 1).tolist():
            factor = 1 + DESIGN["demand"] * self.random.uniform(-1, 1)
            for index in range(1, call("getnumdemands", node) + 1):
                call("setbasedemand", node, index, factor * call("getbasedemand", node, index))

    def _wander(self) -> None:
        kept = np.exp(-DESIGN["interval"] / DESIGN["wander"])
        self._surge = kept * self._surge + np.sqrt(1 - kept**2) * self.random.standard_normal()
        factor = 1 + DESIGN["demand"] * np.clip(self._surge / 2, -1, 1)
        self.network.call("setoption", self.network.toolkit.DEMANDMULT, self._usual * factor)


def operate(
    town: Town, step: Step, days: float, tamperings: Mapping[int, Tampering] | None = None
) -> dict[str, np.ndarray]:
    """Run the loop, with `step` between the sensors and the controllers, and return its record.

    They act on a value even if it is `unavailable`: a pump that waits empties or floods its tank.
    """
    rows = []
    for _ in range(round(days * DAY / DESIGN["interval"])):
        readings = town.read()
        for sensor, tampering in (tamperings or {}).items():
            if town.time >= tampering.start - DAY:  # so that a replay is of one day
                readings[sensor] = tampering(town.time, readings[[sensor]])[0]
        trusted = step(town.time, readings, np.zeros(0))
        rows.append(
            {"time": town.time, "true": town.true(), "reading": readings}
            | {name: getattr(trusted, name) for name in Trusted._fields}
        )
        town.advance(trusted.value)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}
