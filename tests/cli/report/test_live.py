"""`arbor ui`, with a real broker and a real browser."""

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
from arbor_schemas import events as e
from arbor_schemas.protocol.fold import parse
from tests.cli.report import campaigns
from tests.support.sim import ROLES, ROOT_SECRET, Campaign, author, typical_world
from tests.support.terminal import ARBOR, arbor, ask

AUTHORS = {role: author(role) for role in ROLES}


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
    assert ask("report", campaign.state.spec.name, "-o", tmp_path / "r.html")["status"] == "finished"


def follow(page, connector, campaign, until):
    """Runs the campaign on, and waits until the page shows its last event."""
    stored = len(campaign.entries)
    store(connector, campaign.run(until).entries[stored:])
    expect(page.locator("#audit")).to_contain_text(f"{len(campaign.entries)}, of which")


def test_an_update_leaves_the_focus_wherever_it_is(ui, visit):
    home, campaign = Home.locate(), Campaign(typical_world(), launches=24)
    with home.try_lock_campaign("sim"), Connector.open(home) as connector:
        store(connector, campaign.run(until=lambda state: len(state.nodes) > 2).entries)
        page = visit(f"{ui.geturl()}sim#node-1")
        page.click("#node summary")
        for control in "#node summary", "#node a >> nth=0", "#node", "#tree [data-node='1']", "#audit button":
            page.focus(control)
            focused, launches = page.locator(control).element_handle(), campaign.state.launches
            follow(page, connector, campaign, until=lambda state, before=launches: state.launches > before)
            assert focused.evaluate("element => element === document.activeElement"), control
        expect(page.locator("#node details")).to_have_attribute("open", "")
        page.focus("#next button")  # which offers to stop the campaign, and so goes with its end
        follow(page, connector, campaign, until=lambda state: state.result)
        expect(page.locator("#next")).to_be_focused()
    updated = page.inner_text("main")
    page.reload()
    page.click("#node summary")
    assert page.inner_text("main") == updated


def test_the_live_page_shows_a_pause_and_the_resume(ui, visit):
    home, campaign = Home.locate(), campaigns.until_paused()
    with home.try_lock_campaign("sim"), Connector.open(home) as connector:
        store(connector, campaign.entries)
        page = visit(f"{ui.geturl()}sim")
        expect(page.locator("#answer")).to_contain_text("The disk is full")
        page.get_by_label("Copy arbor resume sim").click()
        assert page.evaluate("navigator.clipboard.readText()") == "arbor resume sim"
        campaign.must("operator", e.CampaignResumed())
        store(connector, campaign.entries[-1:])
        expect(page.locator("#answer .big")).to_have_text("Still running")
        assert "disk" not in page.inner_text("#answer")


def test_the_server_answers_only_reads_that_know_its_secret_and_its_name(ui):
    page = get(ui, ui.path)
    assert ui.hostname == "127.0.0.1" and page.status == 200 and get(ui, f"{ui.path}absent").status == 404
    assert {get(ui, path).status for path in ("/", "/%C3%A9/", f"/{'0' * 32}/")} == {403}
    assert get(ui, ui.path, Host=f"localhost.example:{ui.port}").status == 403
    assert get(ui, ui.path, "POST").status == 405
    with pytest.raises(TimeoutError):  # nothing has changed, so nothing is drawn
        get(ui, f"{ui.path}?after={page.headers['Arbor-Version']}", timeout=0.3)
    assert "give another --port" in arbor("ui", "--port", ui.port, code=2).stderr
