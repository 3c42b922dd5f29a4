"""Events: what is wrong, since when, and whether it points to a fault, an attack or the process."""

from dataclasses import dataclass

from flowmend.guarding.accounts import Change
from flowmend.guarding.plant import Finding, Verdict

_FAULTS = {"dropout", "stuck", "spike", "noise"}


@dataclass(frozen=True)
class Event:
    number: int  # the same each time that the event is reported
    raised: float  # when the alarm sounded
    start: float  # the estimated onset
    end: float | None  # the last sample in alarm; None while the event is open
    tags: tuple[str, ...]
    kind: str
    verdict: Verdict
    evidence: str


@dataclass(frozen=True, eq=False)
class Case:
    """An open event, with what it takes to keep it up to date."""

    event: Event
    sensors: tuple[int, ...] = ()
    kinds: tuple[str, ...] = ()  # of each sensor's error
    words: tuple[str, ...] = ()
    change: Change | None = None  # if the event is one of the process
    steps: int = 0  # since it was raised
    cleared: tuple[int, ...] = ()  # sensors that recovered while others did not
    key: str = ""  # if the event is a condition of a switched plant

    @property
    def pending(self) -> list[int]:
        return [sensor for sensor in self.sensors if sensor not in self.cleared]


def diagnose(kinds: tuple[str, ...], words: tuple[str, ...], doubt: str) -> Finding:
    """The verdict on sensors that went wrong together. `doubt` is the plant's, if it has any."""
    seen = "; ".join(words[:8]) + (f"; and {len(words) - 8} more." if words[8:] else ".")
    lasting = [kind for kind in kinds if kind not in _FAULTS]
    if "replay" in kinds:
        return Finding("replay", "attack", f"{seen} No fault plays old readings again.")
    if not lasting:
        kind = max(sorted(set(kinds)), key=lambda kind: (kind != "spike", kinds.count(kind)))
        return Finding(kind, "fault", f"{seen} That is how a sensor or its link fails.")
    if doubt:
        return Finding(lasting[0], "undetermined", f"{seen} {doubt}")
    if len(lasting) > 1:
        return Finding(
            "coordinated",
            "attack",
            f"{seen} They went wrong together, and no real change explains all the sensors.",
        )
    return Finding(
        lasting[0], "undetermined", f"{seen} On one sensor, a fault and an attack look the same."
    )
