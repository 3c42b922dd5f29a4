"""Paper A's five claims and flowmend's targets, as bounds on the results."""

from collections.abc import Iterator

from flowmend.studies.cavity.runs import COUNTS, SENSORS, SPARSE_NOISE
from flowmend.studies.claims import Check, Claim, Measure
from flowmend.studies.results import Results

_ABOUT = 3


def claims(results: Results) -> list[Claim]:
    """As the paper makes them, with the boundary known; and again blind, if that was run."""
    found = list(_claims(results, "known"))
    if len(results.where(boundary="blind")):
        found += [Claim(f"{c.name} blind", c.text, c.checks) for c in _claims(results, "blind")]
    return found


def _claims(results: Results, boundary: str) -> Iterator[Claim]:
    def measure(name: str, method: str, noise: int, count: int, score: str) -> Measure:
        settings = {"noise_percent": noise, "readings": count, "boundary": boundary}
        return Measure.of(results, name, score, method=method, **settings)

    def noisy(method: str, noise: int) -> Measure:
        return measure(f"{method}'s MSE at {noise}% noise", method, noise, SENSORS, "velocity_mse")

    def sparse(method: str, count: int) -> Measure:
        name = f"{method}'s MSE with {count:,} readings"
        return measure(name, method, SPARSE_NOISE, count, "velocity_mse")

    yield Claim(
        "A1",
        "The DNN's velocity MSE climbs from under 1e-4 to about 1e-2 as noise goes to 100%.",
        [Check(noisy("dnn", 0), most=1e-4), Check(noisy("dnn", 100), 1e-2 / _ABOUT, 1e-2 * _ABOUT)],
    )
    yield Claim(
        "A2",
        "The PINN at 100% noise is about as accurate as the DNN at 10%.",
        [Check(noisy("pinn", 100) / noisy("dnn", 10), most=_ABOUT)],
    )
    yield Claim(
        "A3",
        "With sparse readings the PINN is at least ten times more accurate than the DNN.",
        [Check(sparse("dnn", count) / sparse("pinn", count), least=10) for count in COUNTS],
    )
    yield Claim(
        "A4",
        "Halving the readings costs the DNN about a factor of ten, and 500 readings hurt it as "
        "much as noise above 50%. The PINN barely changes.",
        [
            Check(sparse("dnn", 1000) / sparse("dnn", 2000), 10 / _ABOUT, 10 * _ABOUT),
            Check(sparse("dnn", 500) / sparse("dnn", 1000), 10 / _ABOUT, 10 * _ABOUT),
            Check(sparse("dnn", 500) / noisy("dnn", 50), least=1),
            Check(sparse("pinn", 500) / sparse("pinn", 2000), most=_ABOUT),
        ],
    )
    error = measure("pinn's pressure MSE at 10% noise", "pinn", 10, SENSORS, "pressure_mse")
    variance = Measure("the true pressure's variance", float(results.truth.values[..., 2].var()))
    yield Claim(
        "A5", "The PINN recovers pressure from velocity alone.", [Check(error / variance, most=0.1)]
    )
    yield Claim(
        "T1",
        "Target: at 100% noise, flowmend is five times more accurate than the PINN.",
        [Check(noisy("pinn", 100) / noisy("flowmend", 100), least=5)],
    )
    yield Claim(
        "T2",
        "Target: flowmend at 100% noise beats the DNN at 10%.",
        [Check(noisy("dnn", 10) / noisy("flowmend", 100), least=1)],
    )
    yield Claim(
        "T3",
        "Target: with sparse readings, flowmend beats the PINN.",
        [Check(sparse("pinn", count) / sparse("flowmend", count), least=1) for count in COUNTS],
    )
