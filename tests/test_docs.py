"""The manual names only what exists. `tests/e2e` runs its commands, and the guides, on real campaigns."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer

from arbor_cli.campaign_file.document import Document
from arbor_cli.campaign_file.fields import to_spec
from arbor_cli.main import app
from tests.support.manual import PAGES, ROOT, blocks, commands

WHOLE_CAMPAIGN_FILES = [
    pytest.param(block, id=page.name)
    for page in PAGES
    for block in blocks(page, "yaml")
    if "serve:" in block and "workload:" in block
]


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


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    pages = set(ROOT.glob("docs/*.md")) - {index}
    assert not [page.name for page in pages if f"({page.name})" not in index.read_text()]


def test_the_table_of_commands_has_every_command():
    table = (ROOT / "docs/commands.md").read_text().split("\n\n")[1]
    named = re.findall(r"`(?:arbor )?(\w+)", table)
    commands = typer.main.get_command(app).commands
    assert not [name for name, command in commands.items() if name not in named and not command.hidden]


@pytest.mark.parametrize("text", WHOLE_CAMPAIGN_FILES)
def test_every_campaign_file_is_understood(text, tmp_path):
    file = tmp_path / "campaign.yaml"
    file.write_text(text)
    to_spec(Document(file).data, "manual", None)  # raises if a field is unknown or malformed


def test_the_papers_mechanisms_are_where_the_table_says():
    """A bare file name is in the same folder as the full path before it."""
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/paper.md").read_text()):
        if name.startswith("arbor_"):
            package, *path = name.split("/")
            folder = Path(find_spec(package).origin).parent.joinpath(*path).parent
        assert (folder / Path(name).name).exists(), name
