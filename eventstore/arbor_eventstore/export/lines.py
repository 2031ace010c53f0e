"""One line of an export: an event or an artifact, whose bytes come back exactly."""

import base64
import hashlib
import json
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic_core import from_json, to_json

from arbor_schemas.members import Certificate
from arbor_schemas.model import Model
from arbor_schemas.protocol.signing import Entry

FORMAT = 1
MARK = "arbor_export"  # on every line, so that a file which has lost its first is still known for an export
_EVENT = ',"event":'


class _Exact(Model):
    model_config = ConfigDict(extra="forbid")  # nothing unsigned may ride along


class _Object(dict[str, Any]):
    """JSON readers differ on which of two equal keys counts, so a second one could show some of them a false figure."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeats = len(self) < len(pairs)


class Header(_Exact):
    """On the first line: who exported what, and how much must follow."""

    campaign: str
    root_key: str
    exporter: Certificate
    events: int = Field(ge=1)
    artifacts: tuple[str, ...] | None  # None if they were not asked for

    def digest(self) -> str:
        by = self.exporter
        fields = [self.campaign, self.root_key, by.name, by.role, by.key, by.signature, self.events, self.artifacts]
        return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


class EventLine(_Exact):
    arbor_export: Literal[1]
    position: int
    subject: str
    time: float
    signature: str  # the author's
    hash: str  # the running hash after it
    seal: str = Field(pattern="^[0-9a-f]+$")  # the exporter's signature of `statement`
    header: Header | None = None

    def entry(self, data: bytes) -> Entry:
        return Entry(self.subject, data, self.signature, self.time)


class ArtifactLine(_Exact):
    arbor_export: Literal[1]
    artifact: str


def statement(header_digest: str, position: int, running_hash: str) -> bytes:
    return f"arbor export {FORMAT}\n{header_digest}\n{position}\n{running_hash}".encode()


def encode(line: EventLine | ArtifactLine, data: bytes) -> str:
    """The bytes go last, in the most readable of three forms that gives them back."""
    start = json.dumps(line.model_dump(exclude_defaults=True), separators=(",", ":")).removesuffix("}")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return f'{start},"base64":"{base64.b64encode(data).decode()}"}}'
    if isinstance(line, EventLine) and _is_plain_object(text):
        return f"{start}{_EVENT}{text}}}"
    return f'{start},"text":{json.dumps(text)}}}'


def decode(text: str) -> tuple[EventLine | ArtifactLine, bytes]:
    """Raises ValueError for anything else."""
    try:
        fields = json.loads(text, object_pairs_hook=_Object)
        data = _take_bytes(fields, text)
        exporter = fields["header"]["exporter"] if fields.get("header") else {}
        if _ambiguous(fields) or exporter.keys() - Certificate.model_fields.keys():
            raise ValueError("it holds a field that nobody signed")
    except (TypeError, AttributeError, KeyError, RecursionError) as error:
        raise ValueError("not a line of an export") from error
    return (ArtifactLine if "artifact" in fields else EventLine).model_validate(fields), data


def _take_bytes(fields: dict[str, Any], text: str) -> bytes:
    if "base64" in fields:
        return base64.b64decode(fields.pop("base64"), validate=True)
    if "text" in fields:
        return str.encode(fields.pop("text"))
    event, verbatim = fields.pop("event"), text.partition(_EVENT)[2].removesuffix("}")
    if _is_plain_object(verbatim):
        return verbatim.encode()
    if _ambiguous(event):
        raise ValueError("it holds a field that nobody signed")
    return to_json(event)  # a JSON tool has spaced it out


def _ambiguous(value: object) -> bool:
    if isinstance(value, _Object):
        return value.repeats or any(map(_ambiguous, value.values()))
    return isinstance(value, list) and any(map(_ambiguous, value))


def _is_plain_object(text: str) -> bool:
    """Such as any JSON reader takes and no terminal obeys."""
    try:
        from_json(text, allow_inf_nan=False)
    except ValueError:
        return False
    return text.startswith("{") and text.endswith("}") and text.isprintable()
