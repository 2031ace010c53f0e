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
    servers: tuple[str, ...]  # the brokers' URLs
    allow_old_server: bool
    root_secret: str  # signs the members' certificates in the log
    ca: Tls  # signs their TLS certificates
    signer: str  # the NATS operator's seed, which signs the accounts
    seeds: dict[str, str]  # each NATS account's seed, which signs its users

    @classmethod
    def new(cls, servers: tuple[str, ...], allow_old_server: bool) -> "Authority":
        return cls(
            servers=servers,
            allow_old_server=allow_old_server,
            root_secret=secrets.token_hex(32),
            ca=certificates.new_authority("Arbor deployment"),
            signer=accounts.new_seed("operator"),
            seeds={name: accounts.new_seed("account") for name in accounts.NAMES},
        )

    @property
    def brokers(self) -> dict[str, str]:
        """Each broker's URL by its name, which is both its folder's name and its NATS `server_name`."""
        return {f"broker-{number}": url for number, url in enumerate(self.servers, 1)}

    def account_jwt(self, account: str, revoked: Collection[str] = ()) -> str:
        return accounts.account_jwt(self.signer, self.seeds, account, revoked)

    def access(self, account: str, name: str) -> Access:
        """A new NATS user in this account, with a TLS certificate."""
        seed = accounts.new_seed("user")
        if account == "profiler":  # it also serves the workbench
            tls = certificates.issue(self.ca, name, [CLIENT, SERVER], [PROFILER_NAME])
        else:
            tls = certificates.issue(self.ca, name, [CLIENT])
        return Access(
            servers=self.servers,
            jwt=accounts.user_jwt(self.seeds, account, name, seed),
            seed=seed,
            tls=tls,
            allow_old_server=self.allow_old_server,
        )

    def credentials(self, role: Role, name: str) -> Credentials:
        """A new member: access to the brokers, and a key that signs its events."""
        access = self.access(role, name)
        assert access.seed
        return Credentials(
            **dict(access),
            identity=Identity.enroll(self.root_secret, name, role, secrets.token_hex(32)),
            peer_jwt=None if role == "reader" else accounts.user_jwt(self.seeds, accounts.PEERS, name, access.seed),
        )
