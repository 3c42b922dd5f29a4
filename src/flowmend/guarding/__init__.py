"""Estimation, detection, diagnosis and substitution for any plant. Nothing here knows a fluid."""

from flowmend.guarding.diagnosis import Event
from flowmend.guarding.guard import Guard, Trusted
from flowmend.guarding.state import State

__all__ = ["Event", "Guard", "State", "Trusted"]
