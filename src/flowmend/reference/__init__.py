"""The finite-element solver that makes ground truth."""

from flowmend.errors import needs_extra

with needs_extra("simulate"):
    from flowmend.reference.problem import Problem
    from flowmend.reference.simulation import Simulation
    from flowmend.reference.stepper import Stepper

__all__ = ["Problem", "Simulation", "Stepper"]
