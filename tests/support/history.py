"""Simulated campaigns, stored in a real broker."""

import asyncio

from arbor_eventstore.reader import SIGNATURE
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger, parse
from tests.support.sim import ROLES, ROOT_SECRET, author

_BATCH = 500


def create_simulation_home(home):
    """Creates the embedded home with the simulation's root key, so that simulated campaigns count there."""
    home.path.mkdir(parents=True, exist_ok=True)
    (home.path / "root.key").write_text(ROOT_SECRET)
    return home.create()


def sign_as_campaign(name, entries, identities=None):
    """Yields the entries signed anew, as messages of the campaign `name`.

    Each cites the empty log, because the running hash depends on the times that the broker stamps.
    """
    identities = identities or {role: author(role).identity for role in ROLES}
    authors = {role: Author(identity, role) for role, identity in identities.items()}
    ledger = Ledger(name)
    for envelope, event in map(parse, entries):
        identity = identities[envelope.author]
        if envelope.type == "CampaignStarted":
            event = event.model_copy(update={"root_key": identity.root_key})
        yield authors[envelope.author].write(ledger, event)
        certificate = identity.certificate
        if certificate.name not in ledger.members:  # only a member's first event carries its certificate
            ledger = ledger.replace(members=ledger.members.set(certificate.name, certificate))


async def publish(connection, messages):
    """Publishes in order, and waits only for the last message of each batch."""
    messages = list(messages)
    for start in range(0, len(messages), _BATCH):
        *rest, last = messages[start : start + _BATCH]
        for subject, data, signature in rest:
            await connection.client.publish(subject, data, headers={SIGNATURE: signature})
        subject, data, signature = last
        await connection.ask(subject, data, 60, {SIGNATURE: signature})


def store(connector, messages):
    async def run():
        async with connector.connection() as connection:
            await publish(connection, messages)

    asyncio.run(run())
