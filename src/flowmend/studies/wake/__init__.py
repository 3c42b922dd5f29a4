"""Paper B, "Physics-Informed Neural Networks for Securing Water Distribution Systems"."""

from flowmend.studies.model import Subject
from flowmend.studies.wake.matlab import read_wake
from flowmend.studies.wake.report import claims, sections
from flowmend.studies.wake.runs import CASE, TRAINING, perform

WAKE = Subject(
    name="wake",
    title="Paper B: the cylinder's wake",
    simulation={"case": "cylinder", "reynolds": 100},
    case=CASE | {"training": TRAINING},
    recipes={"dnn": "b-dnn", "pinn": "b-pinn"},
    perform=perform,
    claims=claims,
    sections=sections,
    read=read_wake,
)
