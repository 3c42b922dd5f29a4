import json
from dataclasses import asdict

import numpy as np
import pytest

from flowmend.plants.sketch import sketch

MODEL = """[JUNCTIONS]\nA 0 1\nB 0 1\n[RESERVOIRS]\nR 50\n[TANKS]\nT 30 1 0 5 10 0
[PIPES]\nRA R A 100 200 100\nAB A B 100 200 100\nBT B T 100 200 100
[VERTICES]\nAB 2 1\n[COORDINATES]\n"""
SENSORS = {"level": {"measures": "level", "at": "T"}, "flow": {"measures": "flow", "at": "AB"}}


def sketched(folder, coordinates):
    (folder / "town.inp").write_text(MODEL + coordinates)
    return sketch({"plant": {"network": folder / "town.inp", "history": ""}, "sensors": SENSORS})


def test_a_network_is_drawn_as_its_file_has_it(tmp_path):
    drawn = json.loads(json.dumps(asdict(sketched(tmp_path, "R 0 0\nA 1 0\nB 3 0\nT 4 0\n"))))
    assert drawn["lines"][1] == [[1, 0], [2, 1], [3, 0]]
    assert drawn["places"] == {"level": [4, 0], "flow": [2, 1]}
    assert [mark["kind"] for mark in drawn["marks"]] == ["reservoir", "tank"]
    assert drawn["bounds"] == [[0, 4], [0, 1]]


def test_nodes_without_a_place_are_given_one(tmp_path):
    assert sketched(tmp_path, "R 0 0\nA 1 0\nT 3 4\n").lines[2][0] == pytest.approx([2, 2])
    lines = np.array(sketched(tmp_path, "").lines)
    assert (np.diff(lines[:, :, 0]) * np.diff(lines[0, :, 0]) > 0).all()  # a chain stays straight


def test_a_flow_is_drawn_as_its_outline(scene):
    config = scene.config("")
    drawn = sketch(config)
    assert drawn.bounds == scene.model().domain.bounds.tolist()
    assert drawn.places == {tag: list(s["at"]) for tag, s in config["sensors"].items()}
