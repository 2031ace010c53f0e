"""A member's view of the log: it follows campaigns through the fold, and appends signed events."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nats.aio.client import Client
from nats.aio.msg import Msg

from arbor_eventstore import snapshots
from arbor_eventstore.artifacts import Artifacts
from arbor_eventstore.broker import streams
from arbor_eventstore.broker.connection import BeforeSearch, Connection, LogUnavailable, cancel, payload
from arbor_eventstore.broker.credentials import Credentials
from arbor_eventstore.changes import read_revocations
from arbor_eventstore.clock import Clock
from arbor_eventstore.follower import Follower
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_eventstore.reader import SIGNATURE, Reader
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
    void_reason: str | None = None


class Log:
    """Follows one `campaign`, or all.

    A `cache` is for a service that runs for days: it restarts from that file, and drops a campaign that has ended
    until it is reopened.
    """

    def __init__(
        self,
        credentials: Credentials,
        connection: Connection,
        peers: Connection,
        campaign: str | None = None,
        on_entry: OnEntry | None = None,
        cache: Path | None = None,
    ) -> None:
        self.credentials = credentials
        self.author = Author(credentials.identity, secrets.token_hex(8))
        self.artifacts = Artifacts(connection)
        self._clock = Clock()
        self.follower = Follower(connection, self._clock)
        self._folded = Ledgers(credentials.identity.root_key, forgetful=cache is not None)
        self.ledgers = self._folded.all
        self.connection = connection
        self._peers = peers
        self._campaign = campaign
        self._on_entry = on_entry
        self._cache = cache
        self._failure: BaseException | None = None  # that ended the following
        self._changed = asyncio.Event()
        self._appending = asyncio.Lock()
        self._sent: _Sent | None = None

    @property
    def client(self) -> Client:
        """For calls between members. In a deployment it cannot reach the streams."""
        return self._peers.client

    @property
    def states(self) -> dict[str, State]:
        """The campaigns of this deployment. One under another root key, or a revoked operator's, is left out."""
        return self._folded.states.copy()

    @property
    def revoked(self) -> tuple[str, ...]:
        """The keys that the root key has revoked. A follower of one campaign knows those from before it connected."""
        return tuple(self._folded.revoked)

    @property
    def connected(self) -> bool:
        return self.connection.client.is_connected and self.client.is_connected and not self._failure

    def now(self) -> float:
        """By the broker's clock, which stamps the entries."""
        return self._clock.now()

    async def append(self, campaign: str, event: Event) -> str | None:
        """Store an event and wait until it is folded. Returns why it is void, if it is."""
        if self._campaign not in (None, campaign):
            raise ValueError(f"a follower of {self._campaign} would never see its event in {campaign}")
        async with self._appending:  # serials must reach the log in order
            subject, data, signature = self.author.write(self.ledgers.get(campaign) or Ledger(campaign), event)
            sent = self._sent = _Sent(signature, time.monotonic())
            while not sent.folded:  # a broker whose disk failed may have given the sequence to another entry
                # Ids are shared by the whole stream: one that nobody can guess cannot be used to swallow this event.
                headers = {SIGNATURE: signature, "Nats-Msg-Id": secrets.token_hex(16)}
                sequence = await self.connection.store(subject, data, headers)
                self.follower.wake_up()
                await self._wait_for_sequence(sequence)
            return sent.void_reason

    async def until(self, condition: Callable[[], object], timeout: float | None = None) -> bool:
        """Wait until the condition holds, testing it after each new entry. False if the time ran out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not condition():
                    if self._failure:
                        raise self._failure
                    await self._changed.wait()
                    self._changed.clear()
        return bool(condition())

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        """Enters once everything stored so far has been folded. The connections must be open."""
        await self.connection.create_streams()
        if self._cache:
            await self._restore_snapshot(self._cache)
        if self._campaign:
            await read_revocations(self.connection, self._folded)
        restored = self._folded.sequence
        reader = Reader(self.connection, f"{SUBJECT}.{self._campaign or '*'}.>", self._receive, after=restored)
        await reader.read_to(await reader.last_sequence())
        following = partial(self.follower.run, reader)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(cancel, asyncio.create_task(self._report_failure(following)))
            await self.connection.persist("tell the time", self._wait_for_clock)
            if self._cache:
                stack.push_async_callback(cancel, asyncio.create_task(self._save_snapshots(self._cache, restored)))
                stack.push_async_callback(cancel, asyncio.create_task(self._report_failure(self._recall_missed)))
            yield

    async def _report_failure(self, job: Callable[[], Awaitable[None]]) -> None:
        try:
            await job()
        except Exception as error:
            self._failure = error
            self._changed.set()

    async def _recall_missed(self) -> None:
        while await self.until(lambda: self._folded.missed):
            await self._fold_again(next(iter(self._folded.missed)))

    async def _fold_again(self, campaign: str) -> None:
        """A campaign that was dropped at its end, and that the operator has since asked to go on."""
        replayed = Ledgers(self.credentials.identity.root_key, forgetful=False)
        replayed.revoked = self._folded.revoked
        reader = Reader(self.connection, f"{SUBJECT}.{campaign}.>", replayed.add)
        while reader.sequence < self._folded.missed[campaign]:  # it may grow meanwhile
            await reader.read_to(self._folded.missed[campaign])
        self._folded.recall(campaign, replayed)
        self._changed.set()

    def _receive(self, sequence: int, entry: Entry) -> None:
        void_reason = self._folded.add(sequence, entry)
        sent = self._sent
        if sent and entry.signature == sent.signature and not sent.folded:  # later copies are void
            sent.folded = True
            sent.void_reason = void_reason
            self._clock.witness(entry.time, sent.time)
        if self._on_entry:
            self._on_entry(entry)
        self._changed.set()

    async def _wait_for_clock(self, timeout: float) -> None:
        await asyncio.wait_for(self._clock.is_set.wait(), timeout)

    async def _wait_for_sequence(self, sequence: int) -> None:
        async def attempt(timeout: float) -> None:
            if not await self.until(lambda: self._folded.sequence >= sequence, timeout):
                raise TimeoutError("no entry arrives")

        await self.connection.persist("deliver the log", attempt)

    async def _restore_snapshot(self, cache: Path) -> None:
        snapshot = snapshots.load(cache)
        if not snapshot:
            return
        stored = await self.connection.message(streams.LOG, seq=snapshot.sequence)
        if stored and payload(stored) == snapshot.last_entry:
            self._folded.restore(snapshot)

    async def _save_snapshots(self, cache: Path, saved: int) -> None:
        def is_due() -> bool:
            return self._folded.sequence >= saved + _SNAPSHOT_EVERY

        while await self.until(is_due):
            saved = self._folded.sequence
            await asyncio.to_thread(snapshots.save, cache, self._folded.snapshot())


@asynccontextmanager
async def connect(
    credentials: Credentials,
    campaign: str | None = None,
    on_entry: OnEntry | None = None,
    cache: Path | None = None,
    patient: bool | None = None,
    before_search: BeforeSearch | None = None,
) -> AsyncIterator[Log]:
    """The log for a command, on nats-py alone: importing FastStream, as a service does, would slow every command.

    A `patient` member waits for the broker for ever; by default all but operators and readers do.
    """
    if patient is None:
        patient = credentials.identity.certificate.role not in ("operator", "reader")
    async with AsyncExitStack() as stack:
        connection = peers = await stack.enter_async_context(
            Connection(credentials, patient, before_search=before_search)
        )
        if credentials.peer_access:
            peers = await stack.enter_async_context(Connection(credentials.peer_access, patient))
        log = Log(credentials, connection, peers, campaign, on_entry, cache)

        async def wake_up(_: Msg) -> None:
            log.follower.wake_up()

        await connection.client.subscribe(log.follower.wake_up_subject, cb=wake_up)
        await stack.enter_async_context(log.following())
        yield log
