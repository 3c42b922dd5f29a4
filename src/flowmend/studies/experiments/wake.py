"""How well a fit of a cylinder's wake stands in at places that it has not read."""

from flowmend.studies.model import Study
from flowmend.studies.wake import WAKE

STUDY = Study(WAKE)
