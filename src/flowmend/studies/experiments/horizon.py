"""How the stand-ins' errors and error bars grow once every sensor is lost."""

from flowmend.studies.horizon import HORIZON
from flowmend.studies.model import Study

STUDY = Study(HORIZON, replicates=5)
