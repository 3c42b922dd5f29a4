import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import flowmend

PREDICT = "predict out/model.flowmend channel.csv --out out/values.csv"


@pytest.fixture
def refused(run, folder, results):
    """Check that a command line fails with these words, and leaves earlier results whole."""

    def refused(line, *words, status=2):
        before = results()
        done = run(line, folder)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        assert "Traceback" not in done.stderr
        message = done.stderr.partition("Error: ")[2]
        assert all(word in message for word in words), message
        assert results() == before

    return refused


@pytest.mark.parametrize(
    ("text", "words"),
    [
        pytest.param("x,u,v\n0,1,1\n1,2,2\n", ["column y"], id="missing column"),
        pytest.param("x,y,u\n0,0,1\n1,0,fast\n0,1,2\n", ["line 3", "fast"], id="text"),
        pytest.param("x,y,u\n0,0,nan\n1,0,\n0,1,inf\n", ["no finite reading"], id="none finite"),
    ],
)
def test_bad_readings(refused, folder, text, words):
    (folder / "bad.csv").write_text(text)
    refused("fit bad.csv --out out", "bad.csv", *words)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        pytest.param("100 cSt", "-100 cSt", ["fluid.viscosity", "positive"], id="negative"),
        pytest.param("density", "densty", ["densty", "density"], id="unknown key"),
        pytest.param(
            'top = "wall"',
            'lid = { from = [0, 50], to = [20, 50], condition = "wall" }',
            ["boundary.lid", "touches nothing", "Put both"],
            id="boundary that touches nothing",
        ),
    ],
)
def test_bad_case(refused, folder, old, new, words):
    (folder / "bad.toml").write_text((folder / "case.toml").read_text().replace(old, new))
    refused("fit bad.toml --out out", "bad.toml", *words)


def test_negative_viscosity_as_a_flag(refused):
    refused("fit channel.csv --viscosity -1 --out out", "viscosity", "positive")


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: data[:-1] + bytes([data[-1] ^ 1]), id="one bit flipped"),
    ],
)
def test_damaged_model(refused, folder, damage):
    model = folder / "out" / "model.flowmend"
    model.write_bytes(damage(model.read_bytes()))
    refused(PREDICT, "model.flowmend", "damaged", "repeat the fit")


def test_newer_model(refused, folder):
    model = folder / "out" / "model.flowmend"
    with safe_open(model, "numpy") as file:
        metadata = file.metadata() | {"format_version": "999"}
    save_file({name: t.copy() for name, t in load_file(model).items()}, model, metadata)
    refused(PREDICT, "model.flowmend", "newer", "Upgrade")


def test_a_fit_that_diverges_saves_nothing(refused):
    refused("fit case.toml --viscosity 1e100 --out out", "diverged", status=1)


def test_a_model_with_nan_is_never_saved(folder, results):
    before, model = results(), folder / "out" / "model.flowmend"
    flow = flowmend.load(model)
    flow.network.weights.flat[0] = np.nan
    with pytest.raises(flowmend.RunError, match="not finite"):
        flow.save(model)
    assert results() == before
