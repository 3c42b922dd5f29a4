import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

CASE = """
readings = "channel.csv"
effort = "quick"

[fluid]
viscosity = "100 cSt"
density = "1000 kg/m^3"

[domain]
unit = "mm"
box = [[0, 20], [-2, 10]]
holes.ledge = { box = [[0, 20], [-2, 0]] }

[boundary]
top = "wall"
ledge = "wall"
"""


@pytest.fixture(scope="session")
def command():
    return [sys.executable, "-m", "flowmend"]


@pytest.fixture(scope="session")
def run(command):
    """Run a command line in a folder, as a process of its own."""

    def run(line, folder, **options):
        return subprocess.run(
            [*command, *line.split()], cwd=folder, capture_output=True, encoding="utf-8", **options
        )

    return run


@pytest.fixture(scope="session")
def fitted(tmp_path_factory, run):
    """A folder with Poiseuille flow over a solid ledge, fitted into out/; and that process."""
    folder = tmp_path_factory.mktemp("channel")
    random = np.random.default_rng(0)
    x, y = random.uniform(0, [20, 10], (600, 2)).T
    u, v = random.normal([2 * y * (10 - y), 0 * y], 1.0)
    readings = pd.DataFrame({"x [mm]": x, "y [mm]": y, "u [mm/s]": u, "v [mm/s]": v})
    readings.to_csv(folder / "channel.csv", index=False)
    (folder / "case.toml").write_text(CASE)
    done = run("fit case.toml --out out", folder)
    assert done.returncode == 0, done.stderr
    return folder, done


@pytest.fixture
def folder(fitted, tmp_path):
    """A copy of the fitted folder, free to change."""
    return shutil.copytree(fitted[0], tmp_path / "copy")


@pytest.fixture
def results(folder):
    """A function that gives the content of every file in the folder's out/."""
    return lambda: {path.name: path.read_bytes() for path in (folder / "out").iterdir()}
