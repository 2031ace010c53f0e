"""The Markdown report, as GitHub's own parser reads it."""

import re
from xml.etree import ElementTree

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st

from arbor_cli.commands.reports import saving
from arbor_cli.report import gfm, markdown, pages, recipe, sources
from arbor_schemas.protocol.fold import Ledger, fold
from tests.cli.report import campaigns
from tests.cli.report.campaigns import DIFF, HOSTILE
from tests.simulation.test_measuring import start, start_compare
from tests.support.frontiers import SPECULATION, frontier_world
from tests.support.sim import simulate
from tests.support.terminal import arbor
from tests.support.world import World, crash

# What GitHub turns into links, pictures and formulas after parsing, anywhere but in code.
LINKED_LATER = re.compile(r"@\w|#\d|GH-\d|:\w+:|\$|://")
PIECES = [*"\\`*_~[]()<>!#|&;:.,-+=$@'\" a1", "www.", "x.com", "http://", "amp", "GH-1", "```", "</details>", "1. "]
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)
seeded = settings(derandomize=True, deadline=None, max_examples=300)


def parsed(text):
    html = cmarkgfm.github_flavored_markdown_to_html(text, options=Options.CMARK_OPT_UNSAFE)
    return ElementTree.fromstring(f"<body>{html}</body>")


def tags(element):
    return {child.tag for child in element.iter()} - {"body"}


def text_of(element):
    return "".join(element.itertext())


def outside_code(element):
    return " ".join(f"{(child.tag != 'code' and child.text) or ''} {child.tail or ''}" for child in element.iter())


@seeded
@given(texts)
@example(HOSTILE)
@example("1. @octocat closes #12 :smile: $x$ a@b.com a\\|b")
def test_any_text_stays_text_in_a_sentence_a_heading_a_list_and_a_table(text):
    line = gfm.prose(text)
    places = {"p": line, "h2": f"## {line}", "ul/li": gfm.bullets([line]), "table//td": gfm.table(["a"], [[line]])}
    for path, written in places.items():
        [element] = parsed(written).findall(path)
        assert text_of(element) == " ".join(text.split()) and tags(element) <= {element.tag, "code"}
        assert not LINKED_LATER.search(outside_code(element))


@seeded
@given(texts)
def test_code_is_kept_to_the_character(text):
    assert [text_of(code) for code in parsed(gfm.table(["a"], [[gfm.code(text)]])).iter("code")] == [text]
    block = f"{text}\n\t{text}\n"
    assert [text_of(element) for element in parsed(gfm.code_block(block))] == [block]


def test_a_gain_has_its_interval_its_figures_its_changes_and_its_command():
    campaign = campaigns.swept()
    page, gain = parsed(markdown.document(campaigns.source(campaign))), campaign.state.result.gain
    assert text_of(page.find("h2")) == f"campaign: {gain.ratio:.2f}x the original's throughput"
    assert f"95% interval {gain.low:.2f} to {gain.high:.2f}" in text_of(page.find("ul"))
    figures, changes = ([list(map(text_of, row)) for row in table.iter("tr")] for table in page.findall("table"))
    assert figures[0][2] == "tokens/s per device" and [row[0] for row in figures[1:]] == ["before", "after"]
    assert float(figures[2][2]) / float(figures[1][2]) == pytest.approx(gain.ratio, rel=0.02)
    assert ["--batch", "8", "32"] in [row[:3] for row in changes]
    assert text_of(page.find("pre")) == recipe.serve_command(campaign.state) + "\n"


@pytest.mark.parametrize(
    ("campaign", "headline", "words"),
    [
        (campaigns.gainless, "No gain was shown", "Arbor tried 1 configuration"),
        (campaigns.untried, "Nothing was tried", "arbor resume sim"),
        (campaigns.inaccurate, "A gain was refused for accuracy", "KL 0.02"),
        (campaigns.failed, "The original command failed", "only an excerpt of the server's log"),
        (campaigns.paused, "Paused: the host needs attention", "No space left on device"),
    ],
)
def test_an_ending_without_a_gain_says_so_and_what_to_do_next(campaign, headline, words):
    page = parsed(markdown.document(campaigns.source(campaign())))
    headings = list(map(text_of, page.findall("h3")))
    assert text_of(page.find("h2")) == f"campaign: {headline}" and words in text_of(page)
    assert "What to do next" in headings and "Serve with" not in headings


def test_what_a_ban_ruled_out_names_the_banned_setting():
    campaign = campaigns.steered()
    reasons = [text_of(row[-1]) for row in parsed(markdown.document(campaigns.source(campaign))).iter("tr")]
    assert len([reason for reason in reasons if reason.startswith(f"{campaign.state.bans[0]} on is banned")]) == 2


def test_a_frontier_has_a_command_for_each_range_of_load():
    campaign = simulate(frontier_world(1.3, SPECULATION), launches=24)
    page = parsed(markdown.document(campaigns.source(campaign)))
    commands = [text_of(block) for block in page.findall("pre")]
    assert len(page.findall("h4")) == len(set(commands)) == 2 and " at " in text_of(page.find("h2"))


@pytest.mark.parametrize(
    ("started", "words"),
    [
        (lambda: start(World({}), mode="bench"), "tokens/s per device"),
        (lambda: start(World({}, fault=lambda *_: crash("no such model")), mode="bench"), "no such model"),
        (start_compare, "B is faster"),
    ],
    ids=["bench", "failed bench", "compare"],
)
def test_what_only_measures_has_its_figures_in_both_formats_and_no_command_to_serve(started, words):
    campaign = started()
    for expected in "Still running", words:
        source = campaigns.source(campaign)
        for text in text_of(parsed(markdown.document(source))), pages.campaign_sections(source):
            assert expected in text and "Serve with" not in text
        campaign.run()


def test_hostile_text_makes_no_link_and_the_patch_is_whole():
    page = parsed(markdown.document(campaigns.source(campaigns.hostile(), DIFF)))
    assert text_of(page.find("h2")).startswith(HOSTILE) and not tags(page) & {"a", "img", "script"}
    assert text_of(page.find("details/pre")) == DIFF.decode() and not LINKED_LATER.search(outside_code(page))


@pytest.mark.parametrize("patch", [DIFF + b"\r\n", DIFF + b"\xff\n", DIFF * 1000], ids=["return", "binary", "long"])
def test_a_patch_that_would_not_survive_is_named_instead(patch):
    written = markdown.document(campaigns.source(campaigns.hostile(), patch))
    assert "cannot be shown here" in written and "```diff" not in written


def test_a_campaign_can_be_written_after_any_event():
    ledger = Ledger("sim")
    for entry in campaigns.swept().entries:
        ledger = fold(ledger, entry)
        assert ledger.hashes[-1] in markdown.document(sources.Source(ledger, "running", b""))


def test_the_files_name_chooses_the_format_unless_the_option_does(tmp_path):
    export = str(campaigns.exported(campaigns.gainless(), tmp_path / "sim.jsonl"))
    saving.report(None, str(tmp_path / "x.MD"), export, json=False)
    saving.report(None, str(tmp_path / "y.md"), export, json=False, format="html")
    saving.report(None, str(tmp_path), export, json=False, format="markdown")
    printed = arbor("report", "--from", export, "--format", "markdown", "-o", "-").stdout
    assert printed.startswith("## ") and printed == (tmp_path / "x.MD").read_text() == (tmp_path / "sim.md").read_text()
    assert (tmp_path / "y.md").read_text().startswith("<!doctype html>")
