"""Plans for flows, checked by real fits to an exact solution."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import flowmend
from flowmend import InputError
from flowmend.planning.catalogue import load_catalogue
from flowmend.planning.flows import FlowGround, noise_on
from flowmend.planning.search import Search
from flowmend.planning.trial import Trials
from flowmend.planning.worth import Layout

CATALOGUE = '[[sensor]]\nname = "cheap"\nmeasures = ["u", "v"]\nnoise = 0.05\ncost = 10\n'


def test_the_command_beats_random_layouts_and_keeps_its_promise(tmp_path, model, exact):
    model.save(tmp_path / "model.flowmend")
    (tmp_path / "summary.json").write_text(json.dumps(model.summary))
    (tmp_path / "sensors.toml").write_text(CATALOGUE.replace("cheap", "<cheap>"))
    arguments = "plan model.flowmend --catalogue sensors.toml --budget 255 --out .".split()  # noqa: SIM905
    subprocess.run([sys.executable, "-m", "flowmend", *arguments], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "plan.csv")
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (list(table), len(table), summary["cost"]) == (["sensor", "x", "y"], 25, 250)
    assert json.loads((tmp_path / "fit-summary.json").read_text()) == model.summary
    page = (tmp_path / "report.html").read_text("utf-8")
    assert (page.count("<img"), "<cheap>" in page) == (2, False)
    assert (np.diff([point["rmse"] for point in summary["curve"]]) < 0).all()

    xy, seeds = table[["x", "y"]].to_numpy(), range(20, 25)
    planned = np.mean([exact.mse(exact.fit(xy, 0.05, seed)) for seed in seeds])
    random = [exact.mse(exact.fit(exact.grid[seed::60], 0.05, seed)) for seed in seeds]
    assert planned < np.mean(random) / 2
    assert summary["expected_rmse"] == pytest.approx(np.sqrt(planned), rel=0.3)


@pytest.mark.usefixtures("hasty")
def test_it_honours_what_is_installed_forbidden_and_too_close(model, cheap):
    catalogue = {
        "sensor": [cheap, {"name": "old", "measures": "u", "noise": "20 mm/s"}],
        "installed": {"sensor": "old", "at": [["0 mm", 0.2], [0.8, 1]]},
        "forbidden": [{"box": [[-1, -0.3], [-1, 2]]}, {"disc": [0.5, 0.5, 0.3]}],
        "target": {"box": [[-0.3, 1], [0.9, 1.5]]},
    }
    plan = flowmend.plan(model, catalogue, 120, spacing="15 cm")
    xy, new = plan.table[["x", "y"]].to_numpy(), plan.table[2:]
    assert (plan.cost, plan.table.installed.tolist()) == (120, [True] * 2 + [False] * 12)
    assert xy[:2].tolist() == [[0, 0.2], [0.8, 1]]
    assert pdist(xy).min() > 0.1499999
    assert new.x.min() > -0.3
    assert np.hypot(new.x - 0.5, new.y - 0.5).min() > 0.3
    assert (new.y > 0.7).mean() > 0.7


@pytest.mark.usefixtures("hasty")
def test_a_pressure_drop_is_best_read_at_its_ends(model, cheap):
    ends = np.array([[-0.3, 0.5], [0.8, 0.5]])
    tap = {"name": "tap", "measures": "p", "noise": 0.002, "cost": 20}
    catalogue = {"sensor": [cheap, tap], "target": {"between": ends.tolist()}}
    plan = flowmend.plan(model, catalogue, 160, candidates=np.vstack([ends, model_grid(9)]))
    taps = plan.table.query("sensor == 'tap'")[["x", "y"]].to_numpy().tolist()
    assert all(end in taps for end in ends.tolist())
    assert "cheap" in plan.summary["counts"]  # or no fit could be made
    assert plan.summary["linear_rmse"] < 0.002 * np.sqrt(2) * 1.05


def model_grid(count):
    axes = np.linspace(-0.45, 0.95, count), np.linspace(-0.45, 1.45, count)
    return np.reshape(np.meshgrid(*axes), (2, -1)).T


def test_adding_fills_the_gap_in_the_present_readings(exact, cheap):
    half = exact.fit(exact.grid[exact.grid[:, 1] < 0.6], 0.05, effort="quick")
    plan = flowmend.plan(half, {"sensor": cheap}, 100, add=True)
    stds = half.at(exact.grid)
    assert plan.table.y.min() > 0.6
    assert plan.expected_rmse < np.sqrt(np.mean([stds["u_std"] ** 2, stds["v_std"] ** 2]))


@pytest.mark.usefixtures("hasty")
def test_a_demand_too_dear_names_a_budget_that_meets_it(model, cheap):
    catalogue = {"sensor": cheap | {"noise": 0.5}}
    with pytest.raises(InputError, match="least budget") as refusal:
        flowmend.plan(model, catalogue, 40, survive=2)
    least = float(re.search(r"does is (\d+)", str(refusal.value))[1])
    plan = flowmend.plan(model, catalogue, least, survive=2)
    assert 50 < plan.cost <= least
    assert plan.summary["survive"]["margin"] >= 3
    assert len(plan.summary["survive"]["worst_rows"]) == 2


@pytest.mark.usefixtures("hasty")
def test_an_old_model_file_says_what_is_assumed(cheap):
    stored = Path(__file__).parents[1] / "flow" / "kovasznay-format-1.flowmend"
    assert "none is taken as known" in repr(flowmend.plan(stored, {"sensor": cheap}, 200))


@pytest.mark.usefixtures("hasty")
def test_a_simulated_table_and_known_boundaries(exact, cheap):
    xy = model_grid(25)
    table = pd.DataFrame(np.hstack([xy, exact.velocity(xy)]), columns=[*"xyuv"])
    plan = flowmend.plan(table, {"sensor": cheap}, 200, viscosity=1 / 40)
    assert "viscosity (0.025) and no boundary" in repr(plan)
    assert plan.expected_rmse < 0.1

    xy = np.random.default_rng(0).random((200, 2))
    channel = {"x": xy[:, 0], "y": xy[:, 1], "u": 4 * xy[:, 1] * (1 - xy[:, 1]), "v": 0 * xy[:, 0]}
    inflow = {"left": {"velocity": [1, 0], "profile": "parabolic"}, "right": "outflow"}
    case = {"domain": {"box": [[0, 1], [0, 1]]}, "boundary": inflow | {"rest": "wall"}}
    known = flowmend.fit(channel, viscosity=0.1, effort="quick", **case)
    assert flowmend.plan(known, {"sensor": cheap}, 100).expected_rmse < 0.002


@pytest.mark.usefixtures("hasty")
def test_the_models_own_noise_is_not_charged_to_exact_sensors(model, cheap):
    plan = flowmend.plan(model, {"sensor": cheap | {"noise": 0}}, 400)
    assert plan.expected_rmse < 2 * max(plan.summary["trial_rmse"])


@pytest.mark.usefixtures("hasty")
def test_a_stereo_flow_and_sensors_that_do_not_read_across_it(cheap):
    x, y = np.random.default_rng(0).random((2, 200))
    flow = flowmend.fit({"x": x, "y": y, "u": y, "v": 0 * y, "w": y}, viscosity=0.1, effort="quick")
    assert flowmend.plan(flow, {"sensor": cheap}, 100).summary["target"] == "u, v over the domain"
    unread = flowmend.plan(flow, {"sensor": cheap, "target": {"measures": "w"}}, 100)
    assert unread.expected_rmse == pytest.approx(np.sqrt(1 / 3), rel=0.1)


def test_the_trial_fits_foresee_their_own_error(model, cheap):
    catalogue = load_catalogue({"sensor": cheap}, model.form.fields, noise_on(model))
    ground = FlowGround(Trials(model, 1 / 40), catalogue, 250, model_grid(20), add=False)
    (layout,) = Search(ground.room, "uv").contenders(
        Layout(ground.parts, [], 0), catalogue.for_sale, 250
    )
    assert ground.taught(layout.sensors) == []
    expected, _ = ground.rehearse(layout.sensors, layout.variance, briefly=False)
    foreseen = Layout(ground.taught(layout.sensors), layout.sensors, 0).variance
    assert np.sqrt(foreseen) == pytest.approx(np.sqrt(expected), rel=0.3)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"budget": 9}, "buys no sensor: the cheapest in catalogue is 'cheap', at 10"),
        ({}, {"budget": float("nan")}, "not a finite number"),
        ({}, {"survive": -1}, "--survive"),
        ({}, {"candidates": [[7, 7]]}, r"\(7, 7\) is outside the flow"),
        ({"sensor": []}, {}, "lists no sensor"),
        ({"sensor": {"name": "a", "measures": "q", "noise": 1, "cost": 1}}, {}, "u, v, p"),
        ({"sensor": {"name": "a", "measures": "u", "noise": -1, "cost": 1}}, {}, "negative"),
        ({"sensor": {"name": "a", "measures": "u", "noise": 1}}, {}, r"sensor\[1\]: has no cost"),
        ({"installed": {"sensor": "chep", "at": [0, 0]}}, {}, "Did you mean 'cheap'"),
        ({"installed": {"sensor": "cheap", "at": [0]}}, {}, r"installed\[1\].*\[x, y\]"),
        ({"forbidden": {"box": [[1, 0], [0, 1]]}}, {}, r"forbidden\[1\].box"),
        ({"forbidden": {"box": [[-9, 9], [-9, 9]]}}, {}, "no place is left"),
        ({"target": {"disc": [9, 9, 1]}}, {}, "holds none of the flow"),
        ({"target": {"measures": ["u", "p"]}}, {}, "pressure and velocity"),
    ],
)
def test_bad_input_gets_a_clear_message(model, cheap, change, options, words):
    with pytest.raises(InputError, match=words):
        flowmend.plan(model, {"sensor": cheap} | change, **{"budget": 100} | options)


_VALUES = st.recursive(
    st.floats() | st.integers(-3, 3) | st.sampled_from(["u", "p", "cheap", "2 mm", "", None]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=6,
)


def _tables(*keys):
    return st.dictionaries(st.sampled_from(keys), _VALUES, max_size=2)


@given(
    _tables("name", "measures", "noise", "cost"),
    _tables("box", "disc", "polygon", "at", "between", "measures", "unit"),
    _tables("installed", "forbidden", "spacing"),
)
def test_any_catalogue_is_read_or_refused(model, sensor, target, rest):
    sensor = {"name": "cheap", "measures": "u", "noise": 1, "cost": 1} | sensor
    try:
        read = load_catalogue(
            {"sensor": sensor, "target": target} | rest, [*"uvp"], noise_on(model)
        )
    except InputError as error:
        assert str(error).startswith("catalogue: ")  # noqa: PT017
    else:
        assert all(0 < noise < np.inf for noise in read.kinds[0].noise.values())


@pytest.mark.usefixtures("hasty")
@pytest.mark.parametrize("axes", ["xy", "xyz"])
def test_round_and_deep_flows(axes, cheap, tmp_path):
    """Flow towards a plate: round the x axis, or with y and z as they are."""
    places = dict(zip(axes, np.random.default_rng(0).random((len(axes), 300)), strict=True))
    velocity = dict(zip("uvw", (-2 * places["x"], *list(places.values())[1:]), strict=False))
    case = {"viscosity": 0.1, "domain": {"box": [[0, 1]] * len(axes)}, "effort": "quick"}
    flow = flowmend.fit(places | velocity, axisymmetric=axes == "xy", **case)
    plan = flowmend.plan(flow, {"sensor": cheap | {"measures": [*velocity]}}, 300, tmp_path)
    assert list(plan.table) == ["sensor", *axes]
    assert plan.expected_rmse < 0.05


def test_a_sensor_may_be_named_by_a_number_and_list_its_fields_in_one_text():
    sensor = {"name": 101, "measures": "u, v", "noise": 0.1}
    given = {"sensor": sensor, "installed": {"sensor": 101, "at": [0, 0]}}
    [(kind, _)] = load_catalogue(given, ("u", "v"), lambda _, noise: noise).installed
    assert (kind.name, kind.noise) == ("101", {"u": 0.1, "v": 0.1})
