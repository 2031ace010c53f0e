"""The little that Arbor knows of nats-server's files.

A stream's messages are records in numbered blocks. The streams allow no deletion, so a block only ever grows.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ARTIFACTS = "ARBOR_ARTIFACTS"  # as in `streams`, which the daemon would be slow to import

_STREAMS = "jetstream/*/streams/*"
_HEAD = struct.Struct("<IQqH")  # the record's length, its sequence, its time, and the length of its subject
_HAS_HEADERS = 1 << 31  # a flag in the length
_CHECKSUM_BYTES = 8
_MAX_RECORD_BYTES = 1 << 21
_VARINT = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
# A magic number and a version; then the messages, their bytes, the first sequence, its time, and the last sequence.
_INDEX_HEAD = re.compile(rb"[\x0b\x16]." + (rb"(%b)" % _VARINT) * 5, re.DOTALL)
_SUBJECT = re.compile(rb"arbor\.(log|artifact)\.")
_CAMPAIGN = re.compile(rb"arbor\.log\.([\w-]+)\.")
_ROOT_KEY = re.compile(rb'"root_key":"([0-9a-f]{64})"')


class Record(NamedTuple):
    end: int  # the offset after it
    sequence: int
    campaign: str | None


def is_block(name: str) -> bool:
    return name.endswith(".blk")


def stream(name: str) -> str:
    """Of a block or an index."""
    return Path(name).parents[1].name


def number(block: str) -> int:
    return int(Path(block).stem)


def originals(store: Path) -> list[str]:
    """The files that nothing can rebuild: the blocks, and each stream's settings."""
    return _names(store, "msgs/[0-9]*.blk", "meta.inf", "meta.sum")


def indexes(store: Path) -> list[str]:
    """The files that the broker rebuilds from the blocks."""
    return _names(store, "msgs/index.db", "msgs/*.idx", "msgs/*.fss")


def last_indexed(index: bytes) -> int:
    """The last sequence that was stored when the broker wrote this index. 0 if it does not say, or is damaged."""
    head = _INDEX_HEAD.match(index)
    if not head:
        return 0
    messages, _, first, _, last = map(_unsigned, head.groups())
    return last if messages and messages == last - first + 1 else 0


def _unsigned(varint: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(varint))


def counting_indexes(store: Path) -> list[str]:
    """Those that `last_indexed` can read."""
    return _names(store, "msgs/index.db", "msgs/*.idx")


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


def root_keys(block: bytes) -> set[str]:
    return {key.decode() for key in _ROOT_KEY.findall(block)}


def is_cut_short(rest: bytes) -> bool:
    """Whether the bytes after the last whole record are a write that a crash or a full disk ended, or none at all."""
    if readable_after(rest, 0):
        return False
    return len(rest) < _HEAD.size or len(rest) < _HEAD.unpack_from(rest)[0] & ~_HAS_HEADERS <= _MAX_RECORD_BYTES
