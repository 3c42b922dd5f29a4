"""Paper A, "Robustness of Physics-Informed Neural Networks to Noise in Sensor Data"."""

from flowmend.studies.cavity.claims import claims
from flowmend.studies.cavity.runs import CASE, GRID, perform
from flowmend.studies.cavity.sections import sections
from flowmend.studies.model import Subject

CAVITY = Subject(
    name="cavity",
    title="Paper A: the lid-driven cavity",
    simulation={"case": "cavity", "reynolds": 100, "grid": GRID},
    case=CASE,
    recipes={"dnn": "a-dnn", "pinn": "a-pinn"},
    perform=perform,
    claims=claims,
    sections=sections,
)
