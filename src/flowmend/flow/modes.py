"""Learn the modes in time from the readings, whether they come as frames or scattered."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from flowmend.flow.layer import Layer
from flowmend.flow.observations import Observations
from flowmend.flow.timeline import Modes, Timeline

MOST_KNOTS = 600
STEPS_A_WIGGLE = 8  # at which a timeline holds its values
_SLOW = 6  # with no more wiggles than this, polynomials serve better than learned modes
EXTRA = 4  # modes for what the equations add
_WORTH = 50  # the power, over that of noise, that pays for one more function of time


def learn_modes(observations: Observations, layer: Layer, most: int, tolerance: float) -> Modes:
    """The modes that stand above the noise and `tolerance`, and those that the equations add."""
    times, tolerance = observations.times, tolerance / 2
    smooth = _smooth_functions(times, counts := observations.velocity_counts(axis=0))
    spectrum, noise, units = _spectrum(observations, layer, smooth)
    wiggles = int(np.flatnonzero(np.r_[True, spectrum.any(axis=0)]).max())
    steps = np.linspace(0, times[-1], STEPS_A_WIGGLE * max(wiggles, 8))
    if wiggles <= _SLOW:
        return _polynomials(smooth(steps) @ spectrum.T, times[-1], noise, tolerance)

    sizes, directions = np.linalg.svd(spectrum, full_matrices=False)[1:]
    floor = noise * (10 + np.sqrt(wiggles))
    heard = sizes > tolerance * sizes[0]
    signal = smooth(steps) @ directions[heard].T * (sizes[heard] / np.linalg.norm(sizes))
    basis, amplitudes = _extended(np.ones((len(steps), 1)), signal, most - EXTRA - 1, tolerance)

    # The pressure and the acceleration vary as the modes' products and rates do.
    moving = basis[:, 1:9] * amplitudes[:8]
    rates = np.gradient(moving, steps, axis=0, edge_order=2)
    rates *= 0.3 * np.linalg.norm(moving) / max(np.linalg.norm(rates), 1e-300)
    products = (moving[:, :, None] * moving[:, None, :]).reshape(len(steps), -1)
    least = max(5 * tolerance * amplitudes.max(initial=0), floor / np.linalg.norm(sizes) / 3)
    basis, extra = _extended(basis, np.hstack([rates, products]), EXTRA, least)
    # Where the flow does not repeat, that guess misses much of the acceleration itself.
    weights = {name: of @ spectrum[:, :wiggles] for name, of in units.items()}
    in_time = [smooth(steps, order)[:, :wiggles] for order in range(2)]
    pushes = _accelerations(observations.places, layer, weights, in_time)
    size = np.linalg.norm(pushes) / np.sqrt(len(steps))
    by_noise = 2 * noise * np.sqrt(np.mean(in_time[1] ** 2) * wiggles / counts.sum())
    least = max(0.02 * size, by_noise)
    richer, missed = _extended(basis, pushes, most - basis.shape[1], least)
    if np.linalg.norm(missed) > 0.1 * size:
        basis, extra = richer, np.r_[extra, 0.1 * missed / size]
    timeline, learned = Timeline(times[-1], basis), len(amplitudes) * wiggles
    return Modes(timeline, np.r_[1, amplitudes, extra], learned, noise, len(extra))


def _accelerations(
    places: np.ndarray, layer: Layer, weights: dict[str, np.ndarray], in_time: list[np.ndarray]
) -> np.ndarray:
    """Of the fluid, as (steps, places and components), scaled to a mean over the latter."""
    places = places[np.random.default_rng(0).permutation(len(places))[:150]]
    axes = {name: axis for name, axis in layer.form.axes.items() if name in weights}

    def field(name: str, by: str = "") -> np.ndarray:
        sign, key = layer.source(name, by)
        return sign * in_time[by == "t"] @ (weights[name].T @ layer.features(places, [key])[key])

    parts = [field(n, "t") + sum(field(c) * field(n, a) for c, a in axes.items()) for n in axes]
    return np.hstack(parts) / np.sqrt(len(places) * len(parts))


def _polynomials(signal: np.ndarray, span: float, noise: float, tolerance: float) -> Modes:
    """Up to two degrees past the last that the signal (steps, shapes) shows.

    They are mixed so that the first few carry the flow, and the prior can hold the rest small.
    """
    powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(signal)), _SLOW + 1)
    basis = orthonormal(powers)
    parts = basis.T @ signal / len(signal)
    sizes = np.linalg.norm(parts, axis=1)
    floor = max(noise * np.sqrt(1.5 * signal.any(axis=0).sum()), tolerance * sizes[0])
    degree = min(max(np.flatnonzero(sizes > floor).max(initial=0) + 2, 3), _SLOW + 1)
    # Where the readings show nothing, the lower degree comes first.
    doubt = floor / 2 * np.diag(0.5 ** np.arange(degree))
    mixes, amplitudes, _ = np.linalg.svd(np.hstack([parts[1 : degree + 1], doubt]), False)
    values = np.column_stack([basis[:, 0], basis[:, 1 : degree + 1] @ mixes])
    amplitudes = np.r_[1, amplitudes / max(np.linalg.norm(sizes), 1e-300)]
    return Modes(Timeline(span, values), amplitudes, white_noise=noise)


def _smooth_functions(times: np.ndarray, counts: np.ndarray) -> BSpline:
    """Splines that are orthonormal over the readings' times, from the smoothest up."""
    intervals = int(np.clip(min(len(times), counts.sum() / 40), 4, MOST_KNOTS))
    knots = times[-1] * np.arange(-5, intervals + 6) / intervals
    design = BSpline.design_matrix(times, knots, 5, extrapolate=True)
    gram = (design.T * (counts / counts.sum()) @ design).toarray()
    rough = np.diff(np.eye(len(gram)), min(4, len(times)), axis=0)
    shares, vectors = eigh(gram, gram + rough.T @ rough / intervals)
    seen = shares > 1e-3
    functions = (vectors[:, seen] / np.sqrt(shares[seen]))[:, ::-1]
    # Rounding shuffles the smoothest ones, so put them in the order of the polynomials.
    first = functions[:, :16]
    powers = np.polynomial.legendre.legvander(2 * times / times[-1] - 1, first.shape[1] - 1)
    first[:] = first @ np.linalg.qr((design @ first).T * counts @ powers)[0]
    return BSpline(knots, functions, 5)


