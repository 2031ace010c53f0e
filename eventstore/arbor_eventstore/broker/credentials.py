"""All that a member needs to join: where the log is, and who it is there."""

from typing import Literal

from pydantic import Field

from arbor_schemas.model import Model
from arbor_schemas.protocol.author import Identity

BROKER_NAME = "broker.arbor.internal"  # in every broker's certificate, so it holds at any address
PROFILER_NAME = "profiler.arbor.internal"  # and in every profiler's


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
