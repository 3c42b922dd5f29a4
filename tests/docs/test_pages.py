"""What the pages tell users to type is understood, and their links lead somewhere."""

import re
import shlex
import tomllib

from pydantic import ValidationError
from typer.main import get_command

from flowmend.case import schema
from flowmend.case.validation import Context
from flowmend.cli import app
from flowmend.planning.catalogue import CatalogueTable
from flowmend.plants.config import GuardTable, SensorTable
from flowmend.readings.historian.settings import Historian
from flowmend.service.settings import Tables

COMMANDS = get_command(app).commands


def inline(tokens, *kinds):
    return [child for token in tokens for child in token.children or () if child.type in kinds]


def options(command):
    return {name for p in command.params for name in p.opts + p.secondary_opts if name[0] == "-"}


def test_command_lines_parse(page, tokens):
    for block in (token for token in tokens(page) if token.type == "fence"):
        lines = block.content.replace("\\\n", " ")
        for line in re.findall(r"^flowmend ([a-z].*)", lines, re.M):
            name, *arguments = shlex.split(line, comments=True)
            COMMANDS[name].make_context(name, arguments)
    for span in inline(tokens(page), "code_inline"):  # these may leave out what is required
        if found := re.match(r"flowmend ([a-z]+)", span.content):
            named = set(re.findall(r"--[a-z-]+", span.content))
            assert named <= options(COMMANDS[found[1]]) | {"--help"}, span.content


def check(model, table):
    """A block may be a part of a file, so keys may be missing."""
    try:
        model.model_validate(table, context=Context())
    except ValidationError as error:
        if any(fault["type"] != "missing" for fault in error.errors()):
            raise


def test_toml_has_known_keys(page, tokens):
    for table in (tomllib.loads(t.content) for t in tokens(page) if t.info == "toml"):
        if table.keys() & GuardTable.model_fields:
            check(GuardTable, table)
            check(Tables, {key: table[key] for key in table.keys() & Tables.model_fields})
            Historian.of(table.get("historian"))
        elif table.keys() & CatalogueTable.model_fields:
            check(CatalogueTable, table)
        elif table.keys() & schema.CaseTable.model_fields:
            check(schema.CaseTable, table)
            for key, model in (("fluid", schema.FluidTable), ("domain", schema.DomainTable)):
                if key in table:
                    check(model, table[key])
            for side in table.get("boundary", {}).values():
                check(schema.SideTable, side)
        else:  # lines to add under [sensors]
            for sensor in table.values():
                check(SensorTable, sensor)


def test_links_lead_to_files_and_headings(page, tokens):
    for link in inline(tokens(page), "link_open", "image"):
        address = link.attrs.get("href") or link.attrs["src"]
        if "://" not in address:
            name, _, anchor = address.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), address
            if anchor:
                parts = tokens(target)
                titles = [
                    parts[i + 1].content for i, t in enumerate(parts) if t.type == "heading_open"
                ]
                anchors = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in anchors, address


def test_the_reference_lists_every_command_and_option(docs):
    section = (docs / "commands.md").read_text("utf-8").split("\n## ")[1]
    rows = dict(re.findall(r"^\| `(\w+).*\|(.*)\|$", section, re.M))
    assert rows.keys() == COMMANDS.keys()
    for name, command in COMMANDS.items():
        listed = set(re.findall(r"--[a-z-]+", rows[name]))
        assert listed <= options(command), name
        # Of --x and --no-x, one will do.
        wanted = {option.replace("--no-", "--") for option in options(command)}
        assert {option.replace("--no-", "--") for option in listed} == wanted, name
