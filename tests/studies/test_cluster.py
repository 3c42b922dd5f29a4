"""Real fits on real clusters, all on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from functools import partial

import pandas as pd
import psutil
import pytest
from distributed import Client

import flowmend
from flowmend import RunError
from flowmend.cluster import local_cluster
from flowmend.studies.plan import plan
from flowmend.studies.tasks import carry_out

CHOICE = {"replicates": 4, "methods": ["flowmend"], "settings": [100]}


def until(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def start(tmp_path_factory):
    """Starts a module as a process in an empty folder, and ends it after the test."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        processes.append(subprocess.Popen(command, cwd=tmp_path_factory.mktemp("process")))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def scheduler(start, tmp_path):
    """The process and its address."""
    note = tmp_path / "scheduler.json"
    web = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    where = ["--host", "127.0.0.1", "--port", 0, "--scheduler-file", note]
    process = start("distributed.cli.dask_scheduler", *web, *where)
    text = until(lambda: note.exists() and note.read_text().endswith("}") and note.read_text())
    return process, json.loads(text)["address"]


def test_a_study_outlives_a_worker_with_the_same_results(start, scheduler, tmp_path):
    address, out, calm = scheduler[1], tmp_path / "out", tmp_path / "calm"
    options = ["--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0"]
    workers = [start("distributed.cli.dask_worker", address, *options, "--name", n) for n in "01"]

    def busy_holder_of_the_truth(dask_scheduler):
        states = dask_scheduler.workers.values()
        return [int(worker.name) for worker in states if worker.processing and worker.has_what]

    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=300)
        choice = ["--replicates", 4, "--methods", "flowmend", "--settings", 100]
        study = start(
            "flowmend", "study", "sparsity", "--out", out, "--scheduler", address, *choice
        )
        until(lambda: study.poll() is not None or list(out.glob("runs/sparsity*")))
        assert study.poll() is None
        workers[until(lambda: client.run_on_scheduler(busy_holder_of_the_truth))[0]].kill()
    assert study.wait(300) == 0

    # An undisturbed study, from a script that has no guard against being imported by a worker,
    # and which has meshed with gmsh, after which a closed connection must not be fatal.
    calm.mkdir()
    (out / "truths").rename(calm / "truths")
    script = tmp_path / "script.py"
    script.write_text(
        "import flowmend, os, signal\n"
        "flowmend.simulate('cylinder', reynolds=5, steady=True, refine=0.4, grid=8)\n"
        f"flowmend.study('sparsity', 'calm', workers=1, **{CHOICE})\n"
        "os.kill(os.getpid(), signal.SIGPIPE)"
    )
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True, timeout=300)
    tables = [pd.read_csv(folder / "results.csv").drop(columns="seconds") for folder in (out, calm)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    assert tables[0]["replicate"].tolist() == [0, 1, 2, 3]
    assert tables[0]["velocity_mse"].nunique() == 4
    assert tables[0]["velocity_mse"].max() < 1e-3


def test_a_failed_run_spares_the_others_and_a_later_call_resumes(wake_file, tmp_path, monkeypatch):
    def faulty(readings, seed, **case):
        if seed == 0 and "recipe" not in case:
            raise RunError("the solve diverged.")
        return flowmend.fit(readings, seed=seed, **case)

    out, options = tmp_path / "out", {"data": wake_file("=<b>.mat", early=0.1), "workers": 1}
    with monkeypatch.context() as patch:
        patch.setattr("flowmend.jobs.study.fit", faulty)
        with pytest.raises(RunError, match=r"(?s)1 of 2 runs failed.*replicate 0: the solve div"):
            flowmend.study(
                "wake", out, replicates=1, methods=["flowmend", "dnn"], steps=8, **options
            )
    assert pd.read_csv(out / "results.csv")[["method", "steps"]].to_numpy().tolist() == [["dnn", 8]]

    (kept,) = out.glob("runs/*")
    before = kept.read_bytes()
    monkeypatch.setattr("flowmend.jobs.study.fit", partial(flowmend.fit, effort="quick"))
    table = flowmend.study(
        "wake", out, replicates=1, methods=["flowmend", "dnn"], steps=8, **options
    )
    assert kept.read_bytes() == before
    assert table["method"].tolist() == ["dnn", "flowmend"]
    assert table["u_relative_l2"][1] < 0.01 < table["u_relative_l2"][0]
    assert table["truth"][0] == "file =<b>.mat"
    html = (out / "report.html").read_text("utf-8")
    assert "t = 0 is left out of the scores" in html
    assert "<b>" not in html


def test_the_local_cluster_is_private_and_refuses_another_version(square, monkeypatch):
    with local_cluster(4, runs=1) as client:
        (worker,) = client.run(os.getpid).values()
        sockets = [s for pid in (None, worker) for s in psutil.Process(pid).net_connections()]
        listening = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]
        assert listening == ["127.0.0.1"] * 3  # the scheduler, the worker and its keeper: no HTTP
        assert client.scheduler.address.startswith("tls://")
        monkeypatch.setattr("flowmend.keeping.VERSION", "99")
        runs = plan("noise", 1, None, False, ["flowmend"], [0])
        ((_, reason),) = carry_out(client, runs, square, flowmend.fit, print)
    assert "Install 99 there" in reason


def test_an_absent_scheduler_is_reported_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr("flowmend.cluster._CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(RunError, match=f"No Dask scheduler can be reached at {address}"):
            flowmend.study("noise", tmp_path, scheduler=address)
    assert not list(tmp_path.iterdir())


def test_a_lost_scheduler_is_reported(scheduler, store, monkeypatch):
    process, address = scheduler

    def killing(client, runs, truth, fit, tell):
        return carry_out(client, runs, truth, fit, lambda waiting_for_workers: process.kill())

    monkeypatch.setattr("flowmend.cluster._CONNECT", 2)
    monkeypatch.setattr("flowmend.jobs.study.carry_out", killing)
    with pytest.raises(RunError, match="scheduler was lost"):
        flowmend.study("noise", store.folder, scheduler=address)
