"""A campaign of 500 nodes and one of 5,000: the time of a decision, and a real Orchestrator's memory and restart."""

import asyncio
import time
from contextlib import AsyncExitStack
from statistics import median

from arbor_cli.deployment import fleet
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.log import SIGNATURE
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger, parse
from benchmarks.scale.long_log import grown
from benchmarks.scale.services import Services
from tests.support.deployment import Deployment
from tests.support.sim import ROLES

_DECISIONS = 5


def length(root):
    yield "nodes", "events", "choice, s", "review, s", "MiB", "first start, s", "restart, s"
    for nodes in 500, 5000:
        (folder := root / str(nodes)).mkdir()
        campaign = grown(nodes)
        with Deployment(folder) as deployment, Services(deployment) as services:
            asyncio.run(_publish(deployment, campaign))
            service = asyncio.run(_restarts(deployment, services))
        yield nodes, len(campaign.entries), *_decisions(campaign), *service


def _decisions(campaign):
    choices, reviews = [], []
    while len(choices) < _DECISIONS:
        for times, step in (reviews, campaign.critic), (choices, campaign.orchestrator):
            start, nodes = time.perf_counter(), len(campaign.state.nodes)
            if step() and (times is reviews or len(campaign.state.nodes) > nodes):
                times.append(time.perf_counter() - start)
        campaign.specialist() or campaign.profiler()
    return f"{median(choices):.2f}", f"{median(reviews):.3f}"


async def _publish(deployment, campaign):
    """Signed again by real members. They cite the empty log, since the broker stamps its own times."""
    members = {role: fleet.load(deployment.enroll(role, role)) for role in ROLES}
    authors, known = {role: Author(member.identity, role) for role, member in members.items()}, Ledger("long")
    async with AsyncExitStack() as stack:
        links = {role: await stack.enter_async_context(Connection(member)) for role, member in members.items()}
        for envelope, event in map(parse, campaign.entries):
            identity = members[role := envelope.author].identity
            event = event.model_copy(update={"root_key": identity.root_key}) if role == "operator" else event
            subject, data, signature = authors[role].write(known, event)
            await links[role].store(subject, data, {SIGNATURE: signature})
            known = known.replace(members=known.members.set(role, identity.certificate))


async def _restarts(deployment, services):
    """From the command to its first event, which takes the seat from the process that was killed."""
    env, seconds = services.environment("orchestrator"), []
    async with deployment.log("reader") as log:
        for _ in range(2):
            start, seat = time.perf_counter(), log.states["long"].claims["orchestrator"]
            process = await asyncio.to_thread(services.start, "orchestrator", env)
            await log.until(lambda seat=seat: log.states["long"].claims["orchestrator"] != seat)
            seconds.append(f"{time.perf_counter() - start:.1f}")
            await asyncio.sleep(5)  # it chooses a node
            memory = process.memory_info().rss >> 20
            process.kill()
    return memory, *seconds
