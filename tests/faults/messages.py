"""Sends the test's own broker messages that no service would send, with a real member's credentials."""

import asyncio
import json
from typing import NamedTuple

import nats

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.credentials import client_options
from arbor_eventstore.log import SIGNATURE
from arbor_schemas.members import sign
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.signing import subject
from tests.support.terminal import eventually


class Message(NamedTuple):
    subject: str
    data: bytes
    signature: str = ""


def signed_message(ledger, credentials, event, **envelope_fields):
    """The event as this member's next one, with `envelope_fields` put in before it is signed."""
    identity = credentials.identity
    envelope = json.loads(Author(identity, "test").write(ledger, event).data) | envelope_fields
    data = json.dumps(envelope).encode()
    where = subject(envelope["campaign"], identity.certificate.role, envelope["type"])
    return Message(where, data, sign(identity.secret, data))


def store(credentials, message):
    async def run():
        async with Connection(credentials) as connection:
            await connection.store(message.subject, message.data, {SIGNATURE: message.signature})

    asyncio.run(run())


def void_reason(campaign, credentials, message):
    """Stores the message in the campaign's log. Returns why it is void, or None if it counts."""
    start = campaign.snapshot().ledger.position
    store(credentials, message)

    def find_position():
        for position, entry in enumerate(campaign.snapshot().entries[start:], start + 1):
            if entry.data == message.data:
                return position
        return None

    position = eventually(find_position)
    return campaign.snapshot().ledger.voids.get(position)


def broker_refuses(credentials, message):
    """Publishes the message, and returns whether the broker answers that its subject is not permitted."""
    errors = []

    async def note(error):
        errors.append(str(error).lower())

    async def publish():
        client = await nats.connect(list(credentials.servers), error_cb=note, **client_options(credentials))
        headers = {SIGNATURE: message.signature} if message.signature else None
        await client.publish(message.subject, message.data, reply=client.new_inbox(), headers=headers)
        await client.flush()
        await client.flush()  # the first flush's ping can overtake the message
        await client.close()

    asyncio.run(publish())
    return any("permissions violation" in error and message.subject.lower() in error for error in errors)
