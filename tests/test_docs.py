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
        command, words = command.commands[words[0]], words[1:]
    assert command.make_context("arbor", ["reader" if word == "$role" else word for word in words]).params


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in (ROOT / "README.md").read_text() for page in ROOT.glob("docs/*.md"))


def test_the_papers_mechanisms_are_where_the_table_says():
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/paper.md").read_text()):
        if name.startswith("arbor_"):
            file = Path(find_spec(name.partition("/")[0]).origin).parent.parent / name
        assert file.with_name(Path(name).name).exists(), name
