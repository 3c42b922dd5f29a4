"""While sensors stand accused, follow a second account in which they all tell the truth.

An estimate strays while its sensors are withheld, and then goes on blaming them after the lie has
ended. The second account starts afresh from the readings, and again whenever one does not fit. If
it lasts, the accused are taken back together. Its `age` counts the steps that it has lasted, and
`usual` holds how closely the other sensors could check each one at its start.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flowmend.guarding.accounts import Account
from flowmend.guarding.estimator import Correction
from flowmend.guarding.plant import Belief
from flowmend.guarding.stories import Hearing, Story

_SOON, _LATE = 3, 4  # steps that it must last: if the lies have plainly ended, and if they have not
_NEAR, _ASTRAY = 2.5, 6.0  # deviations that an estimate may be off by: any, and a stock's


class Appeal(NamedTuple):
    account: Account
    story: Story

    def is_upheld(self, accuser: Account, result: Correction) -> bool:
        """`result` is this step's under the `accuser`."""
        accused = (accuser.accused > 0) & self.story.result.used
        sizes = np.maximum(np.abs(result.errors), np.abs(accuser.latest))
        near = np.where(self.story.hearing.plant.stocks.any(axis=0), _ASTRAY, _NEAR)
        ended = sizes < np.minimum(accuser.usual / 3, near * result.spreads)
        # A level that is off by a steady amount fits any fresh start, unless it has a witness.
        proved = np.abs(result.errors) > 4 * self.account.usual
        needed = np.where(ended, _SOON, np.where(proved, _LATE, np.inf))[accused]
        return bool(accused.any() and self.account.age >= needed.max())


def appealed(hearing: Hearing, accuser: Account, earlier: Account | None = None) -> Appeal | None:
    """The `earlier` appeal one step on, or else a new one, or none if the readings fit neither."""
    plant, scene = hearing.plant, hearing.scene
    story = earlier and _fitting(hearing, earlier.belief)
    if not (earlier and story and story.course.cost < scene.price):
        story = _fitting(hearing, plant.pardoned(accuser.belief, scene.time, accuser.accused > 0))
        if not story:
            return None
        earlier = replace(accuser, usual=story.result.spreads, age=0, trace=None)
    belief, _ = plant.settled(story.course, story.result.belief, story.about, [], scene.doubted)
    return Appeal(replace(earlier, belief=belief, age=earlier.age + 1), story)


def _fitting(hearing: Hearing, belief: Belief) -> Story | None:
    story = hearing.tried(hearing.plant.course(belief, hearing.scene))
    return None if story.refused.any() else story
