"""Open, update and close events as the guard's view of each sensor changes."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from flowmend.guarding.accounts import Account, Change
from flowmend.guarding.contest import LIFETIME
from flowmend.guarding.diagnosis import Case, Event, diagnose
from flowmend.guarding.plant import Finding, Plant
from flowmend.guarding.signatures import Signature, copy_signature, error_signature, onset
from flowmend.guarding.state import State
from flowmend.guarding.switching import SwitchedPlant

_CONFIRMED = 16  # samples for which a real change must lead before it is reported
_BRIEF = 8  # readings that agree, after which an error of a few is known to have ended
_REVIEWS = {1, 2, 3, 5, 8, 12, 16, 24, 32, 48, 64, 96}  # readings after which to judge anew


@dataclass
class Casebook:
    """The work of one step. `state` is the new one, but still with the old cases."""

    plant: Plant | SwitchedPlant
    tags: tuple[str, ...]
    state: State
    previous: float  # the time of the step before
    wrong: np.ndarray  # (sensors,) which the leading account disbelieves
    present: np.ndarray  # which have a new reading
    dropped: np.ndarray  # which have been silent for too long
    lags: np.ndarray  # of those that are copies
    cases: list[Case] = field(default_factory=list)
    reports: dict[int, Event] = field(default_factory=dict)
    raised: int = 0

    def settle(self) -> tuple[State, tuple[Event, ...]]:
        """The state with its cases brought up to date, and the events that have changed."""
        for case in self.state.cases:
            if case.change:
                self._follow_change(case, case.change)
            elif not case.key:
                self._follow_sensors(case)
        self._follow_conditions()
        self._open_change()
        for dropout, flags in ((True, self.dropped), (False, self.wrong)):
            known = {s for c in self.cases if _is_dropout(c) == dropout for s in c.pending}
            for sensor in np.flatnonzero(flags).tolist():
                if sensor not in known:
                    self._open_sensor(sensor, dropout)
        state = replace(self.state, cases=tuple(self.cases), events=self.state.events + self.raised)
        return state, tuple(self.reports.values())

    @property
    def _leader(self) -> Account:
        return self.state.accounts[0]

    @property
    def _sound(self) -> np.ndarray:
        return ~(self.wrong | self.dropped)

    def _new_event(self, start: float) -> Event:
        self.raised += 1
        number = self.state.events + self.raised
        return Event(number, self.state.time, float(start), None, (), "", "undetermined", "")

    def _found(self, case: Case, finding: Finding, sensors: tuple[int, ...]) -> Case:
        """The case with a new finding, which is reported if it is news."""
        old, tags = case.event, tuple(self.tags[sensor] for sensor in sorted(sensors))
        event = replace(old, tags=tags, **finding._asdict())
        if (old.tags, old.kind, old.verdict) != (event.tags, event.kind, event.verdict):
            self.reports[event.number] = event
        return replace(case, event=event)

    def _close(self, event: Event) -> None:
        self.reports[event.number] = replace(event, end=self.previous)

    def _open_sensor(self, sensor: int, dropout: bool) -> None:
        """Raise an event, or join one that began at about the same time."""
        if dropout:
            start, slack = self.state.silent_since[sensor], 0.0
            signature = Signature("dropout", f"{self.tags[sensor]} sends no readings")
        else:
            times, count = self.state.recent[0, sensor], self._length(sensor)
            start, signature = times[count - 1], self._signature(sensor, count)
            slack = times[0] - times[min(2 * count + 2, np.isfinite(times).sum() - 1)]
        near = (
            index
            for index, case in enumerate(self.cases)
            if case.event.raised >= start - slack
            and not (case.change or case.key or sensor in case.sensors)
            and _is_dropout(case) == dropout
        )
        index = next(near, len(self.cases))
        case = self.cases[index] if index < len(self.cases) else Case(self._new_event(start))
        joined = replace(
            case,
            event=replace(case.event, start=min(case.event.start, float(start))),
            sensors=(*case.sensors, sensor),
            kinds=(*case.kinds, signature.kind),
            words=(*case.words, signature.words),
        )
        self.cases[index : index + 1] = [self._diagnosed(joined)]

    def _length(self, sensor: int) -> int:
        """How many readings ago a sensor's error began."""
        past, recent, lag = self.state.past[sensor], self.state.recent[:, sensor], self.lags[sensor]
        if lag:
            copied = np.argmin(np.r_[past[:-lag] == past[lag:], False])
            return int(min(copied, np.isfinite(recent[0]).sum()))
        return onset(recent) if self._leader.accused[sensor] else 1

    def _signature(self, sensor: int, count: int, skipped: int = 0) -> Signature:
        tag, past = self.tags[sensor], self.state.past[sensor]
        if lag := self.lags[sensor]:
            return copy_signature(tag, lag, past[0])
        return error_signature(tag, self.state.recent[:, sensor, skipped:count], past[skipped:])

    def _diagnosed(self, case: Case) -> Case:
        wrong = np.isin(np.arange(len(self.tags)), case.sensors)
        finding = diagnose(case.kinds, case.words, self.plant.doubt(wrong, self._sound))
        return self._found(case, finding, case.sensors)

    def _follow_sensors(self, case: Case) -> None:
        flags = self.dropped if _is_dropout(case) else self.wrong
        if not flags[case.pending].any():
            change = self._leader.change
            if change and not _is_dropout(case) and case.steps < LIFETIME and self._pardons(case):
                cause = "At first these sensors seemed wrong, but a real change explains them."
                self._close(replace(case.event, kind="change", verdict="process", evidence=cause))
            else:
                self._close(case.event)
            return
        if case.steps > LIFETIME:  # so that a new error of theirs gets an event of its own
            case = replace(
                case, cleared=(*case.cleared, *(s for s in case.pending if not flags[s]))
            )
        kinds, words = list(case.kinds), list(case.words)
        for i, sensor in enumerate(case.sensors):
            if not _is_dropout(case) and sensor not in case.cleared and self._due(case, i):
                count = max(int((self.state.recent[0, sensor] >= case.event.start).sum()), 1)
                agreed = int(self._leader.agreed[sensor])
                skipped = min(agreed, count - 1) if agreed < _BRIEF else 0
                signature = self._signature(sensor, count, skipped)
                if signature.kind == "spike" or agreed < _BRIEF:
                    kinds[i], words[i] = signature
        reviewed = replace(case, kinds=tuple(kinds), words=tuple(words), steps=case.steps + 1)
        self.cases.append(reviewed if reviewed.words == case.words else self._diagnosed(reviewed))

    def _pardons(self, case: Case) -> bool:
        """Whether a rival account still blames the sensors that the leader has cleared."""
        sensors = list(case.sensors)
        return self._leader.age <= 2 or any(
            account.accused[sensors].any() for account in self.state.accounts[1:]
        )

    def _due(self, case: Case, index: int) -> bool:
        """Whether to judge a sensor's error anew. Once it agrees again, there is no more to see,
        except that an error which has ended so soon was a spike."""
        sensor, leader = case.sensors[index], self._leader
        if not (self.present[sensor] and self.wrong[sensor]) or "exactly" in case.words[index]:
            return False
        accused, agreed = leader.accused[sensor], leader.agreed[sensor]
        if agreed >= _BRIEF:
            return bool(agreed == _BRIEF and accused <= _BRIEF + 3)
        return bool(self.lags[sensor] or (accused in _REVIEWS and agreed < 3))

    def _follow_conditions(self) -> None:
        """A condition's event is open for as long as the plant reports it."""
        cases = {case.key: case for case in self.state.cases if case.key}
        for now in self._leader.conditions:
            case = cases.pop(now.key, None) or Case(self._new_event(now.start), key=now.key)
            finding = Finding(now.kind, now.verdict, now.evidence)
            self.cases.append(self._found(case, finding, now.sensors))
        for case in cases.values():
            self._close(case.event)

    def _open_change(self) -> None:
        change = self._leader.change
        if not change or (self._leader.age < _CONFIRMED and len(self.state.accounts) > 1):
            return
        for index, case in enumerate(self.cases):
            if case.change and case.change.upset == change.upset:
                self.cases[index] = replace(case, steps=0)  # the same change goes on
                return
        self.cases.append(self._described(Case(self._new_event(change.start), change=change)))

    def _follow_change(self, case: Case, change: Change) -> None:
        leader, *rivals = self.state.accounts
        beaten = [rival.change for rival in rivals if rival.change and rival.debt >= leader.debt]
        just_led = not (case.steps or leader.change)
        if any(c.upset == change.upset and (just_led or c.start == change.start) for c in beaten):
            cause = "This seemed a real change, but later readings spoke against it."
            self._close(replace(case.event, verdict="undetermined", evidence=cause))
        elif case.steps > LIFETIME / 2:
            self._close(self._described(case).event)
        else:
            self.cases.append(replace(case, steps=case.steps + 1))

    def _described(self, case: Case) -> Case:
        assert case.change
        upset, before = case.change.upset, case.change.before
        finding = Finding(
            "restart",
            "undetermined",
            "Most sensors jumped together to a state that the process cannot have reached so "
            "soon. The estimate was started afresh from them: check the clock and the data source.",
        )
        if upset >= 0:
            finding = cast(Plant, self.plant).describe(
                upset, before, self._leader.belief, self._sound
            )
        return self._found(case, finding, tuple(np.flatnonzero(self._sound).tolist()))


def _is_dropout(case: Case) -> bool:
    return case.event.kind == "dropout"
