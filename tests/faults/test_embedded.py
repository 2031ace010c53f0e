"""`kill -9` in an embedded home."""

import signal
from contextlib import ExitStack, suppress

import psutil
import pytest

from arbor_cli.home import Home
from arbor_cli.local.broker import HomeBroker
from arbor_schemas import events as e
from tests.faults.campaign import SECONDS, Campaign
from tests.faults.follower import Follower
from tests.faults.hosts import Host
from tests.support.terminal import eventually, processes, running


@pytest.fixture(scope="module")
def campaign(tmp_path_factory, nats_server):
    with ExitStack() as stack:
        campaign = Campaign(Host(tmp_path_factory.mktemp("embedded"), stack), follower=None)
        eventually(lambda: campaign.servers("held"))
        campaign.follower = stack.enter_context(Follower(HomeBroker(Home(home_of(campaign))).credentials("reader")))
        yield campaign
        campaign.finish()
        eventually(lambda: not processes(home_of(campaign)))


def home_of(campaign):
    return campaign.host.folder / "home"


def test_a_killed_group_is_resumed_with_only_the_rest_of_its_budget(campaign):
    trial, before, home = campaign.held(), campaign.state, home_of(campaign)
    group = [process for process, _ in processes(home)]
    assert len(group) == 9  # the command, the keeper and its broker, four services, the guard and its server
    for number in signal.SIGSTOP, signal.SIGKILL:  # as in a power cut, none gets to tidy up after another
        for process in group:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    eventually(lambda: not processes(home))

    campaign.command = campaign.host.start("resume", "--json")
    eventually(lambda: campaign.said(e.CampaignResumed))
    assert campaign.advance().id == trial.id
    after, order = campaign.state, campaign.held().order
    assert after.launches == before.launches + 2  # the lost launch stays spent
    assert after.claims[f"trial/{trial.id}"].process != before.claims[f"trial/{trial.id}"].process
    [resumed] = [entry.time for entry in campaign.entries if entry.subject.endswith("CampaignResumed")]
    assert after.elapsed == pytest.approx(before.elapsed + after.clock - resumed)
    assert order.purpose == "calibrate" and order.seconds < SECONDS - before.elapsed  # it may take all that is left


def test_a_killed_broker_is_started_again(campaign):
    [broker] = running(home_of(campaign), "--config")
    broker.kill()
    assert campaign.advance().measurement.runs
    [successor] = running(home_of(campaign), "--config")
    assert successor != broker
