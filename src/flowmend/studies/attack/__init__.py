"""The system that paper B describes: a pump kept at constant flow while its meter lies."""

from flowmend.studies.attack.report import claims, sections, story
from flowmend.studies.attack.runs import COMMISSIONING, SCENARIO, commission, perform
from flowmend.studies.model import Subject

ATTACK = Subject(
    name="attack",
    title="Paper B: a pump under attack",
    simulation=COMMISSIONING,
    case=SCENARIO,
    recipes={},
    perform=perform,
    claims=claims,
    sections=sections,
    make=commission,
    opening=story,
    baselines=("unguarded", "hold"),
)
