"""The little that Arbor knows of nats-server's files.

A stream's messages are records in numbered blocks. The streams allow no deletion, so a block only ever grows.
"""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

_STREAMS = "jetstream/*/streams/*"
_HEAD = struct.Struct("<IQqH")  # the record's length, its sequence, its time, and the length of its subject
_HAS_HEADERS = 1 << 31  # a flag in the length
_CHECKSUM_BYTES = 8
_MAX_RECORD_BYTES = 1 << 21
_SUBJECT = re.compile(rb"arbor\.(log|artifact)\.")
_CAMPAIGN = re.compile(rb"arbor\.log\.([\w-]+)\.")


class Record(NamedTuple):
    end: int  # the offset after it
    sequence: int
    campaign: str | None


def is_block(name: str) -> bool:
    return name.endswith(".blk")


def originals(store: Path) -> list[str]:
    """The files that nothing can rebuild: the blocks, and each stream's settings."""
    return _names(store, "msgs/*.blk", "meta.inf", "meta.sum")


def indexes(store: Path) -> list[str]:
    """The files that the broker rebuilds from the blocks."""
    return _names(store, "msgs/index.db", "msgs/*.idx", "msgs/*.fss")


def _names(store: Path, *patterns: str) -> list[str]:
    return sorted(str(path.relative_to(store)) for each in patterns for path in store.glob(f"{_STREAMS}/{each}"))


def records(block: bytes, offset: int, after: int) -> Iterator[Record]:
    """The whole records from `offset` on, for as long as their sequences rise above `after`."""
    while offset + _HEAD.size <= len(block):
        length, sequence, _, subject_length = _HEAD.unpack_from(block, offset)
        end = offset + (length & ~_HAS_HEADERS)
        start = offset + _HEAD.size
        if not start + subject_length + _CHECKSUM_BYTES <= end <= len(block) or sequence <= after:
            return
        named = _CAMPAIGN.match(block, start, start + subject_length)
        yield Record(end, sequence, named[1].decode() if named else None)
        offset, after = end, sequence


def readable_after(block: bytes, bad: int) -> bytes:
    """The block from the first whole record after the one at the offset `bad`."""
    for subject in _SUBJECT.finditer(block, bad + _HEAD.size + 1):
        start = subject.start() - _HEAD.size
        record = next(records(block, start, 0), None)
        if record and record.end - start <= _MAX_RECORD_BYTES:
            return block[start:]
    return b""


def campaigns(block: bytes) -> list[str]:
    return sorted({name.decode() for name in _CAMPAIGN.findall(block)})


def neighbours(before: bytes, after: bytes) -> list[str]:
    """The campaigns that wrote on either side of a gap, and so most likely in it."""
    sides = [*list(records(before, 0, 0))[-1:], *islice(records(after, 0, 0), 1)]
    return sorted({record.campaign for record in sides if record.campaign})


def is_cut_short(rest: bytes) -> bool:
    """Whether the bytes after the last whole record are a write that a crash or a full disk ended, or none at all."""
    if readable_after(rest, 0):
        return False
    return len(rest) < _HEAD.size or len(rest) < _HEAD.unpack_from(rest)[0] & ~_HAS_HEADERS <= _MAX_RECORD_BYTES
