"""A place in the log, by which a cache knows what it lacks and whether it is of this log at all."""

from typing import NamedTuple

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.reader import to_entry
from arbor_schemas.protocol.signing import SUBJECT


class Bookmark(NamedTuple):
    sequence: int = 0  # in the stream
    digest: str = ""  # of the entry there, to detect a stream that was replaced


async def end_of_log(connection: Connection) -> Bookmark:
    return await _bookmark(connection, last_by_subj=f"{SUBJECT}.>")


async def is_in_log(connection: Connection, bookmark: Bookmark) -> bool:
    return bookmark.sequence == 0 or await _bookmark(connection, seq=bookmark.sequence) == bookmark


async def _bookmark(connection: Connection, **query: object) -> Bookmark:
    message = await connection.message(LOG, **query)
    return Bookmark(message["seq"], to_entry(message).running_hash("")) if message else Bookmark()
