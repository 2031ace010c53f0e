"""The secrets with which a deployment admits its members. They never leave its folder."""

import secrets
from collections.abc import Collection
from typing import Literal

from arbor_cli.deployment import certificates
from arbor_cli.deployment.certificates import CLIENT, SERVER
from arbor_eventstore.broker import accounts
from arbor_eventstore.broker.credentials import PROFILER_NAME, Access, Credentials, Tls
from arbor_schemas.members import Role
from arbor_schemas.model import Model
from arbor_schemas.protocol.author import Identity

FILE = "authority.json"


class Authority(Model):
    version: Literal[1] = 1
    servers: tuple[str, ...]
    allow_old_server: bool
    root_secret: str
    ca: Tls
    signer: str  # the NATS operator's seed
    seeds: dict[str, str]  # and the accounts'

    @classmethod
    def new(cls, servers: tuple[str, ...], allow_old_server: bool) -> "Authority":
        return cls(
            servers=servers,
            allow_old_server=allow_old_server,
            root_secret=secrets.token_hex(32),
            ca=certificates.authority("Arbor deployment"),
            signer=accounts.new_seed("operator"),
            seeds={name: accounts.new_seed("account") for name in accounts.NAMES},
        )

    def account(self, name: str, revoked: Collection[str] = ()) -> str:
        return accounts.account(self.signer, self.seeds, name, revoked)

    def access(self, account: str, name: str) -> Access:
        seed, serves = accounts.new_seed("user"), account == "profiler"
        return Access(
            servers=self.servers,
            jwt=accounts.user(self.seeds, account, name, seed),
            seed=seed,
            tls=certificates.issue(self.ca, name, [CLIENT] + [SERVER] * serves, [PROFILER_NAME] * serves),
            allow_old_server=self.allow_old_server,
        )

    def credentials(self, role: Role, name: str) -> Credentials:
        access = self.access(role, name)
        assert access.seed
        return Credentials(
            **dict(access),
            identity=Identity.enroll(self.root_secret, name, role, secrets.token_hex(32)),
            peer_jwt=None if role == "reader" else accounts.user(self.seeds, accounts.PEERS, name, access.seed),
        )
