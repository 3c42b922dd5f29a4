"""A study's folder: a file for each truth and each finished run, written whole or not at all."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from flowmend import keeping
from flowmend.flow.recipes.presets import RECIPES
from flowmend.studies import NAMES, named
from flowmend.studies.model import Outcome, Run, Subject, Truth

SIMULATED = "simulated"


@dataclass(frozen=True)
class Stored:
    run: Run
    truth: Truth
    outcome: Outcome


class Store:
    """A file is valid only under the name that its content gives it, which is a digest of all
    that it depends on. So what is stale is passed over, and what is damaged is made again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def simulated(self, subject: Subject) -> Truth | None:
        return self._truth(subject, self._truth_path(subject, SIMULATED))

    def keep_truth(self, subject: Subject, truth: Truth) -> None:
        arrays = {"xy": truth.xy, "times": truth.times, "values": truth.values, **truth.extras}
        keeping.write(self._truth_path(subject, truth.name), {"name": truth.name}, arrays)

    def has(self, run: Run, truth: Truth) -> bool:
        return keeping.read(self._run_path(run, truth)) is not None

    def keep(self, run: Run, truth: Truth, outcome: Outcome) -> None:
        facts = {"run": asdict(run), "truth": truth.digest, "scores": outcome.scores}
        keeping.write(self._run_path(run, truth), facts, outcome.fields)

    def runs(self) -> Iterator[Stored]:
        """Every valid run, whichever call made it."""
        subjects = {named(name).subject.name: named(name).subject for name in NAMES}
        truths = {
            truth.digest: truth
            for name, subject in subjects.items()
            for path in sorted(self.folder.glob(f"truths/{name}-*.npz"))
            if (truth := self._truth(subject, path))
        }
        for path in sorted(self.folder.glob("runs/*.npz")):
            if (content := keeping.read(path)) is None:
                continue
            facts, fields = content
            if (truth := truths.get(facts["truth"])) and facts["run"]["study"] in NAMES:
                run = Run(**facts["run"])
                if path == self._run_path(run, truth):
                    yield Stored(run, truth, Outcome(facts["scores"], fields))

    def _truth(self, subject: Subject, path: Path) -> Truth | None:
        if (content := keeping.read(path)) and path == self._truth_path(
            subject, content[0]["name"]
        ):
            facts, arrays = content
            xy, times, values = (arrays.pop(name) for name in ("xy", "times", "values"))
            return Truth(facts["name"], xy, times, values, arrays)
        return None

    def _truth_path(self, subject: Subject, name: str) -> Path:
        key = keeping.key(name, subject.simulation if name == SIMULATED else None)
        return self.folder / "truths" / f"{subject.name}-{key}.npz"

    def _run_path(self, run: Run, truth: Truth) -> Path:
        subject = named(run.study).subject
        recipe = asdict(RECIPES[subject.recipes[run.method]]) if run.steps else None
        key = keeping.key(asdict(run), subject.case, recipe, truth.digest)
        return self.folder / "runs" / f"{run.study}-{run.method}-{key}.npz"
