"""What the commands on all campaigns need of each, kept in a cache so that each is folded only once."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from pickle import dumps, loads
from typing import Any, NamedTuple

import arbor_cli
import arbor_eventstore
import arbor_schemas
from arbor_cli import patches
from arbor_cli.commands.outlines import Outline, outline
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.view import listing, text
from arbor_eventstore import bookmarks, caches, changes
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_eventstore.bookmarks import Bookmark
from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_eventstore.log import Log
from arbor_schemas.state import State
from arbor_schemas.views.campaign_json import campaign_json
from arbor_schemas.views.knowledge import Experience, experience, kept_tasks

FILE_NAME = "summaries"  # in the home's cache folder

_PACKAGES = arbor_schemas, arbor_eventstore, arbor_cli
_LONG_READ = 20_000  # entries, which take some seconds to fold


class Summary(NamedTuple):
    """A campaign while nothing runs it. The larger parts stay packed, since most commands need none."""

    entry: listing.Entry
    started_at: float  # the entry has it in the time zone of whoever made the summary
    finished: bool
    patches: tuple[str, ...]  # the digests of the answer's diffs
    incomplete: tuple[str, ...]  # the keys of kept patches of which the log lacks a file
    packed_json: bytes
    packed_outline: bytes
    packed_experience: str | None

    def as_json(self) -> dict[str, Any]:
        """The object of `list --json`, without its patch."""
        fields: dict[str, Any] = loads(self.packed_json)
        return fields

    def outline(self) -> Outline:
        unpacked: Outline = loads(self.packed_outline)
        return unpacked

    def experience(self) -> Experience | None:
        return Experience.model_validate_json(self.packed_experience) if self.packed_experience else None


@dataclass
class Summaries:
    root_key: str
    end: Bookmark = field(default_factory=Bookmark)  # of what has been read
    seen: set[str] = field(default_factory=set)  # every name that has an entry: campaigns, imports and junk
    campaigns: dict[str, Summary] = field(default_factory=dict)  # this deployment's, oldest first
    imports: dict[str, str] = field(default_factory=dict)  # the artifact of each import of knowledge, oldest first

    @property
    def names(self) -> dict[str, str]:
        return {campaign: summary.entry.name for campaign, summary in self.campaigns.items()}


async def stored(home: Home, connection: Connection, root_key: str) -> Summaries:
    """As the cache has them: the log may have grown since. Empty if they are of another log."""
    cached: Summaries | None = caches.load(_file(home), *_PACKAGES)
    if cached and cached.root_key == root_key and await bookmarks.is_in_log(connection, cached.end):
        return cached
    return Summaries(root_key)


async def current(connector: Connector, log: Log, with_running: bool = False) -> tuple[Summaries, dict[str, State]]:
    """Up to date, and the states that were folded for that. `with_running`, those include every running campaign.

    `log` need follow no campaign.
    """
    summaries = await stored(connector.home, log.connection, log.author.identity.root_key)
    start, end = summaries.end, await bookmarks.end_of_log(log.connection)
    if end.sequence - start.sequence > _LONG_READ:
        text.print_notice(f"Reading {end.sequence - start.sequence:,} events, to summarize them for later commands.")
    also = [
        campaign
        for campaign, summary in summaries.campaigns.items()
        if summary.incomplete or (with_running and not summary.finished and connector.is_running(campaign))
    ]
    folded = await changes.fold_changed(
        log.connection, summaries.root_key, start.sequence, end.sequence, summaries.seen, also
    )
    await _update(summaries, folded, log)
    if end != start:
        summaries.end = end
        caches.save(_file(connector.home), summaries, *_PACKAGES)
    return summaries, folded.states


def read_outlines(connector: Connector) -> list[Outline]:
    """Oldest first."""

    async def read() -> list[Outline]:
        async with connector.log(role=None, campaign=MEMBERS) as log:
            known, _ = await current(connector, log)
        return [summary.outline() for summary in known.campaigns.values()]

    return asyncio.run(read())


def _file(home: Home) -> Path:
    return home.path / "cache" / FILE_NAME


async def _update(summaries: Summaries, folded: Ledgers, log: Log) -> None:
    summaries.seen.update(folded.all)
    for name, ledger in folded.all.items():
        if ledger.imported and ledger.imported.root_key == summaries.root_key:
            summaries.imports[name] = ledger.imported.artifact
    for state in folded.states.values():
        summaries.campaigns[state.id] = await _summarize(state, log)


async def _summarize(state: State, log: Log) -> Summary:
    artifacts, incomplete = await _patch_artifacts(state, log)
    learned = experience(state, artifacts)
    return Summary(
        entry=listing.entry(state, running=False, absent=None),
        started_at=state.started_at,
        finished=state.result is not None,
        patches=tuple(patches.diff_digests(state)),
        incomplete=tuple(incomplete),
        packed_json=dumps(listing.context_json(state) | campaign_json(state, now=None)),
        packed_outline=dumps(outline(state)),
        packed_experience=learned.model_dump_json() if learned else None,
    )


async def _patch_artifacts(state: State, log: Log) -> tuple[dict[str, bytes], list[str]]:
    """The diffs and micro-benchmarks of the campaign's kept patches, and the keys of those that lack one."""
    artifacts = {}
    incomplete = []
    for task in kept_tasks(state):
        assert task.finished
        try:
            for digest in filter(None, (task.patch, task.finished.microbench)):
                artifacts[digest] = await log.artifacts.get(digest)
        except ArtifactMissing:
            incomplete.append(task.key)
    return artifacts, incomplete
