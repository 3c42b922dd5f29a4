"""While sensors stand accused, follow a second account in which they all tell the truth.

An estimate strays while its sensors are withheld, and then goes on blaming them after the lie has
ended. The second account starts afresh from the readings, and again whenever one does not fit. If
it lasts, the accused are taken back together. Its `age` counts the steps that it has lasted, and
its `trace` follows what an offset of each sensor would have done to it since its start.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flowmend.guarding.accounts import Account
from flowmend.guarding.estimator import Correction
from flowmend.guarding.plant import Belief
from flowmend.guarding.stories import Hearing, Story
from flowmend.guarding.tracing import Faults

_SOON, _LATE = 2, 3  # steps that it must last: if the lies have plainly ended, and if they have not
_NEAR, _ASTRAY = 2.5, 4.0  # deviations that an estimate may be off by: any, and a stock's
_PROOF = 4.0  # the evidence of the witnesses that a sensor is not off as its accuser has it


class Appeal(NamedTuple):
    account: Account
    story: Story
    faults: Faults

    def is_upheld(
        self, accuser: Account, result: Correction, spreads: np.ndarray, harmless: np.ndarray
    ) -> bool:
        """`result` is this step's under the `accuser`. The faults' scores have these `spreads`."""
        accused = (accuser.accused > 0) & self.story.result.used
        sizes = np.maximum(np.abs(result.errors), np.abs(accuser.latest))
        near = np.where(self.story.hearing.plant.stocks.any(axis=0), _ASTRAY, _NEAR)
        ended = sizes < np.minimum(accuser.usual / 3, near * result.spreads)
        ended |= np.maximum(sizes, accuser.usual / 2) < 1.5 * harmless
        # A level that is off by a steady amount fits any fresh start, unless it has a witness.
        trace, steady, proofs = self.account.trace, self.faults.steady, np.full(len(near), np.inf)
        assert trace
        errors = result.errors[self.faults.sensors[steady]]
        evidence = errors**2 * trace.weights[0, steady] / 2 - np.abs(
            errors * trace.pulls[0, steady]
        )
        proofs[self.faults.sensors[steady]] = evidence / spreads[steady] ** 2
        # An accuser that is shown to be wrong about several has no say on the rest.
        proved = proofs > _PROOF
        proved |= np.count_nonzero(proved & accused & ~ended) > 1 and proofs > -_PROOF / 2
        needed = np.where(proved, _LATE, np.inf)
        needed = np.where(ended & (proofs > -_PROOF / 2), _SOON, needed)[accused]
        return bool(accused.any() and self.account.age >= needed.max())


def appealed(
    hearing: Hearing, faults: Faults, accuser: Account, earlier: Account | None
) -> Appeal | None:
    """The `earlier` appeal one step on, or else a new one, or none if the readings fit neither."""
    plant, scene = hearing.plant, hearing.scene
    story = earlier and _fitting(hearing, earlier.belief)
    if not (earlier and story and story.course.cost < scene.price):
        story = _fitting(hearing, plant.pardoned(accuser.belief, scene.time, accuser.accused > 0))
        if not story:
            return None
        earlier = replace(accuser, age=0, trace=faults.blank())
    belief, _ = plant.settled(story.course, story.result.belief, story.about, [], scene.doubted)
    trace = faults.moved(earlier.trace or faults.blank(), story.course.slopes)
    trace = faults.heard(trace, story.forecast, story.outlook, story.result)
    return Appeal(replace(earlier, belief=belief, age=earlier.age + 1, trace=trace), story, faults)


def _fitting(hearing: Hearing, belief: Belief) -> Story | None:
    story = hearing.tried(hearing.plant.course(belief, hearing.scene))
    return None if story.refused.any() else story
