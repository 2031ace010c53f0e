"""A bare connection to the log, for a command that folds less than all of it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from arbor_cli.access import Access
from arbor_cli.errors import Failed
from arbor_eventstore import streams
from arbor_eventstore.link import Link, LogUnavailable
from arbor_schemas.signing import SUBJECT


@asynccontextmanager
async def link(way: Access) -> AsyncIterator[Link]:
    credentials = way.credentials(None)
    try:
        async with Link(credentials) as opened:
            if not way.fleet:  # a deployment's brokers do it themselves
                await opened.persist("create the log", lambda _: streams.declare(opened.wire))
            yield opened
    except LogUnavailable as error:
        where = ", ".join(credentials.servers) if way.fleet else way.home.path / "broker" / "nats.log"
        raise Failed(f"{where}: {error}") from None


async def guess(way: Access, prefix: str | None) -> str | None:
    """The campaign that an ID seems to mean, by the subjects of the starts. Only the fold can tell that it counts."""
    names: list[str] = []
    async with link(way) as opened:
        starts, after = f"{SUBJECT}.*.operator.CampaignStarted", 0
        while found := await opened.message(streams.LOG, seq=after + 1, next_by_subj=starts):
            after, name = found["seq"], found["subject"].split(".")[2]
            if name.startswith(prefix or "") and name not in names and re.fullmatch(r"[\w-]+", name):
                names.append(name)
    if prefix in names:
        return prefix
    return names[-1] if names and (prefix is None or len(names) == 1) else None
