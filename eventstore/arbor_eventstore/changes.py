"""Folds the campaigns that have changed since a place in the log, and no others."""

from collections.abc import Collection, Container

from arbor_eventstore.broker.connection import Connection
from arbor_eventstore.broker.streams import LOG
from arbor_eventstore.ledgers import MEMBERS, Ledgers
from arbor_eventstore.reader import Reader, to_entry
from arbor_schemas.protocol.signing import SUBJECT, Entry

_WILDCARDS = {"", "*", ">"}  # a member can store junk under such a name, which no query can ask for


async def fold_changed(
    connection: Connection, root_key: str, after: int, last: int, known: Container[str], also: Collection[str] = ()
) -> Ledgers:
    """The campaigns with an entry between the two sequences, and those in `also`, each whole up to `last`.

    `known` are all that have an entry up to `after`.
    """
    folded = Ledgers(root_key, forgetful=False)
    from_start = set(also)

    def receive(sequence: int, entry: Entry) -> None:
        if entry.campaign in known:
            from_start.add(entry.campaign)
        else:
            folded.add(sequence, entry)

    await read_revocations(connection, folded)
    await Reader(connection, f"{SUBJECT}.*.>", receive, after).read_to(last)
    for campaign in from_start - _WILDCARDS:
        await Reader(connection, f"{SUBJECT}.{campaign}.>", folded.add).read_to(last)
    return folded


async def fold_starts(connection: Connection, root_key: str, after: int) -> Ledgers:
    """Nothing but the start events after a sequence: enough for the new campaigns' IDs and names."""
    folded = Ledgers(root_key, forgetful=False)
    await read_revocations(connection, folded)
    starts = f"{SUBJECT}.*.operator.CampaignStarted"  # too far apart for a Reader's batches
    while message := await connection.message(LOG, seq=max(after, folded.sequence) + 1, next_by_subj=starts):
        folded.add(message["seq"], to_entry(message))
    return folded


async def read_revocations(connection: Connection, ledgers: Ledgers) -> None:
    await Reader(connection, f"{SUBJECT}.{MEMBERS}.operator.MemberRevoked", ledgers.note_revocation).read_new()
