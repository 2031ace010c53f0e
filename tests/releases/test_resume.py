"""The campaign that format 1 stored, cut off part of the way, and carried on by today's deciders in simulation."""

import json
import tarfile

import pytest

from arbor_eventstore.export.audit import audit
from arbor_eventstore.export.reading import Export, read
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.protocol.fold import replay
from arbor_schemas.protocol.rules.work import SEATS
from tests.releases.test_format_1 import EXPORT, STORED
from tests.support.sim import ROLES, Campaign, author
from tests.support.world import World, accuracy_loss, crash

OLD = read(EXPORT)
FINISHED = OLD.ledger().state
CUTS = {  # the type of the last event that was stored, and some of its fields
    "in the first launch": ("WorkClaimed", {"work": "trial/0"}),
    "in a third calibration launch": ("WorkClaimed", {"work": "trial/2"}),
    "before a launch that only profiles": ("TrialOrdered", {"purpose": "profile"}),
    "before a node is built": ("NodeOpened", {"node": 4}),
    "before a motion is answered": ("MotionRaised", {"motion": 1}),
    "at the end of the search": ("TrialReviewed", {"trial": 9}),
    "between a confirmation's pairs": ("TrialReviewed", {"trial": 11}),
    "within a confirmation's pair": ("WorkClaimed", {"work": "trial/13"}),
    "before the vote on a keep": ("KeepProposed", {}),
    "after a keep": ("ProposalApproved", {"proposal": 0}),
    "before the final comparison's first launch": ("ComparisonOpened", {"purpose": "final"}),
    "within a pair of the final comparison": ("TrialReviewed", {"trial": 17}),
    "before the vote on the result": ("ResultProposed", {}),
}


def position(kind, fields):
    envelopes = (json.loads(entry.data) for entry in OLD.entries)
    return next(
        n for n, said in enumerate(envelopes, 1) if said["type"] == kind and fields.items() <= said["body"].items()
    )


def root_secret():
    with tarfile.open(STORED / "home.tar.gz") as home:
        return home.extractfile("root.key").read().decode().strip()


def stored_speed(settings):
    """In the simulation's unit, of 100 tokens a second."""
    trial = evidence.launches_of(FINISHED, settings)[-1]
    return metrics.score(trial.measurement, FINISHED.spec.goal) / 100


def stored_server():
    """It reads as the stored launches do."""
    original, patched = stored_speed({}), stored_speed({"patch:1": True})
    batching = stored_speed({"patch:1": True, "--batch": "8"}) / patched

    def speed(settings):
        return (patched if settings.get("patch:1") else original) * (batching if settings["--batch"] == "8" else 1)

    def fault(settings, trial):
        if settings["--mode"] == "crash-start":
            return crash("RuntimeError: out of memory while loading the weights")
        return accuracy_loss() if settings["--precision"] == "low" else None

    return World({}, speed, fault, noise=0.01, launch_seconds=1)


class Resumed(Campaign):
    """New members take over a day later, as after an upgrade."""

    def __init__(self, entries):
        self.world, self.knowledge = stored_server(), ()
        self.entries, self.ledger = entries, replay(OLD.campaign, entries)
        self.now = entries[-1].time + 86_400
        secret = root_secret()
        self.authors = {role: author(role, root=secret) for role in ROLES}
        self.must("operator", e.CampaignResumed())
        for seat in SEATS:
            self.must(seat, e.WorkClaimed(work=seat))
        for process in self.state.profilers:
            offer = self.state.profilers[process].offer
            self.must("orchestrator", e.ProfilerLeft(process=process))
            self.must("profiler", offer)

    def say(self, who, event):
        if isinstance(event, e.WorkClaimed):
            held = self.state.claims.get(event.work)
            devices = tuple(self.state.offered) if event.work.startswith("trial/") else ()
            event = e.WorkClaimed(work=event.work, replaces=held and held.position, devices=devices)
        return super().say(who, event)


@pytest.mark.parametrize("cut", CUTS)
def test_a_campaign_that_was_cut_off_is_resumed_to_a_proved_gain(cut):
    campaign = Resumed(OLD.entries[: position(*CUTS[cut])])
    before = campaign.state
    state = campaign.run().state
    assert not campaign.ledger.voids and state.launches <= state.spec.budget.launches
    assert state.keeps[: len(before.keeps)] == before.keeps
    assert all(comparison.method == 2 for comparison in state.comparisons[len(before.comparisons) :])

    patches = {task.key: True for task in before.tasks if task.id == 1}
    assert campaign.handed_back == {"--batch": "8"} | patches
    speed = campaign.world.speed
    truth = speed(state.effective(campaign.handed_back)) / speed(state.effective({}))
    assert state.result.gain.low > 1 and state.result.gain.ratio == pytest.approx(truth, rel=0.15)

    checked = audit(Export(OLD.header, campaign.entries, lines=list(range(1, len(campaign.entries) + 1))))
    assert checked.flaw is None and checked.decisions[-1].node == state.result.node
