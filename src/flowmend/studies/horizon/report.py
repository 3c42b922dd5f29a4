"""The stand-ins' errors and error bars against the time since the sensors were lost."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from flowmend.report.page import Plot, Section
from flowmend.studies.claims import Check, Claim, Measure
from flowmend.studies.figures import COLOURS
from flowmend.studies.horizon.runs import HISTORY, LIMITS, LOST, NOISE, WATCHED
from flowmend.studies.loop.rig import SENSORS
from flowmend.studies.loop.survey import SURVEY
from flowmend.studies.results import Results

_SPELLS = ((0, 1), (1, 10), (10, 50), (50, LOST))  # of periods since the loss
_COVERS = (90, 99)
_SHOWN, _VIEW = 2, 2  # the sensor that is drawn, and for how many periods at a time
_SINCE = "shedding periods since the sensors were lost"
_GREEN = COLOURS["flowmend"]
_METHOD = (
    f"Each replicate fits a survey of the wake with {SURVEY['noise']:.0%} noise. The guard is "
    f"calibrated on the next {HISTORY} shedding periods of {len(SENSORS)} sensors with "
    f"{NOISE:.0%} noise, follows them for {WATCHED} more, and then loses them all for {LOST}. "
    "The error is the relative L2 error of the stand-ins over one period. The simulated inflow "
    "never changes, which the guard cannot know; in a real channel any change ends the horizon."
)


def claims(results: Results) -> list[Claim]:
    basis, coverage = (f"{len(results.table)} × flowmend",), 100 * results.stacked("coverage")
    shares = [
        Measure(f"periods {a + 1} to {b}: mean share covered, %", coverage[:, a:b].mean(), basis)
        for a, b in _SPELLS
    ]
    words = f"periods within both, of {LOST} followed"
    lasts = Measure.of(results, words, "periods_within", method="flowmend")
    return [
        Claim(
            "H1",
            "Target: with every sensor cut, stand-ins stay within 1% (U) and 4.3% (V) for half of "
            f"the paper's record or more. Here that lasts {lasts.value:g} shedding periods"
            + (" or more: the study ends there." if lasts.value == LOST else "."),
            [Check(lasts, least=2)],
        ),
        Claim(
            "H2",
            "Target: 95% intervals cover 90 to 99% of the true values, at every horizon.",
            [Check(share, *_COVERS) for share in shares],
        ),
    ]


def sections(results: Results) -> list[Section]:
    scores = {f"{n}_periods_within": f"Periods of {n} within {m:.1%}" for n, m in LIMITS.items()}
    scores["periods_available"] = "Periods before a stand-in is unavailable"
    censored = f"A count of {LOST} means that the study ended first."
    table, first = results.summary(results.table, {}, scores), results.fields(method="flowmend")[1]
    plots = [_curves(results), *([_series(first)] if first else [])]
    return [Section("The horizon", [_METHOD, table, censored, *plots])]


def _curves(results: Results) -> Plot:
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    *plots, last = figure.subplots(1, 3, sharex=True, subplot_kw={"xscale": "log"})
    periods = np.arange(1, LOST + 1)
    for plot, (name, limit) in zip(plots, LIMITS.items(), strict=True):
        errors, bars = (100 * results.stacked(f"{name}_{what}") for what in ("error", "std"))
        plot.plot(periods, errors.T, color=_GREEN, lw=0.6, alpha=0.4)
        plot.plot(periods, _rms(errors), color=_GREEN, lw=2, label="error")
        plot.plot(periods, _rms(bars), "k--", label="the guard's standard deviation")
        plot.axhline(100 * limit, color="#d55e00", lw=1, label="limit")
        plot.set(yscale="log", title=f"{name.upper()}, % of its RMS")
        plot.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        plot.yaxis.set_major_formatter("{x:g}")
    last.axhspan(*_COVERS, color=_GREEN, alpha=0.12, lw=0)
    last.plot(periods, 100 * results.stacked("coverage").mean(axis=0), color=_GREEN, lw=2)
    last.set(title="Covered by the 95% interval, %", xlim=(1, LOST))
    last.xaxis.set_major_formatter("{x:g}")
    figure.supxlabel(_SINCE, fontsize=10)
    figure.legend(*plots[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return Plot(figure, "Thin lines are replicates, and the others are taken over all of them.")


def _rms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(rows**2, axis=0))


def _series(series: dict[str, np.ndarray]) -> Plot:
    def draw(plot: Axes, start: float) -> None:
        near = (series["since"] >= start) & (series["since"] <= start + _VIEW)
        since = series["since"][near]
        true, value, std = (series[name][near, _SHOWN] for name in ("true", "value", "std"))
        plot.fill_between(since, value - 2 * std, value + 2 * std, color=_GREEN, alpha=0.25, lw=0)
        plot.plot(since, value, color=_GREEN, lw=2)
        plot.plot(since, true, color="black", lw=0.8)

    figure = Figure(figsize=(11, 2.8), layout="constrained")
    plots, tag = figure.subplots(1, 3, sharey=True), list(SENSORS)[_SHOWN]
    for plot, start in zip(plots, (-_VIEW / 2, LOST / 10, LOST - _VIEW), strict=True):
        draw(plot, start)
    plots[0].set_ylabel(tag)
    figure.supxlabel(_SINCE, fontsize=10)
    return Plot(
        figure, f"{tag} in the first replicate: the truth in black, and the stand-in ± 2 std."
    )
