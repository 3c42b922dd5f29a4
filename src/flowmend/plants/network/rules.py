"""The model's controls and rules, judged on values that are uncertain.

A command is a pump's speed or a valve's setting, or else `CLOSED` or `OPEN`. A condition holds by
a margin in standard deviations: the least of those joined by AND, the greatest of those by OR.
"""

from typing import Any, NamedTuple

import numpy as np

from flowmend.plants.network.inp import Network, Place
from flowmend.plants.network.zones import DAY, daily

CLOSED, OPEN = -1.0, -2.0
SURE = 40.0  # a margin that leaves no doubt
_PUNCTUAL = 120.0  # seconds, the deviation of a switch that goes by the clock
_SWAY = 0.08  # of a step's rise, by which it may be misjudged
_CLOCK, _ALARM, _STATUS = -1, -2, -3  # what a premise tests, if not one of the places


class Premise(NamedTuple):
    subject: int  # one of the places, or a code above
    sign: float  # +1 if it holds above the threshold
    threshold: float  # for a status, the link


class Trigger(NamedTuple):
    switch: int
    command: float
    clauses: tuple[tuple[Premise, ...], ...]  # each needs one of its premises to hold
    priority: float


class Urge(NamedTuple):
    """What the rules would do with a link over a stretch of time."""

    margin: float = -SURE
    command: float = np.nan
    share: float = 1.0  # of the stretch, after which it happens
    blur: float = 0.0  # the standard deviation of that share
    premise: Premise | None = None  # the one that decides


