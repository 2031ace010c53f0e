"""A member's connection to the log: it follows campaigns through the fold, and appends signed events."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nats.aio.client import Client

from arbor_eventstore import snapshots
from arbor_eventstore.artifacts import Artifacts
from arbor_eventstore.broker import streams
from arbor_eventstore.broker.connection import Connection, LogUnavailable, end, payload
from arbor_eventstore.broker.credentials import Credentials
from arbor_eventstore.clock import Clock
from arbor_eventstore.feed import SIGNATURE, Feed
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_schemas.events import Event
from arbor_schemas.protocol.author import Author
from arbor_schemas.protocol.fold import Ledger
from arbor_schemas.protocol.signing import SUBJECT, Entry
from arbor_schemas.state import State

__all__ = ["MEMBERS", "SIGNATURE", "Log", "LogUnavailable", "connect"]

_SNAPSHOT_EVERY = 2000  # entries: half a second of replay

OnEntry = Callable[[Entry], None]


@dataclass
class _Sent:
    signature: str
    time: float  # monotonic
    folded: bool = False
    verdict: str | None = None


class Log:
    def __init__(
        self, author: Author, connection: Connection, client: Client, kept: Ledgers, on_entry: OnEntry | None
    ) -> None:
        self.author = author
        self.client = client  # for calls between members; in a deployment it has no way to the streams
        self.ledgers = kept.all
        self.artifacts = Artifacts(connection)
        self._connection, self._kept, self._on_entry = connection, kept, on_entry
        self._clock = Clock()
        self._failure: BaseException | None = None  # that ended the following
        self._moved = asyncio.Event()
        self._appending = asyncio.Lock()
        self._sent: _Sent | None = None
        self._only: str | None = None  # the one campaign that is followed

    @property
    def states(self) -> dict[str, State]:
        """The campaigns of this deployment. One under another root key, or a revoked operator's, has no say here."""
        return self._kept.states.copy()

    @property
    def revoked(self) -> tuple[str, ...]:
        """The keys that the root key has revoked. A follower of one campaign knows those from before it connected."""
        return tuple(self._kept.revoked)

    @property
    def connected(self) -> bool:
        return self._connection.client.is_connected and self.client.is_connected and not self._failure

    def now(self) -> float:
        """By the broker's clock, which stamps the entries."""
        return self._clock.now()

    async def append(self, campaign: str, event: Event) -> str | None:
        """Store an event and wait until it is folded. Returns why it is void, if it is."""
        if self._only not in (None, campaign):
            raise ValueError(f"a follower of {self._only} would never see its event in {campaign}")
        async with self._appending:  # serials must reach the log in order
            subject, data, signature = self.author.write(self.ledgers.get(campaign) or Ledger(campaign), event)
            sent = self._sent = _Sent(signature, time.monotonic())
            while not sent.folded:  # a broker whose disk failed may have given the sequence to another entry
                # Ids are shared by the whole stream: one that nobody can guess cannot be used to swallow this event.
                headers = {SIGNATURE: signature, "Nats-Msg-Id": secrets.token_hex(16)}
                await self._reach(await self._connection.store(subject, data, headers))
            return sent.verdict

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until the condition holds, testing it whenever the log has moved. False if the time ran out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    if self._failure:
                        raise self._failure
                    await self._moved.wait()
                    self._moved.clear()
        return bool(condition())

    async def _reach(self, sequence: int) -> None:
        """A command's patience runs only while nothing arrives."""
        while (before := self._kept.sequence) < sequence:
            await self._expect(lambda: self._kept.sequence > before)

    async def _expect(self, condition: Callable[[], object]) -> None:
        async def attempt(wait: float) -> None:
            if not await self.until(condition, wait):
                raise TimeoutError("no entry arrives")

        await self._connection.persist("deliver the log", attempt)

    def _receive(self, sequence: int, entry: Entry) -> None:
        verdict = self._kept.add(sequence, entry)
        if (sent := self._sent) and entry.signature == sent.signature and not sent.folded:  # later copies are void
            sent.folded, sent.verdict = True, verdict
            self._clock.witness(entry.time, sent.time)
        if self._on_entry:
            self._on_entry(entry)
        self._moved.set()

    @asynccontextmanager
    async def _following(self, campaign: str | None, cache: Path | None) -> AsyncIterator[None]:
        if cache:
            await self._restore(cache)
        saved = self._kept.sequence
        if campaign:
            self._only = campaign
            await self._read_revocations()
        feed = Feed(self._connection, self._clock, f"{SUBJECT}.{campaign or '*'}.>", self._receive)
        feed.sequence = saved
        tasks = [asyncio.create_task(self._follow(feed))]
        try:
            await self._reach(await feed.last())
            await self._expect(lambda: self.now() > 0)
            tasks += [asyncio.create_task(self._save(cache, saved))] if cache else []
            yield
        finally:
            for task in tasks:
                await end(task)

    async def _restore(self, cache: Path) -> None:
        if snapshot := snapshots.load(cache):
            stored = await self._connection.message(streams.LOG, seq=snapshot.sequence)
            if stored and payload(stored) == snapshot.last:
                self._kept.restore(snapshot)

    async def _save(self, cache: Path, saved: int) -> None:
        with suppress(LogUnavailable):  # whoever uses the log hears of that
            while await self.until(lambda: self._kept.sequence >= saved + _SNAPSHOT_EVERY):  # noqa: B023
                saved = self._kept.sequence
                await asyncio.to_thread(snapshots.save, cache, self._kept.snapshot())

    async def _follow(self, feed: Feed) -> None:
        try:
            await feed.run(self._moved.set)
        except Exception as error:
            self._failure = error
            self._moved.set()

    async def _read_revocations(self) -> None:
        subjects, after = f"{SUBJECT}.{MEMBERS}.operator.MemberRevoked", 0
        while found := await self._connection.message(streams.LOG, seq=after + 1, next_by_subj=subjects):
            self._kept.note_revocation(after := found["seq"], Entry(subjects, payload(found), "", 0))


@asynccontextmanager
async def connect(
    credentials: Credentials,
    campaign: str | None = None,
    on_entry: OnEntry | None = None,
    cache: Path | None = None,
    patient: bool | None = None,
) -> AsyncIterator[Log]:
    """Follow one campaign, or all. The log is yielded once everything stored so far has been folded.

    A `cache` is for a service that runs for days: it drops campaigns that have ended, and restarts from that file.
    A `patient` member waits for the broker for ever; by default the services are.
    """
    identity = credentials.identity
    patient = identity.certificate.role not in ("operator", "reader") if patient is None else patient
    async with AsyncExitStack() as stack:
        connection = peers = await stack.enter_async_context(Connection(credentials, patient))
        if credentials.peer_jwt:  # apart, so that no reply subject can turn a member's answer into an append
            access = credentials.model_copy(update={"jwt": credentials.peer_jwt})
            peers = await stack.enter_async_context(Connection(access, patient))
        await connection.create_streams()
        log = Log(
            Author(identity, secrets.token_hex(8)),
            connection,
            peers.client,
            Ledgers(identity.root_key, bool(cache)),
            on_entry,
        )
        async with log._following(campaign, cache):
            yield log
