import asyncio
import http.client
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_schemas.protocol.fold import parse
from tests.cli.report import campaigns
from tests.cli.report.campaigns import DIFF, HOSTILE
from tests.support.sim import ROLES, ROOT_SECRET, Campaign, author, typical_world
from tests.support.terminal import ARBOR, arbor, ask

AUTHORS = {role: author(role) for role in ROLES}
expect.set_options(timeout=20_000)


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


def store(connector, entries):
    """Publishes a simulated campaign's events again, since each must cite the log as the real broker stamped it."""

    async def publish():
        async with connector.log() as log:
            for entry in entries:
                envelope, event = parse(entry)
                log.author = AUTHORS[envelope.author]
                assert await log.append("sim", event) is None

    with ThreadPoolExecutor() as thread:  # Playwright has this one's event loop
        thread.submit(asyncio.run, publish()).result()


def get(address, path, method="GET", **headers):
    connection = http.client.HTTPConnection(address.netloc, timeout=headers.pop("timeout", 20))
    try:
        connection.request(method, path, headers=headers)
        return connection.getresponse()
    finally:
        connection.close()


@pytest.fixture
def ui(arbor_home, nats_server):
    (arbor_home / "root.key").write_text(ROOT_SECRET)
    Home.locate().create()
    with subprocess.Popen([*ARBOR, "ui"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield urlsplit(process.stdout.readline().strip())
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_the_live_page_follows_a_campaign_and_keeps_the_readers_place(ui, visit, tmp_path):
    home, campaign = Home.locate(), Campaign(typical_world(), launches=24)
    page = visit(ui.geturl())
    with home.try_lock_campaign("sim"), Connector.open(home) as connector:
        begun = list(campaign.run(until=lambda state: len(state.nodes) > 2).entries)
        store(connector, begun)
        page.get_by_role("link", name="campaign", exact=True).click()
        expect(page.locator("#answer")).to_contain_text("Still running")
        page.click("#tree [data-node='1']")
        page.evaluate("scrollTo(0, document.querySelector('#search').offsetTop)")
        store(connector, campaign.run().entries[len(begun) :])
        expect(page.locator("#answer")).to_contain_text("95% interval")
    assert page.locator("#tree [data-node]").count() == len(campaign.state.nodes)
    expect(page.locator("[aria-selected]:focus")).to_have_attribute("data-node", "1")
    assert abs(page.locator("#search").bounding_box()["y"]) < 2
    page.close()
    assert ask("report", "-o", tmp_path / "r.html")["status"] == "finished"


def test_the_server_answers_only_reads_that_know_its_secret_and_its_name(ui):
    page = get(ui, ui.path)
    assert ui.hostname == "127.0.0.1" and page.status == 200 and get(ui, f"{ui.path}absent").status == 404
    assert {get(ui, path).status for path in ("/", "/%C3%A9/", f"/{'0' * 32}/")} == {403}
    assert get(ui, ui.path, Host=f"localhost.example:{ui.port}").status == 403
    assert get(ui, ui.path, "POST").status == 405
    with pytest.raises(TimeoutError):  # nothing has changed, so nothing is drawn
        get(ui, f"{ui.path}?after={page.headers['Arbor-Version']}", timeout=0.3)
    assert "give another --port" in arbor("ui", "--port", ui.port, code=2).stderr
