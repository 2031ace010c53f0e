"""A profiler or a broker that is stopped in mid-launch, for longer than the launch may take."""

import signal
import time
from contextlib import ExitStack, contextmanager

import pytest

from arbor_cli.home import Home
from arbor_cli.local.broker import HomeBroker
from arbor_cli.view.updates import trial_lines
from tests.faults.campaign import Campaign
from tests.faults.follower import Follower
from tests.faults.hosts import Host
from tests.faults.invariants import Invariants
from tests.faults.scenario import Scenario, record
from tests.support.terminal import eventually, find_processes

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole scenario


@pytest.fixture(scope="module")
def scenario(tmp_path_factory, nats_server):
    with ExitStack() as stack:
        host = Host(tmp_path_factory.mktemp("stalls"), stack)
        home = host.folder / "home"
        campaign = Campaign(host, follower=None, spare_screens=1)
        eventually(campaign.gate.held_servers)  # only then is there a broker to follow
        campaign.follower = stack.enter_context(Follower(HomeBroker(Home(home)).credentials("reader")))
        return Scenario([stop_broker, stop_profiler, finish], home, campaign)


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def stall_a_screen(campaign, process):
    trial = campaign.advance_to(lambda trial: trial.order.purpose == "screen")
    launches = campaign.gate.launches()
    with stopped(process):
        campaign.gate.release()
        time.sleep(trial.order.seconds + 5)
    eventually(lambda: campaign.gate.held_servers() or campaign.state.trials[trial.id].review)
    if campaign.held_trial().id == trial.id:
        campaign.advance()
    repeats = campaign.gate.launches() - launches - 1  # the next trial is held
    return record(trial=campaign.state.trials[trial.id], repeats=repeats)


def stop_broker(home, campaign):
    [broker] = find_processes(home, "--config")
    return stall_a_screen(campaign, broker)


def test_a_launch_is_measured_without_the_broker(scenario):
    seen = scenario[stop_broker]
    assert (seen.trial.verdict, seen.trial.problem_text, seen.repeats) == ("sound", "", 0)
    assert seen.trial.measurement.probe
    assert seen.trial.measurement.seconds < seen.trial.order.seconds


def stop_profiler(home, campaign):
    [profiler] = find_processes(home, "profiler")
    return stall_a_screen(campaign, profiler)


def test_a_stopped_profiler_voids_its_launch_and_repeats_it(scenario):
    seen = scenario[stop_profiler]
    assert (seen.trial.verdict, seen.trial.problem_text, seen.repeats) == ("sound", "", 1)
    assert seen.trial.measurement.seconds < seen.trial.order.seconds


def test_the_user_is_told_of_the_void_launch(scenario):
    lines = trial_lines(scenario[finish].followed.state, scenario[stop_profiler].trial)
    assert sum("was void, and was repeated: Arbor's profiler stood still" in line for line in lines) == 1


def finish(home, campaign):
    return campaign.finish()


def test_no_setting_is_blamed_or_remembered_for_a_stall(scenario):
    state = scenario[finish].followed.state
    assert not any(trial.blames_change for trial in state.trials)
    assert "crash" not in {lesson.kind for lesson in state.lessons}


class TestAfterTheFaults(Invariants):
    @pytest.fixture
    def ending(self, scenario):
        return scenario[finish]
