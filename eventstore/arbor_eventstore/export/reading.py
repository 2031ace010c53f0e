"""Reads an export, up to the first line that differs from what the exporter sealed."""

import hashlib
import io
import json
import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import webencodings  # type: ignore[import-untyped]

from arbor_eventstore.export.lines import FORMAT, VERSION_KEY, ArtifactLine, EventLine, Header, decode, seal_message
from arbor_schemas.errors import BadInput
from arbor_schemas.members import Certificate, is_valid_signature
from arbor_schemas.protocol.fold import Ledger, replay
from arbor_schemas.protocol.rules.base import Void, require
from arbor_schemas.protocol.signing import Entry

_MAX_BYTES = 2 * 10**9  # a file is checked in memory, where it takes a few times its size
_CHUNK = 1 << 20
_SMALLER = "export the campaign again without --artifacts"
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_NOT_BLANK = re.compile(r"\S")
_VERSION = re.compile(rf'"{VERSION_KEY}"\s*:\s*(\d{{1,9}})')
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Flaw:
    line: int
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}"


@dataclass
class Export:
    """The contents of a file, up to its first bad line."""

    header: Header | None = None
    entries: list[Entry] = field(default_factory=list)
    artifacts: dict[str, bytes] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)  # each entry's line number, which blank lines may have shifted
    flaw: Flaw | None = None

    @property
    def campaign(self) -> str:
        return self.header.campaign if self.header else ""

    @property
    def truncation(self) -> str | None:
        """What is missing from a file that stops early."""
        if self.header is None:
            return "the file stops within its first line"
        if len(self.entries) < self.header.events:
            return f"the file stops after {len(self.entries)} of its {self.header.events} events"
        expected = len(self.header.artifacts or ())
        if len(self.artifacts) < expected:
            return f"the file stops after {len(self.artifacts)} of its {expected} artifacts"
        return None

    def ledger(self, at: int | None = None) -> Ledger:
        return replay(self.campaign, self.entries[:at])


def read(file: str | Path) -> Export:
    """`-` is standard input."""
    try:
        return parse(_read_text(file))
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}; give a file from arbor export") from None
    except MemoryError:
        raise BadInput(f"{file} is too large for the memory here; use a larger machine, or {_SMALLER}") from None


def _read_text(file: str | Path) -> str:
    with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).expanduser().open("rb") as stream:
        is_too_large = file != "-" and Path(file).expanduser().stat().st_size > _MAX_BYTES
        content = None if is_too_large else _read_within_limit(stream)
    if content is None:
        raise BadInput(f"{file} is over 2 GB, too large to read as an export; {_SMALLER}")
    # UTF-8, or UTF-16 if a byte-order mark says so, as after PowerShell's `>`. A damaged byte fails its line's check.
    text, _ = webencodings.decode(content, "utf-8", errors="replace")
    versions = {int(version) for version in _VERSION.findall(text)}
    if not versions:
        raise BadInput(
            f"{file} is not an export, or is not UTF-8 text; write one with arbor export -o FILE.jsonl. "
            "If it is compressed, unpack it first"
        )
    if min(versions) > FORMAT:
        raise BadInput(f"{file} has export format {min(versions)}, and this release reads {FORMAT}; upgrade Arbor")
    return str(text)


def _read_within_limit(stream: BinaryIO) -> bytes | None:
    """A pipe does not tell its size beforehand."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk)
        if content.tell() > _MAX_BYTES:
            return None
    return content.getvalue()


def parse(text: str) -> Export:
    reader = _Reader()
    for number, match in enumerate(_LINE.finditer(text), 1):  # one at a time, so as not to copy the whole text
        line = match[0]
        if line.isspace():
            continue
        try:
            reader.add_line(number, line.strip())
        except Void as reason:
            is_last = not _NOT_BLANK.search(text, match.end())
            truncated = is_last and reader.export.truncation and _is_partial(line)
            if not truncated:  # a truncated file is unfinished, not tampered with
                reader.export.flaw = Flaw(number, str(reason))
            break
    return reader.export


def _is_partial(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return not line.endswith(("\r", "\n"))
    return False


class _Reader:
    """Checks one line after another, and raises Void at a bad one."""

    def __init__(self) -> None:
        self.export = Export()
        self._running_hash = ""
        self._header_digest = ""

    def add_line(self, number: int, text: str) -> None:
        require(self.export.truncation, "this line comes after the end of the export")
        try:
            line, data = decode(text)
        except ValueError:
            raise Void("this is not a line that arbor export writes") from None
        header = self.export.header or self._check_header(line)
        if len(self.export.entries) < header.events:
            self.export.entries.append(self._check_event(header, line, data))
            self.export.lines.append(number)
        else:
            self._add_artifact(header, line, data)

    def _check_header(self, line: EventLine | ArtifactLine) -> Header:
        if not isinstance(line, EventLine) or line.header is None:
            raise Void("expected event 1, with the export's header")
        header = line.header
        enrolled = _is_encodable(header.exporter) and header.exporter.issued_by(header.root_key)
        require(enrolled, "the exporter's certificate was not issued by the root key")
        self._header_digest = header.digest()
        return header

    def _check_event(self, header: Header, line: EventLine | ArtifactLine, data: bytes) -> Entry:
        position = len(self.export.entries) + 1
        if not (isinstance(line, EventLine) and line.position == position):
            raise Void(f"expected event {position}; a line was deleted, inserted or moved")
        # The running hash covers the time only to the microsecond, and the seal covers only the first header.
        require(round(line.time, 6) == line.time, "the event's time has been edited")
        require(position == 1 or line.header is None, "a second header has been added")
        entry = line.entry(data)
        require(
            entry.running_hash(self._running_hash) == line.hash, "the event has been edited: its hash does not match"
        )
        message = seal_message(self._header_digest, position, line.hash)
        require(
            is_valid_signature(header.exporter.key, message, line.seal),
            "the exporter's signature does not match this event",
        )
        self.export.header = header
        self._running_hash = line.hash
        return entry

    def _add_artifact(self, header: Header, line: EventLine | ArtifactLine, data: bytes) -> None:
        digest = (header.artifacts or ())[len(self.export.artifacts)]
        require(isinstance(line, ArtifactLine) and line.artifact == digest, f"expected artifact {digest}")
        require(hashlib.sha256(data).hexdigest() == digest, f"artifact {digest} has been edited")
        require(digest not in self.export.artifacts, f"artifact {digest} is repeated")
        self.export.artifacts[digest] = data


def _is_encodable(certificate: Certificate) -> bool:
    """A JSON escape can give a lone surrogate, which has no UTF-8 bytes to check a signature against."""
    return not _SURROGATE.search(certificate.name + certificate.key)
