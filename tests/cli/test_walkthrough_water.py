import re
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from flowmend.cli import app

PAGE = (Path(__file__).parents[2] / "docs" / "walkthrough-water.md").read_text("utf-8")


def test_the_water_walkthrough_goes_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.S):
        if language == "text":
            assert said == block
        elif language == "toml":
            with Path("guard.toml").open("a") as file:
                file.write(block)
        for program, *arguments in map(str.split, block.splitlines() * (language == "sh")):
            if program == "cd":
                monkeypatch.chdir(*arguments)
            else:
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0
                said = result.stdout
    assert "replaceable" in said

    promised = re.findall(r"\| ([\d-]{10}) \| `(.+?)` \| `(\w+)`", PAGE)
    events = pd.read_csv("week/events.csv")
    assert len(promised) == 3
    assert [(e.start[:10], e.tags, e.verdict) for e in events.itertuples()] == promised
    assert "level at T2 [m]" in Path("week/report.html").read_text("utf-8")

    replay = ["guard", "guard.toml", "--replay", "simulated-week.csv", "--out", "bare"]
    CliRunner().invoke(app, [*replay, "--no-report"], catch_exceptions=False)
    assert sorted(path.name for path in Path("bare").iterdir()) == ["events.csv", "trusted.csv"]
