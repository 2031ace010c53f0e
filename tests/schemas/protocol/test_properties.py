"""Seeded properties of the fold, over real campaigns with hostile events mixed in."""

import copy
import random
from functools import cache

import pytest

from arbor_schemas import events as e
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import parse, replay
from tests.support.script import GAIN, motion
from tests.support.sim import ROLES, Campaign, author, simulate, typical_world


@cache
def finished(seed):
    return simulate(launches=30, seed=seed)


def plausible(campaign, history, rng):
    """An event that comes as near as it can to being valid now."""
    state = campaign.state
    trial = rng.randrange(max(1, len(state.trials)))
    latest = len(state.comparisons) - 1
    standing = state.evidence_trials(state.comparisons[-1]) if state.comparisons else ()
    proposal = len(state.proposals)
    motions = len(state.motions)
    seat = rng.choice(["orchestrator", "critic", f"trial/{trial}"])
    crafted = [
        e.KeepProposed(proposal=proposal, comparison=max(0, latest), trials=standing, gain=GAIN),
        e.ProposalApproved(proposal=max(0, proposal - 1), trials=standing),
        e.ProposalRefused(proposal=max(0, proposal - 1), evidence=standing, reason="x", retest=rng.random() < 0.5),
        e.ResultProposed(proposal=proposal, node=0, stop_reason="time"),
        motion(campaign, trial, rollback=state.baseline),
        e.MotionAccepted(motion=max(0, motions - 1)),
        e.MotionDisputed(motion=max(0, motions - 1), reason="x"),
        e.MotionWithdrawn(motion=max(0, motions - 1), reason="x"),
        e.WorkClaimed(work=seat, replaces=state.claims[seat].position if seat in state.claims else None),
    ]
    if rng.random() < 0.6:
        return rng.choice(crafted)
    event = rng.choice(history)
    due = {"node": len(state.nodes), "trial": len(state.trials), "comparison": len(state.comparisons)}
    return event.model_copy(update={k: n - rng.randrange(2) for k, n in due.items() if n and hasattr(event, k)})


def at_a_quiet_moment(seed, rng):
    """Part of a real campaign, cut where no vote of either side awaits the other's."""
    whole = finished(seed % 4)
    campaign = copy.copy(whole)
    cuts = [n for n, entry in enumerate(whole.entries) if entry.subject.endswith(("Proposed", "Opened"))]
    while True:
        campaign.entries = whole.entries[: rng.choice(cuts[-8:] + cuts[::4])]
        campaign.ledger = replay("sim", campaign.entries)
        if not campaign.state.open_proposal and not any(m.undecided for m in campaign.state.motions):
            return campaign


@pytest.mark.parametrize("role", ROLES)
def test_no_order_of_events_from_one_role_moves_the_baseline(role):
    accepted = 0
    for seed in range(16):
        rng = random.Random(seed)
        campaign = at_a_quiet_moment(seed, rng)
        history = [parse(entry)[1] for entry in campaign.entries]
        seated = campaign.authors[role]
        authors = [seated, seated, Author(seated.identity, "twin"), author(role, "colleague")]
        before = campaign.state
        for _ in range(120):
            accepted += campaign.say(rng.choice(authors), plausible(campaign, history, rng)) is None
            assert (campaign.state.keeps, campaign.state.epoch) == (before.keeps, before.epoch)
            assert campaign.state.result is None
    if role in ("orchestrator", "critic"):
        assert accepted  # their events were not merely malformed


def test_the_same_events_do_move_it_when_both_voters_write():
    moved = 0
    for seed in range(16):
        rng = random.Random(seed)
        campaign = at_a_quiet_moment(seed, rng)
        history = [parse(entry)[1] for entry in campaign.entries]
        before = campaign.state
        for _ in range(120):
            campaign.say(rng.choice(["orchestrator", "critic"]), plausible(campaign, history, rng))
        moved += campaign.state.epoch > before.epoch
    assert moved


@pytest.mark.parametrize("seed", range(8))
def test_live_state_equals_replayed_state(seed):
    rng = random.Random(seed)
    campaign = Campaign(typical_world(), launches=24, seed=seed)
    intruder = author(rng.choice(["orchestrator", "critic"]), "unseated")
    snapshots = []

    def meddle(state):
        earlier = rng.choice(campaign.entries)
        if rng.random() < 0.1:
            campaign.store((earlier.subject, earlier.data[: rng.choice([None, 20])], earlier.signature))
        if rng.random() < 0.1:
            campaign.say(intruder, e.MotionAccepted(motion=0))
        snapshots.append(campaign.ledger)
        return state.result

    campaign.run(until=meddle)
    assert campaign.ledger.voids
    for live in [*rng.sample(snapshots, 3), campaign.ledger]:
        assert replay("sim", campaign.entries[: live.position]) == live
