"""How the cavity's fits suffer as readings grow few."""

from flowmend.studies.cavity import CAVITY
from flowmend.studies.cavity.runs import COUNTS, SENSORS, SPARSE_NOISE
from flowmend.studies.model import Study

STUDY = Study(
    CAVITY, {"noise_percent": SPARSE_NOISE}, "readings", COUNTS, (10, SENSORS), blinds=True
)
