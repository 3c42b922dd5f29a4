"""Expressions in a network's fields, with the standard deviations that its covariance gives.

Everything here is dimensionless. The heads' errors are stored apart, and taken as independent.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from flowmend.flow import equations
from flowmend.flow.long.chain import Chain
from flowmend.flow.long.results import by_window
from flowmend.flow.network import Network
from flowmend.flow.terms import VISCOSITY, Term
from flowmend.solve.linear import Linear

if TYPE_CHECKING:
    from flowmend.flow.model import Flow

# From the fields, the viscosity, and the slice of all the places at which the fields are given.
Expression = Callable[[equations.Fields, Any, slice], list[Any]]
_BATCH = 256  # places at a time


def at_places(
    flow: "Flow",
    places: np.ndarray,
    times: np.ndarray,
    expression: Expression,
    mean: bool,
    std: bool = True,
) -> np.ndarray:
    """Of what is linear in the fields: values and standard deviations, as (2, results, times,
    places). With `mean` there is one time, which stands for them all."""
    network = flow.network
    if isinstance(network, Chain):
        return np.array(
            by_window(
                flow, times, mean, lambda f, t: at_places(f, places, t, expression, mean, std)
            )
        )
    if not isinstance(network, Network):
        values = _of_recipe(flow, places, times, expression)
        values = values.mean(axis=1, keepdims=True) if mean else values
        return np.array([values, values * np.nan])
    modes, parts = network.timeline.at(times), []
    modes = modes.mean(axis=0, keepdims=True) if mean else modes
    for term, results in _batches(flow, network, places, [modes], expression):
        variances = np.full((len(results), len(modes), len(term.places)), 0.0 if std else np.nan)
        for result, variance in zip(results, variances, strict=True) if std else ():
            responses: dict[int, Any] = {}
            for head, key, _, slope in _slopes(network, result):
                response = term.features[key].dense() * slope.mean(axis=0)
                responses[head] = responses.get(head, 0) + response
            for head, response in responses.items():
                spread = network.spread(head, response)
                if len(spread) == 1:
                    variance += np.outer(modes**2 @ network.shares[head], (spread[0] ** 2).sum(1))
                else:
                    between = spread.transpose(1, 0, 2) @ spread.transpose(1, 2, 0)
                    variance += np.einsum("tk,nkl,tl->tn", modes, between, modes, optimize=True)
            variance += (result.slopes.get(VISCOSITY, 0) * _viscosity_std(flow)) ** 2
        parts.append([[result.value for result in results], np.sqrt(variances)])
    return np.concatenate(parts, axis=-1)


def summed(
    flow: "Flow", places: np.ndarray, times: np.ndarray, expression: Expression, mean: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums over the places and their standard deviations, as (results, times), or with `mean` as
    (results, 1); and each place's share of the sums, as (results, times or 1, places)."""
    network = flow.network
    if isinstance(network, Chain):
        sums, stds, shares = by_window(
            flow, times, mean, lambda f, t: summed(f, places, t, expression, mean)
        )
        return sums, stds, shares

    def over_time(values: np.ndarray, axis: int = 0) -> np.ndarray:
        return values.mean(axis=axis, keepdims=True) if mean else values

    if not isinstance(network, Network):
        shares = over_time(_of_recipe(flow, places, times, expression), 1)
        return shares.sum(axis=2), np.full(shares.shape[:2], np.nan), shares
    modes = [network.timeline.at(times, order) for order in range(2)]
    gradients: dict[tuple[int, int], Any] = {}  # by result and head: (times, modes, units)
    parts = []
    for term, results in _batches(flow, network, places, modes, expression):
        for index, result in enumerate(results):
            for head, key, order, slope in _slopes(network, result):
                by_unit = term.features[key].gathered(slope)
                part = over_time(modes[order][:, :, None] * by_unit[:, None])
                gradients[index, head] = gradients.get((index, head), 0) + part
        parts.append(
            [
                [r.value for r in results],
                [r.slopes.get(VISCOSITY, 0) + 0 * r.value for r in results],
            ]
        )
    shares, by_viscosity = over_time(np.concatenate(parts, axis=-1), 2)
    variances = (by_viscosity.sum(axis=2) * _viscosity_std(flow)) ** 2
    for (index, head), gradient in gradients.items():
        root = network.roots[head]
        if len(root) == gradient.shape[2]:
            variances[index] += ((gradient @ root.T) ** 2).sum(axis=2) @ network.shares[head]
        else:
            variances[index] += ((gradient.reshape(len(gradient), -1) @ root.T) ** 2).sum(axis=1)
    return shares.sum(axis=2), np.sqrt(variances), shares


def _batches(
    flow: "Flow",
    network: Network,
    places: np.ndarray,
    modes: list[np.ndarray],
    expression: Expression,
) -> Iterator[tuple[Term, list[Linear]]]:
    for start in range(0, len(places), _BATCH):
        rows = slice(start, start + _BATCH)
        term = Term(network.layer, places[rows], lambda f, nu, rows=rows: expression(f, nu, rows))  # type: ignore[misc]
        yield term, term.residuals(network.weights, flow.fitted_viscosity, modes)


def _slopes(network: Network, result: Linear) -> Iterator[tuple[int, Any, int, np.ndarray]]:
    """For each derivative that a result uses: its head, itself, its order in time, its factor."""
    slopes: dict[Any, Any] = result.slopes
    for name, slope in slopes.items():
        if name != VISCOSITY:
            key, order = name
            yield network.layer.heads.index(key[0]), key, order, slope + 0 * result.value


def _viscosity_std(flow: "Flow") -> float:
    """One that the readings cannot tell is doubted by as much as itself."""
    std = flow.summary["viscosity"]["std"]
    return flow.fitted_viscosity if std is None else std / flow.scales.viscosity


def _of_recipe(
    flow: "Flow", places: np.ndarray, times: np.ndarray, expression: Expression
) -> np.ndarray:
    def at(time: float) -> list[np.ndarray]:
        slopes = flow.network.derivatives(places, time)
        values = flow.network.fields(places, np.full(len(places), time))
        return expression(
            lambda name, by: slopes(name, by) if by else values[name],
            flow.fitted_viscosity,
            slice(None),
        )

    return np.stack([at(time) for time in times], axis=1)
