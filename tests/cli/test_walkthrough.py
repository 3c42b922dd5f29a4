"""The walk from a PIV export to a force, run as it is written."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs" / "walkthrough-piv.md"


def test_the_walk_ends_at_schaefer_and_tureks_drag(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = ""
    for language, text in re.findall(r"```(\w*)\n(.*?)```", PAGE.read_text("utf-8"), re.S):
        if language == "python":
            exec(text, {})
        elif language == "toml":
            Path("case.toml").write_text(text)
        elif language == "sh":
            for line in text.splitlines():
                printed += subprocess.check_output([*command, *shlex.split(line)[1:]], text=True)
    drag, drop = (re.search(rf"{row} +(\S+)", printed)[1] for row in ("force_x +rod", "25, 20 mm"))
    assert (float(drag), float(drop)) == pytest.approx((3.097e-3, 0.3261), rel=0.02)
    assert {"field.vtu", "shear.csv"} < {path.name for path in tmp_path.iterdir()}
