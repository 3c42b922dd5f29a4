"""Open an .inp file on EPANET's toolkit, in memory, and say what is in it."""

import locale
import re
import tempfile
import weakref
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from flowmend.errors import InputError
from flowmend.files import PathLike, encoding_of
from flowmend.plants.network.toolkit import ToolkitError, load_toolkit
from flowmend.units import Unit

Place = tuple[str, int]  # what is measured, and at which node or link

MOST_BYTES = 200_000_000
_GALLON, _FOOT, _DAY = 3.785411784e-3, 0.3048, 86400.0
METRE_OF_WATER = 9806.65  # Pa
# These lists are in the order of the toolkit's codes.
FLOW_UNITS = (
    Unit("ft^3/s", _FOOT**3),
    Unit("gpm", _GALLON / 60),
    Unit("MGD", 1e6 * _GALLON / _DAY),
    Unit("IMGD", 4546.09 / _DAY),
    Unit("AFD", 43560 * _FOOT**3 / _DAY),
    Unit("L/s", 1e-3),
    Unit("L/min", 1e-3 / 60),
    Unit("ML/d", 1e3 / _DAY),
    Unit("m^3/h", 1 / 3600),
    Unit("m^3/d", 1 / _DAY),
    Unit("m^3/s", 1.0),
)
_PSI = _FOOT / 0.4333  # in metres of water, as EPANET has it
PRESSURE_UNITS = (
    Unit("psi", _PSI),
    Unit("kPa", _PSI / 6.895),
    Unit("m", 1.0),
    Unit("bar", _PSI / 0.068948),
    Unit("ft", _FOOT),
)
_NODE_KINDS = ("junction", "reservoir", "tank")
_LINK_KINDS = ("pipe", "pipe", "pump", *["valve"] * 7)
PLACES = {
    "level": ("tank",),
    "pressure": _NODE_KINDS,
    "flow": ("pipe", "pump", "valve"),
    "status": ("pipe", "pump", "valve"),
}


