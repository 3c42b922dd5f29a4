"""For how long a network's tanks overflow or run empty under each kind of tampering."""

from flowmend.studies.model import Study, Subject
from flowmend.studies.network import report, runs

NETWORK = Subject(
    name="network",
    title="A water network under attack",
    simulation=runs.COMMISSIONING,
    case=runs.SCENARIO,
    recipes={},
    perform=runs.perform,
    claims=report.claims,
    sections=report.sections,
    read=runs.read,
    make=runs.bundled,
    opening=report.levels,
    baselines=("unguarded",),
)
STUDY = Study(NETWORK, crossed={"tampering": [*runs.KINDS]}, replicates=4)
