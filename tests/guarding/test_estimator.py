import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmend import InputError
from flowmend.guarding.estimator import correct
from flowmend.guarding.observability import Audit
from flowmend.guarding.plant import Belief, Outlook


@given(st.integers(0, 10_000))
def test_each_error_is_what_a_filter_without_that_sensor_leaves(seed):
    random = np.random.default_rng(seed)
    root, slopes = random.normal(size=(3, 3)), random.normal(size=(6, 3))
    slopes *= (units := 10.0 ** random.integers(-6, 6, 6))[:, None]
    noise, covariance = (0.1 * units) ** 2, root @ root.T
    readings = slopes @ root @ random.normal(size=3) + 0.1 * units * random.normal(size=6)
    readings[0] += 100 * units[0]
    outlook = Outlook(np.zeros(6), slopes, np.zeros(6))
    result = correct(
        Belief(np.zeros(3), covariance), outlook, readings, noise, noise > 0, np.full(6, 6.0)
    )
    assert result.used.tolist() == [False] + [True] * 5
    for sensor in range(6):
        others = result.used & (np.arange(6) != sensor)
        weighted = slopes[others].T / noise[others]
        posterior = np.linalg.inv(np.linalg.inv(covariance) + weighted @ slopes[others])
        error = readings[sensor] - slopes[sensor] @ posterior @ weighted @ readings[others]
        spread = np.sqrt(slopes[sensor] @ posterior @ slopes[sensor] + noise[sensor])
        assert result.errors[sensor] == pytest.approx(error, abs=1e-5 * spread)
        assert result.spreads[sensor] == pytest.approx(spread, rel=1e-5)


def test_a_level_tells_of_the_tanks_above_it_only(make_bench):
    auditor = Audit(make_bench(4, (-1, 1, 3)).guard)
    ranks = [auditor.observability(lost).rank for lost in ([], ["S0", "S1"], ["S2"], ["S1", "S2"])]
    assert ranks == [5, 5, 3, 1]
    assert (
        auditor.observability().condition < auditor.observability(["S0", "S1"]).condition < np.inf
    )
    assert auditor.observability(["S2"]).condition == np.inf
    with pytest.raises(InputError, match="'S9' is unknown"):
        auditor.observability(["S9"])


def test_what_the_audit_calls_unseen_goes_unseen(make_bench):
    bench = make_bench(60, (-1, -1, 57, 58, 59))
    (unseen,) = Audit(bench.guard).unseen()
    assert unseen == {"change": "inflow", "tags": ["S0", "S1"], "outvotes": False}
    readings = bench.read(np.ones(60))
    readings[10:, :2] += 0.1
    assert (bench.run(readings)[2][15:] == "measured").all()
