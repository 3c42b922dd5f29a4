from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def flow_data():
    """The folder of public flow data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data" / "flow"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return folder
