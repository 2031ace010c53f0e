"""A lone broker that dies, disks that fill and a cable that is pulled."""

from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from arbor_schemas import events as e
from tests.faults.campaign import Campaign
from tests.faults.hosts import Fleet, running_fleet
from tests.faults.invariants import Invariants
from tests.faults.machine import Cable, Disk
from tests.faults.scenario import Scenario, record
from tests.support.deployment import Broker, Deployment, free_address
from tests.support.terminal import eventually

pytestmark = pytest.mark.timeout(600)  # the first test waits for the whole scenario


@dataclass(frozen=True)
class Site:
    fleet: Fleet
    broker: Broker
    broker_disk: Disk
    profiler_disk: Disk
    cable: Cable  # between the profiler and everything else


@pytest.fixture(scope="module")
def scenario(tmp_path_factory, nats_server):
    steps = [fill_broker_disk, fill_profiler_disk, kill_broker, pull_cable, finish]
    root = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        cable = Cable(stack)
        deployment = Deployment(root, servers=[free_address().replace("127.0.0.1", cable.address)])
        [broker] = deployment.brokers
        broker_disk = Disk(broker.folder / "store", 16, stack)
        profiler_disk = Disk(root / "home", 300, stack)  # the Critic wants 256 MiB free
        profiler_host = {"prefix": cable.prefix, "ARBOR_HOME": profiler_disk.folder}
        fleet = stack.enter_context(running_fleet(deployment, profiler=profiler_host))
        campaign = Campaign(fleet.new_host("operator"), fleet.follower, spare_screens=1)
        campaign.held_trial()
        return Scenario(steps, Site(fleet, broker, broker_disk, profiler_disk, cable), campaign)


def fill_broker_disk(site, campaign):
    site.broker_disk.fill()
    campaign.release()
    eventually(lambda: "disk is full" in site.broker.output.read_text())
    eventually(lambda: not site.fleet.follower.log.connected)
    site.broker_disk.free()
    next_run = campaign.advance()
    return record(next_run=next_run, after=campaign.snapshot())


def test_a_brokers_full_disk_holds_the_campaign_up_until_it_is_freed(scenario):
    seen = scenario[fill_broker_disk]
    assert seen.next_run.measurement.runs
    assert not seen.after.events(e.TrialCancelled)


def fill_profiler_disk(site, campaign):
    site.profiler_disk.fill()
    campaign.release()
    exit_code = campaign.command.wait(60)
    message = campaign.command.log()
    site.profiler_disk.free()
    stopped = campaign.state
    servers = tuple(campaign.gate.servers())

    campaign.command = campaign.host.start("resume", stopped.id, "--json")
    campaign.held_trial()
    return record(exit_code=exit_code, message=message, servers=servers, stopped=stopped, resumed=campaign.state)


def test_a_profilers_full_disk_pauses_the_campaign_and_says_what_to_do(scenario):
    seen = scenario[fill_profiler_disk]
    assert seen.stopped.paused
    assert not seen.servers
    assert seen.exit_code == 1
    assert "disk is nearly full" in seen.message
    assert "arbor resume" in seen.message


def test_a_campaign_that_a_full_disk_paused_goes_on_when_it_is_resumed(scenario):
    seen = scenario[fill_profiler_disk]
    assert not seen.resumed.paused
    assert seen.resumed.launches == seen.stopped.launches + 1


def kill_broker(site, campaign):
    trial = campaign.advance_to(lambda trial: not trial.order.probe)  # a probe needs the broker, for its reference
    before = campaign.state
    [server] = campaign.gate.servers()
    site.broker.kill()
    campaign.release()
    eventually(lambda: server not in campaign.gate.servers())
    site.broker.restart()
    eventually(lambda: campaign.state.trials[trial.id].measurement)
    return record(trial=trial.id, before=before, after=campaign.state)


def test_a_trial_that_ends_while_the_broker_is_dead_is_reported_when_it_is_back(scenario):
    seen = scenario[kill_broker]
    assert seen.after.trials[seen.trial].measurement.runs
    work = f"trial/{seen.trial}"
    assert seen.after.claims[work] == seen.before.claims[work]


def void_reports(profiler):
    """The lines of its own log that give the reason why a report of a trial was void."""
    return [line for line in profiler.log_lines() if line.get("type") == "TrialFinished" and "reason" in line]


def pull_cable(site, campaign):
    def can_be_taken_over(trial):
        # The second arm of a pair would be cancelled instead, and a probe would wait for its reference.
        return not trial.order.probe and not campaign.state.partner(trial)

    trial = campaign.advance_to(can_be_taken_over)
    cut_off = site.fleet.latest("profiler")
    site.cable.pull()
    campaign.release()
    successor = site.fleet.serve("profiler")
    eventually(lambda: campaign.state.claims[f"trial/{trial.id}"].author == successor.name)

    site.cable.plug()
    reports = eventually(lambda: void_reports(cut_off))
    eventually(lambda: cut_off.name in {profiler.name for profiler in campaign.state.profilers.values()})
    campaign.gate.open()
    eventually(lambda: campaign.state.result)

    # The rest of that campaign may have been one pair, which stays on one device. So it takes another to see it serve.
    successor.kill()
    later = Campaign(site.fleet.new_host("operator"), site.fleet.follower, launches=1)
    later.gate.open()
    eventually(lambda: later.snapshot().events(e.TrialFinished))
    return record(
        trial=trial.id,
        cut_off=cut_off.name,
        successor=successor.name,
        void_reports=tuple((report["trial"], report["reason"]) for report in reports),
        after=campaign.snapshot(),
        later_campaign=later.snapshot(),
    )


def test_a_profiler_that_is_cut_off_loses_its_trial_and_its_report_is_void(scenario):
    seen = scenario[pull_cable]
    assert seen.void_reports == ((seen.trial, "stale claim"),)
    reports = seen.after.events(e.TrialFinished)
    assert [report.author for report in reports if report.body["trial"] == seen.trial] == [seen.successor]


def test_a_profiler_that_was_cut_off_serves_again(scenario):
    seen = scenario[pull_cable]
    assert seen.later_campaign.events(e.TrialFinished)[0].author == seen.cut_off
    assert seen.later_campaign.state.trials[0].measurement.runs


def finish(site, campaign):
    return campaign.finish()


class TestAfterTheFaults(Invariants):
    @pytest.fixture
    def ending(self, scenario):
        return scenario[finish]
