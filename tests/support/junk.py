"""Entries that a broker stores although no member would write them."""

import asyncio
import json
from urllib.parse import urlsplit

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.credentials import client_options
from arbor_eventstore.log import SIGNATURE

PAYLOADS = [  # with their headers
    (b"", None),
    (b"\xff\x00\xfe", None),
    (b"{", {"content-type": "application/json"}),
    (b"[" * 5000, {SIGNATURE: "zz"}),
    (b"x" * 300_000, {SIGNATURE: "\N{SNOWMAN}"}),
    (b"", {"Status": "100"}),
    (b"", {"Status": "503"}),
    (b"x" * 699_000, None),
]
MALFORMED = [  # the last word of the subject, and the raw headers: no client library would send these
    (b"\xff\xfe", b""),
    (b"form\x0cfeed", b""),
    (b"a@b", b""),
    (b"a@", b""),
    (b"x" * 3500, b""),
    (b"Junk", b"N"),
    (b"Junk", b"NATS/1.0 \xff\xfe\xfd\r\n\r\n"),
    (b"Junk", b"NATS/1.0 100 Idle Heartbeat\r\nNats-Last-Consumer: 99999\r\n\r\n"),
    (b"Junk", b"NATS/1.0 409 Consumer Deleted\r\n\r\n"),
]


async def store_junk(access, campaign):
    """As a Critic, if `access` is a deployment's. Returns how many entries the broker is sure to have stored."""
    prefix = f"arbor.log.{campaign}.critic."
    await publish_raw(access, [(prefix.encode() + word, headers) for word, headers in MALFORMED])
    async with Connection(access) as connection:
        for data, headers in PAYLOADS:
            await connection.store(prefix + "Junk", data, headers)
    return len(MALFORMED) + len(PAYLOADS) - 1


async def publish_raw(access, messages):
    """Publishes (subject, headers) pairs over a bare socket."""
    server = access.servers[0]
    url = urlsplit(server if "://" in server else f"nats://{server}")
    options = client_options(access)
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    info = json.loads((await reader.readline()).removeprefix(b"INFO "))
    login = {"verbose": False, "headers": True, "auth_token": url.username}
    if access.tls:
        await writer.start_tls(options["tls"], server_hostname=options["tls_hostname"])
        login |= {"jwt": access.jwt, "sig": options["signature_cb"](info["nonce"]).decode()}
    writer.write(b"CONNECT %b\r\n" % json.dumps(login).encode())
    for subject, headers in messages:
        writer.write(b"HPUB %b %d %d\r\n%b\r\n" % (subject, len(headers), len(headers), headers))
    writer.write(b"PING\r\n")
    await reader.readuntil(b"PONG\r\n")
    writer.close()
