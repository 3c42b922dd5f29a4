"""A real impinging jet with a fifth of its vectors hidden in patches, beside two peers.

The patches are squares at new random places in each of the 100 frames. Both peers are tuned
against the hidden vectors, which flowmend never sees. The data are from Mendez, Balabane and
Buchlin, von Karman Institute (arXiv:1804.09646).
"""

import argparse
import time
import zipfile

import numpy as np
from process import DATA
from scipy.optimize import minimize

import flowmend

RATE, VISCOSITY = 2000, 1.5e-5


def jet() -> np.ndarray:
    """x, y, u and v in SI, as (4, frames, x, y)."""
    with zipfile.ZipFile(DATA / "piv_series" / "impinging_jet_100.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".dat"))
        frames = np.array([np.loadtxt(archive.open(name), skiprows=1) for name in names])
    return np.moveaxis(frames.reshape(len(names), 114, 60, 4) * [1e-3, 1e-3, 1, 1], -1, 0)


def patches(shape: tuple[int, ...], side: int, seed: int) -> np.ndarray:
    random, hidden = np.random.default_rng(seed), np.zeros(shape, dtype=bool)
    for frame in hidden:
        while frame.mean() < 0.2:
            i, j = random.integers(0, np.array(frame.shape) - side + 1)
            frame[i : i + side, j : j + side] = True
    return hidden


def error(filled: np.ndarray, truth: np.ndarray, hidden: np.ndarray) -> float:
    return float(np.sqrt(np.mean((filled - truth)[:, hidden] ** 2)))


def gappy_pod(changes: np.ndarray, hidden: np.ndarray) -> float:
    """Everson and Sirovich's iteration, with the rank raised in steps; the best of all."""
    filled, best = changes * ~hidden, np.inf
    for rank in np.repeat([2, 4, 8, 12, 16, 20, 25, 30, 35, 40, 50, 60], 8):
        rows = filled.swapaxes(0, 1).reshape(len(hidden), -1)
        modes = np.linalg.eigh(rows @ rows.T)[1][:, -rank:]
        model = (modes @ (modes.T @ rows)).reshape(len(hidden), 2, *hidden.shape[1:])
        filled = np.where(hidden, model.swapaxes(0, 1), changes)
        best = min(best, error(filled, changes, hidden))
    return best


def gaussian_process(change: np.ndarray, hidden: np.ndarray, logs: np.ndarray) -> float:
    """The mean square error of a Matérn process in t, x and y, at three lengths and a noise."""
    *lengths, noise = np.exp(logs)
    spectra = []
    for size, length in zip(change.shape, lengths, strict=True):
        apart = np.abs(np.arange(size)[:, None] - np.arange(size)) / length
        spectra.append(np.linalg.eigh((1 + apart) * np.exp(-apart)))
    sizes = (np.einsum("t,x,y->txy", *(s[0] for s in spectra)) + noise).astype(np.float32)
    t, x, y = (s[1].astype(np.float32) for s in spectra)

    def slope(values: np.ndarray) -> np.ndarray:
        spectrum = x.T @ np.tensordot(t.T, values, 1) @ y / sizes
        return x @ np.tensordot(t, spectrum, 1) @ y.T * hidden

    filled = (change * ~hidden).astype(np.float32)
    direction = left = -slope(filled)
    for _ in range(70):  # conjugate gradients
        image, size = slope(direction), np.vdot(left, left)
        length = size / np.vdot(direction, image)
        filled, left = filled + length * direction, left - length * image
        direction = left + np.vdot(left, left) / size * direction
    return float(np.mean((filled - change)[hidden] ** 2))


def smoother(changes: np.ndarray, hidden: np.ndarray) -> float:
    start = np.log([0.6, 3, 3, 0.003])
    options = {"maxfev": 25, "initial_simplex": start + np.eye(5, 4) * [0.4, 0.3, 0.3, 1]}
    searches = (
        minimize(
            lambda logs, change=change: gaussian_process(change, hidden, logs),
            start,
            method="Nelder-Mead",
            options=options,
        )
        for change in changes
    )
    return float(np.sqrt(np.mean([search.fun for search in searches])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8, help="of a patch, in vectors")
    parser.add_argument("--seed", type=int, default=1)
    options, (x, y, *velocity) = parser.parse_args(), jet()
    truth, hidden = np.array(velocity), patches(x.shape, options.side, options.seed)
    t = np.broadcast_to(np.arange(len(x))[:, None, None] / RATE, x.shape)
    columns = dict(zip("xytuv", (x, y, t, *truth), strict=True))

    start = time.perf_counter()
    flow = flowmend.fit({name: c[~hidden] for name, c in columns.items()}, viscosity=VISCOSITY)
    seconds = time.perf_counter() - start
    at = flow.at(np.column_stack([x[hidden], y[hidden]]), t[hidden])
    misses, stds = np.array([at["u"], at["v"]]) - truth[:, hidden], [at["u_std"], at["v_std"]]
    print("Root mean square error of a hidden component, in m/s:")
    print(
        f"flowmend  {np.sqrt(np.mean(misses**2)):.3f}, with "
        f"{np.mean(np.abs(misses) < 1.96 * np.array(stds)):.0%} inside 95%; {seconds:.0f} s",
        flush=True,
    )
    changes = truth - (truth * ~hidden).sum(axis=1, keepdims=True) / (~hidden).sum(axis=0)
    print(f"the mean  {error(0 * changes, changes, hidden):.3f}")
    print(f"gappy POD {gappy_pod(changes, hidden):.3f}", flush=True)
    print(f"smoother  {smoother(changes, hidden):.3f}")


if __name__ == "__main__":
    main()
