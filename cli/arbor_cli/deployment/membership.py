"""`arbor enroll` and `arbor revoke`."""

import asyncio
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from arbor_cli.deployment import authority, files
from arbor_cli.deployment.authority import Authority
from arbor_cli.home import write_private
from arbor_eventstore import locks
from arbor_eventstore.broker import accounts
from arbor_eventstore.broker.connection import Connection, LogUnavailable
from arbor_eventstore.log import MEMBERS, connect
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.events import MemberRevoked
from arbor_schemas.members import Revocation, Role
from arbor_schemas.model import Model

_ROLL = "members.json"
_REMEDY = "give --deployment the folder that arbor init created"
_REVOKER = "arbor revoke"  # no member can have this name


class Member(Model):
    name: str
    role: Role
    key: str  # that signs its events
    user: str  # its NATS key
    revoked: bool = False


class Roll(Model):
    version: Literal[1] = 1
    members: tuple[Member, ...] = ()


def enroll(folder: Path, role: Role, name: str, output: Path) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}", name):
        raise BadInput(f"{name!r} cannot be a name; use up to 64 letters, digits and . _ @ -")
    with _opened(folder) as (keys, members):
        if any(member.name == name and not member.revoked for member in members):
            raise BadInput(f"{name} is already enrolled; choose another name, or first run: arbor revoke {name}")
        credentials = keys.credentials(role, name)
        key, user = credentials.identity.certificate.key, accounts.public(credentials.seed or "")
        files.create(output, credentials)
        try:
            _save(folder, [*members, Member(name=name, role=role, key=key, user=user)])
        except BaseException:
            output.unlink()  # credentials that are not on the roll could never be revoked
            raise


def revoke(folder: Path, name: str) -> list[str]:
    """Can be repeated. Returns the brokers that were not reached, which learn of it from the others."""
    with _opened(folder) as (keys, members):
        if not any(member.name == name for member in members):
            enrolled = ", ".join(member.name for member in members if not member.revoked) or "none"
            raise BadInput(f"no member is named {name}; the members are: {enrolled}")
        members = [member.model_copy(update={"revoked": member.revoked or member.name == name}) for member in members]
        _save(folder, members)
        try:
            return asyncio.run(_announce(keys, [member for member in members if member.revoked]))
        except LogUnavailable as error:
            raise Failed(f"{error}\nThe revocation is not complete; run arbor revoke {name} again") from None


async def _announce(keys: Authority, revoked: list[Member]) -> list[str]:
    failures = await asyncio.gather(*(_cut_off(keys, server, revoked) for server in keys.servers))
    if all(failures):
        raise LogUnavailable(f"{keys.servers[0]}: {failures[0]}")
    await _record(keys, revoked)
    return [server for server, failure in zip(keys.servers, failures, strict=True) if failure]


async def _cut_off(keys: Authority, server: str, revoked: list[Member]) -> str | None:
    """Have this very broker store the accounts that shut them out. Returns why it did not."""
    access = keys.access(accounts.SYSTEM, _REVOKER).model_copy(update={"servers": (server,)})
    users = [member.user for member in revoked]
    try:
        async with Connection(access, connect_timeout=3) as connection:
            for account in {accounts.PEERS, *(member.role for member in revoked)}:
                await asyncio.wait_for(_update(connection, keys.account(account, users)), 10)
    except (LogUnavailable, TimeoutError) as error:
        return str(error) or "no answer"
    return None


async def _update(connection: Connection, jwt: str) -> None:
    answers = await connection.client.subscribe(connection.client.new_inbox())
    await connection.client.publish("$SYS.REQ.CLAIMS.UPDATE", jwt.encode(), reply=answers.subject)
    async for message in answers.messages:  # every broker in the cluster answers
        if (answer := json.loads(message.data))["server"]["id"] == connection.client._server_info["server_id"]:
            if error := answer.get("error"):
                raise LogUnavailable(error["description"])
            return
    raise LogUnavailable("the connection closed")


async def _record(keys: Authority, revoked: list[Member]) -> None:
    async with connect(keys.credentials("operator", _REVOKER)) as log:
        for member in revoked:
            revocation = Revocation.issue(keys.root_secret, member.key)
            event = MemberRevoked(root_key=log.author.identity.root_key, revocation=revocation)
            if member.key not in log.revoked:
                await log.append(MEMBERS, event)
            for campaign, state in log.states.items():
                if not state.result and member.key not in log.ledgers[campaign].revoked:
                    await log.append(campaign, event)


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[Authority, list[Member]]]:
    keys = files.read(folder / authority.FILE, Authority, _REMEDY)
    with locks.acquire(folder / authority.FILE):
        roll = files.read(folder / _ROLL, Roll, "restore it from a backup") if (folder / _ROLL).exists() else Roll()
        yield keys, list(roll.members)


def _save(folder: Path, members: list[Member]) -> None:
    write_private(folder / _ROLL, Roll(members=tuple(members)).model_dump_json(indent=2))
