"""A self-contained HTML page: a verdict, then sections of text, tables and figures."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING

from jinja2 import Environment, StrictUndefined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 120
_SCREEN_DPI = 96  # CSS pixels to an inch


@dataclass(frozen=True)
class Table:
    """Cells are shown as `str` gives them, so format numbers first."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Plot:
    """A figure, shown at its own size or at the page's width of 11 inches if that is less."""

    figure: "Figure"
    caption: str


@dataclass(frozen=True)
class Drawing:
    """SVG, which is escaped like any other text unless it is `Markup`."""

    svg: str
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A string among the parts is a paragraph."""

    heading: str
    parts: Sequence[str | Table | Plot | Drawing]


def page(
    title: str, verdict: Sequence[str], sections: Sequence[Section], *, warning: bool = False
) -> str:
    """The page's HTML. The verdict's first line is its headline. All text is escaped."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["png"] = _png
    environment.filters["width"] = lambda figure: round(figure.get_figwidth() * _SCREEN_DPI)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    html = template.render(title=title, verdict=verdict, sections=sections, warning=warning)
    return html.encode(errors="replace").decode()  # a file's name need not be valid Unicode


def _png(figure: "Figure") -> str:
    image = io.BytesIO()
    figure.savefig(
        image, format="png", dpi=_DPI, metadata={"Software": None}, pil_kwargs={"compress_level": 2}
    )
    return base64.b64encode(image.getvalue()).decode()
