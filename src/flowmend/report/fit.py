"""The report of a fit: the verdict, and the plots by which to check it."""

from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes

from flowmend.flow.model import Flow
from flowmend.flow.problem import Problem
from flowmend.report import samples
from flowmend.report.aside import set_aside
from flowmend.report.facts import quantity, sensor_tables, summary_table
from flowmend.report.maps import BARE, STYLE, Colours, Maps, Panel, labelled, panels
from flowmend.report.page import Plot, Section, page
from flowmend.report.planes import Plane
from flowmend.report.samples import Raster
from flowmend.units import Unit

_FINE, _COARSE = 7000, 1200  # places for the fields, and for their standard deviations
_BATCH = 1000  # places whose derivatives are held at once
_FAINT = 0.01  # of a field's scale: a colour bar spans no less, so uniform flow looks uniform
_NEAR = 0.03  # of the domain's size
_BLUE = "#2563a8"
Values = dict[str, np.ndarray]


def fit_report(flow: Flow, problem: Problem) -> str:
    """The text of report.html."""
    # The defaults keep out the user's own Matplotlib style, and the context gives it back after.
    with style.context(["default", STYLE]):
        facts = Section("Summary", [summary_table(flow), *sensor_tables(flow)])
        sections = [*fit_sections(flow, problem), facts]
        title, summary = f"Flow fitted to {PurePath(problem.readings.name).name}", flow.summary
        return page(title, summary["verdict"], sections, warning=not summary["equations"]["hold"])


def fit_sections(flow: Flow, problem: Problem) -> list[Section]:
    report = _Report(flow, problem)
    return [
        report.comparison(),
        *report.set_aside(problem),
        report.fields(),
        *([] if flow.steady else [report.history()]),
        *([] if "recipe" in flow.summary else [report.uncertainty()]),
        report.residuals(),
    ]


