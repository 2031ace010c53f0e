"""What the store is known to hold: how long each file was, and its checksum. It is itself kept twice."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from arbor_eventstore.broker.spare import blocks
from arbor_eventstore.files import write_atomically


@dataclass
class Known:
    """The start of a file, which has been copied. A block may have grown since."""

    length: int = 0
    crc: int = 0
    sequence: int = 0  # of the last record
    campaigns: list[str] = field(default_factory=list)
    stamp: str = ""  # of the file and its copy, when both were last read and found whole
    first: int = 0  # the sequence of the first record

    def matches(self, content: bytes) -> bool:
        return len(content) >= self.length and zlib.crc32(memoryview(content)[: self.length]) == self.crc


@dataclass
class Manifest:
    files: dict[str, Known] = field(default_factory=dict)  # by path inside the store
    indexes: dict[str, int] = field(default_factory=dict)  # their checksums, as the broker left them
    closed_run: int | None = None  # the run that left them
    turn: int = 0  # the place among `files` from which unchanged ones are read again

    def blocks(self, stream: str) -> dict[str, Known]:
        """Oldest first."""
        names = [name for name in self.files if blocks.is_block(name) and blocks.stream(name) == stream]
        return {name: self.files[name] for name in sorted(names, key=blocks.number)}

    def campaigns(self, names: Iterable[str]) -> list[str]:
        """Those that have events in these files."""
        return sorted({campaign for name in names for campaign in self.files[name].campaigns})

    def is_newest_block(self, name: str) -> bool:
        return blocks.is_block(name) and name == list(self.blocks(blocks.stream(name)))[-1]


def stamp(*files: Path) -> str:
    """Any write changes it, even one that puts the modification time back."""
    found = [file.stat() if file.exists() else None for file in files]
    return " ".join(f"{each.st_ino}:{each.st_size}:{each.st_ctime_ns}" if each else "-" for each in found)


def read(file: Path) -> Manifest | None:
    """None if the file is missing or damaged."""
    try:
        checksum, _, body = file.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != b"%08x" % zlib.crc32(body):
        return None
    fields = json.loads(body)
    return Manifest(**fields | {"files": {name: Known(**known) for name, known in fields["files"].items()}})


def write(manifest: Manifest, files: Sequence[Path]) -> None:
    body = json.dumps(asdict(manifest)).encode()
    for file in files:
        write_atomically(file, b"%08x\n%b" % (zlib.crc32(body), body), private=True)
