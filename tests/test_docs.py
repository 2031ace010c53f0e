"""The manual names only what exists. `tests/e2e` runs its commands on a real campaign."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from arbor_cli.main import app
from tests.support.manual import PAGES, ROOT, commands


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_every_command_is_understood(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        name, *words = words
        command = command.commands[name]
    arguments = ["reader" if word == "$role" else word for word in words]
    command.make_context("arbor", arguments)  # raises if they do not parse


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


def test_the_papers_mechanisms_are_where_the_table_says():
    """A bare file name is in the same folder as the full path before it."""
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/paper.md").read_text()):
        if name.startswith("arbor_"):
            package, *path = name.split("/")
            folder = Path(find_spec(package).origin).parent.joinpath(*path).parent
        assert (folder / Path(name).name).exists(), name
