"""Arbor and its peers behind one call, on a simulated server or a table."""

import sys

from arbor_schemas.views.knowledge import experience
from benchmarks.search import peers
from tests.support.sim import Campaign

TUNERS = ("arbor", *peers.PEERS)
EARLIER_LAUNCHES = 80


def tune(tuner, server, noise, launches, seed, knowledge=()):
    """The settings that are handed back. Only Arbor can use knowledge."""
    if tuner == "arbor":
        return run_to_result(Campaign(server.world(noise), launches, seed, knowledge=knowledge))
    return peers.tune(tuner, server, noise, launches, seed)


def run_to_result(campaign):
    if campaign.run().state.result:
        return campaign.handed_back
    print("A campaign paused for a person, and counts as handing back the default.", file=sys.stderr)
    return {}


def learn(world, seed):
    """The knowledge that an earlier campaign leaves, which runs with another seed than this one."""
    earlier = experience(Campaign(world, EARLIER_LAUNCHES, seed + 10_000, name="earlier").run().state)
    return (earlier,) if earlier else ()
