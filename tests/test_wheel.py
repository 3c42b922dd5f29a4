from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

PROJECT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    (wheel,) = WheelBuilder(str(PROJECT)).build(directory=str(tmp_path), versions=["standard"])
    wanted = {
        path.relative_to(PROJECT / "src").as_posix()
        for path in (PROJECT / "src" / "flowmend").rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("flowmend/")} == wanted
    assert {".csv", ".html", ".inp", ".js"} < {Path(name).suffix for name in wanted}
