"""After a stock's sensor is taken back, follow for a while the account that still keeps it out.

A lie that wanders passes through the truth, and once it is believed it drags the estimate along.
The second account has not been dragged. If it comes to explain the readings better it takes over,
and the sensor is judged against its estimate. Its `debt` is the evidence so far, its `age` the
steps since it last took over, and its `parole` those for which each sensor is still kept out.
"""

from dataclasses import replace

import numpy as np

from flowmend.guarding.accounts import Account, Outcome
from flowmend.guarding.stories import Story

_TERM = (16, 200)  # the least and the most steps; between them, as many as the lie lasted
_QUIET = 6  # steps without a relapse, after which any reading that is near has the benefit
_TOLL = 1.0  # the cost of each reading that it takes for a lie
_RELAPSE, _FAR = 5.0, 2.5  # the evidence on which it takes over; deviations that show a lie


def paroled(accuser: Account, sensors: np.ndarray) -> Account:
    """From the account as it was before it took these sensors back."""
    return replace(accuser, parole=np.clip(accuser.accused, *_TERM) * sensors, debt=0.0, age=0)


def reviewed(
    leader: Outcome,
    leading: Story,
    wary: Outcome,
    own: Story,
    before: Account,
    harmless: np.ndarray,
) -> list[Outcome]:
    """The leader after a step in which each told its story, and the other if it is to go on."""
    account, result = wary
    assert account.parole is not None
    held, sizes = (account.parole > 0) & np.isfinite(own.hearing.readings), np.abs(result.errors)
    # Its sensors lie by an amount that wanders, which is no better foreseen than the truth is.
    steps = np.hypot(result.errors - before.latest, leading.result.spreads)
    lies = np.log(steps) + _TOLL - own.pleas
    debt = max(account.debt + leading.cost - own.cost - lies[held].sum(), 0)
    parole, age = np.maximum(account.parole - 1, 0), account.age + 1
    if debt > _RELAPSE or leader.account.accused[held].any():
        # A reading that has leapt back to this estimate has stopped lying.
        leaps = np.abs(leading.result.errors) / 3 if age < _QUIET else np.inf
        near = np.minimum(_FAR * result.spreads, leaps)
        agrees = held & (sizes < np.maximum(near, 1.5 * harmless))
        accused, patience = account.accused * ~agrees, account.patience * ~held
        leader = Outcome(replace(account, accused=accused, patience=patience, parole=None), result)
        debt, parole, age = 0, parole * agrees, 0
    wary = Outcome(replace(account, debt=debt, parole=parole, age=age), result)
    return [leader, wary] if parole.any() else [leader]
