"""A fitted network and its uncertainty, in dimensionless form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from flowmend.flow import equations
from flowmend.flow.detail import Detail
from flowmend.flow.form import Form
from flowmend.flow.gaussians import Gaussians, Rings
from flowmend.flow.layer import Layer
from flowmend.flow.observations import distinct
from flowmend.flow.polynomials import Polynomials
from flowmend.flow.terms import Term
from flowmend.flow.timeline import Timeline

_PLACES = 2048  # at a time
_BAND = 128  # rows of a root at a time


@dataclass(frozen=True, eq=False)
class Network:
    """Fields are Σ mode(t) · unit(place) · weight.

    A head's weights have the covariance root.T @ root. A root is an upper triangle. One as wide as
    the layer serves every mode, each scaled by its `shares`; otherwise it spans all modes together.
    """

    layer: Layer
    timeline: Timeline
    weights: np.ndarray  # (heads, modes, units)
    roots: np.ndarray  # (heads, n, n)
    shares: np.ndarray  # (heads, modes)
    detail: Detail | None = None

    @property
    def form(self) -> Form:
        return self.layer.form

    def tensors(self) -> dict[str, np.ndarray]:
        layer = self.layer.tensors() | (self.detail.tensors() if self.detail else {})
        timeline = {"span": np.array([self.timeline.span]), "modes": self.timeline.values}
        return layer | timeline | {n: getattr(self, n) for n in ("weights", "roots", "shares")}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], form: Form) -> "Network":
        layer: Layer
        if form.space == "3D":
            layer = Polynomials(tensors["degrees"], tensors["halves"], form)
        else:
            kind = Gaussians if form.space == "plane" else Rings
            layer = kind(tensors["corners"], tensors["centres"], tensors["widths"], form)
        timeline = Timeline(float(tensors["span"][0]), tensors["modes"])
        weights, roots, shares = (tensors[name] for name in ("weights", "roots", "shares"))
        return cls(layer, timeline, weights, roots, shares, Detail.from_tensors(tensors))

    def fields(self, places: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        """Velocity and pressure at each place and its time."""
        if len(self.timeline) == 1:
            return {name: row for name, (row,) in self.layer.fields(places, self.weights).items()}
        result = {name: np.empty(len(places)) for name in self.form.fields}
        for some, rows, place in _by_place(places):
            modes = self.timeline.at(times[rows])
            for name, values in self.layer.fields(some, self.weights).items():
                result[name][rows] = np.einsum("nk,nk->n", values.T[place], modes)
        for name, values in (self.detail.at(places, times) if self.detail else {}).items():
            result[name] += values
        return result

    def variances(self, places: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        """The posterior variances of velocity and pressure."""
        result = {name: np.empty(len(places)) for name in self.form.fields}
        for some, rows, place in _by_place(places):
            modes = self.timeline.at(times[rows])
            for name, response in self.layer.responses(some, self.form.fields).items():
                head = self.layer.head_of(name)
                spread = self.spread(head, response)
                if len(spread) == 1:
                    spatial = np.einsum("nr,nr->n", spread[0], spread[0])
                    result[name][rows] = spatial[place] * (modes**2 @ self.shares[head])
                else:
                    between = spread.transpose(1, 0, 2) @ spread.transpose(1, 2, 0)
                    result[name][rows] = np.einsum("nk,nkl,nl->n", modes, between[place], modes)
        return result | (self.detail.variances(places, times) if self.detail else {})

    def spread(self, head: int, response: np.ndarray) -> np.ndarray:
        """Responses (units, places) times the head's root, as (modes in the root, places, n)."""
        root, single = self.roots[head], response.astype(np.float32)
        single *= np.abs(single) > 1e-15  # processors crawl on subnormal products
        by_mode = root.T.reshape(-1, len(response), len(root))
        spread = np.zeros((len(by_mode), single.shape[1], len(root)), np.float32)
        # The root is an upper triangle, and its zeros would be half of the work.
        for mode, part in enumerate(by_mode):
            for start in range(0, (mode + 1) * len(response), _BAND):
                first, band = max(start - mode * len(response), 0), slice(start, start + _BAND)
                np.matmul(single[first:].T, part[first:, band], out=spread[mode, :, band])
        return spread

    def derivatives(self, places: np.ndarray, time: float) -> equations.Fields:
        """The fields with every derivative that the momentum equations use."""
        if self.form.space == "axisymmetric":  # on the axis itself they would divide by zero
            places = np.maximum(places, [-np.inf, 1e-6])
        term = Term(self.layer, places, partial(equations.momentum, form=self.form))
        modes = [self.timeline.at(np.array([time]), order) for order in range(2)]
        field = term.fields(self.weights, modes)
        return lambda name, by: (
            field(name, by) if name == equations.CURVATURE else field(name, by).value[0]
        )


def _by_place(places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Batches of distinct places, the rows that lie at them, and which one each row lies at."""
    if not len(places):
        return
    some, index, _ = distinct(places)
    order = np.argsort(index, kind="stable")
    starts = np.arange(0, len(some), _PLACES)
    for start, rows in zip(
        starts, np.split(order, np.searchsorted(index[order], starts[1:])), strict=True
    ):
        yield some[start : start + _PLACES], rows, index[rows] - start