class Rules:
    """Reads the rules out of a project, which is left with none, and adds to `places` those that
    they test. `switches` are the links that may change: pumps, ruled links and the `tagged`."""

    def __init__(self, network: Network, places: list[Place], tagged: list[int]) -> None:
        self._network, self._places, toolkit = network, places, network.toolkit
        pumps = np.flatnonzero(network.link_kinds == "pump").tolist()
        self.switches = list(dict.fromkeys([*pumps, *tagged]))
        self.triggers: list[Trigger] = []
        self.obscure: set[int] = set()  # switches with a rule that cannot be followed here
        for index in range(network.call("getcount", toolkit.CONTROLCOUNT), 0, -1):
            self._control(index)
            network.call("deletecontrol", index)
        for index in range(network.call("getcount", toolkit.RULECOUNT), 0, -1):
            self._rule(index)
            network.call("deleterule", index)
        for pump in pumps:
            self._schedule(pump)
        self.triggers = list(dict.fromkeys(self.triggers))
        self.initial = np.array([self._initial(link) for link in self.switches])
        self.commands = [
            list(dict.fromkeys([first, *self._ordered(k), CLOSED]))
            for k, first in enumerate(self.initial.tolist())
        ]
        for link, commands in zip(self.switches, self.commands, strict=True):
            if commands == [CLOSED]:
                commands.append(self.command(link, 1e10))

    def urges(
        self,
        commands: list[float],
        before: list[float],
        after: list[float],
        stds: list[float],
        clock: float,
        span: float,
    ) -> dict[int, Urge]:
        """The strongest urge to change each switch that has rules, while the places' values go from
        `before` to `after` and the clock runs on by `span`."""

        def judged(premise: Premise) -> tuple[float, float, float, Premise]:
            subject, sign, threshold = premise
            if subject == _STATUS:
                running = commands[self.switches.index(int(threshold))] != CLOSED
                return (SURE if running == (sign > 0) else -SURE), 0.0, 0.0, premise
            if subject >= 0:
                first = sign * (before[subject] - threshold)
                last, std = sign * (after[subject] - threshold), stds[subject]
            else:
                now = (clock + span + _PUNCTUAL) % DAY
                last, std = sign * (now - threshold), _PUNCTUAL
                if subject == _ALARM:
                    last = (last + DAY / 2) % DAY - DAY / 2
                    last = last if last < span + 2 * std else -DAY
                first = last - sign * span - std
                return last / std, min(max(-first / max(span, 1e-9), 0.0), 1.0), 0.0, premise
            if first >= last:
                return first / std, 0.0, 1.0 if first < 0 else 0.0, premise
            rise = last - first
            return (
                last / (std + _SWAY * rise),
                min(max(-first / rise, 0.0), 1.0),
                std / rise,
                premise,
            )

        urges: dict[int, Urge] = {}
        holds: dict[int, list[tuple[float, float]]] = {}
        for switch, command, clauses, priority in self.triggers:  # the highest priority first
            same = command == commands[switch]
            if same and not priority:
                continue
            margin, share, blur, premise = min(max(map(judged, clause)) for clause in clauses)
            if same:
                holds.setdefault(switch, []).append((priority, margin))
                continue
            margin = min([margin, *(-m for p, m in holds.get(switch, ()) if p > priority)])
            if switch not in urges or margin > urges[switch].margin:
                urges[switch] = Urge(margin, command, share, blur, premise)
        return urges

    def watched(self, switch: int) -> set[int]:
        """The places on which a switch depends."""
        own = [trigger for trigger in self.triggers if trigger.switch == switch]
        return {p.subject for t in own for clause in t.clauses for p in clause if p.subject >= 0}

    def _ordered(self, switch: int) -> list[float]:
        self.triggers.sort(key=lambda trigger: -trigger.priority)
        return [trigger.command for trigger in self.triggers if trigger.switch == switch]

    def _switch(self, link: int) -> int:
        if link not in self.switches:
            self.switches.append(link)
        return self.switches.index(link)

    def _place(self, measures: str, at: int) -> int:
        if (measures, at) not in self._places:
            self._places.append((measures, at))
        return self._places.index((measures, at))

    def _at_node(self, node: int, sign: float, threshold: float) -> Premise:
        is_tank = self._network.node_kinds[node] == "tank"
        return Premise(self._place("level" if is_tank else "pressure", node), sign, threshold)

    def command(self, link: int, setting: float) -> float:
        """The toolkit gives ±1e10 for open and closed."""
        kind = self._network.link_kinds[link]
        if setting < -1e9 or (setting <= 0 and kind != "valve"):
            return CLOSED
        if kind == "pipe" or setting > 1e9:
            return 1.0 if kind == "pump" else OPEN
        return setting

    def _initial(self, link: int) -> float:
        toolkit, call = self._network.toolkit, self._network.call
        status = call("getlinkvalue", link + 1, toolkit.INITSTATUS)
        if not status or (status == 1 and self._network.link_kinds[link] == "valve"):
            return OPEN if status else CLOSED
        return self.command(link, call("getlinkvalue", link + 1, toolkit.INITSETTING))

    def _control(self, index: int) -> None:
        toolkit, call = self._network.toolkit, self._network.call
        kind, link, setting, node, level = call("getcontrol", index)
        if not call("getcontrolenabled", index):
            return
        if kind in (toolkit.TIMER, toolkit.TIMEOFDAY):
            start = call("gettimeparam", toolkit.STARTTIME) * (kind == toolkit.TIMER)
            premise = Premise(_ALARM, 1.0, (level + start) % DAY)
        else:
            premise = self._at_node(node - 1, 1.0 if kind == toolkit.HILEVEL else -1.0, level)
        command = self.command(link - 1, setting)
        self.triggers.append(Trigger(self._switch(link - 1), command, ((premise,),), 0.0))

    def _schedule(self, pump: int) -> None:
        """A pattern of speeds, as controls by the clock."""
        toolkit, call = self._network.toolkit, self._network.call
        if pattern := int(call("getlinkvalue", pump + 1, toolkit.LINKPATTERN)):
            speeds = daily(self._network, pattern, 96)
            call("setlinkvalue", pump + 1, toolkit.LINKPATTERN, 0)
            call("setlinkvalue", pump + 1, toolkit.INITSETTING, speeds[0])
            for slot in np.flatnonzero(speeds != np.roll(speeds, 1)):
                alarm = ((Premise(_ALARM, 1.0, slot * DAY / 96),),)
                command = self.command(pump, float(speeds[slot]))
                self.triggers.append(Trigger(self._switch(pump), command, alarm, 0.0))

    def _rule(self, index: int) -> None:
        toolkit, call = self._network.toolkit, self._network.call
        count, thens, elses, priority = call("getrule", index)
        if not call("getruleenabled", index):
            return
        clauses: list[list[Any]] = []
        for number in range(1, count + 1):
            joint, *premise = call("getpremise", index, number)
            clauses += [[]] * (joint != 3 or not clauses)  # 3 is OR
            clauses[-1] = [*clauses[-1], self._premise(*premise)]
        for function, actions in (("getthenaction", thens), ("getelseaction", elses)):
            for number in range(1, actions + 1):
                link, status, setting = call(function, index, number)
                named = {toolkit.R_IS_OPEN: 1e10, toolkit.R_IS_CLOSED: -1e10}
                command = self.command(link - 1, named.get(status, setting))
                switch = self._switch(link - 1)
                if status == toolkit.R_IS_ACTIVE or any(None in clause for clause in clauses):
                    self.obscure.add(switch)
                    continue
                ways = [tuple(map(tuple, clauses))]
                if function == "getelseaction":  # some clause fails in all its premises
                    ways = [tuple((p._replace(sign=-p.sign),) for p in c) for c in clauses]
                # Of rules with the same priority, the first prevails.
                rank = priority + 1 - index * 1e-6
                self.triggers += [Trigger(switch, command, way, rank) for way in ways]

    def _premise(
        self, target: int, at: int, variable: int, relation: int, status: int, value: float
    ) -> Premise | None:
        network, toolkit = self._network, self._network.toolkit
        if variable == toolkit.R_STATUS and status != toolkit.R_IS_ACTIVE:
            self._switch(at - 1)
            same = (status == toolkit.R_IS_OPEN) == (relation in (toolkit.R_EQ, toolkit.R_IS))
            return Premise(_STATUS, 1.0 if same else -1.0, at - 1)
        above = (toolkit.R_GE, toolkit.R_GT, toolkit.R_ABOVE)
        if relation not in (*above, toolkit.R_LE, toolkit.R_LT, toolkit.R_BELOW):
            at_a_time = variable == toolkit.R_CLOCKTIME and relation == toolkit.R_EQ
            return Premise(_ALARM, 1.0, value) if at_a_time else None
        sign = 1.0 if relation in above else -1.0
        if variable == toolkit.R_CLOCKTIME:
            return Premise(_CLOCK, sign, value)
        if variable == toolkit.R_FLOW:
            return Premise(self._place("flow", at - 1), sign, value)
        if variable in (toolkit.R_HEAD, toolkit.R_GRADE):
            return self._at_node(
                at - 1, sign, value - network.node_values(toolkit.ELEVATION)[at - 1]
            )
        if variable in (toolkit.R_LEVEL, toolkit.R_PRESSURE):
            return self._at_node(at - 1, sign, value)
        return None
