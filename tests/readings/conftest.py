import pytest


@pytest.fixture
def save(tmp_path):
    def write(text, name="r.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write
