"""How close to its set point the flow stays under each kind of tampering, with each defence."""

from flowmend.studies.attack import ATTACK
from flowmend.studies.loop.rig import SENSORS
from flowmend.studies.loop.tampering import KINDS
from flowmend.studies.model import Study

_COUNTS = (1, len(SENSORS))
STUDY = Study(
    ATTACK, {}, "sensors", _COUNTS, _COUNTS, crossed={"tampering": [*KINDS]}, replicates=1
)
