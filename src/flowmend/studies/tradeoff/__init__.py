"""What paper A leaves open: how to choose between many cheap sensors and a few good ones."""

from flowmend.studies.cavity import CAVITY
from flowmend.studies.model import Subject
from flowmend.studies.tradeoff.report import claims, opening, sections
from flowmend.studies.tradeoff.runs import SURVEY, perform

TRADEOFF = Subject(
    name="tradeoff",
    title="Paper A: many cheap sensors, or a few good ones",
    simulation=CAVITY.simulation,
    case={**CAVITY.case, "survey": SURVEY},
    recipes={},
    perform=perform,
    claims=claims,
    sections=sections,
    opening=opening,
    baselines=("random",),
)
