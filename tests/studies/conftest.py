import numpy as np
import pytest
from scipy.io import savemat

from flowmend.studies.cavity import CAVITY
from flowmend.studies.model import Truth
from flowmend.studies.store import SIMULATED, Store


def vortices(x, y, t):
    """Taylor and Green's exact solution at viscosity 0.01, carried along x at speed 1."""
    decay, x = np.exp(-0.02 * t), x - t
    u, v = 1 - np.cos(x) * np.sin(y) * decay, np.sin(x) * np.cos(y) * decay
    return np.stack([u, v, -(np.cos(2 * x) + np.cos(2 * y)) / 4 * decay**2], axis=-1)


@pytest.fixture(scope="session")
def square():
    """An exact flow on the cavity's grid, for tests that need a truth and no solver."""
    xy = np.reshape(np.meshgrid(*2 * [(np.arange(200) + 0.5) / 200]), (2, -1)).T
    return Truth(SIMULATED, xy, np.zeros(1), vortices(*xy.T, 0.0)[None])


@pytest.fixture
def store(tmp_path, square):
    store = Store(tmp_path)
    store.keep_truth(CAVITY, square)
    return store


@pytest.fixture
def wake_file(tmp_path):
    """Writes a small exact flow in Raissi's layout. `early` mistimes its first snapshot."""

    def write(name="wake.mat", early=0.0, **changes):
        xy = np.reshape(np.meshgrid(np.linspace(1, 3, 12), np.linspace(-1, 1, 10)), (2, -1)).T
        t = np.arange(16)[:, None] / 10
        values = vortices(*xy.T, t - early * (t == 0))
        arrays = {"X_star": xy, "t": t, "U_star": values[..., :2].transpose(1, 2, 0)}
        arrays |= {"p_star": values[..., 2].T} | changes
        savemat(tmp_path / name, {k: v for k, v in arrays.items() if v is not None})
        return tmp_path / name

    return write
