"""No command loses a file that it did not write."""

import os
from pathlib import Path

import pytest

import flowmend
from flowmend import InputError
from flowmend.files import write_text
from flowmend.jobs.folder import Folder

MODEL = "out/model.flowmend"


@pytest.fixture(autouse=True)
def _inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_a_fit_into_a_folder_of_the_users_keeps_their_files(caplog):
    mine = ["rejected.csv", "report.html", "summary.json", "earlier-summary.json"]
    for name in mine:
        Path(name).write_text(name)
    flowmend.fit("case.toml", ".", report=False)
    now = ["rejected.csv", "report.html", "earlier-summary-2.json", "earlier-summary.json"]
    assert [Path(name).read_text() for name in now] == mine
    assert "earlier-summary-2.json" in caplog.text


def test_a_fit_replaces_and_removes_its_own_results(results):
    flowmend.fit("case.toml", "out", report=False)
    assert sorted(results()) == ["model.flowmend", "summary.json"]


def test_another_commands_report_is_kept(results):
    before, folder = results(), Folder(Path("out"), "guard")
    folder.write("report.html", None)
    assert results() == before
    folder.write("report.html", "new")
    assert results() == before | {"report.html": b"new", "fit-report.html": before["report.html"]}


@pytest.mark.parametrize(
    "job",
    [
        lambda: flowmend.predict(MODEL, "rejected.csv", "out/../rejected.csv"),
        lambda: flowmend.predict(MODEL, "channel.csv", MODEL),
        lambda: flowmend.derive(MODEL, MODEL, force="top"),
        lambda: flowmend.fit(["rejected.csv"], "."),
        lambda: flowmend.simulate("cavity", "rejected.csv", sensors="rejected.csv"),
        lambda: flowmend.plan(MODEL, {}, 1, ".", candidates="plan.csv"),
        lambda: flowmend.guard("guard.toml", [Path("events.csv")], "."),
    ],
)
def test_no_result_takes_the_place_of_an_input(job):
    for name in ("rejected.csv", "plan.csv", "events.csv"):
        Path(name).write_bytes(Path("channel.csv").read_bytes())
    Path("guard.toml").write_text(
        f"plant = {{ model = '{MODEL}', history = 'a.csv' }}\n"
        "sensors.U = { measures = 'u', at = [0, 0] }"
    )
    with pytest.raises(InputError, match=r"is an input.*another --out"):
        job()


@pytest.mark.parametrize(("out", "words"), [(".", "is a folder"), ("book.xlsx", "a CSV file")])
def test_values_go_only_to_a_csv_file(out, words):
    with pytest.raises(InputError, match=words):
        flowmend.predict(MODEL, "channel.csv", out)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX links and pipes")
def test_a_link_and_a_pipe_stay_what_they_are():
    Path("link").symlink_to("channel.csv")
    write_text("link", "new")
    assert Path("channel.csv").read_text() == "new"
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="device"):
        write_text("pipe", "new")
