"""Maps of a domain, in the user's units. Panels are placed by hand: a layout pass is slow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from flowmend.case import Domain
from flowmend.report.samples import Raster, Sample, cells_of
from flowmend.units import Unit

STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.formatter.limits": (-4, 6),
}
BARE = Unit("", 1.0)

# In inches.
_WIDTH, _TALLEST = 11.0, 3.6
_LEFT, _RIGHT, _ABOVE, _BELOW = 0.7, 1.0, 0.35, 0.5
_FLATTEST, _STEEPEST = 1 / 12, 2.5  # a map's height over its width; beyond, it is stretched

Panel = Callable[[Axes], None]


def labelled(name: str, unit: Unit) -> str:
    return f"{name} [{unit.symbol}]" if unit.symbol else name


def panels(drawings: Sequence[Panel], columns: int, shape: float, right: float = _RIGHT) -> Figure:
    """A figure of panels, each `shape` times as high as wide."""
    width = min(_WIDTH / columns - _LEFT - right, _TALLEST / shape)
    across, down = _LEFT + width + right, _ABOVE + width * shape + _BELOW
    rows = -(-len(drawings) // columns)
    figure = Figure(figsize=(across * min(columns, len(drawings)), down * rows))
    for index, draw in enumerate(drawings):
        row, column = divmod(index, columns)
        box = [column * across + _LEFT, (rows - 1 - row) * down + _BELOW, width, width * shape]
        axes = figure.add_axes(tuple(box / np.tile(figure.get_size_inches(), 2)))
        axes.xaxis.set_major_locator(_ticks(width / 0.55))
        axes.yaxis.set_major_locator(_ticks(width * shape / 0.35))
        # Labels that are given a place spare Matplotlib measuring every tick to find one.
        axes.xaxis.set_label_coords(0.5, -0.27 / (width * shape))
        axes.yaxis.set_label_coords(-0.52 / width, 0.5)
        draw(axes)
    return figure


@dataclass(frozen=True)
class Colours:
    """A colour scale, with its ends in SI."""

    unit: Unit
    low: float
    high: float
    palette: str

    @classmethod
    def spanning(cls, unit: Unit, values: np.ndarray, least: float) -> "Colours":
        """Over all but the extremes, which a singular corner has; and at least `least` wide."""
        low, high = np.percentile(values, [1, 99])
        more = max(least - (high - low), 0) / 2
        return cls(unit, low - more, high + more, "viridis")

    @classmethod
    def signed(cls, unit: Unit, values: np.ndarray, least: float) -> "Colours":
        end = max(float(np.percentile(np.abs(values), 97)), least)
        return cls(unit, -end, end, "RdBu_r")

    @classmethod
    def sizes(cls, unit: Unit, values: np.ndarray, least: float) -> "Colours":
        """From zero, with an even field in the middle of the scale."""
        usual, high = np.percentile(values, [50, 98])
        return cls(unit, 0, max(high, 1.5 * usual, least), "YlOrRd")

    @property
    def style(self) -> dict:
        ends = np.divide([self.low, self.high], self.unit.factor)
        return {"norm": Normalize(*ends), "cmap": self.palette}


@dataclass(frozen=True)
class Maps:
    """Makes panels from values in SI."""

    domain: Domain
    units: Mapping[str, Unit]
    axes: str = "xy"

    @cached_property
    def shape(self) -> float:
        return float(np.clip(self._true_shape, _FLATTEST, _STEEPEST))

    @property
    def stretched(self) -> bool:
        return self.shape != self._true_shape

    def figure(self, drawings: Sequence[Panel]) -> Figure:
        in_threes = self.shape > 0.7 and len(drawings) == 3
        return panels(drawings, 1 if self.shape < 0.2 else 3 if in_threes else 2, self.shape)

    def field(
        self,
        title: str,
        raster: Raster,
        values: np.ndarray,
        colours: Colours,
        velocity: Sequence[np.ndarray] = (),
    ) -> Panel:
        """A field, with the streamlines of any velocity."""

        def draw(axes: Axes) -> None:
            image = axes.imshow(
                raster.image(values) / colours.unit.factor,
                extent=tuple((self.domain.bounds / self._factors[:, None]).ravel()),
                origin="lower",
                aspect="auto",
                interpolation="bilinear",
                interpolation_stage="rgba",
                **colours.style,
            )
            if velocity:
                self._streamlines(axes, raster, velocity)
            outline = self._frame(axes, title, image, colours, values)
            for artist in (image, *axes.collections):
                artist.set_clip_path(outline)

        return draw

    def readings(
        self, title: str, sample: Sample, edges: list[np.ndarray] | None, colours: Colours
    ) -> Panel:
        """Readings as cells between the edges of their grid, or else as dots."""

        def draw(axes: Axes) -> None:
            values = sample.values / colours.unit.factor
            drawn: ScalarMappable
            if edges:
                image = np.full([len(lines) - 1 for lines in edges], np.nan)
                image[tuple(cells_of(sample.places, edges))] = values
                x, y = (lines / factor for lines, factor in zip(edges, self._factors, strict=True))
                drawn = axes.pcolormesh(x, y, image.T, **colours.style)
            else:
                filled = self.domain.shape.area / self.domain.shape.envelope.area
                area = np.prod(_inches(axes)) * 72**2 * filled / len(sample)  # in points
                x, y = (sample.places[:, :2] / self._factors).T
                rim: dict = {"edgecolors": "0.3", "linewidths": 0.4 if area > 100 else 0}
                size = np.clip(1.3 * area, 3, 45)
                drawn = axes.scatter(
                    x, y, size, values, clip_on=False, zorder=3, **rim, **colours.style
                )
            self._frame(axes, title, drawn, colours, sample.values)

        return draw

    @property
    def _true_shape(self) -> float:
        width, height = np.ptp(self.domain.bounds, axis=1)
        return height / width

    @property
    def _factors(self) -> np.ndarray:
        return np.array([self.units.get(axis, BARE).factor for axis in self.axes])

    def _streamlines(self, axes: Axes, raster: Raster, velocity: Sequence[np.ndarray]) -> None:
        along_x, along_y = self._factors
        u, v = (np.where(raster.inside, raster.image(part), np.nan) for part in velocity)
        axes.streamplot(
            raster.x / along_x,
            raster.y / along_y,
            u / along_x,
            v / along_y,
            density=tuple(np.clip(_inches(axes) / 3.2, 0.3, 1.2)),
            color="white",
            linewidth=0.6,
            arrowsize=0.6,
        )

    def _frame(
        self, axes: Axes, title: str, drawn: ScalarMappable, colours: Colours, values: np.ndarray
    ) -> PathPatch:
        """Add the title, the axes, the colour bar and the fluid's outline, which is returned."""
        rings = (Path(ring / self._factors, closed=True) for ring in self.domain.rings)
        path = Path.make_compound_path(*rings)
        axes.add_artist(PathPatch(path, facecolor="white", linewidth=0, zorder=-1))
        outline = PathPatch(path, fill=False, linewidth=0.6, zorder=2.5)
        axes.add_artist(outline)
        axes.set_facecolor("0.85")
        axes.set_title(title)
        axes.set_xlim(self.domain.bounds[0] / self._factors[0])
        axes.set_ylim(self.domain.bounds[1] / self._factors[1])
        across, up = (labelled(axis, self.units.get(axis, BARE)) for axis in self.axes)
        axes.set(xlabel=across, ylabel=up)

        width, height = _inches(axes)
        below, above = int(values.min() < colours.low), int(values.max() > colours.high)
        box, step = axes.get_position(), axes.get_position().width / width * 0.11
        bar = axes.figure.add_axes((box.x1 + step, box.y0, step, box.height))
        # Matplotlib's own labels would put a power of ten where the unit stands.
        digits = 4 - int(np.log10((colours.high - colours.low) / colours.unit.factor))
        axes.figure.colorbar(
            drawn,
            cax=bar,
            ticks=_ticks(height / 0.3),
            format=lambda tick, _: f"{round(tick, digits):z.10g}",
            extend=(("neither", "max"), ("min", "both"))[below][above],
        )
        bar.set_ylabel(colours.unit.symbol, rotation=0, ha="left", va="baseline")
        bar.yaxis.set_label_coords(0, 1 + 0.1 / height + 0.05 * above)
        return outline


def _inches(axes: Axes) -> np.ndarray:
    return np.divide(axes.bbox.size, axes.figure.dpi)


def _ticks(room: float) -> MaxNLocator:
    return MaxNLocator(int(np.clip(room, 2, 8)), steps=[1, 2, 5, 10])
