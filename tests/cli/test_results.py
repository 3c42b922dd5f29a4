"""`derive` and `export` from the command line."""

import pandas as pd
import pytest


def test_derive_gives_the_ledges_force_unasked(run, folder):
    done = run("derive out/model.flowmend --out results.csv", folder)
    assert done.returncode == 0, done.stderr
    drag = pd.read_csv(folder / "results.csv").iloc[0]
    assert (drag.quantity, drag.of, drag.unit) == ("force_x", "ledge", "N/m")
    assert drag.value == pytest.approx(0.1 * 20 * 0.02, rel=0.05)


def test_export_checks_every_name_before_it_writes(run, folder):
    done = run("export out/model.flowmend --out a.csv --out a.png", folder)
    assert (done.returncode, (folder / "a.csv").exists()) == (2, False)
    assert run("export out/model.flowmend --out a.csv --grid 20", folder).returncode == 0
    assert pd.read_csv(folder / "a.csv")["u [m/s]"].max() == pytest.approx(0.05, rel=0.05)
