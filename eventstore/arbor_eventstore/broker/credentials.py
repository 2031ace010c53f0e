"""All that a member needs to join: where the log is, and who it is there."""

import base64
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import nkeys  # type: ignore[import-untyped]
from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.protocol.author import Identity

BROKER_NAME = "broker.arbor.internal"  # in every broker's certificate, so it holds at any address
PROFILER_NAME = "profiler.arbor.internal"  # and in every profiler's
_PIPE_CAPACITY = 16384  # bytes


class Tls(Model):
    """PEM texts."""

    ca: str
    certificate: str
    key: str = Field(repr=False)


class Access(Model):
    """What opens a connection. In an embedded home that is the URL alone, which holds the broker's token."""

    servers: tuple[str, ...] = Field(min_length=1)
    jwt: str | None = None  # a NATS user
    seed: str | None = Field(default=None, repr=False)  # and its key
    tls: Tls | None = None
    allow_old_server: bool = False


class Credentials(Access):
    version: Literal[1] = 1
    identity: Identity = Field(repr=False)
    peer_jwt: str | None = None  # the same user, in the account where members call each other; a reader has none

    @property
    def peer_access(self) -> Access | None:
        """An account apart, so that no reply subject can turn a member's answer into an append."""
        return self.model_copy(update={"jwt": self.peer_jwt}) if self.peer_jwt else None


def client_options(access: Access) -> dict[str, Any]:
    """The arguments of `nats.connect` that authenticate this user and verify the broker."""
    options: dict[str, Any] = {}
    if access.tls:
        options["tls"] = tls_context(access.tls)
        options["tls_hostname"] = BROKER_NAME
    if access.jwt and access.seed:
        key = nkeys.from_seed(access.seed.encode())
        options["user_jwt_cb"] = access.jwt.encode
        options["signature_cb"] = lambda nonce: base64.b64encode(key.sign(nonce.encode()))
    options["inbox_prefix"] = inbox_prefix(access)
    return options


def inbox_prefix(access: Access) -> str:
    return inbox(access.seed) if access.seed else "_INBOX"


def inbox(seed: str) -> str:
    """The only prefix under which a deployment's user may subscribe to replies."""
    return f"_INBOX.{nkeys.from_seed(seed.encode()).public_key.decode()}"


def tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=tls.ca)
    context.sslobject_class = _AbortOnClose
    with _as_path(tls.certificate) as certificate, _as_path(tls.key) as key:
        context.load_cert_chain(certificate, key)
    return context


class TlsAborted(ssl.SSLError):
    """Not a fault: it makes asyncio drop a connection that is being closed."""


class _AbortOnClose(ssl.SSLObject):
    """nats-py waits for a connection to close before it tries the next broker. With an unreachable one, an orderly
    close takes until TCP gives up on the unsent data.
    """

    def unwrap(self) -> None:
        raise TlsAborted("the connection was closed")


@contextmanager
def _as_path(text: str) -> Iterator[str]:
    """OpenSSL wants a path, and a key should touch no disk."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"):
        with os.fdopen(writing, "wb") as pipe:
            pipe.write(text.encode()[:_PIPE_CAPACITY])
        yield f"/dev/fd/{reading}"
