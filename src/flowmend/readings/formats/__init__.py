"""Which program wrote a file. Each format's module is imported only when that format is met."""

import re
from importlib import import_module
from pathlib import Path
from typing import TextIO

from flowmend.readings.delimited import opened, read_table
from flowmend.readings.layout import find_layout
from flowmend.readings.sheet import Sheet

BY_SUFFIX = {
    ".zip": "archive",
    ".vc7": "vc7",
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
    **dict.fromkeys([".mat", ".npz"], "saved"),
    **dict.fromkeys([".nc", ".nc4", ".cdf"], "netcdf"),
}
# What stands near the top of each text format: a word that is quick to seek, and a pattern.
_SIGNS = (
    ("tecplot", "variables", r'(^\W*|\btitle\s*=.*)variables\s*=(.*\bx|\s*$|\s*")'),
    ("davis", "davis", r"^\W*davis\W+\d.*vector"),
    ("comsol", "comsol", r"^\W*version\W+comsol"),
    ("fda", "dataset-", r"^\W*dataset-(code|description|reynolds)\s"),
    ("probes", "probe", r"^#\s*probe\s+\d+\s*\("),
    ("openfoam", "_data", r"^#.*\b(face|point)_data\b"),
    ("openfoam", "_0", r"^\W*x\W+y\W+z\W.*\bu\w*_0\b"),
    ("paraview", "points", r"\bpoints[:_]0\b"),
    ("fluent", "number", r"^\W*(node|cell)number\b"),
    ("pivlab", "pivlab", r"^\W*pivlab\b"),
    ("pivlab", "vector type", r"\bvector type\b"),
    ("openpiv", "mask", r"^(?=.*\bx\b)(?=.*\by\b)(?=.*\bu\b)(?=.*\bv\b).*\bmask\b"),
    ("openpiv", "flag", r"^#\W*x\W+y\W+u\W+v\W+flags?\W*$"),
)
_TOP = 30  # lines


def read_file(path: Path) -> list[Sheet]:
    if module := BY_SUFFIX.get(path.suffix.lower()):
        return import_module(f"{__name__}.{module}").read(path)
    with opened(path) as (file, head):
        return read_text(path, file, head)


def read_text(path: Path, file: TextIO, head: list[str]) -> list[Sheet]:
    top = [line[:2000].lower() for line in head[:_TOP]]
    for module, word, pattern in _SIGNS:
        if any(word in line and re.search(pattern, line) for line in top):
            return import_module(f"{__name__}.{module}").read(path, file, head)
    layout = find_layout(head)
    if layout.labels and not any(re.search("[a-df-z]", line.replace("nan", "")) for line in top):
        module = "openfoam" if path.suffix == ".xy" else "openpiv"
        if sheets := import_module(f"{__name__}.{module}").read_bare(path, file, head):
            return sheets
    return [read_table(path, file, layout)]
