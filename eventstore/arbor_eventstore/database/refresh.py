"""Whether the cache holds the whole log. Where it does, nothing of the fold is imported."""

import hashlib

from arbor_eventstore.broker.connection import Connection, Json
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.database.cache import Cache
from arbor_schemas.protocol.signing import SUBJECT


async def refresh(cache: Cache, connection: Connection, root_key: str) -> None:
    """Afterwards it holds all that was stored before this call."""
    if cache.sequence and _mark(await connection.message(LOG, seq=cache.sequence)) != cache.last_entry_digest:
        cache.clear()  # of another stream, or of one that has been restored from a backup
    last = await connection.message(LOG, last_by_subj=f"{SUBJECT}.*.>")
    if last and last["seq"] > cache.sequence:
        from arbor_eventstore.database.catching_up import CatchUp

        written = await CatchUp(cache, connection, last["seq"]).run(root_key)
        cache.advance(last["seq"], _mark(last), written)


def _mark(message: Json | None) -> str:
    fields = [(message or {}).get(name) for name in ("subject", "time", "data")]
    return hashlib.sha256(ascii(fields).encode()).hexdigest()