class _Report:
    """The sections, which share one instant and one evaluation of the flow."""

    def __init__(self, flow: Flow, problem: Problem) -> None:
        self.flow, self.maps = flow, Maps(flow.domain, flow.units)
        self.measured = samples.measured(flow, problem)
        self.instant = samples.middle_instant(next(iter(self.measured.values())))
        self.plane = plane = Plane.main(flow.domain, next(iter(self.measured.values())))
        self.shots = {
            name: samples.snapshot(plane.near(sample), self.instant)
            for name, sample in self.measured.items()
        }
        self.raster = Raster.over(flow.domain, self.maps.shape, _FINE)
        places = plane.lifted(self.raster.places)
        self.values = flow.at(places, self.instant, std=False)
        parts = [
            flow.balance(places[i : i + _BATCH], self.instant)
            for i in range(0, len(places), _BATCH)
        ]
        self.values |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def comparison(self) -> Section:
        drawings = []
        for name, (sample, edges) in self.shots.items():
            # As many values of the readings as of the fit, so that the scale serves both.
            both = [np.percentile(v, range(101)) for v in (sample.values, self.values[name])]
            colours = self._colours(name, np.concatenate(both))
            drawings += [
                self.maps.readings(f"Readings of {name}", sample, edges, colours),
                self.maps.field(f"Fitted {name}", self.raster, self.values[name], colours),
            ]
        caption = "Each pair has one colour scale. A pointed end means that values go beyond it."
        if not self.flow.steady:
            time = self._unit("t")
            caption += f" All maps show t = {quantity(self.instant, time, 12)}."
            if wait := max(np.abs(s.times - self.instant).max() for s, _ in self.shots.values()):
                caption += f" The readings were taken within {quantity(wait, time, 2)} of it."
        elif self.plane.level is None and any(
            len(self.shots[name][0]) < len(s) for name, s in self.measured.items()
        ):
            caption += " Only a sample of the readings is drawn."
        if (level := self.plane.level) is not None:
            caption += f" The maps show {self._named(self.plane)}"
            apart = max(np.abs(s.places[:, 2] - level).max() for s, _ in self.shots.values())
            within = quantity(apart, self._unit("z"), 2)
            caption += f", and the readings within {within} of it." if apart else "."
        if self.flow.form.space == "axisymmetric":
            caption += " y is the radius, and readings from below the axis are mirrored."
        if self.maps.stretched:
            caption += " The domain is long and thin, so x and y are not to one scale."
        return Section("Readings and fit", [Plot(self.maps.figure(drawings), caption)])

    def set_aside(self, problem: Problem) -> list[Section]:
        rejects, speed = self.flow.rejects, self._speed(self.values)
        if not rejects or not len(rejects.rows):
            return []
        colours = replace(self._speeds(speed), palette="Blues")
        under = self.maps.field("Set aside, over the speed", self.raster, speed, colours)
        return [set_aside(self.flow, problem, rejects, self.maps, under)]

    def fields(self) -> Section:
        scales, vorticity = self.flow.scales, self.values["vorticity"]
        spins = Colours.signed(self._rate(), vorticity, 10 * _FAINT * scales.speed / scales.length)
        drawings = self._flow_on(self.plane, self.maps, self.raster, self.values)
        drawings.insert(1, self.maps.field("Vorticity", self.raster, vorticity, spins))
        plots = [Plot(self.maps.figure(drawings), "Positive vorticity turns anticlockwise.")]
        for plane in Plane.others(self.flow.domain):
            maps = Maps(plane.domain, self.flow.units, plane.axes)
            raster = Raster.over(plane.domain, maps.shape, _FINE // 2)
            values = self.flow.at(plane.lifted(raster.places), self.instant, std=False)
            figure = maps.figure(self._flow_on(plane, maps, raster, values))
            plots.append(Plot(figure, f"The same flow on {self._named(plane)}."))
        return Section("The flow", plots)

    def _flow_on(self, plane: Plane, maps: Maps, raster: Raster, values: Values) -> list[Panel]:
        speed, along = self._speed(values), [values[name] for name in plane.velocity]
        drawings = [maps.field("Speed and streamlines", raster, speed, self._speeds(speed), along)]
        pressure = "Pressure" if self.flow.summary["pressure"]["density"] else "Pressure / density"
        through = set(self.flow.form.components) - set(plane.velocity)
        for name, title in [
            *((name, f"{name}, through the plane") for name in through),
            ("p", pressure),
        ]:
            colours = self._colours(name, values[name])
            drawings.append(maps.field(title, raster, values[name], colours))
        return drawings

    def _speed(self, values: Values, suffix: str = "") -> np.ndarray:
        return np.linalg.norm([values[name + suffix] for name in self.flow.form.components], axis=0)

    def _speeds(self, speed: np.ndarray) -> Colours:
        sizes = Colours.sizes(self._unit("u"), speed, self.flow.scales.speed)
        return replace(sizes, palette="viridis")

    def _named(self, plane: Plane) -> str:
        return (
            f"the plane {plane.normal} = {quantity(plane.level or 0, self._unit(plane.normal), 6)}"
        )

    def history(self) -> Section:
        probe = samples.liveliest(self.flow, next(iter(self.measured.values())))
        ends = [end(s.times) for s in self.measured.values() for end in (np.min, np.max)]
        times = np.linspace(min(ends), max(ends), 1500)
        values = self.flow.at(np.tile(probe, (len(times), 1)), times)
        radius, time = _NEAR * self.flow.scales.length, self._unit("t")
        near = {name: samples.around(s, probe, radius) for name, s in self.measured.items()}

        def trace(name: str, axes: Axes) -> None:
            t, factor = times / time.factor, self._unit(name).factor
            fitted, band = values[name] / factor, 2 * values[f"{name}_std"] / factor
            axes.fill_between(t, fitted - band, fitted + band, color=_BLUE, alpha=0.25, linewidth=0)
            axes.plot(t, fitted, color=_BLUE, linewidth=1.2)
            if sample := near.get(name):
                axes.plot(sample.times / time.factor, sample.values / factor, "k.", markersize=3)
            axes.axvline(self.instant / time.factor, color="0.4", linestyle=":", linewidth=1)
            axes.set_xlim(t[0], t[-1])
            axes.set(xlabel=labelled("t", time), ylabel=labelled(name, self._unit(name)))

        place = ", ".join(
            f"{axis} = {quantity(at, self._unit(axis), 8)}"
            for axis, at in zip("xyz", probe, strict=False)
        )
        apart = any((sample.places != probe).any() for sample in near.values())
        where = f"within {quantity(radius, self._unit('x'), 2)}" if apart else "there"
        bars = "" if "recipe" in self.flow.summary else ", with a band of two standard deviations"
        caption = (
            f"The fit at {place}{bars}. The dots are "
            f"readings taken {where}, and the dotted line is the instant of the maps."
        )
        figure = panels(
            [partial(trace, name) for name in self.flow.form.fields], 1, 0.13, right=0.3
        )
        return Section("In time", [Plot(figure, caption)])

    def uncertainty(self) -> Section:
        raster = Raster.over(self.flow.domain, self.maps.shape, _COARSE)
        values = self.flow.at(self.plane.lifted(raster.places), self.instant)
        drawings = []
        for title, name, std in (
            ("Standard deviation of velocity", "u", self._speed(values, "_std")),
            ("Standard deviation of pressure", "p", values["p_std"]),
        ):
            colours = Colours.sizes(self._unit(name), std, self._trace_of(name))
            drawings.append(self.maps.field(title, raster, std, colours))
        caption = (
            "How far the true field may lie from the fit, without sensor noise. For velocity, "
            "those of the components are added in quadrature."
        )
        return Section("Uncertainty", [Plot(self.maps.figure(drawings), caption)])

    def residuals(self) -> Section:
        drawings = []
        for name, (sample, edges) in self.shots.items():
            misses = replace(sample, values=self._misses(name, sample))
            colours = Colours.signed(self._unit(name), misses.values, self._noise(name))
            drawings.append(
                self.maps.readings(f"Readings minus fit, {name}", misses, edges, colours)
            )
        scales, residual = self.flow.scales, self.values["residual"]
        speed = self._unit("u")
        unit = Unit(f"{speed.symbol} per s", speed.factor) if speed.symbol else BARE
        if speed.symbol.endswith("/s"):
            unit = replace(unit, symbol=f"{speed.symbol}²")
        colours = Colours.sizes(unit, residual, _FAINT * scales.speed**2 / scales.length)
        drawings.append(
            self.maps.field("Residual of the equations", self.raster, residual, colours)
        )
        histograms = [partial(self._histogram, name) for name in self.measured]
        return Section(
            "Residuals",
            [
                Plot(
                    self.maps.figure(drawings),
                    "Readings minus fit should look like noise: a patch of one colour is flow that "
                    "the fit misses. The equations' residual is the acceleration that pressure "
                    "and friction leave unexplained.",
                ),
                Plot(
                    panels(histograms, 3, 0.6, right=0.3),
                    "The curve is Gaussian noise of the level that the fit found. Bars at the very "
                    "ends hold all that lies beyond. What was set aside is not drawn.",
                ),
            ],
        )

    def _histogram(self, name: str, axes: Axes) -> None:
        unit = self._unit(name)
        misses = self._misses(name, self.measured[name].thinned()) / unit.factor
        noise = self._noise(name) / unit.factor
        end = max(4.5 * noise, np.percentile(np.abs(misses), 95))
        bins = int(np.clip(np.sqrt(len(misses)), 9, 41)) | 1
        counts, edges = np.histogram(np.clip(misses, -end, end), bins, (-end, end))
        axes.stairs(100 * counts / len(misses), edges, fill=True, color=_BLUE, alpha=0.45)
        x = np.linspace(-4.5, 4.5, 91)
        share = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi) * (edges[1] - edges[0]) / noise
        axes.plot(x * noise, 100 * share, color="black", linewidth=1)
        axes.set_title(f"{name}, against noise of {quantity(self._noise(name), unit, 2)}")
        axes.set(xlabel=labelled("reading minus fit", unit), ylabel="% of readings")

    def _misses(self, name: str, sample: samples.Sample) -> np.ndarray:
        return sample.values - self.flow.at(sample.places, sample.times, std=False)[name]

    def _colours(self, name: str, values: np.ndarray) -> Colours:
        least = _FAINT * self.flow.scales.unit(name)
        return Colours.spanning(self._unit(name), values, least)

    def _noise(self, name: str) -> float:
        return max(self.flow.summary["noise"][name], self._trace_of(name))

    def _trace_of(self, name: str) -> float:
        """An amount of a field too small to matter, which keeps a scale from being empty."""
        return 1e-12 * self.flow.scales.unit(name)

    def _rate(self) -> Unit:
        return Unit("1/s", 1.0) if self.flow.units else BARE

    def _unit(self, name: str) -> Unit:
        return self.flow.units.get(name, BARE)
