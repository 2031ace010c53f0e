"""All that a member needs to join: where the log is, and who it is there."""

from arbor_schemas.author import Identity
from arbor_schemas.model import Model


class Credentials(Model):
    servers: tuple[str, ...]  # NATS URLs, with the broker's token
    identity: Identity
