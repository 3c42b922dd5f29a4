import os
from pathlib import Path

import pytest
from hypothesis import settings

from flowmend import RunError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def flow_data():
    """The folder of public flow data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data" / "flow"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def water_data(flow_data):
    return flow_data.with_name("water")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_without_gmsh())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_without_gmsh())


def _skipping_without_gmsh():
    """gmsh needs system libraries that only root can install. CI must have them."""
    try:
        return (yield)
    except RunError as error:
        if "lacks a system library" in str(error) and "CI" not in os.environ:
            pytest.skip(str(error))
        raise
