"""Seeded properties of the fold, over real campaigns with hostile events mixed in."""

import copy
import random
from functools import cache

import pytest

from arbor_schemas import events as e
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import parse, replay
from tests.support.script import GAIN, motion
from tests.support.sim import ROLES, Campaign, author, everyday, simulate


@cache
def finished(seed):
    return simulate(launches=30, seed=seed)


def plausible(campaign, said, chance):
    """An event that comes as near as it can to being valid now."""
    state = campaign.state
    trial, latest = chance.randrange(max(1, len(state.trials))), len(state.comparisons) - 1
    standing = state.standing(state.comparisons[-1]) if state.comparisons else ()
    proposal, motions = len(state.proposals), len(state.motions)
    seat = chance.choice(["orchestrator", "critic", f"trial/{trial}"])
    crafted = [
        e.KeepProposed(proposal=proposal, comparison=max(0, latest), trials=standing, gain=GAIN),
        e.ProposalApproved(proposal=max(0, proposal - 1), trials=standing),
        e.ProposalRefused(proposal=max(0, proposal - 1), evidence=standing, reason="x", retest=chance.random() < 0.5),
        e.ResultProposed(proposal=proposal, node=0, stop_reason="time"),
        motion(campaign, trial, rollback=state.baseline),
        e.MotionAccepted(motion=max(0, motions - 1)),
        e.MotionDisputed(motion=max(0, motions - 1), reason="x"),
        e.MotionWithdrawn(motion=max(0, motions - 1), reason="x"),
        e.WorkClaimed(work=seat, replaces=state.claims[seat].position if seat in state.claims else None),
    ]
    if chance.random() < 0.6:
        return chance.choice(crafted)
    event = chance.choice(said)
    due = {"node": len(state.nodes), "trial": len(state.trials), "comparison": len(state.comparisons)}
    return event.model_copy(update={k: n - chance.randrange(2) for k, n in due.items() if n and hasattr(event, k)})


def at_a_quiet_moment(seed, chance):
    """Part of a real campaign, cut where no vote of either side awaits the other's."""
    whole = finished(seed % 4)
    campaign = copy.copy(whole)
    turning = [n for n, entry in enumerate(whole.entries) if entry.subject.endswith(("Proposed", "Opened"))]
    while True:
        campaign.entries = whole.entries[: chance.choice(turning[-8:] + turning[::4])]
        campaign.ledger = replay("sim", campaign.entries)
        if not campaign.state.open_proposal and not any(m.undecided for m in campaign.state.motions):
            return campaign


@pytest.mark.parametrize("role", ROLES)
def test_no_order_of_events_from_one_role_moves_the_baseline(role):
    counted = 0
    for seed in range(16):
        chance = random.Random(seed)
        campaign = at_a_quiet_moment(seed, chance)
        said = [parse(entry)[1] for entry in campaign.entries]
        seated = campaign.authors[role]
        voices = [seated, seated, Author(seated.identity, "twin"), author(role, "colleague")]
        before = campaign.state
        for _ in range(120):
            counted += campaign.say(chance.choice(voices), plausible(campaign, said, chance)) is None
            assert (campaign.state.keeps, campaign.state.epoch, campaign.state.result) == (
                before.keeps,
                before.epoch,
                None,
            )
    assert counted or role not in ("orchestrator", "critic")  # their events were not merely malformed


def test_the_same_events_do_move_it_when_both_voters_speak():
    moved = 0
    for seed in range(16):
        chance = random.Random(seed)
        campaign = at_a_quiet_moment(seed, chance)
        said, before = [parse(entry)[1] for entry in campaign.entries], campaign.state
        for _ in range(120):
            campaign.say(chance.choice(["orchestrator", "critic"]), plausible(campaign, said, chance))
        moved += campaign.state.epoch > before.epoch
    assert moved


@pytest.mark.parametrize("seed", range(8))
def test_live_state_equals_replayed_state(seed):
    chance, campaign = random.Random(seed), Campaign(everyday(), launches=24, seed=seed)
    intruder, snapshots = author(chance.choice(["orchestrator", "critic"]), "unseated"), []

    def meddle(state):
        earlier = chance.choice(campaign.entries)
        if chance.random() < 0.1:
            campaign.store((earlier.subject, earlier.data[: chance.choice([None, 20])], earlier.signature))
        if chance.random() < 0.1:
            campaign.say(intruder, e.MotionAccepted(motion=0))
        snapshots.append(campaign.ledger)
        return state.result

    campaign.run(until=meddle)
    assert campaign.ledger.voids
    for live in [*chance.sample(snapshots, 3), campaign.ledger]:
        assert replay("sim", campaign.entries[: live.position]) == live
