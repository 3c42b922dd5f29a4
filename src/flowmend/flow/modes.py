"""Learn the modes in time from the readings, whether they come as frames or scattered."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from flowmend.flow.layer import Layer
from flowmend.flow.observations import Observations
from flowmend.flow.timeline import Modes, Timeline

MOST_KNOTS = 600
_SLOW = 6  # with no more wiggles than this, polynomials serve better than learned modes
_EXTRA = 4  # modes for what the equations add
_WORTH = 50  # the power, over that of noise, that pays for one more function of time


def learn_modes(observations: Observations, layer: Layer, most: int, tolerance: float) -> Modes:
    """The modes that stand above the noise and `tolerance`, and those that the equations add."""
    times, tolerance = observations.times, tolerance / 2
    smooth = _smooth_functions(times, observations.velocity_counts(axis=0))
    spectrum, noise = _spectrum(observations, layer, smooth(times))
    wiggles = int(np.flatnonzero(np.r_[True, spectrum.any(axis=0)]).max())
    steps = np.linspace(0, times[-1], 8 * max(wiggles, 8))
    if wiggles <= _SLOW:
        degree = max(wiggles, 3) + 1
        values = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(steps)), degree)
        return Modes(Timeline(times[-1], _orthonormal(values)), 0.4 ** np.arange(degree + 1))

    sizes, directions = np.linalg.svd(spectrum, full_matrices=False)[1:]
    floor = noise * (10 + np.sqrt(wiggles))
    heard = sizes > tolerance * sizes[0]
    signal = smooth(steps) @ directions[heard].T * (sizes[heard] / np.linalg.norm(sizes))
    basis, amplitudes = _extended(np.ones((len(steps), 1)), signal, most - _EXTRA - 1, tolerance)

    # The pressure and the acceleration vary as the modes' products and rates do.
    moving = basis[:, 1:9] * amplitudes[:8]
    rates = np.gradient(moving, steps, axis=0, edge_order=2)
    rates *= 0.3 * np.linalg.norm(moving) / max(np.linalg.norm(rates), 1e-300)
    products = (moving[:, :, None] * moving[:, None, :]).reshape(len(steps), -1)
    least = max(5 * tolerance * amplitudes.max(initial=0), floor / np.linalg.norm(sizes) / 3)
    basis, extra = _extended(basis, np.hstack([rates, products]), _EXTRA, least)
    return Modes(
        Timeline(times[-1], basis), np.r_[1, amplitudes, extra], len(amplitudes) * wiggles, noise
    )


def _smooth_functions(times: np.ndarray, counts: np.ndarray) -> BSpline:
    """Splines that are orthonormal over the readings' times, from the smoothest up."""
    intervals = int(np.clip(min(len(times), counts.sum() / 40), 4, MOST_KNOTS))
    knots = times[-1] * np.arange(-5, intervals + 6) / intervals
    design = BSpline.design_matrix(times, knots, 5, extrapolate=True)
    gram = (design.T * (counts / counts.sum()) @ design).toarray()
    rough = np.diff(np.eye(len(gram)), min(4, len(times)), axis=0)
    shares, vectors = eigh(gram, gram + rough.T @ rough / intervals)
    seen = shares > 1e-3
    return BSpline(knots, (vectors[:, seen] / np.sqrt(shares[seen]))[:, ::-1], 5)


