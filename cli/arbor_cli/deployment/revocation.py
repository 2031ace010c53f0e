"""Puts revocations into effect: the brokers disconnect the members, and the log voids their later events."""

import asyncio
import json
from collections.abc import Collection, Sequence

from arbor_cli.deployment.authority import Authority
from arbor_eventstore.broker import accounts
from arbor_eventstore.broker.connection import Connection, LogUnavailable
from arbor_eventstore.log import MEMBERS, connect
from arbor_schemas.events import MemberRevoked
from arbor_schemas.members import Revocation, Role

_AUTHOR = "arbor revoke"  # no member can have this name
_CONNECT_TIMEOUT = 3  # seconds
_UPDATE_TIMEOUT = 10


async def update_brokers(keys: Authority, roles: Collection[Role], revoked_users: Sequence[str]) -> list[str]:
    """Sends each broker the accounts of these roles, with the users revoked. Returns the URLs that were not reached.

    Raises LogUnavailable if no broker was reached.
    """
    jwts = [keys.account_jwt(account, revoked_users) for account in [accounts.PEERS, *roles]]
    errors = await asyncio.gather(*(_update_broker(keys, broker, jwts) for broker in keys.brokers))
    if all(errors):
        raise LogUnavailable(f"{keys.servers[0]}: {errors[0]}")
    return [url for url, error in zip(keys.servers, errors, strict=True) if error]


async def _update_broker(keys: Authority, broker: str, jwts: Sequence[str]) -> str | None:
    """Returns the error, or None once this broker has stored every account."""
    access = keys.access(accounts.SYSTEM, _AUTHOR).model_copy(update={"servers": (keys.brokers[broker],)})
    try:
        async with Connection(access, connect_timeout=_CONNECT_TIMEOUT) as connection:
            for jwt in jwts:
                await asyncio.wait_for(_update_account(connection, broker, jwt), _UPDATE_TIMEOUT)
    except (LogUnavailable, TimeoutError) as error:
        return str(error) or "no answer"
    return None


async def _update_account(connection: Connection, broker: str, jwt: str) -> None:
    replies = await connection.client.subscribe(connection.client.new_inbox())
    await connection.client.publish("$SYS.REQ.CLAIMS.UPDATE", jwt.encode(), reply=replies.subject)
    async for message in replies.messages:
        reply = json.loads(message.data)
        if reply["server"]["name"] != broker:  # every broker in the cluster replies
            continue
        if error := reply.get("error"):
            raise LogUnavailable(error["description"])
        return
    raise LogUnavailable("the connection closed")


async def record_in_log(keys: Authority, revoked_keys: Sequence[str]) -> None:
    """Appends each revocation to the members' log and to every unfinished campaign, unless it is there already."""
    async with connect(keys.credentials("operator", _AUTHOR)) as log:
        for key in revoked_keys:
            revocation = Revocation.issue(keys.root_secret, key)
            event = MemberRevoked(root_key=log.author.identity.root_key, revocation=revocation)
            if key not in log.revoked:
                await log.append(MEMBERS, event)
            for campaign, state in log.states.items():
                if not state.result and key not in log.ledgers[campaign].revoked:
                    await log.append(campaign, event)
