"""Each walk-through, run as it is written."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from flowmend.cli import app


@pytest.fixture
def walk(docs, tokens, tmp_path, monkeypatch, capsys):
    """A function that follows a page in an empty folder, and gives all that was printed.

    A TOML block is added to the file that the text named last. A block marked `text` is the
    whole output of the command before it.
    """

    def walk(name):
        monkeypatch.chdir(tmp_path)
        names, said, scope = [], [], {}
        for token in tokens(docs / f"walkthrough-{name}.md"):
            names += re.findall(r"`(\w+\.toml)`", token.content)
            if token.info == "python":
                exec(token.content, scope)
                said.append(capsys.readouterr().out)
            elif token.info == "toml":
                with Path(names[-1]).open("a", encoding="utf-8") as file:
                    file.write(token.content)
            elif token.info == "text":
                assert said[-1] == token.content
            elif token.info == "sh":
                for program, *arguments in map(shlex.split, token.content.splitlines()):
                    if program == "cd":
                        monkeypatch.chdir(*arguments)
                    else:
                        said.append(flowmend(arguments))
        return "".join(said)

    return walk


def flowmend(arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_piv_walk_ends_at_schaefer_and_tureks_drag(walk):
    printed = walk("piv")
    drag, drop = (re.search(rf"{row} +(\S+)", printed)[1] for row in ("force_x +rod", "25, 20 mm"))
    assert (float(drag), float(drop)) == pytest.approx((3.097e-3, 0.3261), rel=0.02)
    assert {"field.vtu", "shear.csv"} < {path.name for path in Path().iterdir()}


def test_the_water_walk_finds_the_events_that_it_promises(walk, docs):
    assert "replaceable" in walk("water")
    page = (docs / "walkthrough-water.md").read_text("utf-8")
    promised = re.findall(r"\| ([\d-]{10}) \| `(.+?)` \| `(\w+)`", page)
    events = pd.read_csv("week/events.csv")
    assert len(promised) == 3
    assert [(e.start[:10], e.tags, e.verdict) for e in events.itertuples()] == promised
    assert "level at T2 [m]" in Path("week/report.html").read_text("utf-8")

    flowmend(shlex.split("guard guard.toml --replay simulated-week.csv --out bare --no-report"))
    assert sorted(path.name for path in Path("bare").iterdir()) == ["events.csv", "trusted.csv"]


def test_the_research_walk_scores_two_methods(walk):
    printed = walk("research")
    default, paper = map(float, re.findall(r"velocity MSE (\S+),", printed))
    assert default < 1e-4 < paper
    assert int(re.search(r"truth at (\d+)%", printed)[1]) >= 85
    assert len(pd.read_csv("study/results.csv")) == 4
