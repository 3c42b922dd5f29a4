from pathlib import Path

import pytest
from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[2]


def pytest_generate_tests(metafunc):
    if "page" in metafunc.fixturenames:
        pages = sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")])
        metafunc.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="session")
def docs():
    return PROJECT / "docs"


@pytest.fixture(scope="session")
def tokens():
    """A function that gives a page's parts: headings, runs of text, blocks of code and so on."""
    parser = MarkdownIt().enable("table")
    return lambda page: parser.parse(page.read_text("utf-8"))
