"""How the cavity's fits suffer as noise grows."""

from flowmend.studies.cavity import CAVITY
from flowmend.studies.cavity.runs import NOISES, SENSORS
from flowmend.studies.model import Study

STUDY = Study(CAVITY, {"readings": SENSORS}, "noise_percent", NOISES, (0, 1000), blinds=True)
