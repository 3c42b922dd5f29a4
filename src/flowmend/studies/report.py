"""One page for all the runs in a folder: the claims first, then each subject's own sections."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from flowmend.keeping import VERSION
from flowmend.report.page import Section, Table, page
from flowmend.studies import named
from flowmend.studies.results import Results
from flowmend.studies.store import SIMULATED, Stored

_JUDGING = (
    "Unless it says otherwise, each figure is the median over the replicates of the longest runs "
    "at that setting. "
    "“About” is read as within a factor of 3. A claim fails if one of its criteria is not met, "
    "and holds if all are."
)


def study_report(stored: Sequence[Stored]) -> str:
    groups = defaultdict(list)
    for each in stored:
        groups[named(each.run.study).subject.name, each.truth.name].append(each)
    verdicts: Counter[str] = Counter()
    notes, sections = [], []
    for _, group in sorted(groups.items()):
        subject, truth = named(group[0].run.study).subject, group[0].truth
        results = Results(subject, truth, group)
        title = subject.title + ("" if truth.name == SIMULATED else f" ({truth.name})")
        claims = subject.claims(results)
        verdicts.update(claim.verdict for claim in claims)
        if short := sum(results.shortened(each.run.steps) for each in group):
            notes.append(
                f"{title}: Adam was shortened from {subject.steps:,} steps in {short:,} of "
                f"{len(group):,} runs. A shortened run does not show what its recipe can do, so a "
                "verdict that rests on one says so."
            )
        summary = Table(["", "Claim", "Verdict"], [[c.name, c.text, c.verdict] for c in claims])
        criteria = Table(
            ["", "Criterion", "Measured", "Met", "Runs"],
            [[claim.name, *check.row()] for claim in claims for check in claim.checks],
        )
        opening = subject.opening(results) if subject.opening else ()
        sections.append(Section(title, [*opening, summary, _JUDGING, criteria]))
        sections += subject.sections(results)
    tally = "; ".join(f"{verdict}: {count}" for verdict, count in sorted(verdicts.items()))
    lines = [f"{verdicts.total()} claims and targets ({tally}).", *notes]
    lines.append(
        f"From {len(stored):,} runs by flowmend {VERSION}. results.csv has a row for each."
    )
    return page("flowmend study", lines, sections, warning=set(verdicts) != {"holds"})
