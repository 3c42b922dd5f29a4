"""What paper B leaves open: how long a stand-in stays accurate once every sensor is lost."""

from flowmend.studies.horizon.report import claims, sections
from flowmend.studies.horizon.runs import NOISE, RECORDING, perform, record
from flowmend.studies.model import Subject

HORIZON = Subject(
    name="horizon",
    title="Paper B: how long a stand-in lasts",
    simulation=RECORDING,
    case={"noise": NOISE},
    recipes={},
    perform=perform,
    claims=claims,
    sections=sections,
    make=record,
    draws_all=True,
)
