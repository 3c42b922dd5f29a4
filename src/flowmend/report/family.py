"""The report of a fit at several operating points: the runs side by side, then each in full."""

from collections.abc import Sequence
from pathlib import PurePath

from matplotlib import style

from flowmend.flow.family import Family
from flowmend.flow.pooling import spelled
from flowmend.flow.problem import Problem
from flowmend.report.facts import summary_table
from flowmend.report.fit import fit_sections
from flowmend.report.maps import STYLE
from flowmend.report.page import Section, Table, page


def family_report(family: Family, problems: Sequence[Problem]) -> str:
    """The text of report.html."""
    names = [spelled(inputs) for inputs in family.inputs]
    facts = [{row[0]: row[1] for row in summary_table(flow).rows} for flow in family.flows]
    quantities = dict.fromkeys(quantity for run in facts for quantity in run)
    rows = [(quantity, *(run.get(quantity, "") for run in facts)) for quantity in quantities]
    sections = [Section("The runs", [Table(("Quantity", *names), rows)])]
    with style.context(["default", STYLE]):
        for name, flow, problem in zip(names, family.flows, problems, strict=True):
            plots = [part for section in fit_sections(flow, problem) for part in section.parts]
            sections.append(Section(f"At {name}", [" ".join(flow.summary["verdict"]), *plots]))
        title = f"Flows fitted to the runs of {PurePath(problems[0].case.name).name}"
        summary = family.summary
        return page(title, summary["verdict"], sections, warning=not summary["equations"]["hold"])
