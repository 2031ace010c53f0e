"""The saved report, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.cli.report import campaigns
from tests.cli.report.campaigns import DIFF, HOSTILE


def test_a_report_is_read_by_mouse_and_keyboard_and_fits_a_phone(visit, tmp_path):
    campaign = campaigns.swept()
    page, state = visit(campaigns.saved(campaign, tmp_path / "r.html"), width=400), campaign.state
    node = page.locator("#node")
    for words in f"#{state.result.node} kept", "Orchestrator: keep this", "evidence, and approved", "Launches":
        expect(node).to_contain_text(words)
    assert node.locator(".point").count() and page.locator("[data-figure].js-plotly-plot").count() == 3
    expect(page.locator("#bottlenecks .ytick", has_text="original")).to_have_count(1)
    crashed = next(node for node in state.nodes if node.outcome == "crashed")
    page.click(f"#tree [data-node='{crashed.id}']")
    expect(node).to_contain_text("Cause: out of memory")
    expect(node.locator("pre").first).to_contain_text("CUDA error: out of memory")
    for key, selected in ("ArrowLeft", crashed.parent), ("Home", 0):
        page.keyboard.press(key)
        expect(page.locator("[aria-selected]:focus")).to_have_attribute("data-node", str(selected))
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_hostile_text_stays_text_everywhere(visit, tmp_path):
    page = visit(campaigns.saved(campaigns.hostile(), tmp_path / "r.html", DIFF))
    markup = page.locator("img, a[href*=invalid], svg a")
    assert page.title().startswith(HOSTILE) and page.text_content("h1") == HOSTILE
    for node in 1, 2:
        page.click(f"#tree [data-node='{node}']")
        assert page.text_content("#node").count(HOSTILE) >= 6 and not markup.count()
    assert "\\x1b[2J\\u202e" in page.text_content("#node")
    page.locator("#progress .point").first.hover(force=True)
    expect(page.locator("#progress .hovertext")).to_contain_text("<img")
    assert HOSTILE.replace(" ", "") in page.text_content("#progress .hovertext").replace(" ", "")
    assert not markup.count() and page.evaluate("window.pwned") is None
    page.get_by_label("Copy the patch").click()
    assert page.evaluate("navigator.clipboard.readText()") == DIFF.decode()
    with page.expect_download() as download:
        page.click("a[download]")
    assert download.value.path().read_bytes() == DIFF


@pytest.mark.parametrize(
    ("campaign", "headline", "advice"),
    [
        (campaigns.swept, "x the original", "arbor recipe sim"),
        (campaigns.gainless, "No gain was shown", "knobs"),
        (campaigns.untried, "Nothing was tried", "arbor resume sim --launches"),
        (campaigns.inaccurate, "A gain was refused for accuracy", "0.03"),
        (campaigns.failed, "The original command failed", "by hand"),
        (campaigns.paused, "Paused: the host needs attention", "arbor resume sim"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_ending_has_its_own_headline_and_says_what_to_do_next(visit, tmp_path, campaign, headline, advice):
    page = visit(campaigns.saved(campaign(), tmp_path / "r.html"), width=360)
    expect(page.locator("#answer .big").first).to_contain_text(headline)
    expect(page.locator("#answer .big").first).to_be_in_viewport()
    expect(page.locator("#next")).to_contain_text(advice)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_command_that_failed_is_neither_approved_nor_offered_for_copying(visit, tmp_path):
    page = visit(campaigns.saved(campaigns.failed(), tmp_path / "r.html"))
    expect(page.locator("#recipe")).to_contain_text("The command that failed")
    assert not page.locator("#recipe button").count() and "approved" not in page.inner_text("main")
    for part in "#answer", "#node":
        expect(page.locator(part)).to_contain_text("only an excerpt of the server's log")
        expect(page.locator(f"{part} pre")).to_contain_text("no such model")


def test_a_refused_node_has_its_own_mark_and_no_bar_in_either_colour_scheme(visit, tmp_path):
    page = visit(campaigns.saved(campaigns.swept(), tmp_path / "r.html"))
    refused, left_out = page.locator("#tree .refused").first, page.locator("#tree .left_out").first
    assert "--precision low" in refused.get_attribute("title") and "refused" in refused.inner_text()
    assert refused.locator(".mark").get_attribute("class") != left_out.locator(".mark").get_attribute("class")
    assert refused.locator(".bar span").bounding_box()["width"] == 0 and refused.locator("s").count()
    assert page.locator("#tree [role=option]:not(.refused) .bar span[style*='100.0%']").count()
    for scheme, paper in ("light", "rgb(255, 255, 255)"), ("dark", "rgb(17, 21, 28)"):
        page.emulate_media(color_scheme=scheme)
        for element in "body", "#progress .main-svg":
            expect(page.locator(element).first).to_have_css("background-color", paper)


def expect_selected(page, node):
    expect(page.locator("#tree [aria-selected]")).to_have_attribute("data-node", str(node))
    expect(page.locator("#node .kicker b")).to_contain_text(f"#{node} ")


def test_the_selection_follows_the_address_and_back_and_forward(visit, tmp_path):
    address = campaigns.saved(campaigns.swept(), tmp_path / "r.html")
    page = visit(address)
    page.goto(f"{address}#node-2")
    expect_selected(page, 2)
    expect(page.locator("#tree [aria-selected]")).to_be_in_viewport()
    page.click("#tree [data-node='0']")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("End")
    last = page.locator("#tree [data-node]").last.get_attribute("data-node")
    assert page.url == f"{address}#node-{last}"
    for node in 0, 2, campaigns.swept().state.result.node:  # the two keys made one entry
        page.go_back()
        expect_selected(page, node)
    page.go_forward()
    expect_selected(page, 2)
    for fragment in "#final", "#node-999":
        page.goto(address + fragment)
        expect_selected(page, 2)
    linked = visit(f"{address}#node-3")
    expect_selected(linked, 3)
    expect(linked.locator("#node")).to_be_in_viewport()
