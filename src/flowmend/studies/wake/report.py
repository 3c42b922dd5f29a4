"""Paper B's claim and flowmend's targets, with the table and figures behind them."""

from dataclasses import replace

from matplotlib.figure import Figure

from flowmend.flow.recipes.presets import RECIPES
from flowmend.report.page import Plot, Section, Table
from flowmend.studies.claims import Check, Claim, Measure
from flowmend.studies.figures import COLOURS, Column, contours, panels
from flowmend.studies.model import FIELDS, Truth
from flowmend.studies.results import Results
from flowmend.studies.scoring import levelled
from flowmend.studies.wake.runs import JUMP, probe, scored, split

_PUBLISHED = {"u": 0.55, "v": 4.3}  # percent
_ASSUMED = (
    "The paper names no norm, loss or optimiser. The deviation here is the relative L2 error, "
    "with the pressure's mean removed at each time. The recipe follows Raissi's code, on which "
    "the paper builds: a stream function and a pressure, trained by Adam and then L-BFGS on "
    f"{RECIPES['b-pinn'].subsample:,} of the training readings, where flowmend reads all. The "
    "test times are the training times, so this measures interpolation in space."
)


def claims(results: Results) -> list[Claim]:
    def deviation(method: str, name: str) -> Measure:
        words = f"{method}'s deviation of {name.upper()}, %"
        found = Measure.of(results, words, f"{name}_relative_l2", method=method)
        return replace(found, value=100 * found.value)

    return [
        Claim(
            "B1",
            "The PINN's U is 99.45% accurate and its V 95.71%: deviations of 0.55% and 4.3%.",
            [Check(deviation("pinn", name), most=most) for name, most in _PUBLISHED.items()],
        ),
        Claim(
            "T4",
            "Target: flowmend at least halves both deviations of the PINN, as measured here.",
            [Check(deviation("flowmend", n) / deviation("pinn", n), most=0.5) for n in _PUBLISHED],
        ),
        Claim(
            "T5",
            "Target: flowmend at least halves both published deviations.",
            [Check(deviation("flowmend", n), most=most / 2) for n, most in _PUBLISHED.items()],
        ),
    ]


def sections(results: Results) -> list[Section]:
    truth = results.truth
    train, test = split(truth, 0)
    keep, middle = scored(truth), len(truth.times) // 2
    parts: list[str | Table | Plot] = [
        f"{len(train):,} places train and {len(test):,} test, at {len(keep):,} times. {_ASSUMED}"
    ]
    parts += [
        f"The snapshot at t = {time:g} is left out of the scores as mistimed: the velocity changes "
        f"over {JUMP} times faster next to it than between its neighbours. The fits did read it."
        for time in truth.times[~keep]
    ]
    scores = {f"{name}_relative_l2": f"Deviation of {name}, %" for name in FIELDS}
    percent = results.table.assign(**{score: 100 * results.table[score] for score in scores})
    columns: list[Column] = [("truth", levelled(truth.values[middle]))]
    for method in results.subject.methods:
        title, fields = results.fields(method=method)
        columns.append((title, fields.get("snapshot")))
    when = f"t = {truth.times[middle]:g}"
    parts += [
        results.summary(percent, {}, scores),
        _places(truth),
        Plot(contours(truth.xy, columns, FIELDS), f"u, v and p at {when}, in the first replicate."),
        _series(results),
    ]
    return [Section(f"The wake: {truth.name}", parts)]


def _places(truth: Truth) -> Plot:
    figure, plots = panels(truth.xy, 1, 2)
    for plot, places, title in zip(plots[0], split(truth, 0), ("train", "test"), strict=True):
        plot.plot(*truth.xy[places].T, ".", ms=2, color="#1c2430")
        plot.set_title(title, fontsize=10)
    return Plot(figure, "The places of the first replicate.")


def _series(results: Results) -> Plot:
    truth = results.truth
    test, keep = split(truth, 0)[1], scored(truth)
    index = probe(truth, test)
    true = truth.values[keep, test[index]]
    figure = Figure(figsize=(11, 4), layout="constrained")
    plots = figure.subplots(2, 1, sharex=True)
    for row, plot in enumerate(plots):
        plot.plot(truth.times[keep], true[:, row], color="#c4cad3", lw=5, label="truth")
        plot.set_ylabel(FIELDS[row])
        for method, colour in COLOURS.items():
            label, fields = results.fields(method=method)
            if fields:
                plot.plot(truth.times[keep], fields["series"][:, row], color=colour, label=label)
    plots[1].set_xlabel("t")
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    x, y = truth.xy[test[index]]
    return Plot(figure, f"The stand-in for a sensor at ({x:.3g}, {y:.3g}), which no fit has read.")
