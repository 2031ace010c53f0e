"""`kill -9` in an embedded home."""

import signal
from contextlib import ExitStack, suppress

import psutil
import pytest

from arbor_cli.home import Home
from arbor_cli.local.broker import HomeBroker
from arbor_schemas import events as e
from tests.faults.campaign import BUDGET_SECONDS, Campaign
from tests.faults.follower import Follower
from tests.faults.hosts import Host
from tests.faults.invariants import Invariants
from tests.faults.scenario import Scenario, record
from tests.support.terminal import eventually, find_processes, processes

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole scenario


@pytest.fixture(scope="module")
def scenario(tmp_path_factory, nats_server):
    steps = [kill_everything, kill_broker, finish, wait_for_shutdown]
    with ExitStack() as stack:
        host = Host(tmp_path_factory.mktemp("embedded"), stack)
        home = host.folder / "home"
        campaign = Campaign(host, follower=None)
        eventually(campaign.gate.held_servers)  # only then is there a broker to follow
        campaign.follower = stack.enter_context(Follower(HomeBroker(Home(home)).credentials("reader")))
        return Scenario(steps, home, campaign)


def kill_everything(home, campaign):
    interrupted = campaign.held_trial()
    before = campaign.state
    group = [process for process, _ in processes(home)]
    for number in signal.SIGSTOP, signal.SIGKILL:  # as in a power cut, no process gets to tidy up after another
        for process in group:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    eventually(lambda: not processes(home))

    campaign.command = campaign.host.start("resume", "--json")
    eventually(lambda: campaign.snapshot().events(e.CampaignResumed))
    next_run = campaign.advance()
    [resumed] = [entry for entry in campaign.snapshot().entries if entry.subject.endswith("CampaignResumed")]
    return record(
        killed=len(group),
        interrupted=interrupted,
        next_run=next_run,
        next_order=campaign.held_trial().order,
        resumed_at=resumed.time,
        before=before,
        after=campaign.state,
    )


def test_a_killed_group_is_resumed_at_the_trial_that_it_was_running(scenario):
    seen = scenario[kill_everything]
    assert seen.killed == 9  # the command, the daemon and its broker, four services, the guard and its server
    assert seen.next_run.id == seen.interrupted.id
    work = f"trial/{seen.interrupted.id}"
    assert seen.after.claims[work].process != seen.before.claims[work].process


def test_a_killed_group_is_resumed_with_only_the_rest_of_its_budget(scenario):
    seen = scenario[kill_everything]
    assert seen.after.launches == seen.before.launches + 2  # the lost launch stays spent
    since_resuming = seen.after.clock - seen.resumed_at
    assert seen.after.elapsed == pytest.approx(seen.before.elapsed + since_resuming)
    assert seen.next_order.purpose == "calibrate"  # which may take all the time that is left
    assert seen.next_order.seconds < BUDGET_SECONDS - seen.before.elapsed


def kill_broker(home, campaign):
    [broker] = find_processes(home, "--config")
    broker.kill()
    trial = campaign.advance()
    return record(trial=trial, killed=broker, brokers=tuple(find_processes(home, "--config")))


def test_a_killed_broker_is_started_again(scenario):
    seen = scenario[kill_broker]
    assert seen.trial.measurement.runs
    [successor] = seen.brokers
    assert successor != seen.killed


def finish(home, campaign):
    return campaign.finish()


class TestAfterTheFaults(Invariants):
    @pytest.fixture
    def ending(self, scenario):
        return scenario[finish]


def wait_for_shutdown(home, campaign):
    with suppress(AssertionError):  # the test names whatever is left
        eventually(lambda: not processes(home))
    return record(left_running=tuple(processes(home)))


def test_no_process_outlives_the_resumed_campaign(scenario):
    assert not scenario[wait_for_shutdown].left_running
