"""`arbor enroll` and `arbor revoke`, and the deployment's list of members."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from arbor_cli.deployment import authority, files, revocation
from arbor_cli.deployment.authority import Authority
from arbor_eventstore import locks
from arbor_eventstore.broker import accounts
from arbor_eventstore.broker.connection import LogUnavailable
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.members import Role
from arbor_schemas.model import Model

_MEMBERS_FILE = "members.json"


class Member(Model):
    name: str
    role: Role
    key: str  # the public key that signs its events
    user: str  # its public key at the brokers
    revoked: bool = False


class MemberList(Model):
    version: Literal[1] = 1
    members: tuple[Member, ...] = ()


def enroll(folder: Path, role: Role, name: str, output: Path) -> None:
    """Writes the new member's credentials to `output`."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}", name):
        raise BadInput(f"{name!r} cannot be a name; use up to 64 letters, digits and . _ @ -")
    with _lock_deployment(folder) as keys:
        members = _load_members(folder)
        if any(member.name == name and not member.revoked for member in members):
            raise BadInput(f"{name} is already enrolled; choose another name, or first run: arbor revoke {name}")
        credentials = keys.credentials(role, name)
        assert credentials.seed
        user = accounts.public_nkey(credentials.seed)
        members.append(Member(name=name, role=role, key=credentials.identity.certificate.key, user=user))
        files.create(output, credentials)
        try:
            _save_members(folder, members)
        except BaseException:
            output.unlink()  # a member that is not in the list could never be revoked
            raise


def revoke(folder: Path, name: str) -> list[str]:
    """Safe to repeat. Returns the URLs of the brokers that were not reached; they learn of it from the cluster."""
    with _lock_deployment(folder) as keys:
        members = _load_members(folder)
        if not any(member.name == name for member in members):
            enrolled = ", ".join(member.name for member in members if not member.revoked) or "none"
            raise BadInput(f"no member is named {name}; the members are: {enrolled}")
        for index, member in enumerate(members):
            if member.name == name:
                members[index] = member.model_copy(update={"revoked": True})
        _save_members(folder, members)
        try:
            return asyncio.run(_publish_revocations(keys, [member for member in members if member.revoked]))
        except LogUnavailable as error:
            raise Failed(f"{error}\nThe revocation is not complete; run arbor revoke {name} again") from None


async def _publish_revocations(keys: Authority, revoked: list[Member]) -> list[str]:
    roles = {member.role for member in revoked}
    unreached = await revocation.update_brokers(keys, roles, [member.user for member in revoked])
    await revocation.record_in_log(keys, [member.key for member in revoked])
    return unreached


@contextmanager
def _lock_deployment(folder: Path) -> Iterator[Authority]:
    """One command at a time changes the list of members."""
    keys = files.read(folder / authority.FILE, Authority, "give --deployment the folder that arbor init created")
    with locks.acquire(folder / authority.FILE):
        yield keys


def _load_members(folder: Path) -> list[Member]:
    file = folder / _MEMBERS_FILE
    if not file.exists():
        return []
    return list(files.read(file, MemberList, "restore it from a backup").members)


def _save_members(folder: Path, members: list[Member]) -> None:
    files.write(folder / _MEMBERS_FILE, MemberList(members=tuple(members)))
