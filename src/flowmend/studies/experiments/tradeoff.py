"""Many cheap sensors or a few good ones: fits over a grid of counts and noises."""

from flowmend.studies.model import Study
from flowmend.studies.tradeoff import TRADEOFF
from flowmend.studies.tradeoff.runs import BOUNDARIES, COUNTS, NOISES

_CROSSED = {"noise_percent": NOISES, "boundary": BOUNDARIES}
STUDY = Study(TRADEOFF, {}, "sensors", COUNTS, (2, 2000), crossed=_CROSSED, replicates=5)
