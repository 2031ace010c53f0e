"""Simulated campaigns that go on after their end."""

from arbor_orchestrator.proof.comparisons import open_comparison
from arbor_schemas import events as e
from arbor_schemas.analysis import evidence
from tests.support import script
from tests.support.sim import Campaign
from tests.support.world import World

KNOBS = {f"--k{number}": ["off", "on"] for number in range(6)}


def steps():
    """Every knob gains a fifth, so a short campaign leaves some of them to a longer one."""
    return World(KNOBS, lambda settings: 1.2 ** list(settings.values()).count("on"), noise=0.005)


def reopen(campaign, launches=30, **amendments):
    """A day after its end."""
    campaign.now += 86_400
    campaign.must("operator", e.CampaignSteered(reopen=True, launches=launches, **amendments))
    campaign.must("orchestrator", e.WorkClaimed(work="orchestrator"))
    campaign.must("critic", e.WorkClaimed(work="critic"))
    return campaign


def false_keep(seed):
    """A campaign that was made to keep a change that does nothing, and has ended after its final comparison."""
    campaign = Campaign(World(KNOBS, noise=0.05), launches=18, seed=seed)
    campaign.run(until=lambda state: len(evidence.calibrations(state)) == 2)
    node = script.keep(campaign, {"--k0": "on"})
    campaign.must("orchestrator", open_comparison(campaign.state, "final", node, pairs=6, reason="launches"))
    return campaign.run()