class Network:
    """A model in EPANET's memory. Nodes and links count from 0 here, and from 1 in the toolkit.

    `toolkit` is the binding and `project` its handle, as in `toolkit.runH(project)`. Values are in
    the file's own units. Each `Network` has a project of its own, which is freed with it.
    """

    def __init__(self, name: str, text: str) -> None:
        toolkit, numbers = load_toolkit(), locale.setlocale(locale.LC_NUMERIC)
        self.name, self.text, self.toolkit = name, text, toolkit
        self.project = project = toolkit.createproject()
        locale.setlocale(locale.LC_NUMERIC, numbers)  # which EPANET has just changed
        folder = tempfile.TemporaryDirectory(prefix="flowmend-", ignore_cleanup_errors=True)
        weakref.finalize(self, _free, toolkit, project, folder)
        copy, report = Path(folder.name, "model.inp"), Path(folder.name, "report.txt")
        copy.write_text(text, encoding="utf-8")
        try:
            toolkit.open(project, str(copy), str(report), "")
            toolkit.openH(project)  # which checks that the network hangs together
            toolkit.closeH(project)
        except ToolkitError as error:
            toolkit.close(project)
            said = report.read_text("utf-8", "replace") if report.exists() else ""
            raise InputError(_refusal(name, text, said, str(error))) from None
        toolkit.setreport(project, "STATUS NO")
        toolkit.setreport(project, "MESSAGES NO")

        nodes = range(1, toolkit.getcount(project, toolkit.NODECOUNT) + 1)
        links = range(1, toolkit.getcount(project, toolkit.LINKCOUNT) + 1)
        self.nodes = tuple(toolkit.getnodeid(project, i) for i in nodes)
        self.links = tuple(toolkit.getlinkid(project, i) for i in links)
        self.node_kinds = np.array([_NODE_KINDS[toolkit.getnodetype(project, i)] for i in nodes])
        self.link_kinds = np.array([_LINK_KINDS[toolkit.getlinktype(project, i)] for i in links])
        self.ends = np.array([toolkit.getlinknodes(project, i) for i in links]).reshape(-1, 2) - 1
        code = toolkit.getflowunits(project)
        # Each factor gives metres, metres of water, or m³/s.
        self.units = {
            "level": Unit("ft", _FOOT) if code < toolkit.LPS else Unit("m", 1.0),
            "pressure": PRESSURE_UNITS[int(toolkit.getoption(project, toolkit.PRESS_UNITS))],
            "flow": FLOW_UNITS[code],
            "status": Unit("", 1.0),
        }

    def __repr__(self) -> str:
        return f"<Network {self.name}: {len(self.nodes)} nodes, {len(self.links)} links>"

    def call(self, function: str, *arguments: Any) -> Any:
        """One of the toolkit's functions, on this project."""
        return getattr(self.toolkit, function)(self.project, *arguments)

    def node_values(self, code: int) -> np.ndarray:
        """A property of every node, such as `toolkit.HEAD`."""
        return self.toolkit.getnodevalues(self.project, code, len(self.nodes))

    def link_values(self, code: int) -> np.ndarray:
        """A property of every link, such as `toolkit.FLOW`."""
        return self.toolkit.getlinkvalues(self.project, code, len(self.links))

    @cached_property
    def coordinates(self) -> np.ndarray:
        """(nodes, 2), with NaN for a node that the file does not place."""
        places = np.full((len(self.nodes), 2), np.nan)
        for node in range(len(self.nodes)):
            try:
                places[node] = self.call("getcoord", node + 1)
            except ToolkitError:  # error 254, no coordinates
                continue
        return places

    def path(self, link: int) -> np.ndarray:
        """(points, 2): a link's course on the map, from its first node to its second."""
        count = self.call("getvertexcount", link + 1)
        bends = [self.call("getvertex", link + 1, vertex + 1) for vertex in range(count)]
        first, second = self.coordinates[self.ends[link]]
        return np.array([first, *bends, second])

    def locate(self, measures: str, at: str) -> int:
        """The node of a level or a pressure, or the link of a flow or a status."""
        at_node = measures in ("level", "pressure")
        ids, kinds = (self.nodes, self.node_kinds) if at_node else (self.links, self.link_kinds)
        wanted = PLACES[measures]
        fitting = {id_: index for index, id_ in enumerate(ids) if kinds[index] in wanted}
        alike = [index for id_, index in fitting.items() if id_.lower() == at.strip().lower()]
        if at in fitting or len(alike) == 1:
            return fitting[at] if at in fitting else alike[0]
        others = dict(zip(self.links, self.link_kinds, strict=True))
        others |= zip(self.nodes, self.node_kinds, strict=True)
        fault = f"{at!r} is a {others[at]} in" if at in others else f"there is no {at!r} in"
        close = get_close_matches(at, list(fitting), n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {_some(list(fitting))}."
        raise InputError(
            f"{fault} {self.name}, and a {measures} is measured at a {' or '.join(wanted)}. {hint}"
        )


def open_network(path: PathLike) -> Network:
    """Read an EPANET model, or raise `InputError` with the line that is at fault."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read ({error.strerror}). Give the path of an EPANET .inp file."
        ) from error
    if len(data) > MOST_BYTES:
        raise InputError(f"{path}: is over {MOST_BYTES // 10**6} MB. Give a smaller model.")
    encoding = encoding_of(data)
    text = "\n".join(re.split(r"\r\n?|\n", data.decode(encoding))) if encoding else ""
    if not re.search(r"^\s*\[JUNC", text, re.I | re.M):
        raise InputError(
            f"{path}: is not an EPANET input file, since it has no [JUNCTIONS] section. "
            "In EPANET, write one with File > Export > Network."
        )
    return Network(str(path), text.lstrip("\ufeff"))


def _free(toolkit: Any, project: Any, folder: tempfile.TemporaryDirectory) -> None:
    toolkit.deleteproject(project)
    folder.cleanup()


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:5]) + (" and more" if ids[5:] else "") if ids else "none"


def _refusal(name: str, text: str, report: str, error: str) -> str:
    """EPANET's first complaint, with the line that it quotes."""
    found = re.findall(r"Error (\d+): *(.*?)[:.]?\s*\n *(.*)", report + "\n")
    found = [item for item in found if item[0] != "200"]
    if not found:
        return f"{name}: EPANET refuses the model ({error}). Check that it runs in EPANET."
    _, cause, quoted = found[0]
    lines = [line.split() for line in text.split("\n")]
    where = ""
    if quoted.split() and quoted.split() in lines:
        where = f", line {lines.index(quoted.split()) + 1} ({' '.join(quoted.split())[:80]})"
    more = " There are more errors after it." * (len(found) > 1)
    return f"{name}{where}: {' '.join(cause.split())}. Correct that, so that EPANET runs it.{more}"