def _spectrum(
    observations: Observations, layer: Layer, smooth: BSpline
) -> tuple[np.ndarray, float, dict[str, np.ndarray]]:
    """The velocity's coefficients (shapes, functions of time) with noise zeroed, that noise, and
    for each component the units' weights in each shape.

    Shapes and functions are orthonormal over the readings, so projecting gives the coefficients
    of whole frames at once. Scattered readings alias, which repeated projection removes.
    """
    columns = {name: c for name, c in observations.velocities.items() if name in layer.form.axes}
    responses = layer.responses(observations.places, columns)
    shapes = {name: of * layer.amplitudes[:, None] for name, of in responses.items()}
    # Components that have heads of their own have shapes of their own.
    heads = sorted({layer.head_of(name) for name in columns})
    starts = {name: heads.index(layer.head_of(name)) * len(layer) for name in columns}
    parts = {name: slice(start, start + len(layer)) for name, start in starts.items()}
    gram = np.zeros((len(heads) * len(layer),) * 2)
    for name, column in columns.items():
        rows = shapes[name] * np.sqrt(column.counts.sum(axis=1))
        gram[parts[name], parts[name]] += rows @ rows.T
    energies, vectors = np.linalg.eigh(gram)
    seen = energies > 1e-12 * energies[-1]
    whiten = (vectors[:, seen] / np.sqrt(energies[seen])).T[::-1]

    design = BSpline.design_matrix(observations.times, smooth.t, smooth.k, extrapolate=True)

    def unexplained(spectrum: np.ndarray) -> np.ndarray:
        used, total = spectrum.any(axis=0), np.zeros_like(spectrum)
        in_time = design @ smooth.c[:, used]
        for name, column in columns.items():
            shape, own = shapes[name], whiten[:, parts[name]]
            read = _read(column.counts, spectrum[:, used].T @ own @ shape, in_time)
            total += own @ (shape @ ((column.sums - read) @ design)) @ smooth.c
        return total

    guess = np.zeros((len(whiten), smooth.c.shape[1]))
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
            return *best, {n: (whiten[:, parts[n]] * layer.amplitudes).T for n in columns}
        # Go only as far as lowers the misfit.
        step, change = spectrum - guess, unexplained(spectrum) - left
        share = np.clip(np.vdot(left, step) / max(-np.vdot(change, step), 1e-300), 0, 0.7)
        guess, left = guess + share * step, left + share * change


def _read(counts: Any, fields: np.ndarray, in_time: np.ndarray) -> Any:
    """The table of sums that the readings would have, were the flow `in_time @ fields`."""
    if isinstance(counts, np.ndarray):
        return counts * (in_time @ fields).T
    table, fields = counts.tocoo(copy=True), np.ascontiguousarray(fields.T)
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
    return orthonormal(np.hstack([basis, directions[:, : len(sizes)]])), sizes


def orthonormal(columns: np.ndarray) -> np.ndarray:
    basis, upper = np.linalg.qr(columns)
    return basis * np.sign(upper.diagonal()) * np.sqrt(len(basis))
