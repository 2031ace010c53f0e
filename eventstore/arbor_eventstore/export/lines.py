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
VERSION_KEY = "arbor_export"  # a key on every line, so that an export is recognised even without its first line
_EVENT_PREFIX = ',"event":'


class _StrictModel(Model):
    model_config = ConfigDict(extra="forbid")  # an unknown field would not be covered by any signature


class _JsonObject(dict[str, Any]):
    """Notes a repeated key. JSON readers differ on which value counts, so some could be shown an unsigned figure."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.has_repeated_key = len(self) < len(pairs)


class Header(_StrictModel):
    """On the first line: the campaign, the exporter, and how many events and artifacts follow."""

    campaign: str
    root_key: str
    exporter: Certificate
    events: int = Field(ge=1)
    artifacts: tuple[str, ...] | None  # their digests; None without --artifacts

    def digest(self) -> str:
        exporter = [self.exporter.name, self.exporter.role, self.exporter.key, self.exporter.signature]
        fields = [self.campaign, self.root_key, *exporter, self.events, self.artifacts]
        return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


class EventLine(_StrictModel):
    arbor_export: Literal[1]
    position: int
    subject: str
    time: float
    signature: str  # the author's
    hash: str  # the log's running hash, this event included
    seal: str = Field(pattern="^[0-9a-f]+$")  # the exporter's signature of `seal_message`
    header: Header | None = None

    def entry(self, data: bytes) -> Entry:
        return Entry(self.subject, data, self.signature, self.time)


class ArtifactLine(_StrictModel):
    arbor_export: Literal[1]
    artifact: str


def seal_message(header_digest: str, position: int, running_hash: str) -> bytes:
    """What the exporter signs for each event."""
    return f"arbor export {FORMAT}\n{header_digest}\n{position}\n{running_hash}".encode()


def encode(line: EventLine | ArtifactLine, data: bytes) -> str:
    """`data` goes last, in the most readable form that preserves it: a JSON object, a string, or base64."""
    start = json.dumps(line.model_dump(exclude_defaults=True), separators=(",", ":")).removesuffix("}")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return f'{start},"base64":"{base64.b64encode(data).decode()}"}}'
    if isinstance(line, EventLine) and _is_printable_object(text):
        return f"{start}{_EVENT_PREFIX}{text}}}"
    return f'{start},"text":{json.dumps(text)}}}'


def decode(text: str) -> tuple[EventLine | ArtifactLine, bytes]:
    """The inverse of `encode`. Raises ValueError if `text` is not a line of an export."""
    try:
        fields = json.loads(text, object_pairs_hook=_JsonObject)
        data = _pop_data(fields, text)
        exporter = fields["header"]["exporter"] if fields.get("header") else {}
        unknown_keys = exporter.keys() - Certificate.model_fields.keys()
        if unknown_keys or _has_repeated_key(fields):
            raise ValueError("the line has an unsigned field")
    except (TypeError, AttributeError, KeyError, RecursionError) as error:
        raise ValueError("not a line of an export") from error
    line_type = ArtifactLine if "artifact" in fields else EventLine
    return line_type.model_validate(fields), data


def _pop_data(fields: dict[str, Any], text: str) -> bytes:
    if "base64" in fields:
        return base64.b64decode(fields.pop("base64"), validate=True)
    if "text" in fields:
        return str.encode(fields.pop("text"))
    event = fields.pop("event")
    verbatim = text.partition(_EVENT_PREFIX)[2].removesuffix("}")
    if _is_printable_object(verbatim):
        return verbatim.encode()
    if _has_repeated_key(event):
        raise ValueError("the line has an unsigned field")
    return to_json(event)  # a JSON tool has added spaces to the line


def _has_repeated_key(value: object) -> bool:
    if isinstance(value, _JsonObject):
        return value.has_repeated_key or any(map(_has_repeated_key, value.values()))
    return isinstance(value, list) and any(map(_has_repeated_key, value))


def _is_printable_object(text: str) -> bool:
    """Whether `text` is a strict JSON object with no control characters, and so is safe to embed and to print."""
    try:
        from_json(text, allow_inf_nan=False)
    except ValueError:
        return False
    return text.startswith("{") and text.endswith("}") and text.isprintable()
