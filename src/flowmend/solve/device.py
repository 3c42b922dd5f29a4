"""The cubic-cost matrix work of a fit, written once for NumPy on a CPU and JAX on a GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from flowmend.errors import InputError, needs_extra

# Added to a unit diagonal. It damps only directions that double precision cannot resolve.
_JITTER = 1e-13
_THREADED = 2e8  # multiplications, below which threads cost more than they save
_BAND = 128  # rows


def keep_freed_memory() -> None:
    """Freeing one large block teaches glibc to. Else it hands each matrix back to the system, and
    faulting the next one in takes a tenth of a quick fit."""
    np.empty(4_000_000)


class Device:
    """Takes and returns NumPy arrays, and computes with the array library `xp`."""

    def __init__(self, xp: Any = np) -> None:
        self.xp = xp
        keep_freed_memory()
        self._blas = ThreadpoolController().select(user_api="blas")
        self._threads = max((library["num_threads"] for library in self._blas.info()), default=1)

    def working_on(self, multiplications: float) -> AbstractContextManager[Any]:
        """Use BLAS's threads only for large work.

        They spin while they wait for each other, so on a busy machine a run of small products
        takes tens of times as long with them as without.
        """
        return self._blas.limit(limits=self._threads if multiplications > _THREADED else 1)

    @classmethod
    def named(cls, name: str) -> "Device":
        if name == "cpu":
            return cls()
        if name != "gpu":
            raise InputError(f"There is no device {name!r}. Choose cpu or gpu.")
        with needs_extra("gpu"):
            import jax
        if jax.default_backend() == "cpu":
            raise InputError("JAX finds no GPU. Install its CUDA build, or choose the device cpu.")
        return cls.jax()

    @classmethod
    def jax(cls) -> "Device":
        """JAX's default device, in double precision."""
        import jax

        jax.config.update("jax_enable_x64", True)
        return cls(jax.numpy)

    def gram(self, rows: np.ndarray) -> np.ndarray:
        """rows @ rows.T"""
        with self.working_on(len(rows) * rows.size / 2):
            rows = self.xp.asarray(rows)
            return self._home(rows @ rows.T)

    def inverse(self, matrix: np.ndarray) -> np.ndarray:
        """The inverse of a positive definite matrix."""
        return self._square(self._invert(self._factor(matrix)).T)

    def root(self, matrix: np.ndarray) -> np.ndarray:
        """A matrix R with R.T @ R equal to a positive semidefinite matrix."""
        return self._home(self._factor(matrix).T)

    def eliminate(
        self, own: np.ndarray, couplings: np.ndarray, rest: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Minimise over groups of unknowns that each have the matrix A, and a coupling B to the
        rest, whose matrix is C.

        Returns the Schur complement C − Σ B.T A⁻¹ B, a root R of A⁻¹ = R.T R, and each R B.
        """
        lower = self._factor(own)
        with self.working_on(len(own) * couplings.size / 2):
            solved = self._home(self._solve(lower, self.xp.asarray(couplings)))
        reduced = self.gram(solved.reshape(-1, len(rest)).T)
        np.subtract(rest, reduced, out=reduced)
        np.fill_diagonal(reduced, reduced.diagonal() + _JITTER * rest.diagonal())
        return reduced, self._home(self._invert(lower)), solved

    def _factor(self, matrix: np.ndarray) -> Any:
        diagonal = matrix.diagonal().copy()
        try:
            # Rounding in a nearly singular matrix may need more than the least jitter.
            for jitter in _JITTER * 1e3 ** np.arange(3):
                np.fill_diagonal(matrix, diagonal * (1 + jitter) + 1e-200)
                try:
                    with self.working_on(len(matrix) ** 3 / 6):
                        lower = self.xp.linalg.cholesky(self.xp.asarray(matrix))
                except np.linalg.LinAlgError:
                    continue
                if self.xp.isfinite(lower[-1, -1]):  # JAX reports failure as NaN
                    return lower
        finally:
            np.fill_diagonal(matrix, diagonal)
        raise FloatingPointError("the Gauss–Newton matrix is not positive definite")

    def _invert(self, lower: Any) -> Any:
        """Invert a lower triangle by halves.

        NumPy has no such routine. SciPy's would add a quarter to a quick fit in import time, and
        a second pool of BLAS threads that competes with NumPy's.
        """
        half = len(lower) // 2
        if half < 16:
            pivots = lower.diagonal()
            return self.xp.linalg.inv(lower / pivots[:, None]) / pivots
        top, bottom = self._invert(lower[:half, :half]), self._invert(lower[half:, half:])
        with self.working_on(2 * half**3):
            corner = self._times(top.T, -lower[half:, :half].T, upper=True).T
            corner = self._times(bottom, corner, upper=False)
        join = self.xp.concatenate
        return join([join([top, self.xp.zeros(corner.T.shape)], 1), join([corner, bottom], 1)])

    def _solve(self, lower: Any, loads: Any) -> Any:
        """Forward substitution, by halves. The triangle's inverse would round too coarsely."""
        half = len(lower) // 2
        if half < 16:
            return self._invert(lower) @ loads
        top = self._solve(lower[:half, :half], loads[:, :half])
        bottom = self._solve(lower[half:, half:], loads[:, half:] - lower[half:, :half] @ top)
        return self.xp.concatenate([top, bottom], axis=1)

    def _times(self, triangle: Any, other: Any, upper: bool) -> Any:
        """triangle @ other"""
        parts = [triangle[band, full] @ other[full] for band, full in _bands(len(triangle), upper)]
        return self.xp.concatenate(parts)

    def _square(self, upper: Any) -> np.ndarray:
        """upper @ upper.T"""
        result = np.empty(upper.shape)
        with self.working_on(len(upper) ** 3 / 6):
            for band, full in _bands(len(upper), upper=True):
                part = self._home(upper[band, full] @ upper[: band.stop, full].T)
                result[band, : band.stop], result[: band.stop, band] = part, part.T
        return result

    def _home(self, array: Any) -> np.ndarray:
        return np.require(array, requirements="W")


def _bands(size: int, upper: bool) -> Iterator[tuple[slice, slice]]:
    """Bands of a triangle's rows, each with the columns in which it is not all zero."""
    for start in range(0, size, _BAND):
        yield slice(start, start + _BAND), slice(start, None) if upper else slice(start + _BAND)
