"""Reads an export for as long as its lines are the ones that the exporter sealed."""

import hashlib
import io
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from arbor_eventstore.export.lines import FORMAT, MARK, ArtifactLine, EventLine, Header, decode, statement
from arbor_schemas.errors import BadInput
from arbor_schemas.members import verified
from arbor_schemas.protocol.fold import Ledger, replay
from arbor_schemas.protocol.rules.base import Void, require
from arbor_schemas.protocol.signing import Entry

_VERSION = re.compile(rf'"{MARK}"\s*:\s*(\d{{1,9}})')


@dataclass(frozen=True)
class Flaw:
    line: int
    reason: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.reason}"


@dataclass
class Export:
    """All that comes before the first bad line, if there is one."""

    header: Header | None = None
    entries: list[Entry] = field(default_factory=list)
    artifacts: dict[str, bytes] = field(default_factory=dict)
    lines: list[int] = field(default_factory=list)  # of each entry: its position, unless blank lines were added
    flaw: Flaw | None = None

    @property
    def campaign(self) -> str:
        return self.header.campaign if self.header else ""

    @property
    def shortfall(self) -> str | None:
        """What is missing from a file that stops early."""
        if self.header is None:
            return "the file stops within its first line"
        if len(self.entries) < self.header.events:
            return f"the file stops after {len(self.entries)} of its {self.header.events} events"
        if len(self.artifacts) < (wanted := len(self.header.artifacts or ())):
            return f"the file stops after {len(self.artifacts)} of its {wanted} artifacts"
        return None

    def ledger(self, at: int | None = None) -> Ledger:
        return replay(self.campaign, self.entries[:at])


def read(file: str | Path) -> Export:
    """`-` is standard input."""
    try:
        content = sys.stdin.buffer.read() if file == "-" else Path(file).expanduser().read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}; give a file from arbor export") from None
    text = content.decode(json.detect_encoding(content), errors="replace")
    if not (versions := set(map(int, _VERSION.findall(text)))):
        raise BadInput(f"{file} is not an export; write one with arbor export -o FILE.jsonl, or unpack it first")
    if min(versions) > FORMAT:
        raise BadInput(f"{file} has export format {min(versions)}, and this release reads {FORMAT}; upgrade Arbor")
    return parse(text)


def parse(text: str) -> Export:
    reader = _Reader()
    lines = [(number, line) for number, line in enumerate(io.StringIO(text, newline=None), 1) if line.strip()]
    for number, line in lines:
        try:
            reader.take(number, line.strip())
        except Void as reason:
            if not (number == lines[-1][0] and reader.export.shortfall and _cut_short(line)):
                reader.export.flaw = Flaw(number, str(reason))
            break
    return reader.export


def _cut_short(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return not line.endswith("\n")
    return False


class _Reader:
    def __init__(self) -> None:
        self.export = Export()
        self._running = self._header_digest = ""

    def take(self, number: int, text: str) -> None:
        require(self.export.shortfall, "the export ends before this line")
        try:
            line, data = decode(text)
        except ValueError:
            raise Void("it is not a line that arbor export writes") from None
        header = self.export.header or self._begin(line)
        if len(self.export.entries) < header.events:
            self.export.entries.append(self._event(header, line, data))
            self.export.lines.append(number)
        else:
            self._artifact(header, line, data)

    def _begin(self, line: EventLine | ArtifactLine) -> Header:
        if not (isinstance(line, EventLine) and (header := line.header)):
            raise Void("event 1, with the export's header, belongs here")
        require(_is_text(header) and header.exporter.issued_by(header.root_key), "the exporter is not enrolled")
        self._header_digest = header.digest()
        return header

    def _event(self, header: Header, line: EventLine | ArtifactLine, data: bytes) -> Entry:
        position = len(self.export.entries) + 1
        if not (isinstance(line, EventLine) and line.position == position):
            raise Void(f"event {position} belongs here, so a line was deleted, inserted or moved")
        require(round(line.time, 6) == line.time and (position == 1 or not line.header), "it has been edited")
        entry = line.entry(data)
        require(entry.chained(self._running) == line.hash, "it does not match its running hash, so it has been edited")
        sealed = statement(self._header_digest, position, line.hash)
        require(verified(header.exporter.key, sealed, line.seal), "it is not the event that was exported here")
        self.export.header, self._running = header, line.hash
        return entry

    def _artifact(self, header: Header, line: EventLine | ArtifactLine, data: bytes) -> None:
        digest = (header.artifacts or ())[len(self.export.artifacts)]
        require(isinstance(line, ArtifactLine) and line.artifact == digest, f"artifact {digest} belongs here")
        require(hashlib.sha256(data).hexdigest() == digest, f"artifact {digest} has been edited")
        require(digest not in self.export.artifacts, f"artifact {digest} is repeated")
        self.export.artifacts[digest] = data


def _is_text(header: Header) -> bool:
    """JSON can spell half a character, which cannot be signed."""
    words = header.exporter.name + header.exporter.key
    return words.encode(errors="replace").decode() == words
