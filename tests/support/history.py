"""Simulated campaigns, stored in a real broker."""

import asyncio

from arbor_eventstore.reader import SIGNATURE
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger, parse
from tests.support.sim import ROLES, ROOT_SECRET, author


def adopt(home):
    """Makes an embedded home with the simulation's root key."""
    home.path.mkdir(parents=True, exist_ok=True)
    (home.path / "root.key").write_text(ROOT_SECRET)
    return home.create()


def signed(name, entries, identities=None):
    """The messages of this campaign under another name. They cite the empty log: a broker stamps its own times."""
    identities = identities or {role: author(role).identity for role in ROLES}
    authors, known = {role: Author(identity, role) for role, identity in identities.items()}, Ledger(name)
    for envelope, event in map(parse, entries):
        identity = identities[envelope.author]
        starts = envelope.type == "CampaignStarted"
        event = event.model_copy(update={"root_key": identity.root_key}) if starts else event
        yield authors[envelope.author].write(known, event)
        if identity.certificate.name not in known.members:
            known = known.replace(members=known.members.set(identity.certificate.name, identity.certificate))


async def publish(connection, messages):
    """In order, and without waiting for each."""
    messages = list(messages)
    for start in range(0, len(messages), 500):
        *rest, last = messages[start : start + 500]
        for subject, data, signature in rest:
            await connection.client.publish(subject, data, headers={SIGNATURE: signature})
        await connection.ask(last[0], last[1], 60, {SIGNATURE: last[2]})


def store(connector, messages):
    async def run():
        async with connector.connection() as connection:
            await publish(connection, messages)

    asyncio.run(run())
