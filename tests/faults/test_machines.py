"""A lone broker that dies, disks that fill and a cable that is pulled: in turn, in one campaign."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from arbor_schemas import events as e
from tests.faults.campaign import Campaign, under_way
from tests.faults.hosts import serving
from tests.faults.machine import Cable, Disk
from tests.support.deployment import Deployment, free_address
from tests.support.terminal import eventually


@pytest.fixture(scope="module")
def site(tmp_path_factory, nats_server):
    root = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        cable = Cable(stack)
        deployment = Deployment(root, servers=[free_address().replace("127.0.0.1", cable.address)])
        [broker] = deployment.brokers
        store = Disk(broker.folder / "store", 16, stack)
        home = Disk(root / "home", 300, stack)  # the Critic wants 256 MiB free
        fleet = stack.enter_context(serving(deployment, profiler={"prefix": cable.prefix, "ARBOR_HOME": home.folder}))
        yield SimpleNamespace(fleet=fleet, broker=broker, cable=cable, brokers_disk=store, profilers_disk=home)


@pytest.fixture(scope="module")
def campaign(site):
    with under_way(site.fleet, screens=2) as campaign:
        yield campaign


def test_a_brokers_full_disk_holds_the_campaign_up_until_it_is_freed(site, campaign):
    campaign.held()
    site.brokers_disk.fill()
    campaign.release()
    eventually(lambda: "disk is full" in site.broker.output.read_text())
    eventually(lambda: not site.fleet.follower.log.connected)
    site.brokers_disk.free()
    campaign.advance()
    assert not campaign.said(e.TrialCancelled)


def test_a_profilers_full_disk_pauses_the_campaign_until_it_is_resumed(site, campaign):
    campaign.held()
    site.profilers_disk.fill()
    campaign.release()
    assert campaign.command.wait(60) == 1
    assert "disk is nearly full" in campaign.command.said() and "arbor resume" in campaign.command.said()
    paused = campaign.state
    site.profilers_disk.free()
    assert campaign.state.paused and not campaign.servers()

    campaign.command = campaign.host.start("resume", paused.id, "--json")
    campaign.held()
    assert campaign.state.launches == paused.launches + 1
    assert not campaign.state.paused


def test_a_trial_that_ends_while_the_broker_is_dead_is_reported_when_it_is_back(site, campaign):
    campaign.advance_to(lambda trial: not trial.order.probe)  # a probe needs the broker, for its reference
    before, [server] = campaign.state, campaign.servers()
    site.broker.kill()
    trial = campaign.release()
    eventually(lambda: server not in campaign.servers())
    assert not campaign.state.trials[trial.id].measurement
    site.broker.restart()
    assert eventually(lambda: campaign.state.trials[trial.id].measurement).runs
    assert campaign.state.claims[f"trial/{trial.id}"] == before.claims[f"trial/{trial.id}"]


def test_a_profiler_that_is_cut_off_loses_its_trial_reports_in_vain_and_serves_again(site, campaign):
    def movable(trial):  # the second arm of a pair would be cancelled instead; a probe would wait for its reference
        return not trial.order.probe and not campaign.state.partner(trial)

    trial, far = campaign.advance_to(movable), site.fleet.services["profiler"]
    site.cable.pull()
    campaign.release()
    near = site.fleet.serve("profiler")
    eventually(lambda: campaign.state.claims[f"trial/{trial.id}"].author == near.name)
    site.cable.plug()

    [void] = eventually(lambda: [line for line in far.logged("event was void") if line["type"] == "TrialFinished"])
    assert (void["trial"], void["reason"]) == (trial.id, "stale claim")
    assert not campaign.state.trials[trial.id].measurement
    eventually(lambda: far.name in {profiler.name for profiler in campaign.state.profilers.values()})
    campaign.open_gate()
    eventually(lambda: campaign.state.result)
    assert [said.author for said in campaign.said(e.TrialFinished) if said.body["trial"] == trial.id] == [near.name]

    near.kill()  # the rest of that campaign may have been one pair, which stays on one device
    later = Campaign(site.fleet.host("operator"), site.fleet.follower, launches=1)
    later.open_gate()
    assert eventually(lambda: later.said(e.TrialFinished))[0].author == far.name
    assert later.state.trials[0].measurement.runs