def _spectrum(
    observations: Observations, layer: Layer, in_time: np.ndarray
) -> tuple[np.ndarray, float]:
    """The velocity's coefficients (shapes, functions of time) with noise zeroed, and that noise.

    Shapes and functions are orthonormal over the readings, so projecting gives the coefficients
    of whole frames at once. Scattered readings alias, which repeated projection removes.
    """
    columns = observations.velocities
    scale = np.r_[np.full(layer.first_gaussian, 0.3), layer.widths.prod(axis=1)][:, None]
    shapes = list(layer.responses(observations.places, columns).values())
    for shape in shapes:
        shape *= scale
    weighted = (
        s * np.sqrt(c.counts.sum(axis=1)) for s, c in zip(shapes, columns.values(), strict=True)
    )
    energies, vectors = np.linalg.eigh(sum(rows @ rows.T for rows in weighted))
    seen = energies > 1e-12 * energies[-1]
    whiten = (vectors[:, seen] / np.sqrt(energies[seen])).T[::-1]

    def unexplained(spectrum: np.ndarray) -> np.ndarray:
        return whiten @ sum(
            shape @ ((c.sums - _read(c.counts, spectrum.T @ whiten @ shape, in_time)) @ in_time)
            for shape, c in zip(shapes, columns.values(), strict=True)
        )

    guess = np.zeros((len(whiten), in_time.shape[1]))
    left, noises = unexplained(guess), [np.inf] * 2
    while True:
        rough = guess + left
        # Fine shapes that change quickly hold nothing but noise.
        quiet = rough[len(rough) // 2 :, rough.shape[1] // 2 :]
        noises.append(float(np.median(np.abs(quiet)) / 0.6745))
        spectrum = _shrunk(rough, noises[-1])
        if noises[-1] <= min(noises):
            best = spectrum, noises[-1]
        if min(noises[-2:]) >= 0.97 * min(noises[:-2]) or len(noises) > 60:
            return best
        # Go only as far as lowers the misfit.
        step, change = spectrum - guess, unexplained(spectrum) - left
        share = np.clip(np.vdot(left, step) / max(-np.vdot(change, step), 1e-300), 0, 0.7)
        guess, left = guess + share * step, left + share * change


def _read(counts: Any, fields: np.ndarray, in_time: np.ndarray) -> Any:
    """The table of sums that the readings would have, were the flow `in_time @ fields`."""
    if isinstance(counts, np.ndarray):
        return counts * (in_time @ fields).T
    table, used = counts.tocoo(copy=True), fields.any(axis=1)
    fields, in_time = np.ascontiguousarray(fields[used].T), in_time[:, used]
    for start in range(0, table.nnz, 4096):
        part = slice(start, start + 4096)
        table.data[part] *= np.einsum("nk,nk->n", fields[table.row[part]], in_time[table.col[part]])
    return table.tocsr()


def _shrunk(rough: np.ndarray, noise: float) -> np.ndarray:
    """Wiener's filter over bands of shapes, with the bands that noise could explain set to zero."""
    result = np.zeros_like(rough)
    start, gains = 0, np.zeros(rough.shape[1])
    while start < len(rough):
        band = slice(start, start := start + 8 + start // 2)
        power, size = np.mean(rough[band] ** 2, axis=0), len(rough[band])
        heard = power > noise**2 * (1 + 4 * np.sqrt(2 / size) + 12 / size)
        result[band, heard] = rough[band, heard] * (1 - noise**2 / power[heard])
        gains += heard * size * power / (noise**2 + 1e-300)
    # Stray peaks among the quick functions would make the modes' rates wild.
    wiggles = int(np.argmax(np.cumsum(np.r_[0, gains - _WORTH])))
    result[:, wiggles:] = 0
    shapes, sizes, modes = np.linalg.svd(result, full_matrices=False)
    floor = noise * (np.sqrt(np.count_nonzero(result) / max(wiggles, 1)) + np.sqrt(wiggles))
    result = shapes * np.where(sizes > floor, sizes, 0) @ modes
    result[:, wiggles:] = 0
    return result


def _extended(
    basis: np.ndarray, signals: np.ndarray, most: int, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis with the signals' chief new directions added, and their amplitudes."""
    new = signals - basis @ (basis.T @ signals) / len(basis)
    directions, sizes, _ = np.linalg.svd(new / np.sqrt(len(basis)), full_matrices=False)
    sizes = sizes[sizes > least][:most]
    return _orthonormal(np.hstack([basis, directions[:, : len(sizes)]])), sizes


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    basis, upper = np.linalg.qr(columns)
    return basis * np.sign(upper.diagonal()) * np.sqrt(len(basis))
