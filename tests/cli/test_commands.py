import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import flowmend

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and terminals")


def after(statement, command):
    """The command, run once a Python statement has set up its process.

    `preexec_fn` would do that in a fork of this one, in which other tests have started threads.
    """
    script = f"import os, resource, signal, sys; {statement}; os.execv(sys.argv[1], sys.argv[1:])"
    return [sys.executable, "-c", script, *command]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def test_fit_writes_three_files_and_prints_only_the_verdict(fitted):
    folder, done = fitted
    summary = summary_in(folder / "out")
    assert names_in(folder / "out") == ["model.flowmend", "report.html", "summary.json"]
    assert summary["status"] == "ok"
    assert summary["readings"] == {"used": 600, "rejected": 0}
    assert summary["noise"] == pytest.approx({"u": 1e-3, "v": 1e-3}, rel=0.15)
    assert done.stdout.splitlines() == summary["verdict"]
    assert "% " in done.stderr
    assert "\x1b" not in done.stderr


def test_fit_takes_readings_alone(run, folder):
    done = run("fit channel.csv --viscosity 100cSt --effort quick --no-report --out new", folder)
    assert done.returncode == 0, done.stderr
    assert names_in(folder / "new") == ["model.flowmend", "summary.json"]
    assert summary_in(folder / "new")["viscosity"]["value"] == pytest.approx(1e-4)


def test_the_same_seed_gives_the_same_result(run, folder):
    run("fit case.toml --out same", folder)
    run("fit case.toml --out other --seed 1 --no-report", folder)
    for name in ("summary.json", "report.html"):
        assert (folder / "same" / name).read_bytes() == (folder / "out" / name).read_bytes()
    first, same = (
        flowmend.predict(folder / name / "model.flowmend", folder / "channel.csv")
        for name in ("out", "same")
    )
    pd.testing.assert_frame_equal(first, same, check_exact=True)
    assert summary_in(folder / "other")["held_out"] != summary_in(folder / "out")["held_out"]


def test_predict_keeps_the_points_and_adds_values_in_their_units(run, folder):
    (folder / "points.csv").write_text("tag,y [mm],x [mm]\n007,5,15\nsolid,-1,10\nb,2,5\n")
    done = run("predict out/model.flowmend points.csv --out values.csv", folder)
    assert (done.returncode, done.stdout) == (0, "")
    values = pd.read_csv(folder / "values.csv", dtype={"tag": str})
    assert list(values) == [
        *("tag", "y [mm]", "x [mm]"),
        *("u [mm/s]", "v [mm/s]", "p [Pa]"),
        *("u_std [mm/s]", "v_std [mm/s]", "p_std [Pa]"),
    ]
    assert list(values["tag"]) == ["007", "solid", "b"]
    assert (folder / "values.csv").read_text().splitlines()[2].endswith(",,,,,,")
    np.testing.assert_allclose(values["u [mm/s]"], [50, np.nan, 32], atol=1)
    # dp/dx = μ u'' = -400 Pa/m, over 10 mm.
    assert values["p [Pa]"][2] - values["p [Pa]"][0] == pytest.approx(4, rel=0.05)


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_fit_leaves_earlier_results_whole(command, folder, results, name):
    before = results()
    line = [*command, "fit", "case.toml", "--out", "out", "--effort", "thorough"]
    # A test run in the background would otherwise hand down its deafness to Ctrl-C.
    line = after("signal.signal(signal.SIGINT, signal.SIG_DFL)", line)
    with subprocess.Popen(line, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        assert "%" in process.stderr.readline()
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert results() == before


@posix
def test_a_write_that_fails_part_way_leaves_earlier_results_whole(command, folder, results):
    before = results()
    line = [*command, "fit", "case.toml", "--out", "out", "--seed", "1"]
    line = after("resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))", line)
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot be written" in done.stderr
    assert results() == before


@posix
def test_a_terminal_gets_a_bar(command, folder):
    screen, terminal = os.openpty()
    line = [*command, "fit", "case.toml", "--out", "out", "--no-report"]
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    shown = b""
    with subprocess.Popen(
        line, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=terminal, encoding="utf-8"
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert process.stdout.read().splitlines() == summary_in(folder / "out")["verdict"]
    assert "━" in shown.decode()


def test_demo_finds_the_viscosity_without_the_extras(run, tmp_path):
    (tmp_path / "skfem.py").write_text("raise ModuleNotFoundError(name='skfem')")
    done = run("demo --out demo", tmp_path)  # the folder leads the import path, hiding skfem
    assert done.returncode == 0, done.stderr
    summary = summary_in(tmp_path / "demo")
    assert summary["equations"]["hold"]
    assert summary["viscosity"]["value"] == pytest.approx(0.01, rel=0.1)
    assert done.stdout.splitlines()[:-1] == summary["verdict"]
    assert (tmp_path / done.stdout.splitlines()[-1].split()[1]).is_file()
    assert {"cavity.toml", "cavity.csv"} < set(names_in(tmp_path / "demo"))


def test_demo_keeps_a_file_of_the_users(tmp_path):
    (tmp_path / "cavity.csv").write_text("mine")
    with pytest.raises(flowmend.InputError, match=r"cavity\.csv: differs.*another folder"):
        flowmend.demo(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"cavity.csv": "mine"}


def test_output_survives_a_pipe_in_a_windows_code_page(folder, run, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    (folder / "channel.csv").rename(folder / "Δp.csv")
    done = run("inspect Δp.csv", folder)
    assert done.returncode == 0, done.stderr
    assert "\\u0394p.csv" in done.stdout
